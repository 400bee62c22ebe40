"""A trio loop in a thread of its own, which any thread or loop can hand work to.

anyio's portal does not serve: handing it work blocks the caller, which trio refuses in a task.
"""

import contextlib
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

import trio

from kbfs.api import waiting
from kbfs.model.errors import KbfsError

T = TypeVar("T")


class Portal:
    """Carries calls to the store's loop, and their results or errors back."""

    def __init__(self) -> None:
        self.resources = contextlib.AsyncExitStack()  # closed on the loop, after its last task
        self._lock = threading.Lock()
        self._is_closed = False
        self._process = os.getpid()
        self._started: Future[trio.lowlevel.TrioToken] = Future()
        self._ended = waiting.in_thread(lambda: trio.run(self._main))
        self._ended.add_done_callback(self._fail_to_start)
        self._token = self._started.result()

    def is_here(self) -> bool:
        return trio.lowlevel.in_trio_run() and trio.lowlevel.current_trio_token() is self._token

    def call(self, work: Callable[[], Awaitable[T]]) -> T:
        if self.is_here():
            raise RuntimeError("A callback cannot use the store that calls it; do that afterwards.")
        with self._running(work) as future:
            return future.result()

    async def call_async(self, work: Callable[[], Awaitable[T]]) -> T:
        with self._running(work) as future:
            await waiting.until_done(future)
            return future.result()

    def start(self, task: Callable[[], Awaitable[object]]) -> None:
        """Starts a task that outlives the call. Call it on the loop."""
        self._nursery.start_soon(task)

    def close(self) -> Future[None]:
        """Cancels what is under way. The future is done when the loop has ended."""
        self._check_process()
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                self._token.run_sync_soon(self._nursery.cancel_scope.cancel)
        return self._ended

    async def _main(self) -> None:
        async with self.resources, trio.open_nursery() as self._nursery:
            self._started.set_result(trio.lowlevel.current_trio_token())
            await trio.sleep_forever()

    def _fail_to_start(self, ended: Future[None]) -> None:
        if not self._started.done():
            self._started.set_exception(ended.exception())

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise KbfsError("This store was opened before a fork; connect again in this process.")

    @contextlib.contextmanager
    def _running(self, work: Callable[[], Awaitable[T]]) -> Iterator[Future[T]]:
        """The work is cancelled if its caller stops waiting."""
        future: Future[T] = Future()
        scope = trio.CancelScope()

        async def task() -> None:
            with scope:
                try:
                    future.set_result(await work())
                except trio.Cancelled:
                    future.set_exception(_closed())
                    raise
                except BaseException as error:
                    future.set_exception(error)

        self._check_process()
        with self._lock:
            if self._is_closed:
                raise _closed()
            self._token.run_sync_soon(self._nursery.start_soon, task)
        try:
            yield future
        finally:
            if not future.done():
                with contextlib.suppress(trio.RunFinishedError):
                    self._token.run_sync_soon(scope.cancel)


def _closed() -> KbfsError:
    return KbfsError("This store was closed; connect again.")
