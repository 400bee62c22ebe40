"""Prints a stream that never ends."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

import kbfs
from kbfs.cli import output
from kbfs.model.errors import Unavailable

T = TypeVar("T")

_RETRY_PAUSE = 1.0
_REMINDER_SECONDS = 60.0


async def tell(stream: "kbfs.Stream[T]", what: str, show: Callable[[T], None]) -> None:
    """Shows each item as it comes. It waits out an outage, and says so on stderr."""
    import trio

    output.note(f"Following {what}; stop with Ctrl-C.")
    remind_from = time.monotonic()
    while True:
        try:
            async for item in stream:
                show(item)
                sys.stdout.flush()
        except Unavailable as error:
            if time.monotonic() >= remind_from:
                remind_from = time.monotonic() + _REMINDER_SECONDS
                output.note(f"kbfs: {error.for_shell} Still trying; {what} will come late.")
            await trio.sleep(_RETRY_PAUSE)
