"""Taking back a run, or some of its changes, and how far that has come."""

from typing import NamedTuple

from starlette.responses import Response

from kbfs import RunInfo, UndoState
from kbfs.model.phrases import count
from kbfs.web import urls
from kbfs.web.visit import Said, Visit, some


class Progress(NamedTuple):
    """How a run stands after the undos that have been made of it."""

    states: dict[str, UndoState]  # by id; empty if there has been none
    last: RunInfo | None  # the last undo that has taken something back, and stands

    @property
    def rest(self) -> list[UndoState]:
        return [each for each in self.states.values() if each.state != "undone"]

    @property
    def left(self) -> tuple[str, ...]:
        tried = (each for each in self.rest if each.state == "left")
        return some([f"{each.base}/{each.path} was left: {each.reason}." for each in tried])


async def progress_of(visit: Visit, run: str) -> Progress:
    """An undo from before the store kept these records has no states, and was of the whole run."""
    if not (record := await visit.store.undo_record(run)):
        return Progress({}, await visit.store.undone_by(run))
    undos = [(each.at, each.undo) for each in record if each.state == "undone" and each.undo]
    last = await visit.store.run_info(max(undos)[1]) if undos else None
    return Progress({each.id: each for each in record}, last)


def ticked(visit: Visit) -> set[str]:
    """The ids that are ticked on any page. Those of other pages come in one field, as a form may
    have only 1,000."""
    return {*map(str, visit.form.getlist("id")), *visit.text("elsewhere").split()}


async def undo(visit: Visit) -> Response:
    """While some of the run is not taken back, the person stays on its page."""
    run = visit.request.path_params["run"]
    ids = sorted(ticked(visit)) if visit.text("has_ticks") else None
    done = await visit.decidable.undo(run, ids=ids)
    words = f"Took back {count(len(done.changes), 'change')}."
    if ids is None and not done.left:
        return visit.go(f"/runs/{done.run or run}", words)
    if done.left:
        words += f" {count(len(done.left), 'change')} could not be taken back."
    here = urls.with_query(f"/runs/{run}", after=visit.optional("after"))
    return visit.go(here, Said(words, is_refusal=bool(done.left)))
