"""The document commands outside a run. A read needs no run, and a change is a short run."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from kbfs.model.change import Changeset
from kbfs.model.names import Ref
from kbfs.model.nodes import Node
from kbfs.run import Workspace, documents, paths
from kbfs.run.command import command
from kbfs.run.documents import Expected as Expected
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.planning import retry_on_race
from kbfs.store.reader import Reader
from kbfs.store.source import Source

T = TypeVar("T")


async def listing(database: Database, ref: Ref) -> dict[str, Node]:
    return await paths.documents_below(await Reader.open(database, ref.base), ref)


async def children(database: Database, ref: Ref) -> dict[str, Node]:
    """What is directly in a folder, by its path in the base."""
    reader = await Reader.open(database, ref.base)
    folder = await paths.find_folder(reader, ref)
    nodes = sorted(await reader.listing(folder.id), key=lambda node: node.name)
    return {"/".join((*ref.names, node.name)): node for node in nodes}


class Opened(NamedTuple):
    """One version of a document, ready to be read."""

    id: str
    version: int
    source: Source


async def open_document(
    database: Database, ref: Ref, version: int | None = None, node_id: str | None = None
) -> Opened:
    reader = await Reader.open(database, ref.base)
    if version is None and node_id is None:
        node = await paths.find_document(reader, ref)
    else:
        node = await paths.find_even_in_trash(reader, ref, node_id)
    if version in (None, node.version):
        return Opened(node.id, node.version, Contents(reader).source(node.content))
    assert version is not None
    content = await paths.version(reader, ref, node, version)
    return Opened(node.id, version, Contents(reader).source(content))


async def put(database: Database, ref: Ref, source: Source, expected: Expected) -> Node:
    return await _change(database, ref, "put", lambda w: documents.put(w, ref, source, expected))


async def make_folder(database: Database, ref: Ref) -> Node:
    return await _change(database, ref, "mkdir", lambda w: documents.make_folder(w, ref))


async def remove(
    database: Database,
    ref: Ref,
    *,
    recursive: bool = False,
    expect: int | None = None,
    node_id: str | None = None,
) -> int:
    expected = Expected(expect, id=node_id)
    return await _change(
        database, ref, "rm", lambda w: documents.remove(w, ref, expected, recursive=recursive)
    )


async def move(
    database: Database, old: Ref, new: Ref, *, force: bool = False, node_id: str | None = None
) -> tuple[Node, Ref]:
    expected = Expected(force=force, id=node_id)
    return await _change(database, old, "mv", lambda w: documents.move(w, old, new, expected))


async def empty(database: Database, base: str) -> int:
    async with command(database, base, "empty") as writer:
        return (await writer.commit(Changeset(empty=True))).documents


async def _change(
    database: Database, ref: Ref, label: str, work: Callable[[Workspace], Awaitable[T]]
) -> T:
    """Makes a change in a run of its own, in one commit. If it loses a race, it starts over."""

    async def attempt() -> T:
        workspace = Workspace.for_command(writer)
        result = await work(workspace)
        await workspace.commit_journal()
        return result

    async with command(database, ref.base, label) as writer:
        return await retry_on_race(attempt)
