"""Finds out how a name stands before bytes are committed to it."""

from dataclasses import dataclass, field

from kbfs.core.basis import Departure, Find
from kbfs.core.errors import Held
from kbfs.core.journal import JournalEntry
from kbfs.core.nodes import Node, Place
from kbfs.core.plan import Plan, plan
from kbfs.core.writing import Standing
from kbfs.store.reader import Also
from kbfs.workspace.items import File
from kbfs.workspace.reconcile import survey_for
from kbfs.workspace.view import View


@dataclass
class Situation:
    standing: Standing
    place: Place
    stored: Node | None = None  # the document that the bytes would land on
    cause: str | None = None  # the node whose outside change is in the way
    # The journal entries that the write depends on, and their plan:
    needed: list[JournalEntry] = field(default_factory=list)
    settlement: Plan = field(default_factory=Plan)

    @property
    def is_clear(self) -> bool:
        return self.standing in (Standing.FREE, Standing.CURRENT)

    @property
    def is_blocked(self) -> bool:
        return self.standing in (Standing.BLOCKED, Standing.UNROOTED)


def glance(view: View, file: File) -> Situation:
    """From what the run knows already, and leaving the journal aside."""
    place = view.place_of(file)
    if view.node(place.parent) is None:
        return Situation(Standing.UNROOTED, place, cause=place.parent)
    node = view.node(file.node.id) if file.node.version else None
    if node and not view.moved_outside(file, node):
        return _with_document(view, file, view.mirror.node(node.id) or node, place)
    occupant = view.mirror.occupant(place)
    if occupant and occupant.id not in view.journal:
        if occupant.is_folder:
            return Situation(Standing.BLOCKED, place, cause=occupant.id)
        return Situation(Standing.TAKEN, place, occupant, occupant.id)
    if file.node.version:
        return Situation(Standing.VACATED, place, cause=file.node.id)
    if file.departed:
        return Situation(Standing.VACATED, place, cause=file.departed.node)
    return Situation(Standing.FREE, place)


def _with_document(view: View, file: File, stored: Node, place: Place) -> Situation:
    cause = view.basis.outside_change(stored)
    if cause is None and stored.version == file.node.version:
        return Situation(Standing.CURRENT, place, stored)
    standing = Standing.EDITED if view.basis.knew_name(stored) else Standing.TAKEN
    return Situation(standing, place, stored, (cause or stored).id)


async def assess(view: View, file: File, *, ask: bool, also: tuple[str, ...] = ()) -> Situation:
    """Without `ask`, the store is asked only if there are journal entries to settle.

    Raises `Held` if settling them takes a deletion that listing safety would hold.
    """

    def needs() -> list[JournalEntry]:
        place = view.place_of(file)
        return view.journal.needed_by(file.node.id, place, view.mirror.occupant, view.folders_above)

    needed = needs()
    if not ask and not needed:
        return glance(view, file)
    if not needed and not also and file.node.version and await view.mirror.is_current(file.node):
        situation = glance(view, file)
        if situation.standing is Standing.CURRENT:
            return situation
    while True:
        survey = await survey_for(
            view.mirror.survey, needed, [file.node.id, *also], [view.place_of(file)]
        )
        merged = view.merge_twins(needed)
        surveyed, needed = needed, needs()
        if not merged and set(needed) <= set(surveyed):
            break
    settlement = plan(needed, survey, view.run, guarded=False)
    if any(e.deletes_document for e in needed):
        await _check_safety(view)
    situation = glance(view, file)
    situation.needed, situation.settlement = needed, settlement
    stuck = _stuck(needed, settlement, survey.nodes.get)
    if stuck:
        taken = view.mirror.occupant(stuck.target) if stuck.target else None
        situation.standing = Standing.BLOCKED if taken or not stuck.target else Standing.UNROOTED
        situation.cause = taken.id if taken else stuck.node
    return situation


def _stuck(needed: list[JournalEntry], settlement: Plan, find: Find) -> JournalEntry | None:
    """An entry that the plan neither carries out nor finds done."""
    planned = {step.node for step in settlement.steps}
    for entry in needed:
        node = find(entry.node)
        if entry.node in settlement.refusals or (
            entry.node not in planned and entry.target is None and node and node.live
        ):
            return entry
    return None


async def _check_safety(view: View) -> None:
    entries = list(view.journal)
    reason = plan(entries, await survey_for(view.mirror.survey, entries), view.run).reason
    if reason:
        raise Held(
            f"This write needs a deletion that listing safety holds ({reason}); use another name."
        )


async def missed_document(view: View, place: Place) -> Departure | None:
    """Asks the store about a name that is about to be created."""
    if not view.is_stored(place.parent):
        return None
    survey = await view.mirror.survey([place.parent], [place], Also(vacated=place))
    return view.basis.missed(place, survey.departures)
