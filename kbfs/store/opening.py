"""Opens the store that a URL names. This is the one place that chooses an implementation.

Each is imported only if it is chosen, as both are slow to load.
"""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from kbfs.store.calls import DEFAULT_TIMEOUT, Database
from kbfs.store.http.address import Token, is_server


@contextlib.asynccontextmanager
async def open_store(
    url: str,
    timeout: float = DEFAULT_TIMEOUT,
    token: Token | None = None,
    ca_file: Path | None = None,
) -> AsyncIterator[Database]:
    """Connects to a store that is fit for this kbfs, or can be made so."""
    if is_server(url):
        from kbfs.store.http.client import Http

        async with contextlib.aclosing(Http(url, token or "", timeout, ca_file)) as server:
            await server.schema()
            yield server
        return
    from kbfs.store.postgres import upgrade
    from kbfs.store.postgres.backend import Postgres

    with contextlib.closing(Postgres(url, timeout)) as database:
        await upgrade.upgrade_if_behind(database.pool)
        yield database


async def is_behind(url: str, timeout: float = DEFAULT_TIMEOUT) -> bool:
    """Asks a database whether it needs an upgrade, and changes nothing."""
    from kbfs.store.postgres import upgrade
    from kbfs.store.postgres.backend import Postgres

    with contextlib.closing(Postgres(url, timeout)) as database:
        return await upgrade.is_behind(database.pool)
