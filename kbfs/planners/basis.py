"""What a run's writes are checked against.

A basis is kept as a revision of the base: the run knows a document as it stood then. So no manifest
is needed at the start, and only the documents whose basis has moved take any room.

A basis is stale if the document was written after it, or if another run has since moved the
document or a folder above it. Free names have a basis too, so that a write to a name that others
have emptied is refused once.
"""

from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple

from kbfs.model.memory import Kinds
from kbfs.model.nodes import Node, Place, lineage

Find = Callable[[str], Node | None]


class Departure(NamedTuple):
    """A document that someone else took from a name, with the revisions when it came and left."""

    node: str
    arrived: int
    left: int


def displacer(node: Node, basis: int, run: str, find: Find) -> Node | None:
    """The document, or a folder above it, if another run has put it where it is since `basis`."""
    for each in lineage(node, find):
        if each.placed > basis and each.placed_by != run:
            return each
    return None


def outside_change(node: Node, basis: int, run: str, find: Find) -> Node | None:
    """The node whose change makes `basis` stale for this document, if any."""
    return node if node.written > basis else displacer(node, basis, run, find)


class Basis:
    """The revision as of which one run knows each document of one base."""

    REMEMBERED: ClassVar[Kinds] = {
        "_moved": dict[str, int],
        "_refused": set[str],
        "_absent": dict[Place, int],
    }

    def __init__(self, run: str, start: int, find: Find, *, trust_reads: bool) -> None:
        self._run = run
        self.start = start
        self._find = find
        self.trusts_reads = trust_reads
        self._moved: dict[str, int] = {}  # each basis that is no longer `start`
        self._refused: set[str] = set()  # the documents whose next read moves their basis
        self._absent: dict[Place, int] = {}  # the run knows who left each name up to this revision

    def of(self, node: str) -> int:
        return self._moved.get(node, self.start)

    def outside_change(self, node: Node) -> Node | None:
        return outside_change(node, self.of(node.id), self._run, self._find)

    def displacer(self, node: Node) -> Node | None:
        return displacer(node, self.of(node.id), self._run, self._find)

    def missed(self, place: Place, departures: Iterable[Departure]) -> Departure | None:
        """The document that the run still believes to be at a name, though others have taken it."""
        since = self._absent.get(place, self.start)
        return next(
            (d for d in departures if d.left > since and d.arrived <= self.of(d.node)), None
        )

    def committed(self, node: str, revision: int) -> None:
        self._moved[node] = revision
        self._refused.discard(node)

    def moved(self, node: str, revision: int) -> None:
        self._moved[node] = max(self.of(node), revision)

    def lower(self, node: str, revision: int) -> None:
        self._moved[node] = revision

    def forget(self, node: str) -> None:
        self._moved.pop(node, None)

    def refused(self, node: str) -> None:
        self._refused.add(node)

    def absent(self, place: Place, revision: int) -> None:
        self._absent[place] = max(revision, self._absent.get(place, 0))

    def awaits_read(self, node: str) -> bool:
        return node in self._refused

    def shown(self, node: Node, *, vouched: bool = False) -> None:
        """Notes a read. It moves the basis only after a refusal, or if vouched for or trusted."""
        if vouched or self.trusts_reads or node.id in self._refused:
            placed = max(each.placed for each in lineage(node, self._find))
            self.committed(node.id, max(self.of(node.id), node.written, placed))
