"""What the store keeps of an undo, and what follows from that for the run that it took back."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

Reason = Literal[
    "edited",
    "moved",
    "deleted",
    "reused",
    "clash",
    "too-large",
    "no-way-back",
    "in-the-way",
    "replaced",
    "not-empty",
    "denied",
]

REASONS: dict[Reason, str] = {
    "edited": "it was edited since",
    "moved": "it was moved since",
    "deleted": "it was deleted since",
    "reused": "it was restored, changed and deleted since",
    "clash": "it was edited since, and the two edits clash",
    "too-large": "it was edited since, and is too large to merge",
    "no-way-back": "its old name is taken, or its old folder is out of reach",
    "in-the-way": "the run put something else at its old name, which must be taken back too",
    "replaced": "what it replaced cannot come back",
    "not-empty": "something is still in it",
    "denied": "what would come back breaks the base's rules",
}


class Undoing(NamedTuple):
    """What an undo's commit tells the store, by node."""

    tried: list[str] | None  # None for all that the undone run changed
    left: dict[str, Reason]


class StoredUndo(NamedTuple):
    """One undo in one base."""

    run: str
    undone: str
    author: str
    at: datetime
    is_trusted: bool  # it is no other agent's, which might say more than it did
    tried: list[str] | None
    left_nodes: list[str]
    reasons: list[Reason]


class Attempt(NamedTuple):
    """The undo that has the last word on a node."""

    undo: StoredUndo
    reason: Reason | None  # None if it took the change back


def attempts(undos: Sequence[StoredUndo], run: str, nodes: Collection[str]) -> dict[str, Attempt]:
    """For each of a run's nodes that an undo has tried, the last such attempt. One that was itself
    taken back does not count. `undos` are oldest first, and include the undos of undos."""
    found: dict[str, dict[str, Attempt]] = {}  # by the undone run
    for undo in reversed(undos):
        later, against = found.setdefault(undo.undone, {}), found.get(undo.run, {})
        left = dict(zip(undo.left_nodes, undo.reasons, strict=True))
        for node in nodes if undo.tried is None else undo.tried:
            if node not in against or against[node].reason:
                later.setdefault(node, Attempt(undo, left.get(node)))
    return {node: each for node, each in found.get(run, {}).items() if node in nodes}
