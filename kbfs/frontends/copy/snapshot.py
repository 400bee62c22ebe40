"""Reads a file as it is at one moment, and tells whether someone is still writing it."""

import contextlib
import os
import stat
import tempfile
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from kbfs.frontends.copy import stamps, writers
from kbfs.frontends.copy.disk import Disk
from kbfs.frontends.copy.ledger import OnDisk
from kbfs.model.nodes import CHUNK_SIZE, MODE_BITS, Content, Kind
from kbfs.store.contents import Contents, same_bytes
from kbfs.store.source import BATCH_SIZE


class LeftOut(Exception):
    """It cannot be stored, for the reason given."""


@dataclass
class Snapshot:
    """The bytes of a file at one moment. It is not whole if someone was still writing it. It
    is in doubt if nothing could tell, and then it counts as whole."""

    kind: Kind
    found: os.stat_result
    content: Content
    is_whole: bool
    _spool: "tempfile.SpooledTemporaryFile[bytes]"
    is_in_doubt: bool = False

    @property
    def size(self) -> int:
        return self.content.size

    @property
    def mode(self) -> int:
        return self.found.st_mode & MODE_BITS

    async def read(self, offset: int, length: int) -> bytes:
        self._spool.seek(offset)
        return self._spool.read(length)

    async def has(self, content: Content, contents: Contents) -> bool:
        """Whether the file has this content. Equal hashes decide without a fetch. But appends
        change how stored bytes are chunked, and so their hash, so otherwise the bytes are
        compared."""
        return self.content == content or await same_bytes(self, contents.source(content))

    async def matches(self, item: OnDisk | None, contents: Contents) -> bool:
        """Whether the file still has the kind and the bytes that a ledger's row records."""
        return bool(item and item.kind == self.kind and await self.has(item.content, contents))


@contextlib.asynccontextmanager
async def take(
    disk: Disk, names: Sequence[str], limit: int, *, seen_open: bool | None = None
) -> AsyncIterator[Snapshot]:
    """Reads a file into a snapshot. `seen_open` is whether the watcher believes it open for
    writing, which counts where the kernel cannot be asked."""
    name = names[-1]
    with disk.folder(names[:-1]) as folder, tempfile.SpooledTemporaryFile(BATCH_SIZE) as spool:
        await disk.wait_for_clock(os.lstat(name, dir_fd=folder).st_ctime_ns)
        found = os.lstat(name, dir_fd=folder)
        if stat.S_ISLNK(found.st_mode):
            spool.write(target := os.readlink(os.fsencode(name), dir_fd=folder))
            yield Snapshot("symlink", found, Content.of(target), True, spool)
            return
        _check(found, limit)
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        with open(os.open(name, flags, dir_fd=folder), "rb") as file:
            is_open = writers.has_writer(file.fileno(), seen_open)
            _check(found := os.fstat(file.fileno()), limit)
            pieces = []
            while spool.tell() < found.st_size and (chunk := file.read(CHUNK_SIZE)):
                spool.write(chunk)
                pieces.append(Content.of(chunk))
            is_steady = stamps.stamp("", os.fstat(file.fileno())) == stamps.stamp("", found)
        content = Content.joining(pieces or [Content.of(b"")])
        is_whole = is_steady and not is_open and content.size == found.st_size
        yield Snapshot("document", found, content, is_whole, spool, is_in_doubt=is_open is None)


def _check(found: os.stat_result, limit: int) -> None:
    if not stat.S_ISREG(found.st_mode):
        raise LeftOut("it is neither a regular file nor a symlink")
    if found.st_size > limit:
        raise LeftOut(f"it is over the base's limit of {limit:,} bytes")
