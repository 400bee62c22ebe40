"""Bytes that can be read at any offset, wherever they are."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import NamedTuple, Protocol, TypeVar

from kbfs.core.content import CHUNK_SIZE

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


async def blocks(source: Source, start: int = 0, size: int = BATCH_SIZE) -> AsyncIterator[bytes]:
    for offset in range(start, source.size, size):
        yield await source.read(offset, size)


async def read_all(source: Source) -> bytes:
    return b"".join([block async for block in blocks(source)])


def batches(things: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Groups of documents, each about as much as one query should carry."""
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
