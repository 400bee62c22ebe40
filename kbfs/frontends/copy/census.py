"""Sums up the folders of a copy in a second process, which starts while the daemon is loading.

It goes from the last folder to the first, and the listing the other way, so they share the work.
"""

import contextlib
import fcntl
import io
import marshal
import os
import signal
from typing import BinaryIO

from kbfs.frontends.copy import stamps
from kbfs.frontends.copy.stamps import Summary
from kbfs.model.names import is_generated

_BUFFER = 2**20


class Census:
    """The second process and its results. It forks, so make it while this process has one thread.
    It is only a short cut, and may lack any folder."""

    def __init__(self, path: str) -> None:
        self._summaries: dict[tuple[int, int], Summary] = {}
        self._process = 0
        readable, writable = os.pipe()
        with contextlib.suppress(OSError, AttributeError):
            fcntl.fcntl(writable, fcntl.F_SETPIPE_SZ, _BUFFER)
        with contextlib.suppress(OSError):
            self._process = os.fork()
            if self._process == 0:
                try:
                    os.close(readable)
                    os.closerange(0, 3)
                    with open(writable, "wb", buffering=512) as output:
                        _walk(None, path, output)
                finally:
                    os._exit(0)
        os.close(writable)
        os.set_blocking(readable, False)
        self._input = open(readable, "rb", buffering=0)  # noqa: SIM115
        self._unread = b""

    def of(self, folder: int) -> Summary | None:
        """Returns the folder's summary if that has arrived. It never waits."""
        found = os.fstat(folder)
        key = found.st_dev, found.st_ino
        if key not in self._summaries and (arrived := self._input.read(_BUFFER)):
            self._take(self._unread + arrived)
        return self._summaries.pop(key, None)

    def _take(self, data: bytes) -> None:
        stream, start = io.BytesIO(data), 0
        with contextlib.suppress(EOFError, ValueError):  # the last one may not be whole yet
            while True:
                key, summary = marshal.load(stream)
                self._summaries[key], start = Summary(*summary), stream.tell()
        self._unread = data[start:]

    def close(self) -> None:
        self._input.close()
        if self._process:
            os.kill(self._process, signal.SIGKILL)
            os.waitpid(self._process, 0)


def _walk(above: int | None, name: str, output: BinaryIO) -> None:
    with contextlib.suppress(OSError, UnicodeError):
        folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
        try:
            found, summary = os.fstat(folder), stamps.summary(folder)
            marshal.dump(((found.st_dev, found.st_ino), tuple(summary)), output)
            for each in sorted(summary.folders, reverse=True):
                if above is None and each.startswith("."):
                    continue
                if not is_generated(each):
                    _walk(folder, each, output)
        finally:
            os.close(folder)
