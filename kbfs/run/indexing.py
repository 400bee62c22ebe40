"""Keeps a base's text index up to date while a run writes, so no separate indexer is needed."""

import time

import trio

from kbfs.store import index
from kbfs.store.writer import Writer

_QUIET = 1.0  # seconds without a commit, so that indexing does not compete with a program's saves
_LONGEST_WAIT = 30  # times `_QUIET`, for a run that never pauses
_REST = 3  # times the length of a step, so that a large backlog takes a quarter of one core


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
        if steps > indexed and await index.keep(writer, hurries=False):
            await trio.sleep(_REST * (time.monotonic() - start))
        else:
            indexed = steps
