"""Waits for another thread from plain code, asyncio or trio, and loads neither of the two."""

import contextlib
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """A thread of its own, as a loop's pool may be full of calls that wait for this one."""
    future: Future[T] = Future()

    def main() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=main, name="kbfs", daemon=True).start()
    return future


async def aside(work: Callable[[], T]) -> T:
    """Does blocking work in a thread, and waits for its result."""
    await until_done(future := in_thread(work))
    return future.result()


def see_through(future: Future[Any]) -> None:
    """Waits, and puts off one KeyboardInterrupt until it is done. A second one is obeyed."""
    try:
        future.exception()
    except BaseException:
        future.exception()
        raise


async def until_done(future: Future[Any], *, shield: bool = False) -> None:
    """Waits for a future. With `shield`, a cancellation takes effect only once it is done."""
    trio = sys.modules.get("trio")
    # Another thread may be halfway through importing it.
    lowlevel = getattr(trio, "lowlevel", None)
    wait = _in_trio if lowlevel and lowlevel.in_trio_task() else _in_asyncio
    await wait(future, shield)


def _when_done(future: Future[Any], call_soon: Callable[..., Any], wake: Callable[[], Any]) -> None:
    def tell(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended
            call_soon(wake)

    future.add_done_callback(tell)


async def _in_trio(future: Future[Any], shield: bool) -> None:
    import trio

    done = trio.Event()
    _when_done(future, trio.lowlevel.current_trio_token().run_sync_soon, done.set)
    try:
        await done.wait()
    except BaseException:
        if shield:
            with trio.CancelScope(shield=True):
                await done.wait()
        raise


async def _in_asyncio(future: Future[Any], shield: bool) -> None:
    import asyncio

    done = asyncio.Event()
    _when_done(future, asyncio.get_running_loop().call_soon_threadsafe, done.set)
    try:
        await done.wait()
    except asyncio.CancelledError:
        while shield and not done.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await done.wait()
        raise


def tell_failure(ending: Future[Any], error: BaseException | None) -> None:
    """Raises why a run could not be ended. The block's own exception goes first: it may be a
    cancellation, which must not be lost."""
    if error is None:
        ending.result()
    elif failure := ending.exception():
        error.add_note(f"kbfs: {failure}")
