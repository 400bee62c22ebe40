"""Writes down what has moved, gone or been made in a copy: in the ledger, and in the journal."""

import os
from collections.abc import Callable

from kbfs.frontends.copy.ledger import Ledger, OnDisk
from kbfs.model.journal import Journal, JournalEntry
from kbfs.model.nodes import Place, new_id
from kbfs.planners.moving import Move, plan_move
from kbfs.run import Workspace


class Tracker:
    """Notes changes of place. Without a workspace it keeps a journal of its own, which reaches no
    store."""

    def __init__(
        self,
        ledger: Ledger,
        workspace: Workspace | None = None,
        allows: Callable[[Place], bool] = lambda place: True,
    ) -> None:
        self.journal = workspace.journal if workspace else Journal()
        self.changes = 0
        self._ledger = ledger
        self._workspace = workspace
        self._allows = allows
        self._vacated: dict[Place, int] = {}

    def is_own(self, node: str) -> bool:
        return bool(self._workspace and self._workspace.is_own(node))

    def can_return(self, item: OnDisk) -> bool:
        """Whether an item may still be found elsewhere: its deletion is not yet certain."""
        return item.here or item.node in self.journal

    def left_behind(self, folder: OnDisk, name: str) -> OnDisk | None:
        """What the store still has at a name that this run has unlinked or moved away."""
        place = Place(folder.node, name)
        item = self._ledger.find(self._vacated.get(place))
        entry = item and self.journal.get(item.node)
        return item if entry and entry.origin == place else None

    def was_at(self, item: OnDisk, folder: OnDisk, name: str) -> bool:
        """Whether this run has taken an item from a name, even if that move is stored by now."""
        return self._vacated.get(Place(folder.node, name)) == item.id

    def note_origin(self, item: OnDisk) -> None:
        """Remembers the name that the journal takes an item from, for `left_behind`."""
        if (entry := self.journal.get(item.node)) and entry.origin:
            self._vacated[entry.origin] = item.id

    def may_name(self, folder: OnDisk, name: str) -> bool:
        return bool(self.left_behind(folder, name)) or self._allows(Place(folder.node, name))

    def move(self, item: OnDisk, folder: OnDisk, name: str) -> OnDisk:
        """Notes a move over whatever has that name, or raises why a mount would refuse it."""
        ledger, item = self._ledger, self._ledger.get(item.key)
        target, path = Place(folder.node, name), ledger.path(folder, name)
        above = [each.node for each in ledger.lineage(folder)]
        move = Move(self._entry(item, ledger.place(item), self._path(item)), target, path, above)
        if item.is_folder:
            move = move._replace(depth=len(ledger.names(item)) - 1, height=ledger.height(item))
        entry = plan_move(move)
        if occupant := ledger.child(folder.id, name):
            self.remove(occupant)
        self._journal(item, entry)
        return self._ledger.put(item._replace(parent=folder.id, name=name, here=True, doubted=True))

    def remove(self, item: OnDisk) -> None:
        self._remove(item, self._ledger.get(item.parent).node, self._path(item))

    def add_folder(self, folder: OnDisk, name: str, found: os.stat_result) -> OnDisk:
        item = OnDisk(None, folder.top, folder.id, name, new_id(), "folder", doubted=True)
        return self.make_anew(item.stamped(found))

    def make_anew(self, item: OnDisk) -> OnDisk:
        """Gives a folder a new id, and journals it as one that the run has made."""
        item = self._ledger.put(item._replace(node=new_id(), doubted=True))
        entry = JournalEntry(
            item.node, "folder", None, self._ledger.place(item), 0, self._path(item)
        )
        self._journal(item, entry._replace(mode=item.mode, mtime=item.mtime))
        return item

    def _remove(self, item: OnDisk, parent: str, path: str) -> None:
        for child in self._ledger.children(item.id) if item.is_folder else ():
            self._remove(child, item.node, f"{path}/{child.name}")
        entry = self._entry(item, Place(parent, item.name), path)
        self._journal(item, entry.deleted(self._basis(item.node)))
        self._ledger.mark_gone(item)

    def _entry(self, item: OnDisk, place: Place, path: str) -> JournalEntry:
        return self.journal.get(item.node) or JournalEntry.in_place(
            item.node, item.kind, place, self._basis(item.node), path
        )

    def _basis(self, node: str) -> int:
        return self._workspace.basis_of(node) if self._workspace else 0

    def _path(self, item: OnDisk) -> str:
        return "/".join(self._ledger.names(item)[1:])

    def _journal(self, item: OnDisk, entry: JournalEntry) -> None:
        self.changes += 1
        self.journal.put(entry)
        self.note_origin(item)
