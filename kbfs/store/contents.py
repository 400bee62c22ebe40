"""Reads and uploads the bytes of documents.

Content is named by its hash. A small one is a single chunk, and a larger one is a list of chunks. A
read finds the chunks that cover its range, and fetches those that the cache lacks in one query,
with a few more if the reading looks sequential. Each fetched chunk is checked against its hash. An
upload cuts bytes into chunks, and sends what does not fit into the commit ahead of it.
"""

import bisect
import functools
import itertools
from collections.abc import Awaitable, Callable, Container, Iterable, Sequence
from typing import NamedTuple

import trio
from cachetools import LRUCache

from kbfs.model.change import Blobs, Changeset, Outcome, Refusal
from kbfs.model.errors import KbfsError, Remedy
from kbfs.model.nodes import CHUNK_SIZE, Content, Node, in_chunks
from kbfs.store import guard
from kbfs.store.cache import Cache
from kbfs.store.reader import Reader
from kbfs.store.source import BATCH_SIZE, Source, read_all
from kbfs.store.writer import Writer

_READ_AHEAD = 8  # chunks


class Damaged(KbfsError):
    """The store lacks some content. One that was purged or redacted is missing too."""


class Stored(NamedTuple):
    """Stored content as a source of bytes."""

    contents: "Contents"
    content: Content

    @property
    def size(self) -> int:
        return self.content.size

    async def read(self, offset: int, length: int) -> bytes:
        return await self.contents.read(self.content, offset, length)


class _Layout(NamedTuple):
    """The chunks of some content, and the offset at which each ends."""

    pieces: Sequence[Content]
    ends: list[int]


class Contents:
    """Reads one base's content through a cache."""

    def __init__(self, reader: Reader, cache: Cache | None = None) -> None:
        self._reader = reader
        self._cache = cache or Cache()
        self._layouts: LRUCache[str, _Layout] = LRUCache(32)
        self._coming: dict[str, trio.Event] = {}  # the chunks that are being fetched
        self._held: dict[str, bytes] = {}  # chunks that the store may lack
        self._held_layouts: dict[str, _Layout] = {}
        self.in_memory = self._cache.in_memory
        self.fetched = 0  # chunks, from the store

    def source(self, content: Content) -> Stored:
        return Stored(self, content)

    def remember(self, chunks: Iterable[bytes]) -> None:
        self._cache.put({Content.of(chunk).hash: chunk for chunk in chunks})

    def hold(self, data: bytes) -> Content:
        """Makes bytes readable here as if they were stored, and gives their content."""
        chunks = in_chunks(data)
        pieces = [*map(Content.of, chunks)]
        self._held.update(zip((piece.hash for piece in pieces), chunks, strict=True))
        content, ends = Content.joining(pieces), itertools.accumulate(map(len, chunks))
        self._held_layouts[content.hash] = _Layout(pieces, [*ends])
        return content

    def add_held(self, blobs: Blobs, hashes: Iterable[str]) -> None:
        """Adds to a commit those of the contents that it names which are only held here."""
        for content in self._held_layouts.keys() & hashes:
            parts = [piece.hash for piece in self._held_layouts[content].pieces]
            blobs.chunks += map(self._held.__getitem__, parts)
            blobs.size += self._held_layouts[content].ends[-1]
            blobs.lists += [parts] * (len(parts) > 1)

    def is_coming(self, content: Content) -> bool:
        return content.hash in self._coming

    async def whole(self, content: Content) -> bytes:
        return await read_all(self.source(content))

    async def wholes(self, contents: Sequence[Content]) -> list[bytes]:
        """The bytes of many contents, in two queries and past the cache."""
        hashes, reader = [each.hash for each in contents if not each.is_chunk], self._reader
        lists = dict(await reader.database.lists(reader.base.id, hashes)) if hashes else {}

        @functools.cache
        def chunks_of(content: str) -> list[str]:
            parts = lists.get(content)
            return [*itertools.chain(*map(chunks_of, parts))] if parts else [content]

        if not lists.keys() >= {*hashes}:
            raise _damaged()
        layouts = [chunks_of(each.hash) for each in contents]
        chunks = await self._from_store({*itertools.chain(*layouts)})
        return [b"".join(map(chunks.__getitem__, layout)) for layout in layouts]

    async def read(self, content: Content, offset: int, length: int) -> bytes:
        end = min(offset + length, content.size)
        if offset >= end:
            return b""
        pieces, ends = await self._layout(content)
        first, last = bisect.bisect_right(ends, offset), bisect.bisect_left(ends, end)
        wanted = pieces[first : last + 1]
        ahead = pieces[last + 1 : last + _READ_AHEAD]
        # Read ahead on a miss, if the chunk before is cached: the reading is then sequential.
        goes_on = first and self.in_memory(pieces[first - 1].hash) is not None
        if not goes_on or self.in_memory(wanted[-1].hash) is not None:
            ahead = ()
        chunks = await self.fetch([*wanted, *ahead])
        start = ends[first] - pieces[first].size
        return b"".join(chunks[piece.hash] for piece in wanted)[offset - start : end - start]

    async def pieces(self, content: Content) -> Sequence[Content]:
        return (await self._layout(content)).pieces

    async def fetch(self, pieces: Iterable[Content], *, keep: bool = True) -> dict[str, bytes]:
        """Gives chunks by their hashes. Those that are neither cached nor being fetched already
        come in one query, and are cached if `keep` is set."""
        hashes = {piece.hash for piece in pieces}
        while coming := hashes & self._coming.keys():  # another may start one during the wait
            await self._coming[coming.pop()].wait()
        chunks = self._cache.get(hashes)
        if self._held:
            chunks |= {each: self._held[each] for each in hashes if each in self._held}
        if missing := hashes - chunks.keys():
            arrived = trio.Event()
            self._coming |= dict.fromkeys(missing, arrived)
            try:
                fetched = await self._from_store(missing)
            finally:
                arrived.set()
                self._coming = {k: v for k, v in self._coming.items() if v is not arrived}
            self.fetched += len(fetched)
            if keep:
                self._cache.put(fetched)
            chunks |= fetched
        return chunks

    async def _from_store(self, hashes: set[str]) -> dict[str, bytes]:
        """An answer has only so many bytes, so very many chunks take several."""
        fetched: dict[str, bytes] = {}
        while missing := hashes - fetched.keys():
            answer = {Content.of(chunk).hash: chunk for chunk in await self._reader.chunks(missing)}
            if not answer or not answer.keys() <= missing:
                raise _damaged()
            fetched |= answer
        return fetched

    async def fetch_small(self, nodes: Iterable[Node], *, keep: bool = True) -> dict[str, bytes]:
        """The bytes of those documents that are one chunk each."""
        contents = (node.content for node in nodes if node.hash)
        return await self.fetch((each for each in contents if each.is_chunk), keep=keep)

    async def extends(self, new: Content, old: Content) -> bool:
        """Whether `new` is `old` with more at its end. The chunks that they share are not read."""
        if new.size <= old.size:
            return False
        pairs = zip(await self.pieces(old), await self.pieces(new), strict=False)
        shared = sum(one.size for one, _ in itertools.takewhile(lambda p: p[0] == p[1], pairs))
        for offset in range(shared, old.size, CHUNK_SIZE):
            part = await self.read(old, offset, CHUNK_SIZE)
            if part != await self.read(new, offset, len(part)):
                return False
        return True

    async def _layout(self, content: Content) -> _Layout:
        if content.is_chunk:
            return _Layout([content], [content.size])
        layout = self._held_layouts.get(content.hash) or self._layouts.get(content.hash)
        if layout is None:
            pieces = await self._reader.pieces(content)
            layout = _Layout(pieces, list(itertools.accumulate(piece.size for piece in pieces)))
            if layout.ends[-1:] != [content.size]:
                raise _damaged()
            self._layouts[content.hash] = layout
        return layout


