"""What `kbfs hook` does. It needs no click, so that it can start without it."""

import contextlib
import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

from kbfs.cli import output
from kbfs.frontends.daemon import client, places
from kbfs.variables import MOUNT_VARIABLE

_EVENTS = ("PostToolUse", "PostToolUseFailure")
_PATIENCE = 5  # seconds, for a daemon that does not answer


def answer() -> None:
    """Reads the event on stdin, and prints what the agent should be told."""
    try:
        event = json.load(sys.stdin.buffer)
        # A subagent has a context of its own. What it reads or is told, the main agent never gets.
        if event["hook_event_name"] not in _EVENTS or event.get("agent_id"):
            return
        if text := _in_time(event):
            answer = {"hookEventName": event["hook_event_name"], "additionalContext": text}
            output.emit({"hookSpecificOutput": answer})
    except Exception as error:  # whatever it is, the agent's tool must not fail for it
        output.note(f"kbfs: The hook did nothing ({type(error).__name__}: {error}).")


def _in_time(event: dict[str, Any]) -> str:
    """Asks in a thread, since even a look at a frozen mount's folder waits for ever. It uses no
    Future, whose imports take longer than the asking."""
    outcome: list[str | Exception] = []

    def ask() -> None:
        try:
            outcome.append(_notices(event))
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_PATIENCE)
    if isinstance(found := outcome[0] if outcome else TimeoutError(), Exception):
        raise found
    return found


def _notices(event: dict[str, Any]) -> str:
    """The agent may work in one run's folder, and name a file of another's."""
    cwd, given = Path(event.get("cwd") or "."), event.get("tool_input")
    file = given.get("file_path") if isinstance(given, dict) else None
    paths = (file and cwd / file, cwd, os.environ.get(MOUNT_VARIABLE))
    runs = {run.run: run for path in paths if path and (run := places.around(Path(path)))}
    if runs and file and (shown := _whole_file(event)) is not None:
        with contextlib.suppress(Exception):  # the notices matter more
            client.saw(next(iter(runs.values())), (cwd / file).absolute(), shown)
    # Two notices would pass the 10,000 characters that a hook may give. The other waits its turn.
    return next((text for run in runs.values() if (text := client.ask(run, "news")["text"])), "")


def _whole_file(event: dict[str, Any]) -> str | None:
    """The text that the Read tool showed, if that was all of the file."""
    response = event.get("tool_response")
    if event.get("tool_name") != "Read" or not isinstance(response, dict):
        return None
    file = response.get("file")
    if response.get("type") != "text" or not isinstance(file, dict):
        return None
    is_cut = file.get("truncatedByTokenCap") or response.get("truncatedByTokenCap")
    is_whole = file.get("startLine") in (0, 1) and file.get("numLines") == file.get("totalLines")
    content = file.get("content")
    return content if is_whole and not is_cut and isinstance(content, str) else None
