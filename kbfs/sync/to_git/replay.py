"""Turns the rows of a base's history into the changes of files that git knows.

Git has no folders, so a folder's move becomes a move of each document below it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kbfs.history.effects import NodeRow
from kbfs.model.nodes import Node, lineage

# What Windows or macOS would take for `.git`, and so git refuses, or must on those machines.
_UNSEEN = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_GIT_S_OWN = re.compile(r"(?:^|[/\\])(?:\.git|git~1)[. ]*(?:[/\\:]|\Z)", re.IGNORECASE)
_NEVER_A_LINK = re.compile(r"(?:^|[/\\])(?:\.gitmodules|gitmod~|gi7eba~)", re.IGNORECASE)


class Placed(NamedTuple):
    """A document or a symlink, with its path at that time."""

    path: str
    node: Node


class Change(NamedTuple):
    """What became of one node. None stands for no file."""

    node: str
    old: Placed | None
    new: Placed | None


def git_s_own(placed: Placed) -> str | None:
    """The start of the path up to a name that git keeps for itself, if it has one."""
    path = _UNSEEN.sub("", placed.path)
    if match := _GIT_S_OWN.search(path):
        return path[: match.end()].removesuffix("/")
    return path if placed.node.kind == "symlink" and _NEVER_A_LINK.search(path) else None


def files_of(tree: Mapping[str, Node]) -> dict[str, Placed]:
    """The documents and symlinks of a tree, by node."""
    return {node.id: Placed(path, node) for path, node in tree.items() if not node.is_folder}


class Replay:
    """A base's tree, which moves forward through its history."""

    def __init__(self, tree: Mapping[str, Node]) -> None:
        self.files = files_of(tree)
        self._nodes: dict[str, Node] = {}
        self._children = defaultdict[str | None, set[str]](set)
        for node in tree.values():
            self._put(node)

    def advance(self, rows: Sequence[NodeRow]) -> list[Change]:
        """Takes in the rows of whole revisions, and gives their net changes."""
        latest = {row.after.id: row.after for row in rows}
        moved = [
            node.id
            for node in latest.values()
            if node.is_folder and (was := self._nodes.get(node.id)) and was.place != node.place
        ]
        for node in latest.values():
            self._put(node)
        changes = []
        for id in dict.fromkeys([*latest, *self._below(moved)]):
            old, now = self.files.pop(id, None), self._nodes.get(id)
            if now and not now.is_folder:
                names = [each.name for each in lineage(now, self._nodes.get)]
                self.files[id] = Placed("/".join(reversed(names)), now)
            if old != (new := self.files.get(id)):
                changes.append(Change(id, old, new))
        return changes

    def _put(self, node: Node) -> None:
        if old := self._nodes.pop(node.id, None):
            self._children[old.parent].discard(node.id)
        if node.live:
            self._nodes[node.id] = node
            self._children[node.parent].add(node.id)

    def _below(self, folders: Iterable[str]) -> Iterator[str]:
        todo = [*folders]
        while todo:
            inside = sorted(self._children.get(todo.pop(), ()))
            yield from inside
            todo += inside
