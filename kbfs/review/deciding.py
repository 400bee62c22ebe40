"""Carries out a person's decision about a proposal."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kbfs import checks
from kbfs.model.change import Changeset, Decision, Update
from kbfs.model.errors import Blocked, Invalid, Refused, Remedy, Unknown
from kbfs.model.names import is_within
from kbfs.model.records import Proposal
from kbfs.planners.approval import Forecast
from kbfs.review import showing
from kbfs.review.prospects import Prospect, fingerprint, prospects
from kbfs.review.returning import return_moved
from kbfs.run.command import author, authored_by, command
from kbfs.store import guard
from kbfs.store.calls import Database
from kbfs.store.contents import Contents, upload
from kbfs.store.forecast import Forecaster
from kbfs.store.planning import retry_on_race
from kbfs.store.source import InMemory
from kbfs.store.writer import Writer

_LONGEST_REASON = 1000


@dataclass(frozen=True)
class Approved:
    """What approving a proposal did."""

    proposal: int
    run: str  # by which it can be undone
    applied: int
    merged: int  # of those
    left_out: int  # by choice
    conflicts: list[int]


class Approving(NamedTuple):
    """Who approves, and the checked arguments of `approve`."""

    decider: str
    expect: str | None
    reason: str | None
    force: bool = False
    paths: Sequence[str] = ()
    ids: Sequence[str] = ()


async def approve(
    database: Database,
    id: int,
    *,
    only: Sequence[str] | None = None,
    ids: Sequence[str] | None = None,
    expect: str | None = None,
    force: bool = False,
    reason: str | None = None,
) -> Approved:
    """Lands a proposal in one transaction. A document that clashes becomes a conflict.

    `only` chooses the changes at or below some paths, and `ids` some changes by id; the rest is
    dropped. With `expect`, a fingerprint from `proposal_details`, it lands just as that showed
    it, or is refused. It takes `force` to leave the base empty. The agent's runs are told the
    `reason`.
    """
    paths = None if only is None else checks.texts(only, "only")
    chosen = None if ids is None else checks.texts(ids, "ids")
    if (paths, chosen) != (None, None) and not (paths or chosen):
        raise Invalid("No change is chosen; choose one, or reject the proposal.")
    paths = [path.removeprefix("./").strip("/") or "/" for path in paths or ()]
    checks.optional_text(expect, "expect")
    reason = checked_reason(reason)
    proposal = await undecided(database, id)
    verdict = Approving(author(), expect, reason, bool(force), paths, chosen or ())
    with authored_by(f"{proposal.agent} (approved by {verdict.decider})"):
        async with command(database, proposal.base, f"proposals approve {id}") as writer:
            return await approve_in(writer, proposal, verdict)


async def approve_in(writer: Writer, proposal: Proposal, verdict: Approving) -> Approved:
    """Approves an open proposal, in a run that has been started."""
    id, (decider, expect, reason, force, paths, chosen) = proposal.id, verdict
    guard.check_reason(writer.rules, reason)
    earlier = (await writer.database.proposals(base=proposal.base, run=proposal.run))[:1]
    if earlier and earlier[0].id < id:
        raise Refused(f"Proposal {id} builds on proposal {earlier[0].id}; decide that first.")

    async def attempt() -> Approved:
        forecast = whole = await forecaster.forecast()
        needs_prospects = expect is not None or paths or chosen or writer.rules is not None
        shown = prospects(whole) if needs_prospects else []
        if expect is not None and expect != fingerprint(shown):
            raise Refused(
                f"The base has changed since, so proposal {id} would not land as it was shown."
            ).advising(Remedy.SHOW_PROPOSAL, id=id)
        if paths or chosen:
            forecast, shown = await _part(forecaster, shown, id, paths, chosen)
        steps, refusals = forecast.approval.steps, forecast.approval.refusals
        if forecast.approval.would_empty and not force:
            raise Refused(f"Proposal {id} would leave {proposal.base} empty.").advising(
                Remedy.FORCE_APPROVAL
            )
        await _check_rules(writer, forecaster.contents, forecast, shown)
        left_out = {*whole.approval.steps, *whole.approval.refusals} - {*steps, *refusals}
        dropped = left_out | refusals.keys()
        await return_moved(
            writer,
            proposal,
            [each for each in forecaster.changes if each.node in dropped],
            [each for each in forecaster.changes if each.node not in dropped],
        )
        change = await _commit_of(writer, forecast)
        change.decision = Decision(id, "approved", decider, reason, (*dropped,), (*refusals,))
        conflicts = (await writer.commit(change)).conflicts
        merged = len(forecast.merged.keys() & steps)
        return Approved(id, writer.run, len(steps), merged, len(left_out), conflicts)

    forecaster = await Forecaster.open(writer, id)
    return await retry_on_race(attempt)


async def _part(
    forecaster: Forecaster,
    whole: list[Prospect],
    id: int,
    paths: Sequence[str],
    ids: Collection[str],
) -> tuple[Forecast, list[Prospect]]:
    """Plans the approval of only some changes. Each must land just as it does in the whole."""
    shown = {each.node: each for each in whole}
    chosen = {*ids}
    for path in paths:
        named = {n for n, each in shown.items() if any(is_within(p, path) for p in each.pair[::2])}
        chosen |= named or {path}
    if unknown := sorted(chosen - shown.keys()):
        raise Unknown(f'Proposal {id} changes nothing at "{unknown[0]}" within its base.').advising(
            Remedy.SHOW_PROPOSAL, id=id
        )
    part = await forecaster.forecast(chosen)
    for each in (found := prospects(part)):
        if each.node in chosen and each != shown[each.node]:
            raise Invalid(
                f"{shown[each.node].pair.new_path} needs a move or a deletion that was not chosen, "
                "so nothing was changed; choose that too."
            )
    return part, found


async def _check_rules(
    writer: Writer, contents: Contents, forecast: Forecast, shown: list[Prospect]
) -> None:
    """Checks what would land against the base's rules. They may be newer than the proposal, and an
    agent's credential can bypass the client that checks them."""
    if writer.rules is None:
        return
    changes = {each.node: each for each in forecast.chosen}
    for node, (_, old, path, new), _ in shown:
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


