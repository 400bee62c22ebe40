"""Routes for runs: what each did, and taking that back."""

from pydantic import Field

import kbfs
from kbfs.model.pages import Page
from kbfs.rest import paging
from kbfs.rest.history import Patch
from kbfs.rest.paging import Paging
from kbfs.rest.parameters import Changing, Reading, router
from kbfs.rest.shapes import Body, page_shape, shape_of

routes = router("runs")
Change = shape_of(kbfs.Change)
Report = shape_of(kbfs.Report)
RunInfo = shape_of(kbfs.RunInfo, bases=list[str])
Reverted = shape_of(kbfs.Reverted)
NotReverted = shape_of(kbfs.NotReverted)
Undone = shape_of(kbfs.Undone, changes=list[Reverted], left=list[NotReverted])  # type: ignore[valid-type]
UndoState = shape_of(kbfs.UndoState)


class Undoing(Body):
    only: list[str] | None = Field(None, description="Only the changes at or below these paths.")
    ids: list[str] | None = Field(None, description="Only the changes with these ids.")
    dry_run: bool | None = Field(None, description="Say what it would do, and change nothing.")


@routes.get("/runs", response_model=page_shape(RunInfo))
async def list_runs(
    store: Reading,
    page: Paging,
    base: str | None = None,
    agent: str | None = None,
    live: bool = False,
) -> object:
    """The runs, the newest first. A request that changes a base is one too."""
    found = await store.browse_runs(base=base, agent=agent, live=live, **page._asdict())
    return paging.answer(Page([each.run for each in found.items], found.next))


@routes.get("/runs/{run}", response_model=RunInfo)
async def get_run(store: Reading, run: str) -> object:
    """One run, without what it did."""
    return await store.run_info(run)


@routes.get("/runs/{run}/report", response_model=Report)
async def get_report(store: Reading, run: str) -> object:
    """What a run did, in numbers, with the conflicts, holds and proposals that are open now."""
    return await store.run_report(run)


@routes.get("/runs/{run}/changes", response_model=page_shape(Change))
async def list_run_changes(store: Reading, page: Paging, run: str) -> object:
    """A run's net change to each document and folder."""
    return paging.answer(await store.browse_changes(run, **page._asdict()))


@routes.get("/runs/{run}/diff")
async def diff_run(store: Reading, run: str, base: str | None = None) -> Patch:
    """A run as a patch."""
    return Patch(diff=await store.diff_run(run, base=base))


@routes.post("/runs/{run}/undo", response_model=Undone)
async def undo(store: Changing, run: str, body: Undoing | None = None) -> object:
    """Takes back what a run did, as new versions. Others' later work stays."""
    return await store.undo(run, **body.model_dump(exclude_none=True) if body else {})


@routes.get("/runs/{run}/undo", response_model=page_shape(UndoState))
async def list_undo_states(store: Reading, page: Paging, run: str) -> object:
    """For each change, whether an undo took it back or left it. Before any undo, it is empty."""
    return page.of(await store.undo_record(run), lambda each: f"{each.base} {each.id}")
