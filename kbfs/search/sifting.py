"""Finds the documents that may match a pattern, and streams them.

The store applies the pattern's sieve, so that only candidates cross the network. It uses the base's
index if it can, and otherwise scans, several folders at a time. The candidates' bytes are fetched
in batches. Last come the documents that a run shows in place of stored ones, which are not sifted.
A document that has an extracted text is handed over as that.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple

from kbfs.model.names import Ref
from kbfs.model.nodes import Content, Place
from kbfs.run import paths
from kbfs.search import texts
from kbfs.search.globs import EVERY_PATH, PathFilter
from kbfs.search.sieve import Sieve
from kbfs.store.area import Area
from kbfs.store.contents import Stored
from kbfs.store.messages import Candidate, SieveQuery
from kbfs.store.source import InMemory, Source, batches
from kbfs.store.together import each

_FOLDERS_A_QUERY = 32
_QUERIES_AT_ONCE = 4

OnDocument = Callable[[str, Source], Awaitable[None]]  # its path in the base, and its bytes
_Rows = Sequence[Candidate]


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
    rows = await _by_index(area, query, folders or ())
    if folders is None and rows is not None:
        parents = {*(row.parent for row in rows), *(place.parent for place in area.own)}
        folders = await area.some_folders(parents)
    folders = folders or await area.folders()

    def source(content: str | None, size: int) -> Source:
        return area.contents.source(Content(content, size)) if content else InMemory(b"")

    async def hand_over(rows: _Rows) -> None:
        found = [
            (folders[parent] + name, source(content, size))
            for node, parent, name, content, size in rows
            if node not in area.hidden and Place(parent, name) not in area.hidden_places
        ]
        await _stream(area, [e for e in found if query.paths.admits(e[0])], on_document)

    if rows is None:
        await _by_scan(area, query, [*folders], hand_over)
    else:
        order = {folder: number for number, folder in enumerate(folders)}
        inside = (row for row in rows if row.parent in order)
        await hand_over(sorted(inside, key=lambda row: (order[row.parent], row.name)))
    places = sorted(place for place in area.own if place.parent in folders)
    own = [(folders[place.parent] + place.name, area.own[place]) for place in places]
    await _stream(area, [each for each in own if query.paths.admits(each[0])], on_document)


async def _by_index(area: Area, query: Query, folders: Iterable[str]) -> _Rows | None:
    """The documents that pass, or None if it takes a scan to find them."""
    if query.names_all or b"" in query.sieve.needles:
        return None
    rows = await area.reader.database.sifted_by_index(area.reader.base.id, _asked(query, folders))
    return None if rows and rows[0].must_scan else [r.candidate for r in rows if r.candidate]


async def _by_scan(
    area: Area, query: Query, folders: list[str], hand_over: Callable[[_Rows], Awaitable[None]]
) -> None:
    database, base = area.reader.database, area.reader.base.id
    groups = [folders[n : n + _FOLDERS_A_QUERY] for n in range(0, len(folders), _FOLDERS_A_QUERY)]
    for start in range(0, len(groups), _QUERIES_AT_ONCE):
        asked = groups[start : start + _QUERIES_AT_ONCE]
        answers = await each(*(database.sifted(base, _asked(query, group)) for group in asked))
        await hand_over([row for answer in answers for row in answer])


def _asked(query: Query, folders: Iterable[str]) -> SieveQuery:
    return {
        "folders": [*folders],
        "needles": [needle.hex() for needle in query.sieve.needles],
        "ignore_case": query.sieve.ignore_case,
        "names_all": query.names_all,
    }


async def _stream(area: Area, found: list[tuple[str, Source]], on_document: OnDocument) -> None:
    sources = await texts.searched(area, [source for _, source in found])
    named = zip((path for path, _ in found), sources, strict=True)
    for batch in batches(named, lambda each: texts.size_of(each[1])):
        chunks = await area.contents.fetch(texts.chunks_of(source for _, source in batch))
        for path, source in batch:
            if isinstance(source, Stored) and source.content.is_chunk:
                await on_document(path, InMemory(chunks[source.content.hash]))
            else:
                await on_document(path, source)
