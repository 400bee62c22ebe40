"""What the daemon and its clients say to each other: one line of JSON each way."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from kbfs.model import errors
from kbfs.model.errors import KbfsError


class MountOptions(NamedTuple):
    """All that a daemon is told when it starts."""

    url: str
    agent: str
    path: str
    uid: int
    gid: int
    timeout: float
    lease: float
    logs: str
    cache: str  # a file, or empty for none
    cache_size: int
    token: str = ""  # for the URL of a server, this or else its file
    token_file: str = ""
    copy: bool = False
    live: bool = False
    trust_reads: bool = False
    label: str | None = None
    tied: bool = False  # the run ends when the process that started it does


def token_fields(token: str | Path | None) -> dict[str, Any]:
    text, file = ("", str(token)) if isinstance(token, Path) else (token or "", "")
    return {"token": text, "token_file": file}


def address(run: str) -> str:
    """Gives the daemon's socket. An abstract name leaves no file, and needs no settings."""
    return f"\0kbfs/{run}"


def encode(message: dict[str, Any]) -> bytes:
    return json.dumps(message).encode() + b"\n"


def decode(line: bytes) -> dict[str, Any]:
    """Raises the error that the line reports."""
    if not line.endswith(b"\n"):
        raise KbfsError(
            "The mount's daemon ended without an answer; `kbfs recover` holds its journal, "
            "and `kbfs doctor` says where its log is."
        )
    message: dict[str, Any] = json.loads(line)
    if "error" in message:
        raise errors.from_message(message)
    return message
