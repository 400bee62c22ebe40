"""The list of upkeep's jobs. To add one, write its two functions, and add a row to `JOBS`.

A job's work is a series of short calls, with `await turn.step()` between them. It may be cancelled
at any point, and then starts over, so each call must keep what it has done. It must also be safe
beside a second turn, as a replica that hung may wake up after its claim has gone to another.
"""

from kbfs.admin import pruning
from kbfs.extraction import extractor, operations as extraction
from kbfs.store import runs
from kbfs.upkeep.keeper import WHOLE_STORE, Job, Keeper, Turn


async def _due_for_recovery(keeper: Keeper) -> list[int]:
    """A server always looks, since it can tell the dead runs of its machine before they lapse."""
    is_due = keeper.is_server or await keeper.database.is_due_for_recovery()
    return [WHOLE_STORE] if is_due else []


async def _recover(turn: Turn) -> None:
    await runs.recover(turn.database)


async def _due_for_extraction(keeper: Keeper) -> list[int]:
    return await keeper.database.due_for_extraction() if extractor.is_installed() else []


async def _extract(turn: Turn) -> None:
    await extraction.read_due(await turn.reader(), turn.step)


async def _due_for_index(keeper: Keeper) -> list[int]:
    return await keeper.database.due_for_index()


async def _index(turn: Turn) -> None:
    database, base = turn.database, turn.base
    await database.start_index_if_needed(base)
    total = left = await database.unindexed(base)
    await turn.step(0, total)
    while await database.index_step(base, turn.hurries):
        before, left = left, await database.unindexed(base)
        if not 0 < left < before:  # writers may add work as fast as it is done
            break
        await turn.step(total - left, total)
    turn.progress(max(total - left, 0), total)


async def _due_for_gc(keeper: Keeper) -> list[int]:
    return await keeper.database.due_for_gc(pruning.EVENTS_KEPT)


async def _gc(turn: Turn) -> None:
    if turn.base == WHOLE_STORE:
        await pruning.prune_events(turn.database, turn.rest)
    else:
        await pruning.prune(await turn.reader(), turn.rest, hurries=turn.hurries)


JOBS = [
    Job("recovery", "Recovering", _due_for_recovery, _recover, pause=10),
    Job("extraction", "Reading", _due_for_extraction, _extract, is_for_search=True),
    Job("index", "Indexing", _due_for_index, _index, is_for_search=True),
    Job("gc", "Pruning", _due_for_gc, _gc, pause=3600),
]
