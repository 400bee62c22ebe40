"""Tallies a kept copy in a second process, while the daemon is still loading and connecting."""

import contextlib
import fcntl
import marshal
import os
import signal
from typing import BinaryIO

from kbfs.copy import stamps
from kbfs.copy.stamps import Tally

_BUFFER = 2**20


class Census:
    """Make it while this process has one thread. It is a short cut, and may lack any folder."""

    def __init__(self, path: str) -> None:
        self._tallies: dict[tuple[int, int], Tally] = {}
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
                    with open(writable, "wb") as output:
                        _walk(None, path, output)
                finally:
                    os._exit(0)
        os.close(writable)
        self._input = open(readable, "rb")  # noqa: SIM115

    def of(self, folder: int) -> Tally | None:
        found = os.fstat(folder)
        key = found.st_dev, found.st_ino
        with contextlib.suppress(EOFError, ValueError):
            while key not in self._tallies:
                each, tally = marshal.load(self._input)
                self._tallies[each] = Tally(*tally)
        return self._tallies.pop(key, None)

    def close(self) -> None:
        self._input.close()
        if self._process:
            os.kill(self._process, signal.SIGKILL)
            os.waitpid(self._process, 0)


def _walk(above: int | None, name: str, output: BinaryIO) -> None:
    with contextlib.suppress(OSError, UnicodeError):
        folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
        try:
            found, tally = os.fstat(folder), stamps.tally(folder)
            marshal.dump(((found.st_dev, found.st_ino), tuple(tally)), output)
            for each in sorted(tally.folders):
                if above is not None or not each.startswith("."):
                    _walk(folder, each, output)
        finally:
            os.close(folder)