def _damaged() -> KbfsError:
    return Damaged("Stored content is missing or damaged.").advising(Remedy.CHECK)


async def same_bytes(source: Source, stored: Stored) -> bool:
    """Whether two sources have the same bytes. Hashes alone cannot tell, since an append cuts the
    same bytes into other chunks."""
    if source.size != stored.size:
        return False
    if isinstance(source, Stored) and source.content == stored.content:
        return True
    if stored.content.is_chunk:
        return Content.of(await source.read(0, source.size)) == stored.content
    for offset in range(0, source.size, CHUNK_SIZE):
        if await source.read(offset, CHUNK_SIZE) != await stored.read(offset, CHUNK_SIZE):
            return False
    return True


async def has_bytes(contents: Contents, node: Node | None, source: Source) -> bool:
    """Whether a document exists and has the bytes of `source`."""
    return node is not None and await same_bytes(source, contents.source(node.content))


async def upload(
    writer: Writer,
    source: Source,
    blobs: Blobs,
    *,
    start: int = 0,
    known: Container[Content] = (),
    after: Source | None = None,
) -> Content:
    """Cuts the bytes from `start` into chunks, and gives their content. The last few chunks join
    `blobs`, to travel with the commit; the others are sent now. `known` chunks are stored already.

    All new bytes pass through here, so this checks them against the base's rules. `after` is what
    they will be appended to.
    """
    await guard.check_content(writer.rules, source, start, after=after)
    if isinstance(source, Stored) and start == 0:
        return source.content
    if source.size - start > BATCH_SIZE and not known:
        await writer.check_room(source.size - start)  # or what was sent ahead would use up the room
    pieces = []
    for offset in range(start, max(source.size, start + 1), CHUNK_SIZE):
        chunk = await source.read(offset, CHUNK_SIZE)
        pieces.append(Content.of(chunk))
        if pieces[-1] in known:
            continue
        if blobs.size + len(chunk) > BATCH_SIZE:
            await writer.stage(Blobs(blobs.chunks))
            blobs.chunks, blobs.size = [], 0
        blobs.chunks.append(chunk)
        blobs.size += len(chunk)
    if len(pieces) > 1:
        blobs.lists.append([piece.hash for piece in pieces])
    return Content.joining(pieces)


async def log_conflict(
    writer: Writer,
    commit: Callable[[Changeset], Awaitable[Outcome]],
    refusal: Refusal,
    offered: Source | None,
    others: Sequence[Refusal] = (),
) -> int:
    """Logs a refusal with the bytes that were offered, and gives the conflict's id."""
    change = Changeset()
    if offered is not None:
        refusal = refusal._replace(content=(await upload(writer, offered, change.blobs)).hash)
    change.refusals = [refusal, *others]
    return (await commit(change)).conflicts[0]
