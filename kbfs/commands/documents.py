"""ls, cat, grep, put, rm, mv and empty."""

import contextlib
import errno
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import IO, NamedTuple

from kbfs.commands import paths
from kbfs.commands.command import command
from kbfs.commands.local import LocalFile
from kbfs.core.change import Changeset, Refusal
from kbfs.core.content import CHUNK_SIZE
from kbfs.core.errors import Errno, Refused
from kbfs.core.moving import prefixes
from kbfs.core.names import Ref, check_depth, check_size
from kbfs.core.nodes import Node
from kbfs.core.remedies import Remedy
from kbfs.core.sieve import Sieve
from kbfs.core.steps import Delete, Step
from kbfs.core.writing import CONFLICT_KINDS, Standing, Verdict, Write, plan_write, standing_of
from kbfs.store import search as finder
from kbfs.store.contents import Contents, has_bytes, upload
from kbfs.store.database import Database
from kbfs.store.planning import retry_on_race
from kbfs.store.reader import Reader
from kbfs.store.source import Source, blocks, read_all
from kbfs.store.writer import Writer


async def listing(database: Database, ref: Ref) -> dict[str, Node]:
    """Every document at or below `ref`, by its path in the base."""
    reader = await Reader.open(database, ref.base)
    top = await paths.find(reader, ref)
    if not top.is_folder:
        return {ref.path: top}
    prefix = f"{ref.path}/" if ref.names else ""
    tree = await reader.tree(top.id)
    return {prefix + path: node for path, node in tree.items() if not node.is_folder}


async def children(database: Database, ref: Ref) -> dict[str, Node]:
    """What is directly in a folder, by its path in the base."""
    reader = await Reader.open(database, ref.base)
    folder = await paths.find_folder(reader, ref)
    nodes = sorted(await reader.listing(folder.id), key=lambda node: node.name)
    return {"/".join((*ref.names, node.name)): node for node in nodes}


class Opened(NamedTuple):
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


async def read(database: Database, ref: Ref, version: int | None = None) -> AsyncIterator[bytes]:
    return blocks((await open_document(database, ref, version)).source)


async def search(
    database: Database,
    ref: Ref,
    sieve: Sieve,
    on_document: Callable[[str, bytes], None],
    *,
    names_all: bool = False,
) -> None:
    """Hands over the documents at or below `ref` that may pass the sieve."""
    reader = await Reader.open(database, ref.base)
    top, contents = await paths.find(reader, ref), Contents(reader)

    async def hand_over(path: str, source: Source) -> None:
        on_document(path, await read_all(source))

    if top.is_folder:
        folders = prefixes(top.id, ref.path, await finder.folders_below(reader, [top.id]))
        await finder.search(reader, contents, folders, finder.Query(sieve, names_all), hand_over)
    elif top.kind == "document":
        await hand_over(ref.path, contents.source(top.content))


@contextlib.contextmanager
def spooled(stream: IO[bytes], limit: int) -> Iterator[Source]:
    """A stream may be needed twice: for the content check, and after a race."""
    with tempfile.TemporaryFile() as spool:
        while block := stream.read(CHUNK_SIZE):
            check_size(spool.tell() + len(block), limit)
            spool.write(block)
        spool.flush()
        yield LocalFile(spool.fileno(), spool.tell())


async def put(
    database: Database,
    ref: Ref,
    source: Source,
    *,
    expect: int | None = None,
    force: bool = False,
    node_id: str | None = None,
) -> Node:
    """`expect` is the writer's basis; 0 says that the name is free. `node_id` says of which
    document, as another may have taken the name and have the same version."""
    async with command(database, ref.base, "put") as writer:
        return await retry_on_race(lambda: _put(writer, ref, source, expect, force, node_id))


