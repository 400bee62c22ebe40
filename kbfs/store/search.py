"""Finds the documents that may match a search, and streams them."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, NamedTuple

from kbfs.core.content import Content
from kbfs.core.nodes import Place
from kbfs.core.sieve import Sieve
from kbfs.store import wire
from kbfs.store.contents import Contents
from kbfs.store.reader import WHOLE_BASE, Reader
from kbfs.store.source import InMemory, Source, batches
from kbfs.store.together import each

_FOLDERS_A_QUERY = 32
_QUERIES_AT_ONCE = 4

OnDocument = Callable[[str, Source], Awaitable[None]]  # its path in the base, and its bytes


class Query(NamedTuple):
    """What the store is asked to look for."""

    sieve: Sieve
    names_all: bool  # a document that cannot match is given too, as an empty one


async def folders_below(reader: Reader, tops: Iterable[str]) -> dict[str, Place]:
    rows = await reader.database.rows(
        "select id, parent, name from kbfs_api.folders_below($1, $2)",
        reader.base.id,
        wire.dumps([*tops]),
        patience=WHOLE_BASE,
    )
    return {folder: Place(parent, name) for folder, parent, name in rows}


async def search(
    reader: Reader,
    contents: Contents,
    folders: Mapping[str, str],
    query: Query,
    on_document: OnDocument,
    is_hidden: Callable[[str, Place], bool] = lambda node, place: False,
) -> None:
    """Goes through `folders` in their order. Like `grep -r`, it sees no single moment."""
    ids = list(folders)
    groups = [ids[n : n + _FOLDERS_A_QUERY] for n in range(0, len(ids), _FOLDERS_A_QUERY)]
    for start in range(0, len(groups), _QUERIES_AT_ONCE):
        asked = groups[start : start + _QUERIES_AT_ONCE]
        found = [
            (folders[parent] + name, Content(content, size) if content else None)
            for answer in await each(*(_sift(reader, group, query) for group in asked))
            for node, parent, name, content, size in answer
            if not is_hidden(node, Place(parent, name))
        ]
        await _stream(contents, found, on_document)


async def _sift(reader: Reader, folders: list[str], query: Query) -> Iterable[Iterable[Any]]:
    ask = {
        "folders": folders,
        "needles": [needle.hex() for needle in query.sieve.needles],
        "ignore_case": query.sieve.ignore_case,
        "names_all": query.names_all,
    }
    sql = "select id, parent, name, hash, size from kbfs_api.sifted($1, $2)"
    return await reader.database.rows(sql, reader.base.id, wire.dumps(ask), patience=600)


async def _stream(
    contents: Contents, found: list[tuple[str, Content | None]], on_document: OnDocument
) -> None:
    for batch in batches(found, lambda each: each[1].size if each[1] else 0):
        chunks = await contents.fetch(c for _, c in batch if c and c.is_chunk)
        for path, content in batch:
            if content is None or content.is_chunk:
                await on_document(path, InMemory(chunks[content.hash] if content else b""))
            else:
                await on_document(path, contents.source(content))
