"""Folders, documents and their content, as the store has them."""

import stat
import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Literal, NamedTuple

from kbfs.model.access import Rules, Scopes

CHUNK_SIZE = 256 * 1024


def in_chunks(data: bytes) -> list[bytes]:
    """Cuts bytes as the store keeps them. An empty text is one empty chunk."""
    return [data[at : at + CHUNK_SIZE] for at in range(0, len(data) or 1, CHUNK_SIZE)]


class Content(NamedTuple):
    """The hash and size of some bytes: one chunk, or a list of chunks. The store's SQL computes the
    same hashes. Equal hashes mean equal bytes. Unequal ones prove a difference only between two
    chunks, since appends cut the same bytes at other places."""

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


Kind = Literal["folder", "document", "symlink"]

# Permission bits and the sticky bit; never setuid or setgid.
MODE_BITS = 0o1777


class Place(NamedTuple):
    """A name in a folder."""

    parent: str
    name: str


class Node(NamedTuple):
    """A folder, a document or a symlink."""

    id: str
    parent: str | None
    name: str
    kind: Kind
    version: int = 0  # 0 for a folder, and for a document that is not stored yet
    size: int = 0
    hash: str | None = None
    mode: int = 0o644
    mtime: int = 0
    live: bool = True
    revision: int = 0  # of the last change of any kind
    written: int = 0  # the revision of the last write
    placed: int = 0  # the revision at which it took or left its place
    placed_by: str | None = None
    maker: str | None = None  # the run that created it, until another changes it
    rewritten: bool = False  # by its maker, so an earlier version has bytes that this one lacks

    @property
    def place(self) -> Place:
        return tuple.__new__(Place, (self.parent or "", self.name))  # twice as quick as Place()

    @property
    def is_folder(self) -> bool:
        return self.kind == "folder"

    @property
    def content(self) -> Content:
        return Content(self.hash, self.size) if self.hash else Content.of(b"")

    def is_version(self, other: "Node") -> bool:
        """Whether both stand for one version of one document. The number alone does not tell: a
        failover that loses commits uses their numbers again."""
        return (self.id, self.version, self.hash) == (other.id, other.version, other.hash)


class Base(NamedTuple):
    """A base as it stood when a run or command began."""

    id: int  # or a snapshot's, which the calls that read take in its place
    name: str
    revision: int
    read_only: bool
    max_size: int
    root: Node
    rules: Rules | None = None
    # How many steps a writer commits before it asks for work on the index. It is 0 if the index is
    # missing or far behind, and None if the owner wants none.
    steps_until_index: int | None = None
    # The terms of the run's link:
    alias: str | None = None
    review: bool = False
    continues: bool = False  # the run goes on from its agent's waiting proposals
    scopes: Scopes | None = None
    ignore_file: Node | None = None  # its `.kbfsignore`
    room: int | None = None  # the bytes that the quotas let the run add, or None for any
    pinned_at: datetime | None = None  # the time of that snapshot

    @property
    def folder(self) -> str:
        """Its name in the run."""
        return self.alias or self.name


def new_id() -> str:
    """A new node's id. Clients make ids, so that a journaled folder has one before it is stored."""
    return str(uuid.uuid4())


def new_ids() -> Iterator[str]:
    """Ids that count up from a random one, so that a bulk load writes its indexes in order."""
    while True:
        start = new_id()
        for number in range(serial(start), 2**48):
            yield f"{start[:-12]}{number:012x}"


def serial(node_id: str) -> int:
    """The last 48 bits of an id, as a number that seldom repeats in a base."""
    return int(node_id[-12:], 16)


def clamp_time(nanoseconds: int) -> int:
    """Limits a time to what the store can hold: the years 1677 to 2262."""
    return max(-(2**63), min(nanoseconds, 2**63 - 1))


def erased(node_id: str) -> Node:
    """A tombstone for a node that left no trace. Ids never come back, so nothing is newer."""
    return Node(node_id, None, "", "document", live=False, revision=2**63)


def lineage(node: Node, find: Callable[[str], Node | None]) -> Iterator[Node]:
    """The node and the folders above it, as far as they are known and form no cycle."""
    seen = set()
    current: Node | None = node
    while current is not None and current.id not in seen:
        seen.add(current.id)
        yield current
        current = find(current.parent) if current.parent else None


def kind_of(mode: int) -> Kind:
    """What a file with this `st_mode` would be in a base."""
    return "folder" if stat.S_ISDIR(mode) else "symlink" if stat.S_ISLNK(mode) else "document"