async def reject(database: Database, id: int, reason: str | None = None) -> Proposal:
    """Closes a proposal, and changes no document. Its agent's runs are told the reason."""
    reason, proposal = checked_reason(reason), await undecided(database, id)
    async with command(database, proposal.base, f"proposals reject {id}") as writer:
        await reject_in(writer, proposal, author(), reason)
    return await showing.proposal(database, id)


async def reject_in(writer: Writer, proposal: Proposal, decider: str, reason: str | None) -> None:
    """Rejects an open proposal, in a run that has been started."""
    guard.check_reason(writer.rules, reason)
    await return_moved(writer, proposal, (await Forecaster.open(writer, proposal.id)).changes)
    await writer.commit(Changeset(decision=Decision(proposal.id, "rejected", decider, reason)))


def checked_reason(reason: str | None) -> str | None:
    if len(checks.optional_text(reason, "reason") or "") > _LONGEST_REASON:
        raise Invalid(f"The reason is too long; give at most {_LONGEST_REASON:,} characters.")
    return reason or None


async def undecided(database: Database, id: int) -> Proposal:
    proposal = await showing.proposal(database, id)
    if later := proposal.continued_in:
        raise Unknown(
            f"Proposal {id} was continued in proposal {later}, so nothing was changed."
        ).advising(Remedy.SHOW_PROPOSAL, id=later)
    if proposal.state != "open":
        raise Unknown(
            f"Proposal {id} was {proposal.state} already, so nothing was changed."
        ).advising(Remedy.SHOW_PROPOSAL, id=id)
    return proposal
