"""How bytes are named. The store's SQL computes the same hashes."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

CHUNK_SIZE = 256 * 1024


class Content(NamedTuple):
    """The hash and size of some bytes: one chunk, or a list of chunks. Equal hashes mean equal
    bytes. Unequal ones prove a difference only between two chunks, since appends cut the same bytes
    at other places."""

    hash: str
    size: int

    @classmethod
    def of(cls, chunk: bytes) -> "Content":
        return cls(sha256(chunk).hexdigest(), len(chunk))

    @classmethod
    def joining(cls, chunks: Sequence["Content"]) -> "Content":
        if len(chunks) == 1:
            return chunks[0]
        digest = sha256(bytes.fromhex("".join(chunk.hash for chunk in chunks))).hexdigest()
        return cls("01" + digest, sum(chunk.size for chunk in chunks))

    @property
    def is_chunk(self) -> bool:
        return len(self.hash) == 64
