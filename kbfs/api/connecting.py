"""Opens the store. What is slow to import comes later, where it holds up nobody's loop."""

import contextlib
import importlib
from collections.abc import AsyncIterator
from functools import partial
from typing import TYPE_CHECKING

from kbfs import checks
from kbfs.api import waiting

if TYPE_CHECKING:
    from kbfs.api.store import AsyncStore, Store


def connect(
    url: str | None = None, *, token: checks.Token | None = None, author: str | None = None
) -> "Store":
    """Opens the store at `url`, $KBFS_URL or $KBFS_DATABASE_URL, or else the private Postgres.

    The URL of `kbfs serve` takes a `token`, or a `Path` that has one; by default $KBFS_TOKEN.
    Its changes are recorded under `author`, by default this process's user. Use it in a `with`
    block, or close it.
    """
    from kbfs.api.loaded import Store
    from kbfs.api.portal import Portal
    from kbfs.api.store import open_in

    portal = Portal()
    try:
        return Store(portal.call(partial(open_in, portal, url, token, author)), portal)
    except BaseException:
        waiting.see_through(portal.close())
        raise


@contextlib.asynccontextmanager
async def connect_async(
    url: str | None = None, *, token: checks.Token | None = None, author: str | None = None
) -> AsyncIterator["AsyncStore"]:
    """As `connect`, for `async with` under asyncio or trio."""
    await waiting.aside(partial(importlib.import_module, "kbfs.api.loaded"))
    from kbfs.api.portal import Portal
    from kbfs.api.store import open_in

    portal = Portal()
    try:
        yield await portal.call_async(partial(open_in, portal, url, token, author))
    finally:
        await waiting.until_done(portal.close(), shield=True)
