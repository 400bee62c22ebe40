"""A local file as a source of bytes."""

import os
from typing import NamedTuple


class LocalFile(NamedTuple):
    descriptor: int
    size: int

    async def read(self, offset: int, length: int) -> bytes:
        wanted = max(0, min(length, self.size - offset))
        data = os.pread(self.descriptor, wanted, offset)
        if len(data) < wanted:
            raise OSError(0, "it changed while it was read")
        return data
