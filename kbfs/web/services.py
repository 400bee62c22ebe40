"""What `kbfs serve` offers beside the page, to callers with tokens.

These addresses take no cookie, and no browser sends a token by itself. So they need none of the
page's guards against other sites.
"""

import contextlib
from collections.abc import AsyncIterator

import trio
from starlette.types import ASGIApp

from kbfs import AsyncStore, rest
from kbfs.api.conversations import Conversations
from kbfs.api.store import database_of
from kbfs.mcp import http as mcp
from kbfs.mcp.hosted import HostedTools
from kbfs.rest.app import api
from kbfs.rest.gate import Gate
from kbfs.server.app import PREFIX, StoreApp
from kbfs.server.callers import Callers
from kbfs.server.meter import Meter
from kbfs.server.oauth import discovery
from kbfs.web import urls
from kbfs.web.access import Access


class Services:
    """The applications, each under the start of its addresses."""

    def __init__(self, callers: Callers, access: Access, rest_after: float, max_bytes: int) -> None:
        self._conversations = Conversations(rest_after)
        terms = callers.provider.terms if callers.provider else None
        meter = Meter()
        self.registry = meter.registry
        gate = Gate(api, callers, self._conversations, meter)
        self._apps: dict[str, ASGIApp] = {
            PREFIX: StoreApp(callers, meter),
            f"{rest.PREFIX}/": discovery.challenging(gate, terms),
            discovery.PREFIX: discovery.well_known(terms),
        }

        def link_to(base: str, path: str) -> str:
            return access.origin + urls.at(base, "files", path)

        tools = HostedTools(self._conversations, link_to, max_bytes)
        self._mcp = mcp.McpApp(callers, tools, meter, access.is_own_origin)
        self._apps[f"{mcp.PATH}/"] = discovery.challenging(self._mcp, terms)

    @contextlib.asynccontextmanager
    async def running(self, store: AsyncStore) -> AsyncIterator[None]:
        """Does the services' background work for the length of the block."""
        async with self._mcp.running(), trio.open_nursery() as nursery:
            nursery.start_soon(self._conversations.keep_resting, database_of(store))
            yield
            nursery.cancel_scope.cancel()

    def at(self, path: str) -> ASGIApp | None:
        found = (app for start, app in self._apps.items() if f"{path}/".startswith(start))
        return next(found, None)
