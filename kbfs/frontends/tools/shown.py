"""Remembers which version of each document a model has been shown, and how much of it."""

from typing import ClassVar, NamedTuple

from kbfs.model.memory import Kinds
from kbfs.model.nodes import Node


class Versions(dict[str, Node]):
    """For each document, the version that a writer has in full, and so may replace."""

    def has(self, node: Node) -> bool:
        if (known := self.get(node.id)) is None:
            return False
        # A document that the run has moved away from a name that continues has no number at first.
        return known.is_version(node) or (not known.version and known.hash == node.hash)

    def follow(self, old: Node, new: Node) -> None:
        """Records `new` as known if `old`, from which it was made, is known."""
        if self.has(old):
            self[new.id] = new


class _Reading(NamedTuple):
    node: Node
    ranges: frozenset[tuple[int, int]]  # the start and the stop of each


class Shown:
    """Which documents a model knows in full, and what it has been shown of the others."""

    REMEMBERED: ClassVar[Kinds] = {"known": dict[str, Node], "_readings": dict[str, _Reading]}

    def __init__(self) -> None:
        self.known = Versions()
        self.downloaded = Versions()  # by a framework, which may show its model only a part
        self._readings: dict[str, _Reading] = {}

    def add(self, node: Node, lines: range, total: int) -> bool:
        """Notes lines of one version, and says whether all of that version has been shown now."""
        self._readings[node.id] = _Reading(node, self._ranges(node) | {(lines.start, lines.stop)})
        return self.first_unread(node) > total

    def forget(self, node: str) -> None:
        for table in (self.known, self.downloaded, self._readings):
            table.pop(node, None)

    def has_opened(self, node: Node) -> bool:
        return node.id in self._readings and self._readings[node.id].node.is_version(node)

    def first_unread(self, node: Node) -> int:
        """The number of the first line of this version that has not been shown."""
        reached = 0
        for start, stop in sorted(self._ranges(node)):
            if start <= reached:
                reached = max(reached, stop)
        return reached + 1

    def _ranges(self, node: Node) -> frozenset[tuple[int, int]]:
        return self._readings[node.id].ranges if self.has_opened(node) else frozenset()
