"""Asks the store what has changed, but only while somebody is looking.

A run that nobody uses only renews its lease. When a caller looks, an answer that is getting old is
renewed in the background, and one that is too old is waited for. If the store is away, the caller
gets what the run knows already.
"""

import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

import trio

from kbfs.model.errors import KbfsError, Unavailable

log = logging.getLogger(__name__)

# The ages of an answer, in seconds. `_TOO_OLD` and the time for which the kernel caches a name add
# up to less than a second, within which an outside change must show.
_GETTING_OLD = 0.35
_TOO_OLD = 0.6
# How long a look waits for a store that does not answer. Until it does, no other look waits.
_PATIENCE = 2.0
_AFTER_FAILURE = 0.2


class Follower:
    """Decides when one run polls the store. Until `keep_up` runs, a look asks nothing."""

    def __init__(self) -> None:
        self._asked_at = math.inf  # when the newest answer was asked for
        self._is_late = False
        self._wanted = trio.Event()
        self._answered = trio.Event()

    def is_fresh(self) -> bool:
        """Notes a look, and says whether it may be served without waiting."""
        age = time.monotonic() - self._asked_at
        if age > _GETTING_OLD:
            self._wanted.set()
        return age < _TOO_OLD or self._is_late

    async def look(self, *, now: bool = False) -> None:
        """Waits until the run's knowledge of the store is fresh enough to serve a request. With
        `now`, it must include everything up to this call."""
        if not now and self.is_fresh():
            return
        since = time.monotonic() - (0 if now else _TOO_OLD)
        with trio.move_on_after(_PATIENCE) as waiting:
            while self._asked_at < since and not self._is_late:
                self._wanted.set()
                await self._answered.wait()
        self._is_late |= waiting.cancelled_caught

    async def keep_up(
        self,
        started: float,
        heartbeat: float,
        renew: Callable[[], Awaitable[object]],
        follow: Callable[[], Awaitable[object]],
    ) -> NoReturn:
        """Polls until cancelled. It calls `follow` when somebody has looked, and `renew` after each
        `heartbeat` seconds in which nobody has."""
        self._asked_at, trouble = started, None
        try:
            while True:
                if isinstance(trouble, Unavailable):
                    await trio.sleep(_AFTER_FAILURE)
                    self._wanted.set()  # other calls fail at once until a poll gets an answer
                with trio.move_on_after(heartbeat):
                    await self._wanted.wait()
                asked_at, is_wanted = time.monotonic(), self._wanted.is_set()
                trouble = await _attempt(follow if is_wanted else renew, trouble)
                self._is_late = isinstance(trouble, Unavailable)
                if is_wanted:
                    self._asked_at, self._wanted = asked_at, trio.Event()
                self._answered.set()
                self._answered = trio.Event()
        finally:
            self._asked_at = math.inf
            self._answered.set()


async def _attempt(
    poll: Callable[[], Awaitable[object]], trouble: Exception | None
) -> Exception | None:
    """Polls once, and gives the error, if any. Of several in a row, only the first is logged."""
    try:
        await poll()
    except Exception as error:
        if trouble is None:
            unexpected = not isinstance(error, KbfsError)
            log.warning("the store cannot be followed: %s", error, exc_info=unexpected)
        return error
    if trouble:
        log.info("the store answers again")
    return None
