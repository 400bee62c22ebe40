"""How an operation runs. Each is written once, for trio, and is carried to the store's loop."""

import collections
import copy
import functools
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, Self, TypeVar

from kbfs.api.portal import Portal
from kbfs.model.access import Viewpoint
from kbfs.model.pages import More
from kbfs.run.command import authored_by
from kbfs.store.cache import Cache
from kbfs.store.calls import Database, seen_from

T = TypeVar("T")

_BETWEEN_RECOVERIES = 5  # seconds


class Session:
    """One connection to the store, the loop on which its work is done, and whom it is done for."""

    def __init__(self, database: Database, portal: Portal | None = None) -> None:
        """Takes an open database. Without a portal, the caller's trio loop is the database's
        own."""
        self.database = database
        self.portal = portal
        self.cache = Cache()  # for the runs as tools
        self.author: str | None = None
        self.viewpoint: Viewpoint | None = None
        self._recovered_at = -math.inf

    def of(self, author: str | None, viewpoint: Viewpoint | None) -> Self:
        """The same connection, for somebody else."""
        other = copy.copy(self)
        other.author, other.viewpoint = author, viewpoint
        return other

    def is_time_to_recover(self) -> bool:
        """Whether a run that starts now should look for dead ones. Of many in a row, one does."""
        if is_time := time.monotonic() - self._recovered_at > _BETWEEN_RECOVERIES:
            self._recovered_at = time.monotonic()
        return is_time

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        if self.portal and not self.portal.is_here():
            return await self.portal.call_async(functools.partial(self.run, work))
        await self.database.try_again()
        with authored_by(self.author), seen_from(self.viewpoint):
            return await work()

    def block(self, work: Callable[[], Awaitable[T]]) -> T:
        assert self.portal
        return self.portal.call(work)


class Stream(Generic[T]):
    """Fetches as it is read, by `for` or `async for`. It holds nothing that needs closing."""

    def __init__(self, session: Session, more: More[T]) -> None:
        self._session = session
        self._more = more
        self._fetched: collections.deque[T] = collections.deque()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if len(self._fetched) > 0 or self._session.block(lambda: self._session.run(self._fill)):
            return self._fetched.popleft()
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if len(self._fetched) > 0 or await self._session.run(self._fill):
            return self._fetched.popleft()
        raise StopAsyncIteration

    async def _fill(self) -> bool:
        while not self._fetched and (more := await self._more()) is not None:
            self._fetched.extend(more)
        return bool(self._fetched)
