"""Finds nodes by BASE/PATH, in the store or in a run. Symlinks are never followed."""

import errno
import time

from kbfs.model.change import Create, Restore, Step, Update
from kbfs.model.errors import Errno, Invalid, Refused, Remedy, Unknown
from kbfs.model.journal import JournalEntry
from kbfs.model.names import Ref, check_depth
from kbfs.model.nodes import Content, Node, Place, new_id
from kbfs.planners.moving import Move, height_of, plan_move
from kbfs.planners.plan import step_for
from kbfs.run.workspace import Workspace
from kbfs.store import guard
from kbfs.store.area import Area, folders_below
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader

FOLDER_MODE = 0o755

Tree = Reader | Workspace  # a base as it is stored, or as a run sees it


async def walk(tree: Tree, ref: Ref) -> list[Node]:
    """The root, and the nodes along the path for as far as they exist."""
    nodes = [tree.base.root]
    for name in ref.names:
        node = await tree.lookup(Place(nodes[-1].id, name)) if nodes[-1].is_folder else None
        if node is None:
            break
        nodes.append(node)
    return nodes


async def find(tree: Tree, ref: Ref) -> Node:
    nodes = await walk(tree, ref)
    if len(nodes) <= len(ref.names):
        raise missing(ref)
    return nodes[-1]


async def find_document(tree: Tree, ref: Ref) -> Node:
    node = await find(tree, ref)
    if node.is_folder:
        raise is_a_folder(ref)
    return node


async def find_folder(tree: Tree, ref: Ref) -> Node:
    node = await find(tree, ref)
    if not node.is_folder:
        raise Errno(errno.ENOTDIR, f"{ref} is a document; name a folder.")
    return node


async def look_up(workspace: Workspace, ref: Ref) -> Node | None:
    """The node at a path, or None. A path that leads through a symlink is an error."""
    nodes = await walk(workspace, ref)
    if len(nodes) > len(ref.names):
        return nodes[-1]
    await check_no_symlink(workspace, Ref(ref.base, ref.names[: len(nodes) - 1]), nodes[-1])
    return None


async def check_no_symlink(tree: Tree, ref: Ref, node: Node) -> None:
    if node.kind == "symlink":
        contents = Contents(tree) if isinstance(tree, Reader) else tree.contents
        target = (await contents.whole(node.content)).decode(errors="replace")
        raise Invalid(
            f"{ref} is a symlink to {target}, and kbfs follows none; use the path that it leads to."
        )


async def documents_below(tree: Tree, ref: Ref) -> dict[str, Node]:
    """Every document at or below `ref`, by its path in the base."""
    top = await find(tree, ref)
    if not top.is_folder:
        return {ref.path: top}
    prefix, below = f"{ref.path}/" if ref.names else "", await tree.tree(top.id)
    return {prefix + path: node for path, node in below.items() if not node.is_folder}


async def area(tree: Tree, ref: Ref) -> Area:
    """The folder at a path, as an area to search."""
    return await area_at(tree, await find_folder(tree, ref), ref)


async def area_at(tree: Tree, top: Node, ref: Ref) -> Area:
    if isinstance(tree, Reader):
        return Area(tree, Contents(tree), top.id, ref.path)
    return await tree.area(top, ref.path)


async def find_anything(reader: Reader, ref: Ref) -> Node:
    """The node at a path, or else the last one that was deleted from there."""
    nodes = await walk(reader, ref)
    if len(nodes) > len(ref.names):
        return nodes[-1]
    trashed = [each.node for each in await reader.trash(ref.names) if each.path == ref.path]
    if not trashed:
        raise missing(ref)
    return trashed[-1]


async def find_even_in_trash(reader: Reader, ref: Ref, node_id: str | None = None) -> Node:
    """Finds the document at a path, or the one with this id whatever its path."""
    node = (
        (await reader.survey([node_id])).nodes.get(node_id)
        if node_id
        else await find_anything(reader, ref)
    )
    if node is None:
        raise missing(ref)
    if node.is_folder:
        raise is_a_folder(ref)
    return node


