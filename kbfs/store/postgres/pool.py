"""A pool of connections to Postgres, for trio callers.

Every request is one statement with a deadline, and needs no state in the session. So it works
behind PgBouncer, and the functions cache their own plans.
"""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import asyncpg
import trio

from kbfs.model.errors import KbfsError, Unavailable
from kbfs.store.calls import DEFAULT_TIMEOUT, viewpoint
from kbfs.store.postgres import failures
from kbfs.store.postgres.bridge import Bridge
from kbfs.store.postgres.connection import Connection
from kbfs.store.postgres.deadline import Deadline, Pulse
from kbfs.store.postgres.hosts import Hosts
from kbfs.store.postgres.url import read as read_url

T = TypeVar("T")

_MAX_CONNECTIONS = 8
_RETRY_PAUSE = 0.1
_URGENT = 0.003
_TO_CANCEL = 2.0  # for the server to confirm that it has dropped a statement
_TO_SEND_CANCEL = 0.5  # as much of that as a caller waits for
_TO_CLOSE = 0.2
_SLOWEST_LINK = 10_000  # bytes a second


def _time_to_send(args: Sequence[object]) -> int:
    """A tunnel or a pooler nearby can take a whole request at once, and hide its progress."""
    return sum(len(each) for each in args if isinstance(each, bytes | str)) // _SLOWEST_LINK


