"""How an operation runs. Each is written once, for trio, and is carried to the store's loop."""

import collections
import functools
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from kbfs.api.portal import Portal
from kbfs.model.members import Viewpoint
from kbfs.run.command import authored_by
from kbfs.store.cache import Cache
from kbfs.store.calls import Database, seen_from, viewpoint

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound="Methods")

_BETWEEN_RECOVERIES = 5  # seconds


class Session:
    """One connection to the store, and the loop on which its work is done."""

    def __init__(self, database: Database, portal: Portal | None = None) -> None:
        """Takes an open database. Without a portal, the caller's trio loop is the database's
        own."""
        self.database = database
        self.portal = portal
        self.cache = Cache()  # for the runs as tools
        self._recovered_at = -math.inf

    def is_time_to_recover(self) -> bool:
        """Whether a run that starts now should look for dead ones. Of many in a row, one does."""
        if is_time := time.monotonic() - self._recovered_at > _BETWEEN_RECOVERIES:
            self._recovered_at = time.monotonic()
        return is_time

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        if self.portal and not self.portal.is_here():
            return await self.portal.call_async(functools.partial(self.run, work))
        await self.database.try_again()
        return await work()

    def block(self, work: Callable[[], Awaitable[T]]) -> T:
        assert self.portal
        return self.portal.call(work)


class Methods:
    """What each group of the store's methods builds on."""

    def __init__(
        self, session: Session, author: str | None = None, seen: Viewpoint | None = None
    ) -> None:
        self._session = session
        self._database = session.database
        self._author = author
        self._viewpoint = seen


def operation(
    method: Callable[Concatenate[S, P], Awaitable[T]],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def carried(self: S, /, *args: P.args, **options: P.kwargs) -> T:
        async def work() -> T:
            with authored_by(self._author), seen_from(self._viewpoint):
                return await method(self, *args, **options)

        return await self._session.run(work)

    return carried


class Stream(Generic[T]):
    """Fetches as it is read, by `for` or `async for`. It holds nothing that needs closing."""

    def __init__(self, session: Session, more: Callable[[], Awaitable[Sequence[T] | None]]) -> None:
        """`more` gives None at the end. It is no generator, which trio would want closed."""
        self._session = session
        self._more = more
        self._viewpoint = viewpoint.get()  # of the operation that makes it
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
        with seen_from(self._viewpoint):
            while not self._fetched and (more := await self._more()) is not None:
                self._fetched.extend(more)
        return bool(self._fetched)