async def find_version(
    reader: Reader, ref: Ref, number: int | None = None, node_id: str | None = None
) -> Node:
    """A document as one of its versions, by default the newest. With a number or an id, the
    document may be in the trash."""
    if number is None and node_id is None:
        return await find_document(reader, ref)
    node = await find_even_in_trash(reader, ref, node_id)
    if number is None or number == node.version:
        return node
    content = await version(reader, ref, node, number)
    return node._replace(version=number, hash=content.hash, size=content.size)


async def find_version_in_run(workspace: Workspace, ref: Ref, number: int) -> Node:
    """A version of what the run shows at a path, or else of what the store had there last."""
    shown = await look_up(workspace, ref)
    if shown and shown.version == number:
        return shown
    return await find_version(workspace.reader, ref, number, shown and shown.id)


async def version(reader: Reader, ref: Ref, node: Node, number: int) -> Content:
    versions = await reader.versions(node.id)
    for each in versions:
        if each.version == number:
            return each.content
    if not versions:
        raise Unknown(f"{ref} has no stored version, as it is only proposed.")
    first, last = versions[0].version, versions[-1].version
    raise Unknown(f"{ref} has no version {number}; those kept are {first} to {last}.")


def check_revision(reader: Reader, revision: int) -> None:
    if revision > reader.base.revision:
        raise Unknown(
            f"{reader.base.name} has no revision {revision}; its newest is {reader.base.revision}."
        )


async def reopen(reader: Reader, ref: Ref) -> tuple[list[Step], Place]:
    """Like `make_room`, but the name must be free, and missing folders are restored from the trash
    where it has them."""
    steps, place, taken = await make_room(reader, ref)
    if taken:
        raise Refused(f"{ref} is taken; move what is there, or choose another name.")
    found = await reader.trash(ref.names) if steps else []
    trashed = {each.path: each.node for each in found if each.node.is_folder}
    made: list[Step] = []
    parent = steps[0].target.parent if steps else place.parent
    for depth, step in enumerate(steps, len(ref.names) - len(steps)):
        old, target = trashed.get("/".join(ref.names[:depth])), Place(parent, step.target.name)
        made.append(Restore(Update(old.id, target=target)) if old else step._replace(target=target))
        parent = made[-1].node
    return made, Place(parent, place.name)


async def make_room(tree: Tree, ref: Ref) -> tuple[list[Create], Place, Node | None]:
    """The steps that create the missing folders, the path's place, and what is there now."""
    nodes = await walk(tree, ref)
    last = nodes[-1]
    if len(nodes) > len(ref.names):
        return [], last.place, last
    if not last.is_folder:
        raise not_a_folder(Ref(ref.base, ref.names[: len(nodes) - 1]))
    check_depth(len(ref.names) - 1, was=len(nodes) - 1)
    for name in ref.names[len(nodes) - 1 :]:
        guard.check_name(tree.rules, name)
    steps, parent = [], last.id
    for name in ref.names[len(nodes) - 1 : -1]:
        steps.append(Create(new_id(), Place(parent, name), "folder", FOLDER_MODE, time.time_ns()))
        parent = steps[-1].node
    return steps, Place(parent, ref.names[-1]), None


async def step_to_move(reader: Reader, node: Node, old: Ref, new: Ref, place: Place) -> Step:
    """The step that takes a node to `place`, whose folders may still have to be made."""
    above = [each.id for each in (await walk(reader, new))[: len(new.names)]]
    above += [place.parent] * (len(new.names) - len(above))
    below = await folders_below(reader, node.id) if node.is_folder else {}
    source = JournalEntry.in_place(node.id, node.kind, node.place, 0, str(old))
    move = Move(
        source, place, new.path, above, depth=len(old.names), height=height_of(node.id, below)
    )
    return step_for(plan_move(move), node)


def missing(ref: Ref) -> Unknown:
    return Unknown(f"There is no {ref}.").advising(Remedy.LIST_DOCUMENTS, base=ref.base)


def is_a_folder(ref: Ref) -> Errno:
    return Errno(errno.EISDIR, f"{ref} is a folder; name a document in it.")


def not_a_folder(ref: Ref) -> Errno:
    return Errno(errno.ENOTDIR, f"{ref} is a document, not a folder; choose another path.")
