"""Finds out how a name stands against the writer's basis, before bytes are committed to it.

`glance` answers from the tree cache alone. `assess` also plans the journal entries that the write
needs, such as the rename that brought the document to this name, and surveys the store if it must.
The answer may be out of date at once. That is safe, since the commit's steps check it again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from kbfs.model.errors import Held
from kbfs.model.journal import JournalEntry
from kbfs.model.nodes import Kind, Node, Place
from kbfs.planners.basis import Departure, Find
from kbfs.planners.plan import Plan, Survey, plan
from kbfs.planners.safety import hold_reason, is_hidden
from kbfs.planners.writing import Standing
from kbfs.run.state import State
from kbfs.store.planning import survey_for
from kbfs.store.source import Source


class Seen(NamedTuple):
    """The document, or the free name, that a writer was shown when it began."""

    node: Node  # its version is 0 if the name was free
    departed: Departure | None = None  # the document that the basis has at a name that was free


class Ending(Enum):
    """What is known, at a save, about whether the writer has more to write."""

    WHOLE = auto()  # it has finished
    FLUSHED = auto()  # it has closed a descriptor, and may have another
    SYNCED = auto()  # it may have more, but needs what it has written to be durable now


@dataclass
class Offer:
    """Bytes that a writer wants at a name."""

    seen: Seen
    source: Source
    kind: Kind
    mode: int | None
    mtime: int | None
    extends: int | None = None  # the seen version's size, if these bytes only add a tail to it
    appends: bool = False
    handle: int | None = None  # the open file that wrote them
    temp_file: Node | None = None  # the run's own document that is being renamed to this name
    ending: Ending = Ending.WHOLE
    has_read: bool = False  # its writer has read the seen version through the same handle
    has_basis_path: bool = False  # the writer's path is the basis's, whatever others have moved
    is_edit: bool = False  # if the seen version is out of date, `Outdated` asks for a new offer
    is_exact: bool = False  # it may replace only the seen version, as its writer knows no other
    new_folders: Sequence[str] = ()  # made for this edit, and retracted before it is made again
    landed: bool = False  # set once the commit is known to have landed, even after an outage


@dataclass
class Situation:
    """How a name stands in the store, and the journal entries that a write to it needs."""

    standing: Standing
    place: Place
    stored: Node | None = None  # the document that the bytes would land on
    cause: str | None = None  # the node whose outside change is in the way
    # The journal entries that the write depends on, and their plan:
    needed: list[JournalEntry] = field(default_factory=list)
    needed_plan: Plan = field(default_factory=Plan)

    @property
    def is_clear(self) -> bool:
        return self.standing in (Standing.FREE, Standing.CURRENT)

    @property
    def is_blocked(self) -> bool:
        return self.standing in (Standing.BLOCKED, Standing.UNROOTED)


def glance(state: State, seen: Seen) -> Situation:
    """Tells how a name stands from what the run knows already, leaving the journal aside."""
    place = state.view.place_of(seen.node)
    if state.view.node(place.parent) is None:
        return Situation(Standing.UNROOTED, place, cause=place.parent)
    node = state.view.node(seen.node.id) if seen.node.version else None
    if node and not state.view.moved_outside(seen.node, node):
        return _with_document(state, seen, state.tree_cache.node(node.id) or node, place)
    occupant = state.tree_cache.occupant(place)
    if occupant and occupant.id not in state.journal:
        if occupant.is_folder:
            return Situation(Standing.BLOCKED, place, cause=occupant.id)
        return Situation(Standing.TAKEN, place, occupant, occupant.id)
    if seen.node.version:
        return Situation(Standing.VACATED, place, cause=seen.node.id)
    if seen.departed:
        return Situation(Standing.VACATED, place, cause=seen.departed.node)
    return Situation(Standing.FREE, place)


def _with_document(state: State, seen: Seen, stored: Node, place: Place) -> Situation:
    if stored.version <= seen.node.version and stored.hash != seen.node.hash:
        state.note_write(stored)
    cause = state.basis.outside_change(stored)
    if cause is None and stored.is_version(seen.node):
        return Situation(Standing.CURRENT, place, stored)
    standing = Standing.TAKEN if state.basis.displacer(stored) else Standing.EDITED
    return Situation(standing, place, stored, (cause or stored).id)


async def assess_early(state: State, seen: Seen) -> Situation:
    """Tells a writer how a name stands before it saves, with the cheapest query that will do."""
    tree_cache = state.tree_cache
    if tree_cache.burst.is_on and (situation := await assess(state, seen, ask=False)).is_clear:
        return situation
    known = glance(state, seen)
    if (
        known.is_clear
        and (known.stored or tree_cache.knows(known.place))
        and not _needs(state, seen)
        and await tree_cache.is_current(seen.node)
    ):
        return glance(state, seen)
    return await assess(state, seen, ask=True)


def _needs(state: State, seen: Seen) -> list[JournalEntry]:
    place, view = state.view.place_of(seen.node), state.view
    return state.journal.needed_by(
        seen.node.id, place, state.tree_cache.occupant, view.folders_above
    )


async def assess(state: State, seen: Seen, *, ask: bool, also: tuple[str, ...] = ()) -> Situation:
    """Tells how a name stands. Without `ask`, the store is asked only if there are renames or
    deletions to commit. Raises `Held` if that takes a deletion that listing safety would hold."""
    needed = _needs(state, seen)
    if not ask and not needed:
        return glance(state, seen)
    if not ask and (situation := _in_new_folders(state, seen, needed)):
        return situation
    while True:
        survey = await survey_for(
            state.tree_cache.survey, needed, [seen.node.id, *also], [state.view.place_of(seen.node)]
        )
        merged = state.merge_twins(needed)
        surveyed, needed = needed, _needs(state, seen)
        if not merged and set(needed) <= set(surveyed):
            break
    needed_plan = plan(needed, survey, state.view.run, guarded=False)
    if any(e.deletes_document for e in needed) and not _is_safe(state, needed, needed_plan, survey):
        await _check_safety(state)
    situation = glance(state, seen)
    situation.needed, situation.needed_plan = needed, needed_plan
    stuck = _stuck(needed, needed_plan, survey.nodes.get)
    if stuck:
        taken = state.tree_cache.occupant(stuck.target) if stuck.target else None
        situation.standing = Standing.BLOCKED if taken or not stuck.target else Standing.UNROOTED
        situation.cause = taken.id if taken else stuck.node
    return situation


def _in_new_folders(state: State, seen: Seen, needed: list[JournalEntry]) -> Situation | None:
    """Assesses a write that needs only new folders, at names that are known to be free, and gives
    None for any other. It needs no survey, since its commit fails if a name has been taken."""
    places = [e.target for e in needed if e.target and e.origin is None and e.kind == "folder"]
    if len(places) < len(needed) or any(map(state.tree_cache.occupant, places)):
        return None
    survey = state.tree_cache.recall(
        [*(e.node for e in needed), *(place.parent for place in places)]
    )
    situation = glance(state, seen)
    situation.needed = needed
    situation.needed_plan = plan(needed, survey, state.view.run, guarded=False)
    return situation if len(situation.needed_plan.steps) == len(needed) else None


def _stuck(needed: list[JournalEntry], needed_plan: Plan, find: Find) -> JournalEntry | None:
    """The first needed entry that the plan neither carries out nor finds already done."""
    planned = {step.node for step in needed_plan.steps}
    for entry in needed:
        node = find(entry.node)
        if entry.node in needed_plan.refusals or (
            entry.node not in planned and entry.target is None and node and node.live
        ):
            return entry
    return None


def _is_safe(state: State, needed: list[JournalEntry], needed_plan: Plan, survey: Survey) -> bool:
    """A quick test of listing safety, which spares most writes a plan of the whole journal. It
    passes if the needed entries place a document that is not hidden, and nothing would be held even
    if every journaled deletion applied."""
    placed = (e for e in needed if e.node not in needed_plan.refusals and e.kind == "document")
    if not any(entry.target and not is_hidden(entry.target_path or ".") for entry in placed):
        return False
    return hold_reason(survey.safety, state.journal.deletions, places_document=True) is None


async def _check_safety(state: State) -> None:
    entries = list(state.journal)
    reason = plan(
        entries, await survey_for(state.tree_cache.survey, entries), state.view.run
    ).reason
    if reason:
        raise Held(
            f"This write needs a deletion that listing safety holds ({reason}); use another name."
        )
