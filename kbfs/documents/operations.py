"""The document commands outside a run. A read needs no run, and a change is a short run."""

import io
from collections.abc import Awaitable, Callable
from functools import partial
from typing import IO, TypeVar

import trio

from kbfs import checks
from kbfs.documents.turn import Turn
from kbfs.model.change import Changeset
from kbfs.model.errors import Invalid
from kbfs.model.items import Item
from kbfs.model.names import Ref
from kbfs.model.nodes import CHUNK_SIZE, Node
from kbfs.model.pages import More
from kbfs.model.records import Document
from kbfs.run import Workspace, documents as by_path, paths
from kbfs.run.command import command
from kbfs.run.documents import Expected
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.planning import retry_on_race
from kbfs.store.reader import Reader
from kbfs.store.source import InMemory, Source, in_blocks, read_all, spooled

T = TypeVar("T")


async def documents(database: Database, ref: str) -> list[Item]:
    """Every document at or below BASE[/PATH], however deep."""
    where = checks.ref(ref)
    found = await paths.documents_below(await Reader.open(database, where.base), where)
    return [Item.of(path, node) for path, node in found.items()]


async def children(database: Database, ref: str) -> list[Item]:
    """The documents and folders directly in BASE[/FOLDER], by name."""
    where = checks.ref(ref)
    reader = await Reader.open(database, where.base)
    nodes = await reader.listing((await paths.find_folder(reader, where)).id)
    nodes.sort(key=lambda node: node.name)
    return [Item.of(where.child(node.name).path, node) for node in nodes]


async def read(
    database: Database, ref: str, *, version: int | None = None, id: str | None = None
) -> Document:
    """The bytes of BASE/PATH together with their version, by default the newest. `id` picks
    a document of that base, whatever its path."""
    node, source = await _open(database, ref, version, id)
    return Document(node.id, checks.ref(ref).path, node.version, await read_all(source))


async def stream(
    database: Database, ref: str, *, version: int | None = None, id: str | None = None
) -> More[bytes]:
    """The bytes of one version in blocks, for a document too large to hold."""
    return in_blocks((await _open(database, ref, version, id))[1])


async def open_version(
    database: Database, ref: str, version: int | None, id: str | None
) -> tuple[Item, More[bytes]]:
    """As `stream`, together with what is known of that version."""
    node, source = await _open(database, ref, version, id)
    return Item.of(checks.ref(ref).path, node), in_blocks(source)


async def _open(
    database: Database, ref: str, version: int | None, id: str | None
) -> tuple[Node, Source]:
    where, version = checks.ref(ref), checks.optional_number(version, "version")
    reader = await Reader.open(database, where.base)
    node = await paths.find_version(reader, where, version, checks.optional_id(id))
    return node, Contents(reader).source(node.content)


async def write(
    database: Database,
    ref: str,
    data: bytes | bytearray | memoryview | IO[bytes],
    *,
    expect: int | None = None,
    force: bool = False,
    id: str | None = None,
) -> Item:
    """Stores bytes or a binary file's content, making folders as needed.

    Replacing a document takes `expect`, the version that was edited, or else `force`. If
    another version is stored, the bytes are kept as a conflict and `Refused` is raised.
    `expect=0` says that the name is free. With `id`, another document that has taken the name
    is refused too, whatever its version.
    """
    where, expect = checks.ref(ref), checks.optional_number(expect, "expect")
    if force and expect is not None:
        raise Invalid("A write is either checked or forced; give expect or force, not both.")
    is_bytes = isinstance(data, bytes | bytearray | memoryview)
    if not is_bytes and (isinstance(data, io.TextIOBase) or not hasattr(data, "read")):
        raise checks.wrong_type("data", "bytes (as from text.encode()) or a binary file", data)
    expected = _expected(expect, force, id)

    async def put(source: Source) -> Item:
        node = await _change(
            database, where, "put", lambda w: by_path.put(w, where, source, expected)
        )
        return Item.of(where.path, node)

    if isinstance(data, bytes | bytearray | memoryview):
        return await put(InMemory(bytes(data)))
    # A file may be slow or endless, so it is read before the command's run starts, and not on
    # the store's thread, which serves other callers too.
    limit = (await database.base(where.base)).max_size
    read = partial(trio.to_thread.run_sync, data.read, CHUNK_SIZE, abandon_on_cancel=True)
    async with spooled(read, limit) as source:
        return await put(source)


async def remove(
    database: Database,
    ref: str,
    *,
    recursive: bool = False,
    expect: int | None = None,
    id: str | None = None,
) -> int:
    """Sends a document or folder to the trash, and says how many documents went. It is refused
    unless it has the version `expect` and the `id`, if those are given."""
    where = checks.ref(ref)
    expected = _expected(checks.optional_number(expect, "expect"), False, id)
    return await _change(
        database, where, "rm", lambda w: by_path.remove(w, where, expected, recursive)
    )


async def make_folder(database: Database, ref: str) -> Item:
    """Makes an empty folder, and those above it."""
    where = checks.ref(ref)
    node = await _change(database, where, "mkdir", lambda w: by_path.make_folder(w, where))
    return Item.of(where.path, node)


async def move(
    database: Database, old: str, new: str, *, force: bool = False, id: str | None = None
) -> Item:
    """Moves within a base, into `new` if that is a folder or ends in a slash. `force` replaces
    a document."""
    origin, target = checks.ref(old, "old"), checks.ref(new, "new")
    expected = Expected(force=force, id=checks.optional_id(id))
    node, moved = await _change(
        database, origin, "mv", lambda w: by_path.move(w, origin, target, expected)
    )
    return Item.of(moved.path, node)


async def empty(database: Database, base: str) -> int:
    """Sends every document to the trash, closes the base's holds, and says how many went."""
    async with command(database, checks.text(base, "base"), "empty") as writer:
        return (await writer.commit(Changeset(empty=True))).documents


def _expected(version: int | None, force: bool, id: str | None) -> Expected:
    turn = Turn.current()
    return Expected(version, force, checks.optional_id(id), turn.digest if turn else None)


async def _change(
    database: Database, ref: Ref, label: str, work: Callable[[Workspace], Awaitable[T]]
) -> T:
    """Makes a change in a run of its own, in one commit. If it loses a race, it starts over."""
    if turn := Turn.current():
        return await turn.make(database, ref.base, label, work)

    async def attempt() -> T:
        workspace = Workspace.for_command(writer)
        result = await work(workspace)
        await workspace.commit_journal()
        return result

    async with command(database, ref.base, label) as writer:
        return await retry_on_race(attempt)