class Pool:
    """A small pool of connections, with deadlines and retries."""

    def __init__(self, url: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        self._target = read_url(url)
        self._hosts = Hosts(self._target, timeout)
        self.url = url
        self.timeout = timeout
        self.calls = 0
        self._idle: list[Connection] = []
        self._slots = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._retiring: set[asyncio.Task[None]] = set()
        self._pulse = Pulse()
        self._needs_read_committed: set[str] = set()  # statements that failed at the default level
        self._outage: Unavailable | None = None
        self._bridge = Bridge()
        self._loop = self._bridge.loop

    def widen(self, connections: int) -> None:
        """Allows this many connections, in place of the usual few. Call it before any is in use."""
        self._slots = asyncio.Semaphore(connections)

    async def rows(
        self, sql: str, *args: object, patience: float = 0, urgent: bool = False
    ) -> list[asyncpg.Record]:
        """Runs a statement that is safe to repeat, and repeats it if the connection breaks.

        `patience` is for statements whose work grows with their input: they may take that much
        longer, as long as the server shows that it is alive. `urgent` is for short ones that a
        program is waiting for.
        """
        patience += _time_to_send(args)
        return await self.call(
            lambda c: c.rows(sql, args), patience=patience, urgent=urgent, sql=sql
        )

    def lock_timeout(self, args: Sequence[object], patience: float) -> str:
        """How long a `change` may wait for a lock: until its caller has surely left."""
        return f"{math.ceil(1.5 * self.timeout + patience + _time_to_send(args))}s"

    async def change(
        self, sql: str, *args: object, patience: float = 0, urgent: bool = False
    ) -> list[asyncpg.Record]:
        """Like `rows`, for a statement that changes a base. It is never cancelled on the server.
        That would end its wait for a synchronous standby, and show others a revision that a
        failover can take back. So the statement must set its own `lock_timeout`."""
        patience += _time_to_send(args)

        async def work(connection: Connection) -> list[asyncpg.Record]:
            try:
                return await connection.rows(sql, args)
            except asyncio.CancelledError:
                connection.terminate()  # before asyncpg can send its cancel request
                raise

        return await self.call(work, patience=patience, urgent=urgent, sql=sql)

    async def probe(self, sql: str, *args: object) -> list[asyncpg.Record]:
        """Like `rows`, but tries during an outage too. An answer ends the outage."""
        return await self._bridge.run(self._persist(lambda c: c.rows(sql, args), 0, sql))

    async def try_again(self) -> None:
        """For work that has no later chance: finds out whether an outage is over."""
        if self._outage:
            with contextlib.suppress(KbfsError):  # the work meets it again
                await self.probe("select")

    async def call(
        self,
        work: Callable[[Connection], Awaitable[T]],
        *,
        patience: float = 0,
        urgent: bool = False,
        sql: str = "",
    ) -> T:
        """`sql` is the statement, if the work is only one."""
        if self._outage:
            raise Unavailable(str(self._outage))
        self.calls += 1
        await trio.lowlevel.checkpoint_if_cancelled()
        return await self._bridge.run(self._persist(work, patience, sql), _URGENT if urgent else 0)

    def close(self) -> None:
        self._bridge.close(self._shut_down())

    # The rest runs on the asyncio loop.

    async def _persist(
        self, work: Callable[[Connection], Awaitable[T]], patience: float, sql: str
    ) -> T:
        deadline = Deadline(self.timeout, patience, self._pulse, self._ping)
        overrides = sql in self._needs_read_committed
        was_read_only = False

        def attempt(connection: Connection) -> Awaitable[T]:
            deadline.watch(connection)
            # An asyncio task starts with a copy of the context of the trio task that made it.
            connection.overrides_defaults, connection.viewpoint = overrides, viewpoint.get()
            return work(connection)

        while True:
            try:
                async with deadline:
                    return await self._on_connection(attempt)
            except Unavailable as error:
                failure: KbfsError = error
            except failures.KINDS as error:
                if not overrides and failures.is_from_a_default(error):
                    if sql and failures.is_from_isolation(error):
                        self._needs_read_committed.add(sql)
                    overrides = True
                    continue
                if isinstance(error, asyncpg.ReadOnlySQLTransactionError) and not was_read_only:
                    was_read_only = True  # a new session, or another host, may take the write
                    continue
                failure = failures.translate(error, self._target.where())
            if not isinstance(failure, Unavailable):
                raise failure
            await self._pause_or_raise(failure, deadline)

    async def _pause_or_raise(self, failure: Unavailable, deadline: Deadline) -> None:
        self._hosts.trusts_greeting = False
        now = self._loop.time()
        if now + _RETRY_PAUSE < deadline.at and self._pulse.answered > -math.inf:
            await asyncio.sleep(_RETRY_PAUSE)
            return
        # A server that has never answered is more likely a wrong URL than a restart. And if others
        # got answers meanwhile, this was one slow query and no outage.
        if self.timeout / 2 < now - max(self._pulse.answered, self._pulse.moved) < math.inf:
            self._outage = failure
            self._drop_idle()  # each would take a whole timeout to prove as dead
        if self._retiring:  # nobody may run the loop again soon, so the cancel goes out now
            await asyncio.wait(self._retiring, timeout=_TO_SEND_CANCEL)
        raise failure

    async def _ping(self) -> None:
        await self._on_connection(lambda connection: connection.execute("select"))

    async def _on_connection(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        await self._slots.acquire()
        try:
            connection = await self._acquire()
        except BaseException:
            self._slots.release()
            raise
        try:
            result = await self._work_or_leave(work, connection)
        except (asyncpg.PostgresError, KbfsError):
            self._release(connection)
            raise
        except BaseException:
            self._retire(connection)
            raise
        self._release(connection)
        self._pulse.answered = self._loop.time()
        self._outage = None
        return result

    async def _work_or_leave(
        self, work: Callable[[Connection], Awaitable[T]], connection: Connection
    ) -> T:
        try:
            return await work(connection)
        except asyncpg.ReadOnlySQLTransactionError:
            self._hosts.trusts_greeting = False
            self._drop_idle()
            if await connection.leave_read_only():
                raise failures.standby(self._target.where()) from None
            raise

    async def _acquire(self) -> Connection:
        while self._idle:
            connection = self._idle.pop()
            if not connection.is_closed():
                return connection
        return await self._hosts.connect()

    def _release(self, connection: Connection) -> None:
        if not connection.is_closed():
            self._idle.append(connection)
        self._slots.release()

    def _retire(self, connection: Connection) -> None:
        """The connection keeps its slot meanwhile, so that backends cannot pile up."""
        task = self._loop.create_task(connection.retire(_TO_CANCEL))
        self._retiring.add(task)
        task.add_done_callback(self._retiring.discard)
        task.add_done_callback(lambda _: self._slots.release())

    def _drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().terminate()

    async def _shut_down(self) -> None:
        if self._retiring:
            await asyncio.wait(self._retiring, timeout=_TO_SEND_CANCEL)
        # A call that is cancelled here leaves a task that retires its connection.
        while tasks := self._loop.other_tasks():
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(connection.retire(_TO_CLOSE) for connection in self._idle))
