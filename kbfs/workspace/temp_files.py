"""Decides how a run's own documents end: in the trash, or without a trace.

Tools save through helper files, which must not litter the history. But a document is erased only
if every byte that it ever held is kept somewhere else.
"""

from kbfs.core.nodes import Node, Place
from kbfs.core.steps import Delete, Erase, Step


class TempFiles:
    def __init__(self) -> None:
        self._in_conflict: dict[str, int] = {}  # node -> the version that a conflict keeps
        self._trashed: dict[Place, Node] = {}

    def refused(self, helper: Node) -> None:
        self._in_conflict[helper.id] = helper.version

    def consumed(self, helper: Node, into: str) -> Step:
        """For an own document whose bytes are in the history of `into`."""
        return self._end(helper, traceless=True, kept_in=into)

    def unlinked(self, node: Node) -> Step:
        in_conflict = self._in_conflict.get(node.id) == node.version
        return self._end(node, traceless=node.size == 0 or in_conflict)

    def _end(self, node: Node, *, traceless: bool, kept_in: str | None = None) -> Step:
        if traceless and not node.rewritten:
            return Erase(node.id, node.version, kept_in)
        return Delete(node.id, node.version, own=True)

    def trashed(self, place: Place, node: Node) -> None:
        self._trashed[place] = node

    def trashed_at(self, place: Place) -> Node | None:
        """The document that creating this name continues."""
        return self._trashed.get(place)

    def forget_trashed(self, place: Place) -> None:
        del self._trashed[place]
