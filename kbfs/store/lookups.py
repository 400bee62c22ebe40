"""Finds a run or a conflict by its id, or says that there is none."""

from kbfs.model.errors import Remedy, Unknown
from kbfs.model.records import Conflict, RunInfo
from kbfs.store.calls import Database


async def run(database: Database, run_id: str) -> RunInfo:
    if found := await database.runs(only=run_id):
        return found[0]
    raise Unknown(f'There is no run "{run_id}".').advising(Remedy.LIST_RUNS)


async def conflict(database: Database, number: int) -> Conflict:
    if found := await database.conflicts(only=number, closed_too=True):
        return found[0]
    raise Unknown(f"There is no conflict {number}.").advising(Remedy.LIST_CONFLICTS)


async def check_filters(database: Database, base: str | None, run_id: str | None) -> None:
    """Raises if a listing's filter names nothing, as an empty list would pass for good news."""
    if base is not None:
        await database.base(base)
    if run_id is not None:
        await run(database, run_id)
