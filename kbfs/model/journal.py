"""A run's unlinks, renames and mkdirs, kept as their net effect on each node.

The journal is not a log. A node has at most one entry, from its stored place to its place in the
run. So `mv a b; mv b c` is one entry, and `mv a b; mv b a` is none. The entries have no order, and
any that a write needs can be committed ahead of the others.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import NamedTuple, Self

from kbfs.model.nodes import Kind, Node, Place


class JournalEntry(NamedTuple):
    """What a run has done to the place of one node."""

    node: str
    kind: Kind
    origin: Place | None  # None: not stored yet (a new folder, or the copy of a moved document)
    target: Place | None  # None: deleted
    basis: int
    path: str  # for people: where it was, or for a new node where it is
    target_path: str | None = None
    # Only for a node that is not stored yet:
    mode: int = 0
    mtime: int = 0
    content: str | None = None
    size: int = 0
    copy_of: str | None = None

    @classmethod
    def in_place(cls, node: str, kind: Kind, place: Place, basis: int, path: str) -> Self:
        """The entry of a stored node that the run has not touched. It changes nothing."""
        return cls(node, kind, place, place, basis, path)

    def deleted(self, basis: int) -> Self:
        return self._replace(target=None, target_path=None, basis=basis)

    @property
    def deletes_document(self) -> bool:
        return self.target is None and self.kind != "folder"

    def as_json(self) -> dict[str, str | None]:
        if self.origin is None:
            return {"action": "create", "kind": self.kind, "path": self.target_path or self.path}
        if self.target is None:
            return {"action": "delete", "kind": self.kind, "path": self.path}
        return {
            "action": "rename",
            "kind": self.kind,
            "path": self.path,
            "target": self.target_path,
        }

    def as_node(self) -> Node:
        """How a node that is not stored yet shows in the run."""
        assert self.origin is None and self.target is not None
        parent, name = self.target
        return Node(
            self.node, parent, name, self.kind, 0, self.size, self.content, self.mode, self.mtime
        )


class Journal:
    """A run's entries for one base, by node and by place."""

    def __init__(self, entries: Iterable[JournalEntry] = ()) -> None:
        self._entries: dict[str, JournalEntry] = {}
        self._arrivals: dict[str, dict[str, str]] = {}  # folder -> name -> node
        self._leavers: dict[str, set[str]] = {}  # folder -> nodes
        self._new_folders: dict[str, JournalEntry] = {}
        self.deletions = 0  # of documents
        self.unsent: set[str] = set()  # nodes whose entry in the store is out of date
        self.twins: dict[str, str] = {}  # a new folder -> the stored one that took its place
        for entry in entries:
            self.put(entry)

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[JournalEntry]:
        return iter(self._entries.values())

    def __contains__(self, node: str) -> bool:
        return node in self._entries

    def get(self, node: str) -> JournalEntry | None:
        return self._entries.get(node)

    def nodes(self) -> Container[str]:
        return self._entries

    def arrivals(self, folder: str) -> Mapping[str, str]:
        return self._arrivals.get(folder, {})

    def touches(self, folder: str) -> bool:
        """Whether anything is bound for a folder, or has left it."""
        return bool(self._arrivals.get(folder) or self._leavers.get(folder))

    def put(self, entry: JournalEntry) -> None:
        self.drop(entry.node)
        if entry.origin == entry.target:
            return
        self._entries[entry.node] = entry
        self.deletions += entry.deletes_document
        self.unsent.add(entry.node)
        if entry.target:
            self._arrivals.setdefault(entry.target.parent, {})[entry.target.name] = entry.node
        if entry.origin:
            self._leavers.setdefault(entry.origin.parent, set()).add(entry.node)
        elif entry.kind == "folder":
            self._new_folders[entry.node] = entry

    def take_back(self, entries: Iterable[JournalEntry]) -> None:
        """Adds entries that the run has sent to the store already."""
        for entry in entries:
            self.put(entry)
            self.unsent.discard(entry.node)

    def drop(self, node: str) -> None:
        entry = self._entries.pop(node, None)
        if entry is None:
            return
        self.deletions -= entry.deletes_document
        self.unsent.add(node)
        self._new_folders.pop(node, None)
        if entry.target and self.arrivals(entry.target.parent).get(entry.target.name) == node:
            del self._arrivals[entry.target.parent][entry.target.name]
        if entry.origin:
            self._leavers[entry.origin.parent].discard(node)

    def retract(self, node: str) -> list[JournalEntry]:
        """Drops all that was journaled for a node: its own entry, its moved copies, and the
        deletion of whatever those replaced."""
        entries = [e for e in self if node in (e.node, e.copy_of)]
        targets = {e.target for e in entries if e.target}
        entries += [e for e in self if e.target is None and e.origin in targets]
        for entry in entries:
            self.drop(entry.node)
        return entries

    def merge_twins(
        self, occupant: Callable[[Place], Node | None], among: Iterable[JournalEntry] | None = None
    ) -> dict[str, str]:
        """Drops each new folder whose name a stored folder, its twin, has and keeps. What was bound
        for the new folder goes into the twin. Gives each twin's id by the new folder's."""
        found = {}
        for entry in self._new_folders.values() if among is None else among:
            stored = entry.target and entry.node in self._new_folders and occupant(entry.target)
            if stored and stored.is_folder and stored.id not in self:
                found[entry.node] = stored.id
        for new, twin in found.items():
            self.drop(new)
            for name, node in list(self.arrivals(new).items()):
                self.put(self._entries[node]._replace(target=Place(twin, name)))
        self.twins |= found
        return found

    def needed_by(
        self,
        node: str,
        place: Place,
        occupant: Callable[[Place], Node | None],
        folders_above: Callable[[str], Iterable[str]],
    ) -> list[JournalEntry]:
        """The entries that must be committed before the store can have `node` at `place`."""

        def clearing(target: Place) -> list[str]:
            stored = occupant(target)
            return [*folders_above(target.parent), *([stored.id] if stored else [])]

        if not self._entries:
            return []
        needed: dict[str, JournalEntry] = {}
        todo = [node, *clearing(place)]
        while todo:
            entry = self._entries.get(todo.pop())
            if entry is None or entry.node in needed:
                continue
            needed[entry.node] = entry
            todo += clearing(entry.target) if entry.target else self._leavers.get(entry.node, ())
        return list(needed.values())
