"""When a call stops waiting for Postgres."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from kbfs.model.errors import KbfsError
from kbfs.store.postgres import failures
from kbfs.store.postgres.connection import Connection

_MAX_TRANSFERS = 3  # or one that always breaks halfway would be begun again for ever


@dataclass
class Pulse:
    """When the server last showed life to any call, on the loop's clock."""

    answered: float = float("-inf")
    moved: float = float("-inf")  # the bytes of a slow transfer


class Deadline:
    """It is `timeout` after the last progress. Bytes that move are progress. So, for `patience`
    seconds, is an answer to `ping`: work in the server moves no bytes."""

    def __init__(
        self, timeout: float, patience: float, pulse: Pulse, ping: Callable[[], Awaitable[object]]
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._timeout = timeout
        self._pulse = pulse
        self._ping = ping
        self.at = self._loop.time() + timeout
        self._latest = self.at + patience
        self._connection: Connection | None = None
        self._traffic: object = None
        self._moved_on: set[Connection] = set()
        self._pinging: asyncio.Task[None] | None = None

    def watch(self, connection: Connection) -> None:
        self._connection = connection

    async def __aenter__(self) -> None:
        self._connection = self._traffic = None
        self._limit = await asyncio.timeout(None).__aenter__()
        self._look_later()

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        self._timer.cancel()
        if self._pinging:
            self._pinging.cancel()
            self._pinging = None
        await self._limit.__aexit__(kind, *rest)  # type: ignore[arg-type]

    def _look_later(self) -> None:
        when = min(self._loop.time() + self._timeout / 4, self.at)
        self._timer = self._loop.call_at(when, self._look)

    def _look(self) -> None:
        """A call that is answered quickly never gets here, so it pays for none of this."""
        now = self._loop.time()
        if self._connection:
            before, self._traffic = self._traffic, self._connection.traffic()
            if before not in (None, self._traffic):
                self._moved_on.add(self._connection)
                if len(self._moved_on) <= _MAX_TRANSFERS:
                    self._pulse.moved = now
                    self.at = now + self._timeout
        else:  # it waits its turn, perhaps behind slow transfers
            self.at = max(self.at, self._pulse.moved + self._timeout)
        if now >= self.at:
            self._limit.reschedule(now)
            return
        if self.at < self._latest and (not self._pinging or self._pinging.done()):
            self._pinging = self._loop.create_task(self._extend())
        self._look_later()

    async def _extend(self) -> None:
        with contextlib.suppress(KbfsError, *failures.KINDS):
            await self._ping()
            self.at = max(self.at, min(self._loop.time() + self._timeout, self._latest))
