"""ls, cat, grep, put, rm, mv and empty."""

import errno
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from kbfs.commands import paths
from kbfs.commands.command import command
from kbfs.commands.paths import Tree
from kbfs.core.change import Changeset, Refusal
from kbfs.core.errors import Changed, Errno, Invalid, Refused
from kbfs.core.names import Ref, check_depth
from kbfs.core.nodes import Node
from kbfs.core.remedies import Remedy
from kbfs.core.steps import Create, Delete, Update
from kbfs.core.writing import CONFLICT_KINDS, Standing, Verdict, Write, plan_write, standing_of
from kbfs.store import search as finder
from kbfs.store.area import Area
from kbfs.store.contents import Contents, has_bytes, log_conflict, upload
from kbfs.store.database import Database
from kbfs.store.planning import retry_on_race
from kbfs.store.reader import Reader
from kbfs.store.source import Source


async def listing(database: Database, ref: Ref) -> dict[str, Node]:
    return await documents_below(await Reader.open(database, ref.base), ref)


async def documents_below(tree: Tree, ref: Ref) -> dict[str, Node]:
    """Every document at or below `ref`, by its path in the base."""
    top = await paths.find(tree, ref)
    if not top.is_folder:
        return {ref.path: top}
    prefix, below = f"{ref.path}/" if ref.names else "", await tree.tree(top.id)
    return {prefix + path: node for path, node in below.items() if not node.is_folder}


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


async def search(
    database: Database, ref: Ref, query: finder.Query, found: finder.OnDocument
) -> None:
    """Hands over the documents at or below `ref` that may match."""
    reader = await Reader.open(database, ref.base)
    top, contents = await paths.find(reader, ref), Contents(reader)
    if top.is_folder:
        await finder.search(Area(reader, contents, top.id, ref.path), query, found)
    elif top.kind == "document":
        await found(ref.path, contents.source(top.content))
    else:
        raise no_place_to_search(ref)


def no_place_to_search(symlink: Ref) -> Invalid:
    return Invalid(f"{symlink} is a symlink, and kbfs follows none; name what it leads to.")


async def area(database: Database, ref: Ref) -> Area:
    """A folder, as a ranked search takes it."""
    reader = await Reader.open(database, ref.base)
    top = await paths.find_folder(reader, ref)
    return Area(reader, Contents(reader), top.id, ref.path)


class Expected(NamedTuple):
    """The basis that the caller of put states."""

    version: int | None = None  # 0 says that the name is free
    force: bool = False
    id: str | None = None  # another document may have taken the name, and have the same version


async def put(database: Database, ref: Ref, source: Source, expected: Expected) -> Node:
    async def keep(refusal: Refusal, refused: Source) -> int:
        return await log_conflict(writer, writer.commit, refusal, refused)

    async def attempt() -> Node:
        folders, stored, step = await plan_put(
            writer, Contents(writer), ref, source, expected, keep
        )
        if step is None:
            assert stored
            return stored
        change = Changeset()
        content = await upload(writer, source, change.blobs)
        change.steps = [*folders, step._replace(content=content.hash)]
        return (await writer.commit(change)).nodes[step.node]

    async with command(database, ref.base, "put") as writer:
        return await retry_on_race(attempt)


async def plan_put(
    tree: Tree,
    contents: Contents,
    ref: Ref,
    source: Source,
    expected: Expected,
    keep: Callable[[Refusal, Source], Awaitable[int]],
) -> tuple[list[Create], Node | None, Create | Update | None]:
    """The folders to make, what is stored, and the step if the bytes are new. If the write is
    refused, `keep` logs its conflict."""
    folders, place, stored = await paths.make_room(tree, ref)
    if stored and stored.is_folder:
        raise paths.is_a_folder(ref)
    standing = standing_of(stored, expected.version, force=expected.force, node_id=expected.id)
    same = await has_bytes(contents, stored, source)
    verdict, step = plan_write(Write(place, standing, stored, time.time_ns(), same_bytes=same))
    if step:
        return folders, stored, None if verdict is Verdict.SAME else step
    node, version = (stored.id, stored.version) if stored else (expected.id, 0)
    if standing is Standing.TAKEN and expected.version is None:
        exists = Refused(f"{ref} exists at version {version}.", version=version)
        raise exists.advising(Remedy.EXPECT_OR_FORCE, version=version)
    now, basis = (
        f"is at version {version}" if stored else "does not exist",
        expected.version or None,
    )
    if standing is Standing.BLOCKED:
        now, basis = "is another document now", None
    refusal = Refusal(CONFLICT_KINDS[standing], ref.path, node, cause=node, basis_version=basis)
    conflict = await keep(refusal, source)
    raise Refused(
        f"{ref} {now}, so the write was refused and kept as conflict {conflict}; "
        "read it again, then repeat your edit.",
        conflict,
        version,
    )


