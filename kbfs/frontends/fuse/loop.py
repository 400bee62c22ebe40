"""Runs pyfuse3's request loop without a trip through trio's scheduler for each request.

pyfuse3 waits through its module global `trio`, which its own asyncio support replaces too.
"""

import select
import signal
import time
from types import SimpleNamespace

import pyfuse3
import trio

# A program's next call usually comes within this, and waking a sleeping process costs as much.
_SPIN = 0.00015
# How long requests may keep every other task waiting.
_SLICE = 0.005


class _FreeLock:
    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *_: object) -> None:
        pass


class _Waiter:
    """Waits for the next request, by spinning briefly before it sleeps. A worker reads as soon as
    this returns, and would block if another had taken the request. So no await comes between the
    last poll and the return."""

    def __init__(self) -> None:
        self._poll = select.poll()
        self._lock = trio.Lock()  # trio lets one task wait for a descriptor
        self._slice_ends = 0.0
        self._closed = False

    async def wait_readable(self, descriptor: int) -> None:
        poll, clock = self._poll.poll, time.monotonic
        now = clock()
        until = min(now + _SPIN, self._slice_ends)
        while now < until:
            if poll(0):
                return
            now = clock()
        self._poll.register(descriptor, select.POLLIN)
        async with self._lock:
            while not self._closed:
                await trio.lowlevel.wait_readable(descriptor)
                if poll(0):
                    self._slice_ends = clock() + _SLICE
                    return
        raise trio.ClosedResourceError

    def notify_closing(self, descriptor: int) -> None:
        self._closed = True
        trio.lowlevel.notify_closing(descriptor)


async def serve_requests() -> None:
    """Serves until the kernel ends the mount, or `pyfuse3.terminate` is called."""
    waiter = _Waiter()
    pyfuse3.trio = SimpleNamespace(  # type: ignore[attr-defined]
        Lock=_FreeLock,
        ClosedResourceError=trio.ClosedResourceError,
        open_nursery=trio.open_nursery,
        lowlevel=SimpleNamespace(
            wait_readable=waiter.wait_readable,
            notify_closing=waiter.notify_closing,
            current_task=trio.lowlevel.current_task,
            current_trio_token=trio.lowlevel.current_trio_token,
        ),
    )
    # The kernel withdraws the request of a process that is killed, perhaps between the poll and
    # the read. That read then blocks every task, the heartbeat too, until a signal ends it.
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
    try:
        await pyfuse3.main(min_tasks=2)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
