"""Finds the inode of the request that is being handled.

A mount that declines `open` gets reads with no handle, and pyfuse3 does not pass their inode on.
But the request is still in its worker's buffer: a `struct fuse_buf`, which Cython lays out first
among the worker's local variables. Memory is read through /proc, where a wrong address is an
error and no crash, and the layout is tried on an `open` before anything depends on it.
"""

import contextlib
import gc
import os
import struct
from contextvars import ContextVar

import pyfuse3

OPEN, READ = 14, 15

_FUSE_BUF = struct.Struct("NiP")  # size, flags, memory
_HEADER = struct.Struct("IIQQ")  # length, opcode, serial number, inode

_buffer: ContextVar[int] = ContextVar("buffer", default=0)


class Peek:
    """Make it before the workers start."""

    def __init__(self) -> None:
        self._memory = -1
        with contextlib.suppress(OSError, AttributeError):
            self._memory = os.open("/proc/self/mem", os.O_RDONLY)
            self._work = pyfuse3._session_loop.__wrapped__  # type: ignore[attr-defined]
            pyfuse3._session_loop = self._worker  # type: ignore[attr-defined]

    def inode(self, opcode: int) -> int | None:
        """None if the request cannot be found, or is of another kind."""
        try:
            _, _, request = _FUSE_BUF.unpack(os.pread(self._memory, _FUSE_BUF.size, _buffer.get()))
            _, found, _, inode = _HEADER.unpack(os.pread(self._memory, _HEADER.size, request))
        except (OSError, OverflowError, struct.error):
            return None
        return int(inode) if found == opcode else None

    async def _worker(self, *args: object) -> None:
        work = self._work(*args)
        for variables in gc.get_referents(work):
            if type(variables).__name__.endswith("_session_loop"):
                _buffer.set(id(variables) + object.__basicsize__)
        await work