async def _find_seen(tree: Tree, ref: Ref, expect: int | None, node_id: str | None) -> Node:
    """What is to be moved or deleted, if it is still what the caller saw."""
    if not ref.names:
        raise Errno(errno.EINVAL, f'"{ref}" is a whole base.').advising(Remedy.NAME_A_PATH)
    node = await paths.find(tree, ref)
    if expect not in (None, node.version) or node_id not in (None, node.id):
        raise Refused(f"{ref} has changed; look at it, then try again.", version=node.version)
    return node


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

    async def attempt() -> int:
        nodes = await to_remove(writer, ref, recursive=recursive, expect=expect, node_id=node_id)
        await writer.commit(Changeset([*map(Delete.of, nodes)], quiet=True))
        return sum(not node.is_folder for node in nodes)

    async with command(database, ref.base, "rm") as writer:
        return await retry_on_race(attempt)


async def to_remove(
    tree: Tree, ref: Ref, *, recursive: bool, expect: int | None = None, node_id: str | None = None
) -> list[Node]:
    """What is at `ref`, and all below it."""
    top = await _find_seen(tree, ref, expect, node_id)
    below = list((await tree.tree(top.id)).values()) if top.is_folder else []
    if below and not recursive:
        raise Errno(errno.ENOTEMPTY, f"{ref} is not empty.").advising(Remedy.RECURSE)
    return [top, *below]


async def move(
    database: Database, old: Ref, new: Ref, *, force: bool = False, node_id: str | None = None
) -> tuple[Node, Ref]:
    """Returns the node, and where it went."""

    async def attempt() -> tuple[Node, Ref]:
        node, target = await to_move(writer, old, new, force=force, node_id=node_id)
        if target == old:
            return node, target
        folders, place, taken = await paths.make_room(writer, target)
        step = await paths.step_to_move(writer, node, old, target, place)
        if taken and (not force or taken.is_folder):
            raise Changed  # it has come since `to_move` looked
        change = Changeset([*folders, *([Delete.of(taken)] if taken else []), step])
        return (await writer.commit(change)).nodes[node.id], target

    async with command(database, old.base, "mv") as writer:
        return await retry_on_race(attempt)


async def to_move(
    tree: Tree, old: Ref, new: Ref, *, force: bool, node_id: str | None = None
) -> tuple[Node, Ref]:
    """What is at `old`, and its target: as with `mv`, inside `new` if that is a folder."""
    if old.base != new.base:
        across = Errno(errno.EXDEV, "A document cannot move between bases.")
        raise across.advising(Remedy.COPY_AND_REMOVE)
    node, (_, _, taken) = (
        await _find_seen(tree, old, None, node_id),
        await paths.make_room(tree, new),
    )
    if taken and taken.is_folder and taken.id != node.id:
        new = Ref(new.base, (*new.names, node.name))
        _, _, taken = await paths.make_room(tree, new)
    if taken and new != old:
        if taken.is_folder or node.is_folder:
            raise Errno(errno.EEXIST, f"{new} exists; delete it first, or choose another name.")
        if not force:
            raise Refused(f"{new} exists.", version=taken.version).advising(Remedy.FORCE)
    return node, new


async def empty(database: Database, base: str) -> int:
    async with command(database, base, "empty") as writer:
        return (await writer.commit(Changeset(empty=True))).documents
