"""A local file as a source of bytes."""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

from kbfs.model.names import check_size


class LocalFile(NamedTuple):
    """An open file, with the size that it had; or as many bytes of it from `start` on."""

    descriptor: int
    size: int
    start: int = 0

    async def read(self, offset: int, length: int) -> bytes:
        wanted = max(0, min(length, self.size - offset))
        data = os.pread(self.descriptor, wanted, self.start + offset)
        if len(data) < wanted:
            raise OSError(0, "it changed while it was read")
        return data


@contextlib.asynccontextmanager
async def spooled(read: Callable[[], Awaitable[bytes]], limit: int) -> AsyncIterator[LocalFile]:
    """All that `read` gives. It may be needed twice: for the content check, and after a race."""
    with tempfile.TemporaryFile() as spool:
        while block := await read():
            check_size(spool.tell() + len(block), limit)
            spool.write(block)
        spool.flush()
        yield LocalFile(spool.fileno(), spool.tell())
