"""Postgres for trio callers.

Every call is one statement with a deadline, and needs no state in the session: so it works behind
PgBouncer, and the functions cache their own plans.
"""

import asyncio
import contextlib
import json
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import asyncpg
import trio
from asyncpg.prepared_stmt import PreparedStatement

from kbfs.core.errors import KbfsError, Unavailable
from kbfs.store import failures, wire
from kbfs.store.bridge import Bridge

if TYPE_CHECKING:
    _Plain = asyncpg.Connection[asyncpg.Record]
else:
    _Plain = asyncpg.Connection

T = TypeVar("T")

DEFAULT_TIMEOUT = 10.0
_MAX_CONNECTIONS = 8
_RETRY_PAUSE = 0.1
_URGENT = 0.003
_FAILURES = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    OSError,
)


class Connection(_Plain):
    """Remembers the types of each statement, so that asyncpg sends its text and its values in one
    round trip. With no statement cache the statement has no name, and a pooler passes it."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._described: dict[str, PreparedStatement[asyncpg.Record]] = {}

    async def rows(self, sql: str, args: Sequence[object]) -> list[asyncpg.Record]:
        if sql not in self._described:
            self._described[sql] = await self.prepare(sql)
        return await self._described[sql].fetch(*args)


class Database:
    """A small pool of connections, with deadlines and retries."""

    def __init__(self, url: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        if not url.startswith(("postgres://", "postgresql://")):
            raise failures.bad_url()
        self.url = url
        self.timeout = timeout
        self.calls = 0
        self._idle: list[Connection] = []
        self._slots = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._last_answer = -math.inf
        self._outage: Unavailable | None = None
        self._bridge = Bridge()
        self._loop = self._bridge.loop

    async def rows(
        self, sql: str, *args: object, patience: float = 0, urgent: bool = False
    ) -> list[asyncpg.Record]:
        """Runs a statement that is safe to repeat, and repeats it if the connection breaks.

        `patience` is for statements whose work grows with their input: they may take that much
        longer, as long as the server shows that it is alive. `urgent` is for short ones that a
        program is waiting for.
        """
        return await self.call(lambda c: c.rows(sql, args), patience=patience, urgent=urgent)

    async def records(
        self, kind: Callable[..., T], call: str, *args: object, patience: float = 0
    ) -> list[T]:
        """The rows of a function call, each as a record of that kind."""
        rows = await self.rows(f"select {wire.columns(kind)} from {call}", *args, patience=patience)
        return [kind(*row) for row in rows]

    async def json(self, sql: str, *args: object, patience: float = 0, urgent: bool = False) -> Any:
        text = (await self.rows(sql, *args, patience=patience, urgent=urgent))[0][0]
        return None if text is None else json.loads(text)

    async def probe(self, sql: str, *args: object) -> list[asyncpg.Record]:
        """Like `rows`, but tries during an outage too. An answer ends the outage."""
        return await self._bridge.run(self._persist(lambda c: c.rows(sql, args), 0))

    async def call(
        self,
        work: Callable[[Connection], Awaitable[T]],
        *,
        patience: float = 0,
        urgent: bool = False,
    ) -> T:
        if self._outage:
            raise Unavailable(str(self._outage))
        self.calls += 1
        await trio.lowlevel.checkpoint_if_cancelled()
        return await self._bridge.run(self._persist(work, patience), _URGENT if urgent else 0)

    def close(self) -> None:
        self._bridge.close(self._shut_down())

    # The rest runs on the asyncio loop.

    async def _persist(self, work: Callable[[Connection], Awaitable[T]], patience: float) -> T:
        deadline = self._loop.time() + self.timeout
        while True:
            try:
                return await self._attempt(work, deadline, patience)
            except _FAILURES as error:
                failure = failures.translate(error, self.url)
            if not isinstance(failure, Unavailable):
                raise failure
            # A server that has never answered is more likely a wrong URL than a restart.
            if self._last_answer == -math.inf:
                raise failure
            if self._loop.time() + _RETRY_PAUSE >= deadline:
                # If others got answers meanwhile, this was one slow query and no outage.
                if self._loop.time() - self._last_answer > self.timeout / 2:
                    self._outage = failure
                raise failure
            await asyncio.sleep(_RETRY_PAUSE)

    async def _attempt(
        self, work: Callable[[Connection], Awaitable[T]], deadline: float, patience: float
    ) -> T:
        async with asyncio.timeout_at(deadline) as limit:
            if not patience:
                return await self._on_connection(work)
            watch = asyncio.create_task(self._extend(limit, deadline + patience))
            try:
                return await self._on_connection(work)
            finally:
                watch.cancel()

    async def _extend(self, limit: asyncio.Timeout, latest: float) -> None:
        while True:
            await asyncio.sleep(self.timeout / 4)
            with contextlib.suppress(*_FAILURES):
                await self._on_connection(lambda connection: connection.execute("select"))
                if not limit.expired():
                    limit.reschedule(min(self._loop.time() + self.timeout, latest))

    async def _on_connection(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        async with self._slots:
            connection = await self._acquire()
            try:
                result = await work(connection)
            except asyncpg.ReadOnlySQLTransactionError:
                connection.terminate()  # the session may stay read-only after the database is not
                raise
            except (asyncpg.PostgresError, KbfsError):
                self._release(connection)
                raise
            except BaseException:
                # A polite close or cancel would wait for a server that may be frozen.
                connection.terminate()
                raise
            self._release(connection)
            self._last_answer = self._loop.time()
            self._outage = None
            return result

    def _release(self, connection: Connection) -> None:
        if not connection.is_closed():
            self._idle.append(connection)

    async def _acquire(self) -> Connection:
        while self._idle:
            connection = self._idle.pop()
            if not connection.is_closed():
                return connection
        try:
            return await asyncpg.connect(
                self.url,
                connection_class=Connection,
                statement_cache_size=0,
                server_settings={"application_name": "kbfs"},
            )
        except OSError:
            raise  # a certificate that fails is a ValueError too
        except (ValueError, IndexError, OverflowError):
            raise failures.bad_url() from None

    async def _shut_down(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for connection in self._idle:
            with contextlib.suppress(*_FAILURES):
                async with asyncio.timeout(0.2):
                    await connection.close()
            connection.terminate()
        await asyncio.sleep(0)  # lets the transports close their sockets
