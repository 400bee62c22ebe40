"""Applies a run's journal to the store in one transaction, at a checkpoint or at the run's end.

It surveys the nodes that the entries touch, and `plan` sorts the entries into steps, refusals and
held deletions. One commit then carries the steps, logs the refusals as conflicts, and drops every
entry that is not held. If the store has changed since the survey, the caller tries again.
"""

from collections.abc import Callable
from typing import NamedTuple

from kbfs.model import wording
from kbfs.model.change import Changeset, Outcome
from kbfs.model.errors import Changed, Held
from kbfs.model.journal import JournalEntry
from kbfs.planners.plan import Plan, Survey, plan
from kbfs.run.open_conflicts import OpenConflict
from kbfs.run.state import State
from kbfs.store.planning import survey_for


class Reconciled(NamedTuple):
    """What a checkpoint made of one base's journal."""

    plan: Plan
    done: list[JournalEntry]
    dropped: list[JournalEntry]  # refused, or no longer needed
    conflicts: dict[str, int]  # by the node of each entry that was refused
    proposal: int | None = None


async def reconcile(state: State) -> None:
    """Ends the run's journal; what is held becomes a hold. Raises `Changed` if it loses a race."""
    survey = await _survey(state)
    decided = plan(state.journal, survey, state.writer.run)
    if survey.safety.has_gap:
        state.journal.unsent |= {entry.node for entry in decided.held}
    await _commit(state, decided, Changeset(reconciled=True, held=decided.reason, quiet=True))


async def checkpoint(state: State, *, may_delete: bool) -> Reconciled:
    """Like `reconcile`, but the run goes on. What listing safety holds stays in the journal, to be
    judged again, so no hold is opened."""
    survey = await _survey(state)
    if not may_delete:
        survey.safety = survey.safety._replace(listing_failed=True)
    decided = plan(state.journal, survey, state.writer.run)
    planned, held = {step.node for step in decided.steps}, {entry.node for entry in decided.held}
    done = [entry for entry in state.journal if entry.node in planned]
    dropped = [e for e in state.journal if e.node not in planned and e.node not in held]

    conflicts: dict[str, int] = {}

    def landed(outcome: Outcome) -> None:
        conflicts.update(zip(decided.refusals, outcome.conflicts, strict=True))
        for entry in done:
            if entry.copy_of:  # the run has just written that document
                state.basis.committed(entry.node, outcome.revision)
        for entry in dropped:
            _show_as_stored(state, entry, conflicts.get(entry.node))

    if done or dropped:
        await _commit(state, decided, Changeset(), landed)
    return Reconciled(decided, done, dropped, conflicts)


def _show_as_stored(state: State, entry: JournalEntry, conflict: int | None) -> None:
    """Lets the run's folder show a node as the store has it, now that its entry is dropped."""
    for place in filter(None, (entry.origin, entry.target)):
        state.observer.names_changed(place.parent)
    if entry.target:
        state.observer.move_retracted(entry.node)
    elif conflict and entry.origin and (stored := state.tree_cache.node(entry.node)):
        state.basis.refused(entry.node)
        state.conflicts.add(entry.origin, OpenConflict(conflict, None, stored.revision))


async def _survey(state: State) -> Survey:
    survey = await survey_for(state.tree_cache.survey, state.journal)
    while state.merge_twins():
        survey = await survey_for(state.tree_cache.survey, state.journal)
    return survey


async def _commit(
    state: State, decided: Plan, change: Changeset, then: Callable[[Outcome], None] | None = None
) -> None:
    held = {entry.node for entry in decided.held}
    change.steps, change.refusals = decided.steps, list(decided.refusals.values())
    change.amendments = state.conflicts.deleting(decided.steps)
    drops = [entry.node for entry in state.journal if entry.node not in held]
    try:
        await state.committer.commit(change, drops=drops, then=then)
    except Held:
        raise Changed from None  # the next survey shows why
    for entry in decided.out_of_scope:
        ref = f"{state.writer.base.folder}/{entry.path}"
        state.notices.not_stored(ref, wording.entry_out_of_scope(state.writer.base.folder, entry))
