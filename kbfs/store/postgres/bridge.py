"""An asyncio loop for asyncpg, run in steps by the trio tasks that wait for it.

A loop in a thread of its own costs two wake-ups for each query, several times the query itself.
"""

import asyncio
import math
import os
import selectors
import time
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, Self, TypeVar

import trio

T = TypeVar("T")

_LONGEST_WAIT = 0.5
HEAD_START = 0.25  # of one server or address, before the next is tried too

_Events = list[tuple[selectors.SelectorKey, int]]


class _Selector(selectors.DefaultSelector):
    on_idle: Callable[[float], _Events]

    def select(self, timeout: float | None = None) -> _Events:
        if timeout == 0:
            return super().select(0)
        return self.on_idle(math.inf if timeout is None else timeout)

    def wait(self, seconds: float) -> _Events:
        return super().select(seconds)


class Pinned(str):
    """A host's name with the address to reach it at. asyncpg takes one string for both, and
    needs the name for TLS and the password file."""

    address: str

    def __new__(cls, name: str, address: str) -> Self:
        pinned = super().__new__(cls, name)
        pinned.address = address
        return pinned


class _Loop(asyncio.SelectorEventLoop):
    stalled = 0.0

    def __init__(self, selector: _Selector) -> None:
        super().__init__(selector)
        self._tasks: weakref.WeakSet[asyncio.Task[Any]] = weakref.WeakSet()

    def create_task(  # type: ignore[override]
        self, coro: Coroutine[Any, Any, T], **options: Any
    ) -> asyncio.Task[T]:
        task = super().create_task(coro, **options)
        self._tasks.add(task)
        return task

    def other_tasks(self) -> set[asyncio.Task[Any]]:
        """On newer Pythons, `asyncio.all_tasks` misses those that another thread made."""
        return {task for task in self._tasks if not task.done()} - {asyncio.current_task()}

    async def hang_up(self) -> None:
        """Closes every socket that is left. After a refused login over TLS, for one, asyncpg has
        only begun to close it, and the server's last word may never be read."""
        for transport in list(self._transports.values()):  # type: ignore[attr-defined]
            transport.abort()
        await asyncio.sleep(0)  # a transport closes its socket in the loop's next round

    def time(self) -> float:
        """It stands while this process is paused or busy, or nobody runs the loop: that is no
        delay of the server's."""
        return time.monotonic() - self.stalled

    async def create_connection(  # type: ignore[override]
        self, factory: Callable[[], asyncio.Protocol], host: str, port: int, **options: Any
    ) -> tuple[asyncio.Transport, asyncio.Protocol]:
        if options.get("ssl"):
            options["server_hostname"] = host
        address = host.address if isinstance(host, Pinned) else host
        return await super().create_connection(
            factory, address, port, happy_eyeballs_delay=HEAD_START, **options
        )


class Bridge:
    """Runs asyncio coroutines for trio tasks, on the same thread."""

    def __init__(self) -> None:
        # Freeing a large block raises glibc's threshold for mapping one, which asyncio's receive
        # buffer would pass at every read.
        bytes(2**20)
        self._selector = _Selector()
        self._selector.on_idle = self._on_idle
        self.loop = _Loop(self._selector)
        self._waiting: dict[asyncio.Task[Any], trio.CancelScope] = {}
        self._descriptors: list[int] = []  # trio lets one task wait for each
        self._awaited: asyncio.Task[Any] | None = None
        self._blocks_until = 0.0
        self._stepped_at = time.monotonic()
        self._next_timer = 0.0

    async def run(self, work: Coroutine[Any, Any, T], block: float = 0) -> T:
        """Other tasks are kept waiting for up to `block` seconds, which is quicker than leaving
        them the thread if the answer comes that soon."""
        task = self.loop.create_task(work)
        try:
            self._step(task, block)
            while not task.done():
                await self._wait(task)
                self._step(task, 0)
        except BaseException:
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
            task.cancel()
            self._step(task, 0)
            raise
        return task.result()

    def close(self, last: Coroutine[Any, Any, None]) -> None:
        for work in (last, self.loop.hang_up()):
            task = self.loop.create_task(work)
            while not task.done():
                self._step(task, _LONGEST_WAIT)
        self.loop.close()
        while self._descriptors:
            os.close(self._descriptors.pop())

    async def _wait(self, task: asyncio.Task[Any]) -> None:
        descriptor = (
            self._descriptors.pop() if self._descriptors else os.dup(self._selector.fileno())
        )
        try:
            with trio.move_on_after(self._next_timer) as self._waiting[task]:
                await trio.lowlevel.wait_readable(descriptor)
        finally:
            self._descriptors.append(descriptor)
            self._skip_stall()
            del self._waiting[task]

    def _skip_stall(self) -> None:
        now = time.monotonic()
        if now - self._stepped_at > 2 * _LONGEST_WAIT:
            self.loop.stalled += now - self._stepped_at - _LONGEST_WAIT
        self._stepped_at = now

    def _step(self, task: asyncio.Task[Any], block: float) -> None:
        """Runs the loop until it has nothing to do."""
        self._skip_stall()
        self._awaited, self._blocks_until = task, self._stepped_at + block
        self.loop.run_forever()
        for other, scope in self._waiting.items():
            if other.done():
                scope.cancel()
            else:
                scope.relative_deadline = self._next_timer

    def _on_idle(self, until_timer: float) -> _Events:
        if self._awaited and not self._awaited.done():
            left = min(until_timer, self._blocks_until - time.monotonic())
            if events := self._selector.wait(max(left, 0)):
                return events
        self._next_timer = min(until_timer, _LONGEST_WAIT)
        self.loop.stop()
        return []
