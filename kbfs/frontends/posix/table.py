"""Which Folder or File each name of a workspace shows.

The workspace deals in nodes, which are values, but an inode needs an object that lasts. So the
table caches a Folder or a File for each node. When others store a new version, the next lookup
makes a new File, and open handles keep the old one. Files that the store does not have yet are kept
by name, and hide whatever the workspace has there. So does scratch.
"""

import errno
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from kbfs.frontends.posix import lifecycle
from kbfs.frontends.posix.items import File, FileOrFolder, Folder
from kbfs.frontends.posix.lifecycle import Event
from kbfs.frontends.posix.scratch import Entries
from kbfs.model.errors import Errno
from kbfs.model.nodes import Node, Place
from kbfs.run import Observer, Workspace
from kbfs.store.source import Source


class Table(Observer):
    """The Folders and Files of one base. It observes the workspace to keep them current."""

    def __init__(self, workspace: Workspace, on_retire: Callable[[File], None]) -> None:
        self.writing: set[File] = set()  # files with a draft
        self.outdated_at = 0.0  # when a name that has since changed by path was last handed out
        self._workspace = workspace
        self._on_retire = on_retire
        self._unsaved: dict[str, dict[str, File]] = {}  # folder -> name -> file
        self._scratch: dict[str, Entries] = {}  # by folder
        self._folders: dict[str, Folder] = {}
        self._files: dict[str, File] = {}
        self.root = self._folder(workspace.base.root)
        workspace.observe(self)

    # Items by name

    async def lookup(self, place: Place) -> FileOrFolder | None:
        if place.name not in self.unsaved_in(place.parent):
            await self._workspace.lookup(place)
        return self.peek(place)

    async def require(self, place: Place) -> FileOrFolder:
        if item := await self.lookup(place):
            return item
        raise Errno(errno.ENOENT)

    def peek(self, place: Place) -> FileOrFolder | None:
        """Like `lookup`, for a name that has been looked up or whose folder has been listed."""
        if file := self.unsaved_in(place.parent).get(place.name):
            return file
        node = self._workspace.peek(place)
        return node and self._item(node)

    def peek_all(
        self, folder: str, names: Iterable[str]
    ) -> Iterator[tuple[str, FileOrFolder | None]]:
        """`peek` for each name of a listing, with a short cut for files that have not changed."""
        unsaved, files = self.unsaved_in(folder), self._files
        for name, node in self._workspace.peek_all(folder, names):
            if node is None or name in unsaved:
                yield name, unsaved.get(name)
                continue
            file = files.get(node.id)
            if file is None and node.hash:
                file = files[node.id] = File(node)
            yield name, file if file and file.node is node else self._item(node)

    def handed_out(self, folder: str) -> None:
        """Notes that the kernel has been given a name in this folder, which it trusts a while."""
        if item := self._folders.get(folder):
            item.handed_out = time.monotonic()

    def folder_above(self, folder: Folder) -> Folder | None:
        node = self._workspace.node(folder.node.id) or folder.node
        return self._folders.get(node.place.parent)

    def unsaved_in(self, folder: str) -> dict[str, File]:
        """The files of a folder that the store does not have yet, by name."""
        return self._unsaved.get(folder, {})

    def scratch_in(self, folder: str, *, adds: bool = False) -> Entries:
        """The names in a folder that are scratch. A caller that `adds` to them must say so."""
        return self._scratch.setdefault(folder, {}) if adds else self._scratch.get(folder, {})

    @property
    def has_scratch(self) -> bool:
        return any(self._scratch.values())

    def unsaved_files(self) -> list[File]:
        return [file for names in self._unsaved.values() for file in names.values()]

    def is_unsaved(self, file: File) -> bool:
        return self.unsaved_in(file.node.place.parent).get(file.node.name) is file

    def place_of(self, file: File) -> Place:
        return self._workspace.place_of(file.node)

    def is_current(self, file: File) -> bool:
        return self.peek(self.place_of(file)) is file

    def files_of(self, node: str) -> set[File]:
        current = self._files.get(node)
        return {f for f in self.writing if f.node.id == node} | ({current} if current else set())

    def refresh(self, item: FileOrFolder) -> None:
        """Brings an item's place, mode and time up to date, if it is still the same version."""
        node = self._workspace.node(item.node.id)
        if node and (isinstance(item, Folder) or self._shows(item, node)):
            item.node = node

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
        return file.node.is_version(node) and not self._workspace.moved_outside(file.node, node)

    # Changes

    def new_folder(self, node: Node) -> Folder:
        """Makes a new Folder for a mkdir, even if the node continues a deleted folder: the kernel
        treats the inode of a removed folder as dead."""
        self._folders.pop(node.id, None)
        return self._folder(node)

    def show_unsaved(self, file: File, place: Place) -> None:
        self._withdraw(file)
        file.node = file.node._replace(parent=place.parent, name=place.name)
        self._unsaved.setdefault(place.parent, {})[place.name] = file

    def keep_name(self, file: File, place: Place) -> None:
        """Lets a name go on showing a file whose document has moved away from it."""
        file.old_names += (place,)
        self._unsaved.setdefault(place.parent, {})[place.name] = file

    def drop_name(self, file: File, place: Place) -> None:
        file.old_names = tuple(each for each in file.old_names if each != place)
        del self._unsaved[place.parent][place.name]

    def show(self, file: File, node: Node) -> None:
        """Makes the file stand for this node and version from now on."""
        self._withdraw(file)
        file.node = node
        self._files[node.id] = file

    def transition(self, file: File, event: Event) -> None:
        """Takes a file to its next stage. No other code changes a stage."""
        file.stage = lifecycle.after(file.stage, event)
        if event is not Event.STORED:
            self._withdraw(file)
        if event in (Event.RETIRE, Event.FAIL):
            self._on_retire(file)

    def unlinked(self, node: str) -> None:
        for file in self.files_of(node):
            self.transition(file, Event.UNLINK)

    def emptied(self) -> None:
        """Takes every file from its name at once, after the base has been emptied."""
        for file in {*self.writing, *self.unsaved_files()}:
            for place in file.old_names:
                self.drop_name(file, place)
            self.unlinked(file.node.id)
        for file in list(self._files.values()):
            self.transition(file, Event.RETIRE)

    def forget(self, folder: str) -> list[File] | None:
        """Evicts a folder's files and returns them, or returns None if any is in use."""
        ids = self._workspace.known_in(folder)
        files = [file for node in ids if (file := self._files.get(node))]
        if self.unsaved_in(folder) or not all(file.is_idle for file in files):
            return None
        # A file that is still written may have lost its name, and its save needs the node.
        if any(file.node.parent == folder for file in self.writing):
            return None
        if not self._workspace.forget(folder):
            return None
        for file in files:
            del self._files[file.node.id]
        return files

    def _withdraw(self, file: File) -> None:
        if self.is_unsaved(file):
            del self._unsaved[file.node.place.parent][file.node.name]
        if self._files.get(file.node.id) is file:
            del self._files[file.node.id]

    # The workspace's Observer

    def names_changed(self, folder: str) -> None:
        if folder in self._folders:
            self._folders[folder].changed = time.time_ns()

    def move_retracted(self, node: str) -> None:
        for file in self.files_of(node):
            self.transition(file, Event.RETIRE)

    def copied_away(self, stored: Node, copy: Node) -> None:
        for file in self.files_of(stored.id):
            if file.node.version == stored.version:
                self.show(file, copy)
            else:
                self.transition(file, Event.RETIRE)

    def folders_merged(self, new: str, stored: str) -> None:
        if folder := self._folders.pop(new, None):
            folder.node = folder.node._replace(id=stored)
            self._folders[stored] = folder
        if new in self._scratch:
            self._scratch[stored] = self._scratch.pop(new)
        for name, file in list(self.unsaved_in(new).items()):
            if Place(new, name) in file.old_names:
                self.drop_name(file, Place(new, name))
                self.keep_name(file, Place(stored, name))
            else:
                self.show_unsaved(file, Place(stored, name))

    def unsaved(self) -> dict[Place, Source]:
        dirty = (file for file in self.writing if file.is_dirty and self.is_current(file))
        files = [*self.unsaved_files(), *dirty]
        return {self.place_of(f): f.draft for f in files if f.draft and f.node.kind == "document"}

    def kept_local(self) -> dict[str, Place]:
        places = (Place(folder, name) for folder, names in self._scratch.items() for name in names)
        return {self._workspace.path(place): place for place in places}

    async def make_way(
        self, names: Sequence[str], path: Sequence[Node], doomed: Sequence[Node]
    ) -> bool:
        if any(name in self._only_here(node.id) for node, name in zip(path, names, strict=False)):
            return False
        busy = {file.node.id for file in self.writing if file.is_dirty}
        busy |= {file.node.id for file in self.unsaved_files()}  # a hard link has a second name
        return not any(node.id in busy or self._only_here(node.id) for node in doomed)

    def _only_here(self, folder: str) -> set[str]:
        return {*self.unsaved_in(folder), *self.scratch_in(folder)}

    async def changed_by_path(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if (now := self._workspace.node(node.id)) is None:
                self.unlinked(node.id)
            for each in filter(None, (node, now)):
                if folder := self._folders.get(each.place.parent):
                    self.names_changed(folder.node.id)
                    self.outdated_at = max(self.outdated_at, folder.handed_out)
