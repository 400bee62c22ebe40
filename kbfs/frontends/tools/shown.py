"""Remembers which version of each document a model has been shown, and how much of it."""

from dataclasses import dataclass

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


@dataclass
class _Reading:
    node: Node
    ranges: list[range]


class Shown:
    """Which documents a model knows in full, and what it has been shown of the others."""

    def __init__(self) -> None:
        self.known = Versions()
        self.downloaded = Versions()  # by a framework, which may show its model only a part
        self._readings: dict[str, _Reading] = {}

    def add(self, node: Node, lines: range, total: int) -> bool:
        """Notes lines of one version, and says whether all of that version has been shown now."""
        if not self.has_opened(node):
            self._readings[node.id] = _Reading(node, [])
        reading = self._readings[node.id]
        reading.ranges = [*{*reading.ranges, lines}]
        return self.first_unread(node) > total

    def forget(self, node: str) -> None:
        for table in (self.known, self.downloaded, self._readings):
            table.pop(node, None)

    def has_opened(self, node: Node) -> bool:
        return node.id in self._readings and self._readings[node.id].node.is_version(node)

    def first_unread(self, node: Node) -> int:
        """The number of the first line of this version that has not been shown."""
        reached = 0
        ranges = self._readings[node.id].ranges if self.has_opened(node) else []
        for each in sorted(ranges, key=lambda each: each.start):
            if each.start <= reached:
                reached = max(reached, each.stop)
        return reached + 1
