"""Reconciles a run's journal with the store, in one transaction."""

from kbfs.core.change import Changeset
from kbfs.core.errors import Changed, Held
from kbfs.core.plan import plan
from kbfs.store.planning import survey_for
from kbfs.workspace.state import State


async def reconcile(state: State) -> None:
    """Makes one attempt, and raises `Changed` if it loses a race."""
    journal = state.journal
    survey = await survey_for(state.mirror.survey, journal)
    while state.merge_twins():
        survey = await survey_for(state.mirror.survey, journal)
    decided = plan(journal, survey, state.writer.run)
    held = {entry.node for entry in decided.held}
    change = Changeset(
        decided.steps,
        refusals=list(decided.refusals.values()),
        amendments=state.retries.deleting(decided.steps),
        reconciled=True,
        held=decided.reason,
        quiet=True,
    )
    if survey.safety.has_gap:
        journal.unsent |= held
    try:
        await state.committer.commit(
            change, settles=[e.node for e in journal if e.node not in held]
        )
    except Held:
        raise Changed from None  # the next survey shows why
