"""Postgres for trio callers.

asyncpg needs an asyncio loop, so one runs in a thread of its own and holds the connections.
Every call is one statement with a deadline, and leaves no state in the session, not even a
prepared statement: so it works behind PgBouncer, and the functions cache their own plans.
"""

import asyncio
import contextlib
import json
import math
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import asyncpg
import trio

from kbfs.core.errors import KbfsError, Unavailable
from kbfs.store import failures

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

T = TypeVar("T")

DEFAULT_TIMEOUT = 10.0
_MAX_CONNECTIONS = 8
_RETRY_PAUSE = 0.1
_FAILURES = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    OSError,
)


class Database:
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
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="asyncpg", daemon=True)
        self._thread.start()

    async def rows(self, sql: str, *args: object, patience: float = 0) -> list[asyncpg.Record]:
        """Runs a statement that is safe to repeat, and repeats it if the connection breaks.

        `patience` is for statements whose work grows with their input: they may take that much
        longer, as long as the server shows that it is alive.
        """
        return await self.call(lambda c: c.fetch(sql, *args), patience=patience)

    async def json(self, sql: str, *args: object, patience: float = 0) -> Any:
        text = (await self.rows(sql, *args, patience=patience))[0][0]
        return None if text is None else json.loads(text)

    async def probe(self, sql: str, *args: object) -> list[asyncpg.Record]:
        """Like `rows`, but tries during an outage too. An answer ends the outage."""
        return await self._bridge(self._persist(lambda c: c.fetch(sql, *args), 0, repeat=True))

    async def call(
        self,
        work: Callable[[Connection], Awaitable[T]],
        *,
        patience: float = 0,
        repeat: bool = True,
    ) -> T:
        if self._outage:
            raise Unavailable(str(self._outage))
        self.calls += 1
        return await self._bridge(self._persist(work, patience, repeat=repeat))

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _bridge(self, work: Coroutine[Any, Any, T]) -> T:
        done = trio.Event()
        token = trio.lowlevel.current_trio_token()
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        future.add_done_callback(lambda _: token.run_sync_soon(done.set))
        try:
            await done.wait()
        except BaseException:
            future.cancel()
            raise
        return future.result()

    # The rest runs on the asyncio loop.

    async def _persist(
        self, work: Callable[[Connection], Awaitable[T]], patience: float, *, repeat: bool
    ) -> T:
        deadline = self._loop.time() + self.timeout
        while True:
            try:
                return await self._attempt(work, deadline, patience)
            except _FAILURES as error:
                failure = failures.translate(error, self.url)
            if not isinstance(failure, Unavailable):
                raise failure
            # A server that has never answered is more likely a wrong URL than a restart.
            if not repeat or self._last_answer == -math.inf:
                raise failure
            if self._loop.time() + _RETRY_PAUSE >= deadline:
                # If others got answers meanwhile, this was one slow query and no outage.
                if time.monotonic() - self._last_answer > self.timeout / 2:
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
            except (asyncpg.PostgresError, KbfsError):
                self._release(connection)
                raise
            except BaseException:
                # A polite close or cancel would wait for a server that may be frozen.
                connection.terminate()
                raise
            self._release(connection)
            self._last_answer = time.monotonic()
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
                self.url, statement_cache_size=0, server_settings={"application_name": "kbfs"}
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
