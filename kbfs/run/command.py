"""A command is a short run of its own, so that its changes have an author."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Iterator
from contextvars import ContextVar

import trio

from kbfs.model.errors import Unavailable
from kbfs.store import index, runs
from kbfs.store.calls import Database
from kbfs.store.process import user
from kbfs.store.writer import Writer

# A command sends no heartbeat, and keeps no journal that a lost lease could put in doubt.
_LEASE = 86400
_author: ContextVar[str | None] = ContextVar("author", default=None)


def author() -> str:
    return _author.get() or user()


@contextlib.contextmanager
def authored_by(name: str | None) -> Iterator[None]:
    """Records this task's commands under `name`, and not under the Unix user's."""
    before = _author.set(name)
    try:
        yield
    finally:
        _author.reset(before)


@contextlib.asynccontextmanager
async def command(
    database: Database, base: str, label: str, indexing: index.Progress | None = None
) -> AsyncIterator[Writer]:
    async with command_on(database, [base], label, indexing) as (writer,):
        yield writer


@contextlib.asynccontextmanager
async def command_in(
    database: Database, bases: Iterable[str], label: str
) -> AsyncIterator[dict[str, Writer]]:
    """One command's writers by their bases' names. With no base, it starts no run."""
    if not (names := sorted({*bases})):
        yield {}
        return
    async with command_on(database, names, label) as writers:
        yield {writer.base.name: writer for writer in writers}


@contextlib.asynccontextmanager
async def command_on(
    database: Database, bases: list[str], label: str, indexing: index.Progress | None = None
) -> AsyncIterator[list[Writer]]:
    # A cancelled command must end too: its process may live on, and then no recovery would end it.
    await trio.lowlevel.checkpoint_if_cancelled()
    with trio.CancelScope(shield=True):
        run, writers = await runs.start(
            database,
            "command",
            bases=bases,
            author=author(),
            label=label,
            lease=_LEASE,
        )
    try:
        yield writers
        for writer in writers:
            await index.keep_after_command(writer, indexing)
    finally:
        with trio.CancelScope(shield=True), contextlib.suppress(Unavailable):  # or recovery ends it
            await database.finish_run(run)