async def _put(
    writer: Writer, ref: Ref, source: Source, expect: int | None, force: bool, node_id: str | None
) -> Node:
    folders, place, stored = await paths.make_room(writer, ref)
    if stored and stored.is_folder:
        raise paths.is_a_folder(ref)
    standing = standing_of(stored, expect, force=force, node_id=node_id)
    is_another = standing is Standing.BLOCKED
    same = await has_bytes(Contents(writer), stored, source)
    verdict, step = plan_write(Write(place, standing, stored, time.time_ns(), same_bytes=same))
    if stored and verdict is Verdict.SAME:
        return stored
    if stored and standing is Standing.TAKEN and expect is None:
        raise Refused(
            f"{ref} exists at version {stored.version}.", version=stored.version
        ).advising(Remedy.EXPECT_OR_FORCE, version=stored.version)
    change = Changeset()
    content = (await upload(writer, source, change.blobs)).hash
    if step is None:
        node = stored.id if stored else node_id
        refusal = Refusal(CONFLICT_KINDS[standing], ref.path, node, cause=node, content=content)
        change.refusals = [refusal._replace(basis_version=None if is_another else expect or None)]
        (conflict,) = (await writer.commit(change)).conflicts
        now = f"is at version {stored.version}" if stored else "does not exist"
        now = "is another document now" if is_another else now
        raise Refused(
            f"{ref} {now}, so the write was refused and kept as conflict {conflict}; "
            "read it again, then repeat your edit.",
            conflict,
            stored.version if stored else 0,
        )
    change.steps = [*folders, step._replace(content=content)]
    return (await writer.commit(change)).nodes[step.node]


def _deletion(node: Node) -> Step:
    return Delete(node.id, node.version, node.place)


def _check_not_root(ref: Ref) -> None:
    if not ref.names:
        raise Errno(errno.EINVAL, f'"{ref}" is a whole base.').advising(Remedy.NAME_A_PATH)


def _check_seen(ref: Ref, node: Node, expect: int | None, node_id: str | None) -> None:
    if expect not in (None, node.version) or node_id not in (None, node.id):
        raise Refused(f"{ref} has changed; look at it, then try again.", version=node.version)


async def make_folder(database: Database, ref: Ref) -> Node:
    async def attempt() -> Node:
        steps, place, taken = await paths.make_room(writer, ref)
        if taken:
            raise Errno(errno.EEXIST, f"{ref} exists; choose another name.")
        check_depth(len(ref.names))
        steps.append(paths.new_folder(place))
        return (await writer.commit(Changeset([*steps]))).nodes[steps[-1].node]

    async with command(database, ref.base, "mkdir") as writer:
        return await retry_on_race(attempt)


async def remove(
    database: Database,
    ref: Ref,
    *,
    recursive: bool = False,
    expect: int | None = None,
    node_id: str | None = None,
) -> int:
    """Deletes restorably, and says how many documents."""
    _check_not_root(ref)

    async def attempt() -> int:
        top = await paths.find(writer, ref)
        _check_seen(ref, top, expect, node_id)
        below = list((await writer.tree(top.id)).values()) if top.is_folder else []
        if below and not recursive:
            raise Errno(errno.ENOTEMPTY, f"{ref} is not empty.").advising(Remedy.RECURSE)
        await writer.commit(Changeset([_deletion(node) for node in (top, *below)], quiet=True))
        return sum(not node.is_folder for node in (top, *below))

    async with command(database, ref.base, "rm") as writer:
        return await retry_on_race(attempt)


async def move(
    database: Database, old: Ref, new: Ref, *, force: bool = False, node_id: str | None = None
) -> tuple[Node, Ref]:
    """Into `new` if that is a folder, as `mv` does. Returns the node, and where it went."""
    _check_not_root(old)
    if old.base != new.base:
        raise Errno(errno.EXDEV, "A document cannot move between bases.").advising(
            Remedy.COPY_AND_REMOVE
        )

    async def attempt() -> tuple[Node, Ref]:
        node, target = await paths.find(writer, old), new
        _check_seen(old, node, None, node_id)
        steps, place, taken = await paths.make_room(writer, target)
        if taken and taken.is_folder and taken.id != node.id:
            target = Ref(new.base, (*new.names, node.name))
            steps, place, taken = await paths.make_room(writer, target)
        if place == node.place:
            return node, target
        move = await paths.step_to_move(writer, node, old, target, place)
        if taken and (taken.is_folder or node.is_folder):
            raise Errno(errno.EEXIST, f"{target} exists; delete it first, or choose another name.")
        if taken and not force:
            raise Refused(f"{target} exists.", version=taken.version).advising(Remedy.FORCE)
        change = Changeset([*steps, *([_deletion(taken)] if taken else []), move])
        return (await writer.commit(change)).nodes[node.id], target

    async with command(database, old.base, "mv") as writer:
        return await retry_on_race(attempt)


async def empty(database: Database, base: str) -> int:
    async with command(database, base, "empty") as writer:
        return (await writer.commit(Changeset(empty=True))).documents
