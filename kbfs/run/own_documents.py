"""Decides how a run's own documents end: in the trash, or without a trace.

Tools save through temporary files, which must not litter the history. But a document is erased
only if every byte that it ever held is kept somewhere else.
"""

from typing import ClassVar

from kbfs.model.change import Delete, Erase
from kbfs.model.memory import Kinds
from kbfs.model.nodes import Node, Place


class OwnDocuments:
    """What the run remembers of its own documents that were refused or unlinked."""

    REMEMBERED: ClassVar[Kinds] = {"trashed": dict[Place, Node]}

    def __init__(self) -> None:
        self.in_conflict: dict[str, int] = {}  # node -> the version that a conflict keeps
        self.trashed: dict[Place, Node] = {}  # by name; creating that name again restores it

    def last_step(self, node: Node, kept_in: str | None) -> Delete | Erase:
        """The step that removes a document. `kept_in` names one whose history has its bytes."""
        is_kept = kept_in or node.size == 0 or self.in_conflict.get(node.id) == node.version
        if is_kept and not node.rewritten:
            return Erase(node.id, node.version, kept_in)
        return Delete(node.id, node.version, own=True)
