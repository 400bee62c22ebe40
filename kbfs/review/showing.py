"""Lists proposals, and shows what approving one would do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from kbfs import checks
from kbfs.history.patches import Texts, patch_of
from kbfs.model.errors import Remedy, Unknown
from kbfs.model.nodes import Content, Kind
from kbfs.model.pages import Page, page_of
from kbfs.model.records import Proposal
from kbfs.review.prospects import Fate, Prospect, as_proposed, fingerprint, prospects
from kbfs.store import lookups
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.forecast import Forecaster
from kbfs.store.messages import ProposedIn
from kbfs.store.reader import Reader
from kbfs.store.source import batches

_ALL = slice(None)
Result = Literal["landed", "dropped", "conflict"]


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
    result: Result | None = None  # what the decision made of it


@dataclass(frozen=True)
class ProposalDetails:
    """An open proposal as it would land now, or a decided one as it was made."""

    proposal: Proposal
    changes: list[ProposedChange]
    would_empty: bool
    fingerprint: str  # of these changes, to pass as `expect`


async def proposals(
    database: Database, *, base: str | None = None, run: str | None = None, closed_too: bool = False
) -> list[Proposal]:
    """The proposals that wait for a decision, oldest first."""
    base, run = checks.optional_text(base, "base"), checks.optional_text(run, "run")
    await lookups.check_filters(database, base, run)
    return await database.proposals(base=base, run=run, closed_too=closed_too)


async def browse_proposals(
    database: Database,
    *,
    base: str | None = None,
    run: str | None = None,
    closed_too: bool = False,
    after: str | None = None,
    limit: int = checks.PAGE_SIZE,
) -> Page[Proposal]:
    """The proposals that wait, the newest first."""
    base, run = checks.optional_text(base, "base"), checks.optional_text(run, "run")
    before, last = checks.serial_key(after), checks.page_size(limit) + 1
    found = await database.proposals(
        base=base, run=run, closed_too=closed_too, before=before, last=last
    )
    return page_of(found[::-1], limit, lambda each: str(each.id))


async def proposal(database: Database, id: int) -> Proposal:
    """One proposal, open or decided."""
    if found := await database.proposals(only=checks.serial(id), closed_too=True):
        return found[0]
    raise Unknown(f"There is no proposal {id}.").advising(Remedy.LIST_PROPOSALS)


async def proposal_details(database: Database, id: int, *, diffs: slice = _ALL) -> ProposalDetails:
    """What approving a proposal would do now, by path. `diffs` says which of its changes come
    with their diffs."""
    if not isinstance(diffs, slice):
        raise checks.wrong_type("diffs", "a slice", diffs)
    shown = await proposal(database, id)
    forecaster = await Forecaster.open(await Reader.open(database, shown.base), id)
    is_open, would_empty, texts = shown.state == "open", False, {}
    if is_open:
        forecast = await forecaster.forecast()
        found, texts = prospects(forecast), forecast.texts
        would_empty = forecast.approval.would_empty
    else:
        found = [Prospect(c.node, as_proposed(c), "lands") for c in forecaster.changes]
        found.sort(key=lambda each: each.pair.new_path)
    by_node = await _diffs(forecaster.contents, found[diffs], texts)
    results = {each.change.node: _result(shown, each) for each in forecaster.own}
    changes = [
        _described(each, by_node.get(each.node), results.get(each.node), is_open=is_open)
        for each in found
    ]
    return ProposalDetails(shown, changes, would_empty, fingerprint(found))


def _result(decided: Proposal, change: ProposedIn) -> Result | None:
    if decided.state == "approved":
        return "conflict" if change.clashed else "dropped" if change.left_out else "landed"
    return "dropped" if decided.state == "rejected" else None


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


def _described(
    prospect: Prospect, diff: str | None, result: Result | None, *, is_open: bool
) -> ProposedChange:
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
    return ProposedChange(prospect.node, action, node.kind, path, moved_from, fate, diff, result)
