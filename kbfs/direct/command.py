"""A command is a short run of its own, so that its changes have an author."""

import contextlib
import os
import pwd
from collections.abc import AsyncIterator

from kbfs.core.errors import Unavailable
from kbfs.store import runs
from kbfs.store.database import Database
from kbfs.store.writer import Writer

# A command sends no heartbeat, and keeps no journal that a lost lease could put in doubt.
_LEASE = 86400


@contextlib.asynccontextmanager
async def command(database: Database, base: str, label: str) -> AsyncIterator[Writer]:
    async with command_on(database, [base], label) as (writer,):
        yield writer


@contextlib.asynccontextmanager
async def command_on(
    database: Database, bases: list[str], label: str
) -> AsyncIterator[list[Writer]]:
    run, writers = await runs.start(
        database, "command", bases=bases, author=_user(), label=label, lease=_LEASE
    )
    try:
        yield writers
    finally:
        with contextlib.suppress(Unavailable):  # the next recovery ends it
            await runs.finish(database, run)


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"
