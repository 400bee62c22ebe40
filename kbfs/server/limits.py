"""Shares the server among its callers, so that none can starve the others.

Each token has a rate of requests, a number that may be under way, and a few of the connections to
Postgres. Past the first two it is refused at once. For the last, its requests wait their turn.
"""

import contextlib
import time
from collections.abc import Iterator

import trio

CONNECTIONS = 16  # to Postgres, for all callers
RATE = 500  # requests a second, by default
TO_TRANSFER = 60  # seconds that a client may take to send or to read one part of a body
_BURST_SECONDS = 4
_MOST_UNDER_WAY = 256
_CONNECTIONS_EACH = 4
_DOWNLOADS_EACH = 16


class Busy(Exception):
    """A caller is past its limits. The same request may pass a moment later."""


class Share:
    """What one caller is using."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._credit = rate * _BURST_SECONDS
        self._credited_at = time.monotonic()
        self._under_way = 0
        # A turn lasts until the answer is sent, so this bounds the answers in memory too.
        self.turns = trio.CapacityLimiter(_CONNECTIONS_EACH)
        self.large_request = trio.CapacityLimiter(1)
        # Each keeps a block of a large document in memory while its client reads.
        self.downloads = trio.CapacityLimiter(_DOWNLOADS_EACH)

    @contextlib.contextmanager
    def admitting(self) -> Iterator[None]:
        """Counts a request for the length of the block, or raises `Busy`."""
        now = time.monotonic()
        earned, self._credited_at = (now - self._credited_at) * self._rate, now
        self._credit = min(self._credit + earned, self._rate * _BURST_SECONDS)
        if self._credit < 1 or self._under_way >= _MOST_UNDER_WAY:
            raise Busy
        self._credit -= 1
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
