"""Finds the documents that may match a pattern, and streams them in the order of a walk.

The store applies the pattern's sieve, so that only candidates cross the network. If the base's
index points to few documents, those are all that is read. Otherwise a scan starts in small steps,
as the caller may want only a page, and the rest is left to the index or to a scan at full speed.
Last come the documents that a run shows in place of stored ones, which are not sifted. A document
that has an extracted text is handed over as that.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple

from kbfs.model.names import Ref
from kbfs.model.nodes import Content, Place
from kbfs.run import paths
from kbfs.search import texts
from kbfs.search.globs import EVERY_PATH, PathFilter
from kbfs.search.scanning import FIRST_STEPS, Scan
from kbfs.search.sieve import Sieve
from kbfs.store.area import Area
from kbfs.store.contents import Stored
from kbfs.store.messages import Candidate, Scanned, SieveQuery
from kbfs.store.source import InMemory, Source, batches

_FEW = 2000  # documents, which the store reads about as quickly as a scan's first steps
_FIRST = 200  # documents that are fetched ahead of the others, as they may fill a page

OnDocument = Callable[[str, Source], Awaitable[None]]  # its path in the base, and its bytes
_Rows = Sequence[Candidate | Scanned]


class Query(NamedTuple):
    """What the store is asked to look for."""

    sieve: Sieve
    names_all: bool  # a document that cannot match is given too, as an empty one
    paths: PathFilter = EVERY_PATH


async def search(tree: paths.Tree, ref: Ref, query: Query, found: OnDocument) -> None:
    """Hands over the documents at or below `ref` that may match."""
    nodes, depth = await paths.walk(tree, ref), len(ref.names)
    where = await paths.area_at(tree, nodes[-1], ref)
    if 0 < depth <= len(nodes) and (
        own := where.own.get(Place(nodes[depth - 1].id, ref.names[-1]))
    ):
        await _stream(where, [(ref.path, own)], found)
    elif len(nodes) <= depth:
        raise paths.missing(ref)
    elif nodes[-1].is_folder:
        await _sift(where, query, found)
    else:
        await paths.check_no_symlink(tree, ref, nodes[-1])
        await _stream(where, [(ref.path, where.contents.source(nodes[-1].content))], found)


async def _sift(area: Area, query: Query, on_document: OnDocument) -> None:
    """Hands over an area's candidates, folder by folder. Like `grep -r`, it is not a snapshot."""
    folders = None if area.is_whole_base else await area.folders()
    rows = None if _is_pinned(area) else await _by_index(area, query, folders or (), _FEW)
    if folders is None and rows is not None:
        parents = {*(row.parent for row in rows), *(place.parent for place in area.own)}
        folders = await area.some_folders(parents)
    folders = folders or await area.folders()

    async def hand_over(rows: _Rows) -> None:
        if area.hidden:
            rows = [row for row in rows if row.id not in area.hidden]
        if area.hidden_places:
            rows = [row for row in rows if Place(row.parent, row.name) not in area.hidden_places]
        named = ((folders[row.parent] + row.name, row) for row in rows)
        found = [(path, _source(area, row)) for path, row in named if query.paths.admits(path)]
        await _stream(area, found[:_FIRST], on_document)
        await _stream(area, found[_FIRST:], on_document)

    if rows is None:
        await _by_scan(area, query, [*folders], hand_over)
    else:
        await hand_over(_in_order(rows, [*folders]))
    places = sorted(place for place in area.own if place.parent in folders)
    own = [(folders[place.parent] + place.name, area.own[place]) for place in places]
    await _stream(area, [each for each in own if query.paths.admits(each[0])], on_document)


def _is_pinned(area: Area) -> bool:
    """For a snapshot the store never advises a scan, but makes a whole one by itself."""
    return area.reader.base.pinned_at is not None


async def _by_index(
    area: Area, query: Query, folders: Iterable[str], most: int | None = None
) -> _Rows | None:
    """The documents that pass, or None if it takes a scan to find them."""
    # What passes in a snapshot must not depend on the index, which knows later words.
    shape = "" if _is_pinned(area) else query.sieve.shape
    if query.names_all or (b"" in query.sieve.needles and not shape):
        return None
    asked = _asked(query, folders)
    asked["shape"] = shape
    if most is not None:
        asked["most"] = most
    rows = await area.reader.database.sifted_by_index(area.reader.base.id, asked)
    return None if rows and rows[0].must_scan else [r.candidate for r in rows if r.candidate]


async def _by_scan(
    area: Area, query: Query, folders: list[str], hand_over: Callable[[_Rows], Awaitable[None]]
) -> None:
    """Scans the start of the folders, and asks the index about the rest before it scans that."""
    scan, found = Scan(area.reader, _asked(query, folders)), list[Scanned]()
    for budget in FIRST_STEPS:
        await hand_over(found := await scan.step(budget))
        if not scan.left:
            return
        if _is_pinned(area) and not found:
            break
    left, rows = scan.left[0], None
    if not (_is_pinned(area) and found):
        rows = await _by_index(area, query, () if area.is_whole_base else left.folders)
    if rows is None:
        await scan.finish(hand_over)
    else:
        await hand_over(_in_order(rows, left.folders, left.first))


def _in_order(rows: _Rows, folders: list[str], first: str = "") -> _Rows:
    """The rows in these folders as a scan would give them, from a name in the first folder on."""
    order = {folder: number for number, folder in enumerate(folders)}
    placed = {(order[row.parent], row.name): row for row in rows if row.parent in order}
    return [placed[place] for place in sorted(placed) if place >= (0, first)]


def _source(area: Area, row: Candidate | Scanned) -> Source:
    data = row.data if isinstance(row, Scanned) else None
    if not row.hash:
        return InMemory(data or b"")
    if data is not None and Content.of(data).hash == row.hash:
        return InMemory(data)
    return area.contents.source(Content(row.hash, row.size))  # which reports any damage


def _asked(query: Query, folders: Iterable[str]) -> SieveQuery:
    return {
        "folders": [*folders],
        "needles": [needle.hex() for needle in query.sieve.needles],
        "ignore_case": query.sieve.ignore_case,
        "names_all": query.names_all,
        "decides": query.sieve.decides,
    }


async def _stream(area: Area, found: list[tuple[str, Source]], on_document: OnDocument) -> None:
    if all(isinstance(source, InMemory) for _, source in found):
        for path, source in found:
            await on_document(path, source)
        return
    sources = await texts.searched(area, [source for _, source in found])
    named = zip((path for path, _ in found), sources, strict=True)
    for batch in batches(named, lambda each: texts.size_of(each[1])):
        chunks = await area.contents.fetch(texts.chunks_of(source for _, source in batch))
        for path, source in batch:
            if isinstance(source, Stored) and source.content.is_chunk:
                await on_document(path, InMemory(chunks[source.content.hash]))
            else:
                await on_document(path, source)
