"""Shows a proposal, and carries out a person's decision about it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from kbfs.history.operations import Texts, patch_of
from kbfs.model.change import Changeset, Decision
from kbfs.model.content import Content
from kbfs.model.errors import Blocked, Invalid, Refused, Unknown
from kbfs.model.names import is_within
from kbfs.model.nodes import Kind
from kbfs.model.records import Proposal
from kbfs.model.remedies import Remedy
from kbfs.model.steps import Update
from kbfs.review import approval
from kbfs.review.approval import Fate, Prospect
from kbfs.review.forecast import Forecast, Forecaster
from kbfs.review.returning import return_moved
from kbfs.run.command import author, authored_by, command
from kbfs.store import guard, lookups
from kbfs.store.calls import Database
from kbfs.store.contents import Contents, upload
from kbfs.store.planning import retry_on_race
from kbfs.store.reader import Reader
from kbfs.store.source import InMemory, batches
from kbfs.store.writer import Writer


@dataclass(frozen=True)
class ProposedChange:
    """What a proposal does to one document or folder."""

    id: str
    action: Literal["create", "write", "move", "delete", "attributes"]
    kind: Kind
    path: str
    old_path: str | None  # if it is moved
    fate: Fate | None  # if it were approved now; None once it is decided
    diff: str | None  # None if it was not asked for


@dataclass(frozen=True)
class ProposalDetails:
    """An open proposal as it would land now, or a decided one as it was made."""

    proposal: Proposal
    changes: list[ProposedChange]
    would_empty: bool
    fingerprint: str  # of these changes, to pass as `expect`


@dataclass(frozen=True)
class Approved:
    """What approving a proposal did."""

    proposal: int
    run: str  # by which it can be undone
    applied: int
    merged: int  # of those
    left_out: int  # by choice
    conflicts: list[int]


async def show(database: Database, number: int, with_diffs: slice) -> ProposalDetails:
    proposal = await lookups.proposal(database, number)
    forecaster = await Forecaster.open(await Reader.open(database, proposal.base), number)
    is_open, would_empty, texts = proposal.state == "open", False, {}
    if is_open:
        forecast = await forecaster.forecast()
        found, texts = forecast.prospects(), forecast.texts
        would_empty = forecast.approval.would_empty
    else:
        found = [Prospect(c.node, approval.as_proposed(c), "lands") for c in forecaster.changes]
        found.sort(key=lambda each: each.pair.new_path)
    diffs = await _diffs(forecaster.contents, found[with_diffs], texts)
    changes = [_described(each, diffs.get(each.node), is_open=is_open) for each in found]
    return ProposalDetails(proposal, changes, would_empty, approval.fingerprint(found))


async def _diffs(
    contents: Contents, found: list[Prospect], texts: Mapping[Content, bytes]
) -> dict[str, str]:
    diffs, read = {}, Texts(contents, texts)
    for batch in batches(found, lambda each: sum(n.size for n in each.pair[1::2] if n)):
        changed = [
            (p.old, p.new) for _, p, _ in batch if not (p.old and p.new) or p.old.hash != p.new.hash
        ]
        sides = (node for pair in changed for node in pair if node)
        await contents.fetch_small(node for node in sides if node.content not in texts)
        for node, pair, _ in batch:
            has_texts = all(each.hash for each in (pair.old, pair.new) if each)
            diffs[node] = await patch_of(read, pair) if has_texts else ""
    return diffs


def _described(prospect: Prospect, diff: str | None, *, is_open: bool) -> ProposedChange:
    old_path, old, path, new = prospect.pair
    action: Literal["create", "write", "move", "delete", "attributes"] = "attributes"
    if not (old and new):
        action = "delete" if old else "create"
    elif old.place != new.place or (old.parent is None and old_path != path):
        action = "move"
    elif old.hash != new.hash:
        action = "write"
    node, fate = new or old, prospect.fate if is_open else None
    assert node
    moved_from = old_path if old_path != path else None
    return ProposedChange(prospect.node, action, node.kind, path, moved_from, fate, diff)


async def approve(
    database: Database,
    number: int,
    *,
    only: Sequence[str] | None = None,
    ids: Collection[str] | None = None,
    expect: str | None = None,
    force: bool = False,
) -> Approved:
    """Lands a proposal in one commit, or what `only` and `ids` choose of it."""
    proposal, decider = await _undecided(database, number), author()
    earlier = (await database.proposals(base=proposal.base, run=proposal.run))[:1]
    if earlier and earlier[0].id < number:
        raise Refused(f"Proposal {number} builds on proposal {earlier[0].id}; decide that first.")

    async def attempt() -> Approved:
        forecast = whole = await forecaster.forecast()
        if expect is not None and expect != approval.fingerprint(whole.prospects()):
            raise Refused(
                f"The base has changed since, so proposal {number} would not land as it was shown."
            ).advising(Remedy.SHOW_PROPOSAL, id=number)
        if only is not None or ids is not None:
            forecast = await _part(forecaster, whole, number, only or (), ids or ())
        steps, refusals = forecast.approval.steps, forecast.approval.refusals
        if forecast.approval.would_empty and not force:
            raise Refused(f"Proposal {number} would leave {proposal.base} empty.").advising(
                Remedy.FORCE_APPROVAL
            )
        await _check_rules(writer, forecaster.contents, forecast)
        left_out = {*whole.approval.steps, *whole.approval.refusals} - {*steps, *refusals}
        dropped = left_out | refusals.keys()
        await return_moved(
            writer,
            proposal,
            [each for each in forecaster.changes if each.node in dropped],
            [each for each in forecaster.changes if each.node not in dropped],
        )
        change = await _commit_of(writer, forecast)
        change.decision = Decision(number, "approved", decider, left_out=(*left_out, *refusals))
        conflicts = (await writer.commit(change)).conflicts
        merged = len(forecast.merged.keys() & steps)
        return Approved(number, writer.run, len(steps), merged, len(left_out), conflicts)

    with authored_by(f"{proposal.agent} (approved by {decider})"):
        async with command(database, proposal.base, f"proposals approve {number}") as writer:
            forecaster = await Forecaster.open(writer, number)
            return await retry_on_race(attempt)


async def _part(
    forecaster: Forecaster, whole: Forecast, number: int, paths: Sequence[str], ids: Collection[str]
) -> Forecast:
    """The plan for a choice. Each chosen change must land just as it was shown."""
    shown = {each.node: each for each in whole.prospects()}
    chosen = {*ids}
    for path in paths:
        named = {n for n, each in shown.items() if any(is_within(p, path) for p in each.pair[::2])}
        chosen |= named or {path}
    if unknown := sorted(chosen - shown.keys()):
        raise Unknown(
            f'Proposal {number} changes nothing at "{unknown[0]}" within its base.'
        ).advising(Remedy.SHOW_PROPOSAL, id=number)
    part = await forecaster.forecast(chosen)
    for each in part.prospects():
        if each.node in chosen and each != shown[each.node]:
            raise Invalid(
                f"{shown[each.node].pair.new_path} needs a move or a deletion that was not chosen, "
                "so nothing was changed; choose that too."
            )
    return part


async def _check_rules(writer: Writer, contents: Contents, forecast: Forecast) -> None:
    """The rules may be newer than the proposal, and an agent's credential can pass them by."""
    if writer.rules is None:
        return
    changes = {each.node: each for each in forecast.chosen}
    for node, (_, old, path, new), _ in forecast.prospects():
        try:
            if new and (old is None or old.name != new.name):
                guard.check_name(writer.rules, path.rpartition("/")[2])
            if (change := changes.get(node)) and change.content:
                await guard.check_content(writer.rules, contents.source(change.content))
        except Blocked as error:
            raise Blocked(error.rule, error.line, path) from None


async def _commit_of(writer: Writer, forecast: Forecast) -> Changeset:
    change = Changeset(refusals=[*forecast.approval.refusals.values()], quiet=True)
    for node, step in forecast.approval.steps.items():
        merged = forecast.merged.get(node)
        if merged and merged in forecast.texts and isinstance(step, Update):
            content = await upload(writer, InMemory(forecast.texts[merged]), change.blobs)
            change.steps.append(step._replace(content=content.hash))
        else:
            change.steps.append(step)
    return change


async def reject(database: Database, number: int, reason: str | None) -> Proposal:
    proposal = await _undecided(database, number)
    async with command(database, proposal.base, f"proposals reject {number}") as writer:
        await return_moved(writer, proposal, (await Forecaster.open(writer, number)).changes)
        await writer.commit(Changeset(decision=Decision(number, "rejected", author(), reason)))
    return await lookups.proposal(database, number)


async def _undecided(database: Database, number: int) -> Proposal:
    proposal = await lookups.proposal(database, number)
    if proposal.state != "open":
        raise Unknown(
            f"Proposal {number} was {proposal.state} already, so nothing was changed."
        ).advising(Remedy.SHOW_PROPOSAL, id=number)
    return proposal
