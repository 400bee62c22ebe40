"""A lock that is cheap when it is free. trio's own always costs a trip through the scheduler."""

from collections.abc import Callable

import trio


class Lock:
    """An async lock that is handed over in the order of arrival."""

    def __init__(self, on_release: Callable[[], None] = lambda: None) -> None:
        self._on_release = on_release
        self._queue = trio.lowlevel.ParkingLot()
        self.is_held = False

    async def __aenter__(self) -> None:
        if self.is_held:
            await self._queue.park()  # its holder hands it over
        self.is_held = True

    async def __aexit__(self, *_: object) -> None:
        if self._queue:
            self._queue.unpark()
        else:
            self.is_held = False
        self._on_release()
