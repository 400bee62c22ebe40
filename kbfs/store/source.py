"""Sources of bytes that can be read at any offset, and ways to read them in blocks."""

import codecs
import contextlib
import os
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple, Protocol, TypeVar

from kbfs.model.names import check_size
from kbfs.model.nodes import CHUNK_SIZE
from kbfs.model.pages import More
from kbfs.text import encoding

BATCH_SIZE = 16 * CHUNK_SIZE
_MOST_IN_A_BATCH = 1000

T = TypeVar("T")


class Source(Protocol):
    """Bytes of a known size."""

    @property
    def size(self) -> int: ...

    async def read(self, offset: int, length: int) -> bytes: ...


class InMemory(NamedTuple):
    """A source of bytes that are at hand."""

    data: bytes

    @property
    def size(self) -> int:
        return len(self.data)

    async def read(self, offset: int, length: int) -> bytes:
        return self.data[offset : offset + length]


async def blocks(source: Source, size: int = BATCH_SIZE) -> AsyncIterator[bytes]:
    for offset in range(0, source.size, size):
        yield await source.read(offset, size)


def in_blocks(source: Source) -> More[bytes]:
    offset = 0

    async def more() -> list[bytes] | None:
        nonlocal offset
        if offset >= source.size:
            return None
        block = await source.read(offset, BATCH_SIZE)
        offset += BATCH_SIZE
        return [block]

    return more


async def read_all(source: Source) -> bytes:
    return b"".join([block async for block in blocks(source)])


async def text_blocks(source: Source, breaks: str) -> AsyncGenerator[str, None]:
    """Decodes a text in blocks, without its BOM. Each but the last ends with one of `breaks`."""
    head, unbroken = await source.read(0, 4), list[str]()
    decoder = codecs.getincrementaldecoder(encoding.codec_of(head))(encoding.errors_for(head))
    for offset in range(0, max(source.size, 1), CHUNK_SIZE):
        is_last = offset + CHUNK_SIZE >= source.size
        text = decoder.decode(await source.read(offset, CHUNK_SIZE), is_last)
        text = text if offset else text.removeprefix(encoding.BOM)
        end = len(text) if is_last else max(map(text.rfind, breaks)) + 1
        if end or is_last:
            yield "".join([*unbroken, text[:end]])
            unbroken.clear()
        unbroken.append(text[end:])


def batches(things: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Groups things into batches, each about as large as one query should carry."""
    batch: list[T] = []
    size = 0
    for thing in things:
        if batch and (len(batch) == _MOST_IN_A_BATCH or size + size_of(thing) > BATCH_SIZE):
            yield batch
            batch, size = [], 0
        batch.append(thing)
        size += size_of(thing)
    if batch:
        yield batch


class LocalFile(NamedTuple):
    """A source that reads `size` bytes of an open file, from the offset `start`."""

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
    """Copies all that `read` gives into a temporary file, as a write may need the bytes again: to
    compare them with the stored ones, and after a race."""
    with tempfile.TemporaryFile() as spool:
        while block := await read():
            check_size(spool.tell() + len(block), limit)
            spool.write(block)
        spool.flush()
        yield LocalFile(spool.fileno(), spool.tell())
