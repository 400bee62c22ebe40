"""The bytes of an open file: stored content, plus this run's writes."""

import tempfile
from dataclasses import dataclass

from kbfs.model.nodes import CHUNK_SIZE
from kbfs.store.contents import Stored
from kbfs.store.source import BATCH_SIZE

_IN_MEMORY = CHUNK_SIZE


@dataclass
class Uncommitted:
    """What has happened since the last commit."""

    extends: bool = True  # the committed bytes are untouched
    appends: bool = True  # and all after them came through O_APPEND
    replaces: bool = False  # the file was emptied, so what was read of it counts for nothing
    written: int = 0  # bytes


class Draft:
    """A copy-on-write buffer. Bytes before `_local` are read from the stored content, and the rest
    from a spool file, at their own offsets. So an append never fetches what it appends to."""

    def __init__(self, origin: Stored) -> None:
        self._origin = origin
        self._local = self.size = self.committed_size = origin.size
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self.pending: Uncommitted | None = None

    @property
    def new_bytes(self) -> int:
        """About how many bytes a commit would add to the store. A change in the middle makes at
        least one new chunk."""
        if self.pending is None:
            return 0
        if self.pending.extends:
            return min(self.pending.written, self.size)
        return min(max(self.pending.written, CHUNK_SIZE), self.size)

    async def read(self, offset: int, length: int) -> bytes:
        end, local = min(offset + length, self.size), self._local
        # The spool comes first: it can change while the store is awaited.
        start = max(offset, local)
        self._spool.seek(start)
        tail = self._spool.read(max(end - start, 0)).ljust(end - start, b"\0")
        if offset >= local:
            return tail
        return await self._origin.read(offset, min(end, local) - offset) + tail

    async def write(self, offset: int, data: bytes, *, append: bool = False) -> None:
        while self._local > offset:
            start = max(offset, self._local - BATCH_SIZE)
            self._put(start, await self._origin.read(start, self._local - start))
            self._local = start
        self._put(offset, data)
        self._changed(offset, append=append and offset == self.size).written += len(data)
        self.size = max(self.size, offset + len(data))

    def truncate(self, size: int) -> None:
        if size < self._spool.seek(0, 2):
            self._spool.truncate(size)
        self._changed(size, append=False).replaces |= size == 0
        self._local = min(self._local, size)
        self.size = size

    def committed(self) -> None:
        self.committed_size = self.size
        self.pending = None

    def close(self) -> None:
        self._spool.close()

    def _put(self, offset: int, data: bytes) -> None:
        if offset + len(data) > _IN_MEMORY:
            self._spool.rollover()  # before the write, which would fill the gap in memory
        self._spool.seek(offset)
        self._spool.write(data)
        self._spool.flush()  # a full disk must fail this write, not a later read

    def _changed(self, offset: int, *, append: bool) -> Uncommitted:
        pending = self.pending = self.pending or Uncommitted()
        pending.extends &= offset >= self.committed_size
        pending.appends &= append
        return pending
