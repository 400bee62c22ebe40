"""Maps the paths of a synced folder to nodes and places in the base.

The two trees may differ, since people also move and delete in the base. So a tracked path stands
for its node, wherever that is now, and a new file goes into the node of its folder. `lay_out`
writes the folder's deletions, moves and new folders as a journal. The planner decides which of
those apply, and `adopt_plan` takes in its answer. `texts` then asks where each file belongs.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from kbfs.model.change import Step
from kbfs.model.journal import Journal, JournalEntry
from kbfs.model.nodes import Node, Place, new_ids
from kbfs.model.tracked import Tracked, Trashed
from kbfs.sync.tracking import Present, continues, folder_of, name_of, returning
from kbfs.text.lines import Text
from kbfs.text.save_rule import Finding, judge
from kbfs.text.sniffing import is_text


def is_untouched(stored: Node, was: Tracked) -> bool:
    """Whether the base has the text that the folder had."""
    return stored.version == was.version or stored.hash == was.content


def still_has(before: bytes, after: bytes, stored: bytes) -> bool:
    """Whether the stored text keeps the change from `before` to `after`, by the save rule."""
    if not all(map(is_text, (before, after, stored))):
        return after in (before, stored)
    old, new, now = map(Text.of, (before, after, stored))
    return judge(old, new, new, now) is Finding.KEEPS


class Layout:
    """Where each path of the folder belongs in the base."""

    def __init__(
        self,
        root: str,
        revision: int,
        tree: Mapping[str, Node],
        tracked: Mapping[str, Tracked],
        present: Mapping[str, Present],
        moves: Mapping[str, Tracked],
        trash: Iterable[Trashed],
    ) -> None:
        """`tree` was read at `revision` or later. `moves` has the moved records, by new path."""
        self.journal = Journal()
        self.nodes = {node.id: node for node in tree.values()}
        # Both are by path. None says that a document of the base is in the way of a folder.
        self.folders: dict[str, str | None] = {"": root}
        self.places: dict[str, Place | None] = {}  # for the files that have no node in the base
        self.leaving: set[str] = set()  # the nodes that give up their places
        self.revived: dict[str, Node] = {}  # the folders that are to come back from the trash
        self._revision = revision
        self._paths = {node.id: path for path, node in tree.items()}
        self._occupants = {node.place: node for node in tree.values()}
        self._tracked, self._present, self._moves = tracked, present, moves
        self._ids = new_ids()
        self._spoken_for = {was.node for was in tracked.values()}
        # A folder may have been moved since, or made anew, so both place and path are looked up.
        self._trash = defaultdict[Place | str, list[Trashed]](list)
        for each in trash:
            self._trash[each.node.place].append(each)
            self._trash[each.path].append(each)

    def lay_out(self, changed: Iterable[str], deletions: Iterable[Tracked]) -> None:
        """Journals the deletions, the moves, and the folders that the changed paths need."""
        for gone in deletions:
            self._delete(gone)
        for path, moved in self._moves.items():
            self._move(moved, path)
        for path in changed:
            if self._present[path].kind == "folder":
                self._folder(path)
            elif not ((was := self.known(path)) and was.node in self.nodes):
                self.places[path] = self._place(path)

    def adopt_plan(self, steps: Sequence[Step]) -> None:
        """Takes in what the planner has made of the journal."""
        planned = {step.node for step in steps}
        self.leaving = planned & self.nodes.keys()
        unmade = {entry.node for entry in self.journal if not entry.origin} - planned
        self.folders |= {path: None for path, node in self.folders.items() if node in unmade}
        self.places |= {
            path: None for path, at in self.places.items() if at and at.parent in unmade
        }

    @property
    def may_delete_last(self) -> bool:
        """Whether the deletions can wait until after the texts. They cannot if something takes a
        deleted name, or if a folder moves, as it may hold what is to be deleted."""
        wanted = {*self.places.values(), *(entry.target for entry in self.journal)}
        return not any(
            entry.origin in wanted
            if entry.target is None
            else entry.origin and entry.kind == "folder"
            for entry in self.journal
        )

    @functools.cached_property
    def claimed(self) -> set[str]:
        """The nodes that some path of the folder stands for."""
        return {was.node for was in map(self.known, self._present) if was}

    def tracked_as(self, path: str) -> Tracked | None:
        """What the last sync had of the thing that is at this path now."""
        was = self._moves.get(path) or self._tracked.get(path)
        return was if was and (was.is_gone or continues(was, self._present[path])) else None

    def known(self, path: str) -> Tracked | None:
        """Like `tracked_as`, but None if the path had gone and its node has left the base too."""
        was = self.tracked_as(path)
        is_back = was and was.node in self.nodes and continues(was, self._present[path])
        return None if was and was.is_gone and not is_back else was

    def take_from_trash(self, path: str, place: Place) -> Node | None:
        """The deleted node that a path continues, if there is one. It is given only once."""
        was = self.tracked_as(path)
        own = was.node if was else None
        there = (*self._trash.get(place, ()), *self._trash.get(path, ()))
        free = (e for e in there if e.node.id == own or e.node.id not in self._spoken_for)
        if node := returning(free, was, self._present[path]):
            self._spoken_for.add(node.id)
        return node

    def _place(self, path: str) -> Place | None:
        folder = self._folder(folder_of(path))
        return Place(folder, name_of(path)) if folder else None

    def _folder(self, path: str) -> str | None:
        if path not in self.folders:
            self.folders[path] = self._find_folder(path)
        return self.folders[path]

    def occupant(self, place: Place) -> Node | None:
        return self._occupants.get(place)

    def path_of(self, node: Node) -> str:
        return self._paths[node.id]

    def _find_folder(self, path: str) -> str | None:
        if (was := self.known(path)) and was.node in self.nodes:
            return was.node
        if (place := self._place(path)) is None:
            return None
        if (stored := self.occupant(place)) and stored.id not in self.journal:
            return stored.id if stored.is_folder else None
        now = self._present[path]
        if old := self.take_from_trash(path, place):
            self.revived[old.id] = old
        entry = JournalEntry(old.id if old else next(self._ids), "folder", None, place, 0, path)
        self.journal.put(entry._replace(mode=now.mode, mtime=now.mtime))
        return entry.node

    def _origin(self, was: Tracked) -> Place:
        """Where the node is, if the base has not moved it since."""
        stored = self.nodes.get(was.node)
        if stored and self.path_of(stored) == was.path:
            return stored.place
        above = self._tracked.get(folder_of(was.path))
        return Place(above.node if above else self.folders[""] or "", name_of(was.path))

    def _delete(self, was: Tracked) -> None:
        if stored := self.nodes.get(was.node):
            origin = self._origin(was)
            is_as_it_was = stored.place == origin and is_untouched(stored, was)
            # With basis 0, the planner finds that others have changed the document.
            basis = self._revision if is_as_it_was else 0
            entry = JournalEntry(was.node, was.kind, origin, None, basis, self.path_of(stored))
            if is_as_it_was or not stored.is_folder:
                self.journal.put(entry)

    def _move(self, was: Tracked, path: str) -> None:
        if was.kind == "folder" and was.node not in self.nodes:
            return
        if target := self._place(path):
            origin = self._origin(was)
            self.journal.put(JournalEntry(was.node, was.kind, origin, target, 0, was.path, path))
