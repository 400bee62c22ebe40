"""Keeps a base's text index up to date, during a run and after a command, so that no separate
indexer is needed. The store does the work, one bounded step for each call."""

import contextlib
import time
from collections.abc import Callable

import trio

from kbfs.model.errors import KbfsError
from kbfs.store.reader import Reader
from kbfs.store.writer import Writer

# A command of this many steps is bulk work, and may spend this many seconds more on the index.
_BULK = 256
_AFTER_BULK = 5.0
_QUIET = 1.0  # seconds without a commit, so that indexing does not compete with a program's saves
_LONGEST_WAIT = 30  # times `_QUIET`, for a run that never pauses
_REST = 3  # times the length of a step, so that a large backlog takes a quarter of one core


async def tidy(reader: Reader, on_step: Callable[[int], None] = lambda left: None) -> None:
    """Brings an index up to date, merges its small segments, and rewrites those with many retired
    entries. `on_step` is told how many documents are left."""
    database, base = reader.database, reader.base.id
    spare, left = await database.count_segments(base), await database.unindexed(base)
    # Writers may keep adding work, so only `spare` steps may fail to shorten the queue.
    while spare >= 0 and await database.build_index(base):
        before, left = left, await database.unindexed(base)
        spare -= left >= before
        on_step(left)


async def keep(writer: Writer, *, hurries: bool) -> bool:
    """Takes one step of indexing if one is due, and says whether it did. A failure is ignored,
    since an index that is behind only makes searches slower."""
    if writer.base.has_index and writer.steps:
        with contextlib.suppress(KbfsError):
            return await writer.database.keep_index(writer.run, writer.base.id, hurries)
    return False


async def keep_after_command(writer: Writer) -> None:
    end = time.monotonic() + _AFTER_BULK * (writer.steps >= _BULK)
    while await keep(writer, hurries=True) and time.monotonic() < end:
        pass


async def keep_indexing(writer: Writer) -> None:
    """Indexes in the pauses between commits, until cancelled. It is idle if the run only reads."""
    indexed = 0
    while writer.base.has_index:
        for _ in range(_LONGEST_WAIT):
            steps = writer.steps
            await trio.sleep(_QUIET)
            if indexed < steps == writer.steps:
                break
        steps, start = writer.steps, time.monotonic()
        if steps > indexed and await keep(writer, hurries=False):
            await trio.sleep(_REST * (time.monotonic() - start))
        else:
            indexed = steps
