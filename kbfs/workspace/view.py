"""A base as one run sees it: the store's tree, under the run's journal and unsaved files."""

import errno
import time
from collections.abc import Callable, Iterable, Iterator

from kbfs.core.basis import Basis
from kbfs.core.errors import Errno
from kbfs.core.journal import Journal, JournalEntry
from kbfs.core.nodes import Node, Place, lineage, serial
from kbfs.store.writer import Writer
from kbfs.workspace.items import File, FileOrFolder, Folder
from kbfs.workspace.mirror import Mirror

# GNU grep, find and rm take a larger folder in the order of its inode numbers. Listing it in that
# order too lets the prefetch guess right for every program.
_SORTED_BY_INODE = 10_000


class View:
    def __init__(
        self, writer: Writer, on_retire: Callable[[File], None], trust_reads: bool
    ) -> None:
        self.run = writer.run
        self.mirror = Mirror(writer, self.touch)
        self.journal = Journal()
        self.basis = Basis(
            self.run, writer.base.revision, self.mirror.node, trust_reads=trust_reads
        )
        self.writing: set[File] = set()  # files with a draft
        self.on_twin: Callable[[str, str], None] = lambda new, stored: None
        self._on_retire = on_retire
        self._unsaved: dict[str, dict[str, File]] = {}  # folder -> name -> file
        self._folders: dict[str, Folder] = {}
        self._files: dict[str, File] = {}
        self.root = self._folder(writer.base.root)

    # Nodes, where the run has put them

    def node(self, node_id: str) -> Node | None:
        entry = self.journal.get(node_id)
        if entry and entry.origin is None:
            return entry.as_node()
        node = self.mirror.node(node_id)
        if node is None or not node.live:
            return None
        if entry is None:
            return node
        return entry.target and node._replace(parent=entry.target.parent, name=entry.target.name)

    def folders_above(self, folder: str) -> list[str]:
        """This folder and those that hold it."""
        node = self.node(folder)
        return [each.id for each in lineage(node, self.node)] if node else [folder]

    def folder_above(self, folder: Folder) -> Folder | None:
        node = self.node(folder.node.id) or folder.node
        return self._folders.get(node.place.parent)

    def path(self, place: Place) -> str:
        def find(node: str) -> Node | None:
            return self.node(node) or self.mirror.node(node)

        parent = find(place.parent)
        names = [each.name for each in lineage(parent, find) if each.parent] if parent else []
        return "/".join([*reversed(names), place.name])

    def is_stored(self, node: str) -> bool:
        entry = self.journal.get(node)
        return entry is None or entry.origin is not None

    def is_own(self, file: File) -> bool:
        node = self.mirror.node(file.node.id)
        return bool(node and node.live and node.maker == self.run and node.id not in self.journal)

    def left_behind(self, place: Place) -> Node | None:
        """What the store has at a name that this run has unlinked or moved away."""
        node = self.mirror.occupant(place)
        return node if node and node.id in self.journal else None

    # Items by name

    async def lookup(self, place: Place) -> FileOrFolder | None:
        if self.is_stored(place.parent) and self._own_item(place) is None:
            await self.mirror.load(place)
        return self.peek(place)

    async def require(self, place: Place) -> FileOrFolder:
        item = await self.lookup(place)
        if item is None:
            raise Errno(errno.ENOENT)
        return item

    def peek(self, place: Place) -> FileOrFolder | None:
        """Like `lookup`, for a name whose folder has been listed or that has been looked up."""
        if item := self._own_item(place):
            return item
        node = self.mirror.occupant(place)
        return self._item(node) if node and node.id not in self.journal else None

    def peek_all(
        self, folder: str, names: Iterable[str]
    ) -> Iterator[tuple[str, FileOrFolder | None]]:
        """`peek` for a listing, with a short cut for documents that the run has left alone."""
        ids, find = self.mirror.ids(folder), self.mirror.node
        is_quiet = not (self.journal or self._unsaved.get(folder))
        for name in names:
            node = find(ids.get(name) or "") if is_quiet else None
            file = self._files.get(node.id) if node else None
            if node and not file and node.live and node.hash:
                file = self._files[node.id] = File(node)
            yield name, file if file and file.node is node else self.peek(Place(folder, name))

    async def names(self, folder: str) -> list[str]:
        if self.is_stored(folder):
            await self.mirror.load_folder(folder)
        gone = self.journal.nodes()
        ids = {name: id for name, id in self.mirror.ids(folder).items() if id and id not in gone}
        ids |= {name: id for name, id in self.journal.arrivals(folder).items() if self.node(id)}
        ids |= {name: file.node.id for name, file in self._unsaved.get(folder, {}).items()}
        if len(ids) > _SORTED_BY_INODE:
            return sorted(ids, key=lambda name: serial(ids[name]))
        return sorted(ids)

    def _own_item(self, place: Place) -> FileOrFolder | None:
        if file := self._unsaved.get(place.parent, {}).get(place.name):
            return file
        arrival = self.journal.arrivals(place.parent).get(place.name)
        node = self.node(arrival) if arrival else None
        return node and self._item(node)

    def _item(self, node: Node) -> FileOrFolder:
        if node.is_folder:
            return self._folder(node)
        file = self._files.get(node.id)
        if file is None or not (file.is_dirty or self._shows(file, node)):
            file = self._files[node.id] = File(node)
        self.refresh(file)
        return file

    def _folder(self, node: Node) -> Folder:
        folder = self._folders.get(node.id)
        if folder is None:
            folder = self._folders[node.id] = Folder(node)
        folder.node = node
        return folder

    def _shows(self, file: File, node: Node) -> bool:
        return file.node.version == node.version and not self.moved_outside(file, node)

    def moved_outside(self, file: File, node: Node) -> bool:
        return node.placed > file.node.placed and node.placed_by != self.run

    def refresh(self, item: FileOrFolder) -> None:
        """Brings an item's place, mode and time up to date, if it is still the same version."""
        node = self.node(item.node.id)
        if node and (isinstance(item, Folder) or self._shows(item, node)):
            item.node = node

    def is_current(self, file: File) -> bool:
        return self.peek(self.place_of(file)) is file

    def place_of(self, file: File) -> Place:
        """Where the run takes a file to be, whatever others have done to it."""
        node = self.node(file.node.id)
        return node.place if node and not self.moved_outside(file, node) else file.node.place

    # Changes

    def touch(self, folder: str) -> None:
        if folder in self._folders:
            self._folders[folder].changed = time.time_ns()

    def new_folder(self, node: Node) -> Folder:
        """The kernel takes an inode that was removed for dead, so a continued folder is new too."""
        self._folders.pop(node.id, None)
        return self._folder(node)

    def show_unsaved(self, file: File, place: Place) -> None:
        self._withdraw(file)
        file.node = file.node._replace(parent=place.parent, name=place.name)
        self._unsaved.setdefault(place.parent, {})[place.name] = file

    def is_unsaved(self, file: File) -> bool:
        return self._unsaved.get(file.node.place.parent, {}).get(file.node.name) is file

    def unsaved(self) -> Iterator[File]:
        return (file for names in self._unsaved.values() for file in names.values())

    def rebind(self, file: File, node: Node) -> None:
        """The file stands for another node, or another version, from now on."""
        self._withdraw(file)
        file.node = node
        self._files[node.id] = file

    def files_of(self, node: str) -> set[File]:
        current = self._files.get(node)
        return {f for f in self.writing if f.node.id == node} | ({current} if current else set())

    def orphan(self, node: str) -> None:
        """Open handles keep working, as on a local disk, but commit nothing."""
        for file in self.files_of(node):
            file.unlinked = True
            self._withdraw(file)

    def retire(self, file: File) -> None:
        """Its name shows the stored document again."""
        self._withdraw(file)
        file.retired = True
        self._on_retire(file)

    def retract(self, node: str) -> None:
        for entry in self.journal.retract(node):
            if entry.target:
                for file in self.files_of(entry.node):
                    self.retire(file)

    def emptied(self) -> None:
        """No name shows what it showed, from the very next call on."""
        for file in list(self._files.values()):
            self.retire(file)

    def merge_twins(self, among: Iterable[JournalEntry] | None = None) -> bool:
        """Two runs that each make the same folder mean the same folder."""
        twins = self.journal.twin_folders(self.mirror.occupant, among)
        for new, stored in twins.items():
            self.journal.merge_folder(new, stored)
            self.on_twin(new, stored)
            if folder := self._folders.pop(new, None):
                folder.node = folder.node._replace(id=stored)
                self._folders[stored] = folder
            for name, file in list(self._unsaved.get(new, {}).items()):
                self.show_unsaved(file, Place(stored, name))
        return bool(twins)

    def _withdraw(self, file: File) -> None:
        if self.is_unsaved(file):
            del self._unsaved[file.node.place.parent][file.node.name]
        if self._files.get(file.node.id) is file:
            del self._files[file.node.id]
