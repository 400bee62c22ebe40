"""Starts a daemon's process. It does nothing but import until it is told its options."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

from kbfs.variables import HIDDEN_URL_VARIABLE, TOKEN_VARIABLE, URL_VARIABLE

_GIVEN_ON_STDIN = (URL_VARIABLE, HIDDEN_URL_VARIABLE, TOKEN_VARIABLE)
_ahead: list["subprocess.Popen[bytes]"] = []


@contextlib.contextmanager
def ahead() -> Iterator[None]:
    """Starts the process that `take` will give, so that it loads while this one does."""
    with contextlib.suppress(OSError):  # `take` tries again, and then the command can tell why
        _ahead.append(_spawn())
    try:
        yield
    finally:
        discard()


def take() -> "subprocess.Popen[bytes]":
    return _ahead.pop() if _ahead else _spawn()


def discard() -> None:
    """Ends the process that was started ahead, if no run has taken it."""
    if _ahead:
        with _ahead.pop() as process:
            process.kill()


def _spawn() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "kbfs.frontends.daemon"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={k: v for k, v in os.environ.items() if k not in _GIVEN_ON_STDIN},
        start_new_session=True,
    )
