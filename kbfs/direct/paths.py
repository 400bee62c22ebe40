"""From BASE/PATH to nodes. Symlinks are never followed."""

import errno
import time

from kbfs.core.change import Step
from kbfs.core.errors import Errno, Unknown
from kbfs.core.names import MAX_DEPTH, Ref
from kbfs.core.nodes import Node, Place, new_id
from kbfs.store.reader import Reader


async def walk(reader: Reader, ref: Ref) -> list[Node]:
    """The root, and the nodes along the path for as far as they exist."""
    nodes = [reader.base.root]
    for name in ref.names:
        node = await reader.lookup(Place(nodes[-1].id, name)) if nodes[-1].is_folder else None
        if node is None:
            break
        nodes.append(node)
    return nodes


async def find(reader: Reader, ref: Ref) -> Node:
    nodes = await walk(reader, ref)
    if len(nodes) <= len(ref.names):
        raise Unknown(f"There is no {ref}; `kbfs ls {ref.base}` shows what there is.")
    return nodes[-1]


async def find_document(reader: Reader, ref: Ref) -> Node:
    node = await find(reader, ref)
    if node.is_folder:
        raise is_a_folder(ref)
    return node


async def make_room(reader: Reader, ref: Ref) -> tuple[list[Step], Place, Node | None]:
    """The steps that create the missing folders, the path's place, and what is there now."""
    nodes = await walk(reader, ref)
    last = nodes[-1]
    if len(nodes) > len(ref.names):
        return [], last.place, last
    if not last.is_folder:
        blocker = Ref(ref.base, ref.names[: len(nodes) - 1])
        raise Errno(errno.ENOTDIR, f"{blocker} is a document, not a folder; choose another path.")
    if len(ref.names) > MAX_DEPTH + 1:
        raise Errno(errno.ENAMETOOLONG, f"Folders nest {MAX_DEPTH} deep at most; shorten the path.")
    steps, parent = [], last.id
    for name in ref.names[len(nodes) - 1 : -1]:
        place, parent = Place(parent, name), new_id()
        steps.append(
            Step(parent, "create", target=place, kind="folder", mode=0o755, mtime=time.time_ns())
        )
    return steps, Place(parent, ref.names[-1]), None


def is_a_folder(ref: Ref) -> Errno:
    return Errno(errno.EISDIR, f"{ref} is a folder; name a document in it.")
