"""Bytes that can be read at any offset, wherever they are."""

from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

from kbfs.core.content import CHUNK_SIZE

BATCH_SIZE = 16 * CHUNK_SIZE


class Source(Protocol):
    @property
    def size(self) -> int: ...

    async def read(self, offset: int, length: int) -> bytes: ...


class InMemory(NamedTuple):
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
