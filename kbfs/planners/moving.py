"""Decides a move. Every way in calls `plan_move`: a mount, a copy, mv and resolve."""

import errno
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kbfs.model.errors import Errno
from kbfs.model.journal import JournalEntry
from kbfs.model.names import check_depth
from kbfs.model.nodes import Node, Place


class Move(NamedTuple):
    """A move that is to be decided, with all that the decision needs to know."""

    source: JournalEntry  # what is journaled for the node, or an entry that leaves it in place
    target: Place
    target_path: str
    above: Sequence[str]  # the target's folder and those that hold it, the root included
    occupant: Node | None = None  # what the move is to replace
    occupant_is_empty: bool = True
    # These two matter only for a folder:
    depth: int = 0  # where it is now; a folder in the root has 1
    height: int = 0  # the levels of folders below it


def plan_move(move: Move) -> JournalEntry:
    """The entry that carries out the move. It raises what a local folder would answer, and
    `ENAMETOOLONG` if folders would end up too deep."""
    source, is_folder = move.source, move.source.kind == "folder"
    if source.node in move.above:
        raise Errno(errno.EINVAL, f"{source.path} cannot move into itself; choose another target.")
    if move.occupant and move.occupant.is_folder != is_folder:
        raise Errno(errno.ENOTDIR if is_folder else errno.EISDIR)
    if not move.occupant_is_empty:
        raise Errno(errno.ENOTEMPTY)
    if is_folder:
        check_depth(len(move.above) + move.height, was=move.depth + move.height)
    return source._replace(target=move.target, target_path=move.target_path)


def prefixes(top: str, path: str, places: Mapping[str, Place]) -> dict[str, str]:
    """The path, with its slash, of `top` and of each folder that `places` puts below it, by id."""
    inside: dict[str, list[tuple[str, str]]] = {}
    for folder, place in places.items():
        inside.setdefault(place.parent, []).append((place.name, folder))
    found, todo = {}, [(top, f"{path}/" if path else "")]
    while todo:
        folder, prefix = todo.pop()
        found[folder] = prefix
        below = sorted(inside.pop(folder, ()), reverse=True)
        todo += [(child, f"{prefix}{name}/") for name, child in below if child not in found]
    return found


def height_of(top: str, places: Mapping[str, Place]) -> int:
    """The levels of folders that `places` puts below `top`."""
    return max(prefix.count("/") for prefix in prefixes(top, "", places).values())
