"""The store as callers hold it: for async code, and for plain code."""

import contextlib
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Self

import trio

from kbfs import checks, settings
from kbfs.api import waiting
from kbfs.api.operations import Operation, Operations
from kbfs.api.portal import Portal
from kbfs.api.session import Session
from kbfs.api.tooling import MAX_BYTES, Tools
from kbfs.frontends.daemon import inside
from kbfs.model.access import ROLES, Role, Viewpoint
from kbfs.store.calls import Database
from kbfs.store.opening import is_behind, open_store


def _awaited(operation: Operation[..., Any]) -> Callable[..., Any]:
    async def method(self: "AsyncStore", /, *args: object, **options: object) -> Any:
        return await operation.run(self._session, args, options)

    return method


def _blocking(operation: Operation[..., Any]) -> Callable[..., Any]:
    def method(self: "Store", /, *args: object, **options: object) -> Any:
        return self._portal.call(lambda: operation.run(self._store._session, args, options))

    return method


class AsyncStore(Operations, method_for=_awaited):
    """What `kbfs.connect_async` gives. Any number of tasks may share it."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def acting_as(self, author: str) -> "AsyncStore":
        """The same connection, with its changes recorded under another name."""
        return AsyncStore(
            self._session.of(checks.author(author, "author"), self._session.viewpoint)
        )

    def seen_by(self, user: str, role: Role = "viewer") -> "AsyncStore":
        """The same connection, acting as this person. The bases in which they lack the role seem
        not to exist. What they may do in the others is for the caller to check."""
        viewpoint = Viewpoint(checks.person(user, "user"), checks.choice(role, "role", ROLES))
        return AsyncStore(self._session.of(viewpoint.user, viewpoint))

    def tools(self, agent: str, *, label: str | None = None, max_bytes: int = MAX_BYTES) -> Tools:
        """As `kbfs.tools`, on this connection. End the run before the store is closed."""
        return Tools(lambda: contextlib.nullcontext(self._session), agent, label, max_bytes)


class Store(Operations, method_for=_blocking):
    """What `kbfs.connect` gives: `AsyncStore` without `await`. Threads may share it."""

    def __init__(self, store: AsyncStore, portal: Portal) -> None:
        self._store = store
        self._portal = portal

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the connection, and the calls that other threads have under way."""
        waiting.see_through(self._portal.close())

    def acting_as(self, author: str) -> "Store":
        """The same connection, with its changes recorded under another name."""
        return Store(self._store.acting_as(author), self._portal)

    def seen_by(self, user: str, role: Role = "viewer") -> "Store":
        """The same connection, acting as this person, from whom other bases are hidden."""
        return Store(self._store.seen_by(user, role), self._portal)

    def tools(self, agent: str, *, label: str | None = None, max_bytes: int = MAX_BYTES) -> Tools:
        """As `kbfs.tools`, on this connection. End the run before the store is closed."""
        return self._store.tools(agent, label=label, max_bytes=max_bytes)


def _opened(url: str | None, token: checks.Token | None) -> AbstractAsyncContextManager[Database]:
    url = inside.database_url(checks.optional_text(url, "url"))
    token = settings.token_for(url, checks.optional_token(token))
    return open_store(url, settings.timeout(), token, settings.ca_file())


async def open_in(
    portal: Portal, url: str | None, token: checks.Token | None, author: str | None
) -> AsyncStore:
    author = None if author is None else checks.author(author, "author")
    database = await portal.resources.enter_async_context(_opened(url, token))
    return AsyncStore(Session(database, portal).of(author, None))


def run_in_store(url: str | None, work: Callable[[AsyncStore], Awaitable[None]]) -> None:
    """Runs a command's work. It has its loop to itself, so the store needs no thread."""
    opening = _opened(url, None)

    async def main() -> None:
        async with opening as database:
            await work(AsyncStore(Session(database)))

    trio.run(main)


def database_of(store: AsyncStore) -> Database:
    """The connection behind a store, which `kbfs serve` shares with its callers."""
    return store._session.database


def store_on(database: Database, author: str | None) -> AsyncStore:
    """A store for one of the server's callers, on the loop that the database is open on."""
    return AsyncStore(Session(database).of(author, None))


def needs_upgrade(url: str) -> bool:
    """Asks a store whether it is behind this kbfs, and changes nothing."""
    return trio.run(is_behind, url, settings.timeout())
