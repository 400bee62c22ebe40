"""What a search reads of documents that are not plain text, and which of them it cannot read."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kbfs.model.names import Ref
from kbfs.model.nodes import Content, Place
from kbfs.model.texts import Part, UnreadDocument
from kbfs.run import paths
from kbfs.store.area import Area
from kbfs.store.contents import Stored
from kbfs.store.messages import StoredText
from kbfs.store.source import InMemory, Source, read_all

_AT_ONCE = 2000


class Extracted(NamedTuple):
    """A document's extracted text, as a source of bytes."""

    text: Stored
    parts: Sequence[Part]
    markup: Stored | None  # the document itself if it is HTML, whose text has the same lines

    @property
    def size(self) -> int:
        return self.text.size

    async def read(self, offset: int, length: int) -> bytes:
        return await self.text.read(offset, length)


async def searched(area: Area, sources: Sequence[Source]) -> list[Source]:
    """The same documents, with its extracted text in the place of each that has one."""
    hashes = [*{each.content.hash for each in sources if isinstance(each, Stored)}]
    database, base, texts = area.reader.database, area.reader.base.id, dict[str, StoredText]()
    for start in range(0, len(hashes), _AT_ONCE):
        rows = await database.texts(base, hashes[start : start + _AT_ONCE], waiting_too=False)
        texts |= {row.content: row for row in rows}

    def of(source: Source) -> Source:
        if isinstance(source, Stored) and (row := texts.get(source.content.hash)) and row.text:
            markup = source if row.is_markup else None
            return Extracted(area.contents.source(row.text), row.parts, markup)
        return source

    return [*map(of, sources)]


def parts_of(source: Source) -> Sequence[Part]:
    return source.parts if isinstance(source, Extracted) else ()


def size_of(source: Source) -> int:
    """All the bytes that grep needs of a document."""
    markup = source.markup if isinstance(source, Extracted) else None
    return source.size + (markup.size if markup else 0)


async def for_grep(source: Source) -> tuple[bytes, Sequence[Part], bytes]:
    """What `Matcher.add` takes of a document."""
    if isinstance(source, InMemory):
        return source.data, (), b""
    if isinstance(source, Extracted) and source.markup:
        return await read_all(source.markup), (), await read_all(source)
    return await read_all(source), parts_of(source), b""


def chunks_of(sources: Iterable[Source]) -> list[Content]:
    """The stored contents behind these that are one chunk each, and so can be fetched together."""
    inner = (s for e in sources for s in ((e.text, e.markup) if isinstance(e, Extracted) else (e,)))
    return [each.content for each in inner if isinstance(each, Stored) and each.content.is_chunk]


async def unread(tree: paths.Tree, ref: Ref) -> list[UnreadDocument]:
    """The documents at or below `ref` whose text a search does not see, by path."""
    nodes = await paths.walk(tree, ref)
    is_folder = len(nodes) > len(ref.names) and nodes[-1].is_folder
    folder = ref if is_folder else Ref(ref.base, ref.names[:-1])
    area = await paths.area(tree, folder)
    database, base = area.reader.database, area.reader.base.id
    causes = {
        Place(parent, name): cause
        for node, parent, name, cause in await database.unread(base)
        if node not in area.hidden and Place(parent, name) not in area.hidden_places
    }
    if own := {at: e.content.hash for at, e in area.own.items() if isinstance(e, Stored)}:
        rows = await database.texts(base, [*{*own.values()}], waiting_too=True)
        lacking = {row.content: row.cause for row in rows if not row.text}
        causes |= {at: lacking[content] for at, content in own.items() if content in lacking}
    folders = await area.some_folders(at.parent for at in causes) if causes else {}
    found = {
        folders[at.parent] + at.name: why for at, why in causes.items() if at.parent in folders
    }
    return [
        UnreadDocument(path, found[path]) for path in sorted(found) if is_folder or path == ref.path
    ]
