"""Writes down what has moved, gone or been made in a copy: in the ledger, and in the journal."""

import os
from collections.abc import Callable

from kbfs.copy.ledger import Ledger, OnDisk
from kbfs.copy.snapshot import stamped
from kbfs.core.journal import Journal, JournalEntry
from kbfs.core.nodes import Place, new_id


class Tracker:
    def __init__(
        self,
        ledger: Ledger,
        journal: Journal,
        basis: Callable[[str], int] = lambda node: 0,
        is_own: Callable[[str], bool] = lambda node: False,
        allows: Callable[[Place], bool] = lambda place: True,
    ) -> None:
        self.journal = journal
        self.is_own = is_own
        self.changes = 0
        self._ledger = ledger
        self._basis = basis
        self._allows = allows
        self._vacated: dict[Place, int] = {}

    def can_return(self, item: OnDisk) -> bool:
        """Not once its deletion has been settled or refused."""
        return item.here or item.node in self.journal

    def left_behind(self, folder: OnDisk, name: str) -> OnDisk | None:
        """What the store still has at a name that this run has unlinked or moved away."""
        place = Place(folder.node, name)
        item = self._ledger.find(self._vacated.get(place))
        entry = item and self.journal.get(item.node)
        return item if entry and entry.origin == place else None

    def may_name(self, folder: OnDisk, name: str) -> bool:
        return bool(self.left_behind(folder, name)) or self._allows(Place(folder.node, name))

    def move(self, item: OnDisk, folder: OnDisk, name: str) -> OnDisk:
        """Over whatever has that name."""
        if occupant := self._ledger.child(folder.id, name):
            self.remove(occupant)
        item = self._ledger.get(item.key)
        target, path = Place(folder.node, name), self._ledger.path(folder, name)
        self._journal(item, self._entry(item)._replace(target=target, target_path=path))
        return self._ledger.put(item._replace(parent=folder.id, name=name, here=True, doubted=True))

    def remove(self, item: OnDisk) -> None:
        self._remove(item, self._ledger.get(item.parent).node, self._path(item))

    def add_folder(self, folder: OnDisk, name: str, found: os.stat_result) -> OnDisk:
        item = OnDisk(None, folder.top, folder.id, name, new_id(), "folder", doubted=True)
        return self.make_anew(stamped(item, found))

    def make_anew(self, item: OnDisk) -> OnDisk:
        """A folder that the store does not have."""
        item = self._ledger.put(item._replace(node=new_id(), doubted=True))
        entry = JournalEntry(
            item.node, "folder", None, self._ledger.place(item), 0, self._path(item)
        )
        self._journal(item, entry._replace(mode=item.mode, mtime=item.mtime))
        return item

    def _remove(self, item: OnDisk, parent: str, path: str) -> None:
        for child in self._ledger.children(item.id) if item.is_folder else ():
            self._remove(child, item.node, f"{path}/{child.name}")
        place, basis = Place(parent, item.name), self._basis(item.node)
        entry = self.journal.get(item.node) or JournalEntry(
            item.node, item.kind, place, place, 0, path
        )
        self._journal(item, entry._replace(target=None, target_path=None, basis=basis))
        self._ledger.put(item._replace(here=False, doubted=True))

    def _entry(self, item: OnDisk) -> JournalEntry:
        if entry := self.journal.get(item.node):
            return entry
        place = self._ledger.place(item)
        return JournalEntry(
            item.node, item.kind, place, place, self._basis(item.node), self._path(item)
        )

    def _path(self, item: OnDisk) -> str:
        return "/".join(self._ledger.names(item)[1:])

    def _journal(self, item: OnDisk, entry: JournalEntry) -> None:
        self.changes += 1
        self.journal.put(entry)
        if entry.origin:
            self._vacated[entry.origin] = item.id
