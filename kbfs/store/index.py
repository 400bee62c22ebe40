"""Starts a base's text index and keeps it up to date, during a run and after a command, so that no
indexer is needed. The store does the work, one bounded step for each call."""

import contextlib
import time
from collections.abc import Awaitable, Callable

import trio

from kbfs.model.errors import KbfsError, Unavailable
from kbfs.store import together
from kbfs.store.reader import Reader
from kbfs.store.writer import Writer

# A command of this many steps is bulk work, and may spend this many seconds more on the index.
_BULK = 256
_AFTER_BULK = 5.0
_QUIET = 1.0  # seconds without a commit, so that indexing does not compete with a program's saves
_LONGEST_WAIT = 30  # times `_QUIET`, for a run that never pauses
_REST = 3  # times the length of a step, so that a large backlog takes a quarter of one core
_SMALL_STEPS = 8  # with which a run begins, as its end cancels the step that is under way

Progress = Callable[[int, int], None]
Rest = Callable[[], Awaitable[None]]  # is awaited between two steps of long work


async def build(reader: Reader, total: int, progress: Progress) -> None:
    """Like `tidy`, but works on a long backlog of `total` documents with two connections."""
    done = 0

    async def work(is_last: bool) -> None:
        nonlocal done
        # The server may have no second connection to give. If it is really down, `tidy` says so.
        with contextlib.suppress(Unavailable):
            while done < total:  # writers may keep adding work
                if (taken := await reader.database.index_from_end(reader.base.id, is_last)) is None:
                    break
                done += taken
                progress(min(done, total), total)

    await together.each(work(False), work(True))
    await tidy(reader, lambda left: progress(max(total - left, 0), total))


async def tidy(
    reader: Reader,
    on_step: Callable[[int], None] = lambda left: None,
    rest: Rest = trio.lowlevel.checkpoint,
) -> None:
    """Brings an index up to date, merges its small segments, and rewrites those with many retired
    entries. `on_step` is told how many documents are left."""
    database, base = reader.database, reader.base.id
    spare, left = await database.count_segments(base), await database.unindexed(base)
    # Writers may keep adding work, so only `spare` steps may fail to shorten the queue.
    while spare >= 0 and await database.build_index(base):
        before, left = left, await database.unindexed(base)
        spare -= left >= before
        on_step(left)
        await rest()


async def _keep(writer: Writer, *, hurries: bool) -> bool:
    """Takes one step of indexing if one is due, and says whether it did. A failure is ignored,
    since an index that is behind only makes searches slower."""
    until = writer.base.steps_until_index
    if until is not None and writer.steps >= until and not writer.base.read_only:
        with contextlib.suppress(KbfsError):
            return await writer.database.keep_index(writer.run, writer.base.id, hurries)
    return False


async def keep_after_command(writer: Writer, progress: Progress | None = None) -> None:
    """`progress` is told of bulk work: how many documents are done, and of how many."""
    is_bulk, total = writer.steps >= _BULK, 0
    end = time.monotonic() + _AFTER_BULK * is_bulk
    while writer.steps and await _keep(writer, hurries=True):
        if is_bulk and progress:
            with contextlib.suppress(KbfsError):
                left = await writer.database.unindexed(writer.base.id)
                total = max(total, left)
                progress(total - left, total)
        if time.monotonic() >= end:
            break


async def keep_after_run(writer: Writer) -> None:
    """Takes in the run's last changes. Its turn waits for this, so it leaves a backlog alone."""
    if writer.base.steps_until_index == 1:
        await _keep(writer, hurries=True)


async def keep_indexing(writer: Writer) -> None:
    """Indexes in the pauses between commits, until cancelled. A run that only reads is idle,
    unless it has found a backlog."""
    indexed, taken = 0, 0
    has_backlog = writer.base.steps_until_index == 0
    while writer.base.steps_until_index is not None:
        if not has_backlog:
            await writer.wait_for_more_than(indexed)
            await _pause_in_commits(writer)
        steps, start = writer.steps, time.monotonic()
        hurries = has_backlog and taken < _SMALL_STEPS
        if (has_backlog or steps > indexed) and await _keep(writer, hurries=hurries):
            taken += 1
            await trio.sleep(_REST * (time.monotonic() - start))
        else:
            indexed, has_backlog = steps, False


async def _pause_in_commits(writer: Writer) -> None:
    for _ in range(_LONGEST_WAIT):
        steps = writer.steps
        await trio.sleep(_QUIET)
        if steps == writer.steps:
            return
