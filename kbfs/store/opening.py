"""Opens the store that a URL names. This is the one place that chooses an implementation."""

import contextlib
from collections.abc import AsyncIterator

from kbfs.store.calls import DEFAULT_TIMEOUT, Database
from kbfs.store.postgres import upgrade
from kbfs.store.postgres.backend import Postgres


@contextlib.asynccontextmanager
async def open_store(url: str, timeout: float = DEFAULT_TIMEOUT) -> AsyncIterator[Database]:
    """Connects to a store that is fit for this kbfs, or can be made so."""
    with contextlib.closing(Postgres(url, timeout)) as database:
        await upgrade.upgrade_if_behind(database.pool)
        yield database


async def is_behind(url: str, timeout: float = DEFAULT_TIMEOUT) -> bool:
    """Asks a store whether it needs an upgrade, and changes nothing."""
    with contextlib.closing(Postgres(url, timeout)) as database:
        return await upgrade.is_behind(database.pool)
