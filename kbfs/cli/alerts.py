"""Prints new conflicts and holds as they come."""

import sys
import time

import kbfs
from kbfs.cli import output
from kbfs.model import wording
from kbfs.model.errors import Unavailable
from kbfs.model.records import Conflict, Hold

_RETRY_PAUSE = 1.0
_REMINDER_SECONDS = 60.0


async def tell(stream: "kbfs.Stream[Conflict | Hold]", *, as_json: bool) -> None:
    """Prints a line for each alert. It waits out an outage, and says so on stderr."""
    import trio

    output.note("Following conflicts and holds; stop with Ctrl-C.")
    remind_from = time.monotonic()
    while True:
        try:
            async for alert in stream:
                _print(alert, as_json)
        except Unavailable as error:
            if time.monotonic() >= remind_from:
                remind_from = time.monotonic() + _REMINDER_SECONDS
                output.note(f"kbfs: {error.for_shell} Still trying; alerts will come late.")
            await trio.sleep(_RETRY_PAUSE)


def _print(alert: Conflict | Hold, as_json: bool) -> None:
    if isinstance(alert, Conflict):
        kind = "conflict"
        text = f"Conflict {alert.id} ({alert.state}): {wording.what_happened(alert)}"
    else:
        kind, text = "hold", wording.hold_notice(alert)
    line = "  ".join((output.when(alert.at), alert.run, alert.agent, text))
    if as_json:
        output.emit({"type": kind} | alert.as_json())
    else:
        output.say(line)
    sys.stdout.flush()
