"""Compares a base's folder with the ledger: what was moved or deleted, and which files to read.

It walks the whole tree, or only the names that the watcher has heard of. Where a folder's stamps
add up as in the ledger, only its subfolders are visited. Folders are matched with their rows during
the walk, and files after it. Only then does a missing name count as deleted, since it may have
moved to a folder that came later. Scratch is passed over, so what was moved into it is missing.

An inode number alone proves no move, because a filesystem reuses those. The watcher must have seen
the rename, or the file have its old size and time, or the folder one of its old files.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator

import trio

from kbfs.frontends.copy import disk as disks, stamps
from kbfs.frontends.copy.census import Census
from kbfs.frontends.copy.disk import Disk
from kbfs.frontends.copy.ledger import Ledger, OnDisk
from kbfs.frontends.copy.tracker import Tracker
from kbfs.frontends.copy.watcher import Hints, Name, Watcher
from kbfs.model.errors import Errno
from kbfs.model.names import (
    SQLITE_HEADER,
    TOO_DEEP,
    check_depth,
    check_name,
    database_of,
    is_swap_file,
)
from kbfs.model.nodes import MODE_BITS, kind_of
from kbfs.text.scratch import ScratchRules

_YIELD_EVERY = 64  # folders listed before other tasks get to run


def _serves_sqlite(folder: int, name: str) -> bool:
    """Whether a file is the rollback journal or the shared memory of a database beside it."""
    if (database := database_of(name)) is None:
        return False
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with contextlib.suppress(OSError), open(os.open(database, flags, dir_fd=folder), "rb") as file:
        return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
    return False


class Listing:
    """One comparison of a base's folder with the ledger, and what it found."""

    def __init__(
        self,
        disk: Disk,
        ledger: Ledger,
        tracker: Tracker,
        watcher: Watcher | None,
        rules: ScratchRules,
        hints: Hints | None = None,
        *,
        census: Census | None = None,
    ) -> None:
        """Only a run's start has a `census`. Then each folder also gets its owner's rights back."""
        self.to_read: dict[Name, None] = {}  # files that may have been written
        self.temp_files: dict[Name, OnDisk] = {}  # the run's own documents, renamed over others
        self.new_modes: list[OnDisk] = []  # folders
        self.swap_files: list[tuple[str, ...]] = []
        self.scratch: set[Name] = set()  # which is neither entered nor watched
        self.examined: set[Name] = set()
        self.unnameable: dict[tuple[str, ...], str] = {}  # with the reason
        self.blocked: list[tuple[str, ...]] = []  # by the base's rules for names
        self.failed: dict[tuple[str, ...], str] = {}
        self.unreached: set[Name] = set()
        self.is_of_all = False
        self._disk = disk
        self._ledger = ledger
        self._tracker = tracker
        self._watcher = watcher
        self._rules = rules
        self._hints = hints or Hints()
        self._census = census
        self._absent: list[OnDisk] = []
        self._files: list[tuple[Name, os.stat_result]] = []
        self._listed: set[int] = set()
        for name in self._hints.deleted:  # whatever has its inode number now is something else
            if item := ledger.child(*name):
                ledger.put(item._replace(inode=0))
        self._hints.deleted.clear()

    async def of_all(self, top: OnDisk, *, trusts_absence: bool = True) -> None:
        self.is_of_all = True
        with self._noting((top.name,)):
            await self._descend(self._disk.root, top, (top.name,))
        self._conclude(trusts_absence)

    async def of_hints(self, top: OnDisk) -> None:
        by_folder: dict[int, list[str]] = {}
        for key, name in self._hints.names:
            by_folder.setdefault(key, []).append(name)
        # From the top down, since a folder that was moved is found through its new parent.
        folders = [f for f in map(self._ledger.find, by_folder) if f and f.top == top.key]
        for key in sorted((f.id for f in folders if f.here), key=self._depth):
            folder = self._ledger.get(key)
            if key in self._listed or not folder.here:
                continue
            path = self._ledger.names(folder)
            try:
                with self._disk.folder(path) as descriptor:
                    if stamps.inode(os.fstat(descriptor)) != folder.inode:
                        raise FileNotFoundError
                    await self._examine(descriptor, folder, path, by_folder[key])
            except OSError:
                self.unreached.update((key, name) for name in by_folder[key])
        self._conclude(True)

    def _depth(self, key: int) -> int:
        return len(self._ledger.names(self._ledger.get(key)))

    @contextlib.contextmanager
    def _noting(self, path: tuple[str, ...]) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failed[path] = f"it cannot be listed ({error.strerror})"

    async def _descend(self, above: int, folder: OnDisk, path: tuple[str, ...]) -> None:
        self._listed.add(folder.id)
        if len(self._listed) % _YIELD_EVERY == 0:
            await trio.lowlevel.checkpoint()
        with disks.opened(above, folder.name) as descriptor:
            if self._watcher:
                self._watcher.watch(descriptor, folder.id)
            known = self._ledger.summary(folder.id)
            try:
                found = (self._census and self._census.of(descriptor)) or stamps.summary(descriptor)
            except (OSError, UnicodeError):
                found = None
            names = known.folders
            if found != known:
                names.update(os.listdir(descriptor))
                names.update(each.name for each in self._ledger.children(folder.id))
            await self._examine(descriptor, folder, path, names)

    async def _examine(
        self, descriptor: int, folder: OnDisk, path: tuple[str, ...], names: Iterable[str]
    ) -> None:
        folders = []
        for name in sorted(names):
            with self._noting((*path, name)):
                found = disks.look(descriptor, name)
                if not self._is_nameable(path, name, found):
                    continue
                item = self._ledger.child(folder.id, name)
                self.examined.add((folder.id, name))
                if found is None:
                    self._absent += [item] if item else []
                elif self._is_scratch(descriptor, folder, (*path, name), item, found):
                    self._absent += [item] if item else []
                    self.scratch.add((folder.id, name))
                elif item is None and not self._tracker.may_name(folder, name):
                    self.blocked.append((*path, name))
                elif stat.S_ISDIR(found.st_mode):
                    folders.append((item is not None, name, found))
                elif item is None and (is_swap_file(name) or _serves_sqlite(descriptor, name)):
                    self.swap_files.append((*path, name))
                elif item is None or item.stamp != stamps.stamp(name, found):
                    self._files.append(((folder.id, name), found))
        # New names first: after `mv d old; mkdir d`, it is `old` that was d.
        for _, name, found in sorted(folders, key=lambda each: each[0]):
            with self._noting((*path, name)):
                if self._census:
                    self._disk.unlock(descriptor, name, found)
                try:
                    item = self._identify_folder(descriptor, folder, name, found)
                except Errno as error:
                    is_deep = error.errno == errno.ENAMETOOLONG
                    self.unnameable[(*path, name)] = TOO_DEEP if is_deep else "it cannot move there"
                    continue
                await self._descend(descriptor, item, (*path, name))

    def _is_scratch(
        self,
        above: int,
        folder: OnDisk,
        path: tuple[str, ...],
        item: OnDisk | None,
        found: os.stat_result,
    ) -> bool:
        """Whether the rules keep a name local. They have no say over one that is stored or that
        continues, nor over a stored thing that has come here from another such path, or back."""
        kind, name = kind_of(found.st_mode), path[-1]
        if item and item.is_folder == (kind == "folder"):
            return False
        if not self._rules.is_scratch("/".join(path[1:]), kind):
            return False
        left = self._tracker.left_behind(folder, name)
        if left and left.is_folder == (kind == "folder") and not (left.is_folder and left.here):
            return False
        return not any(
            (
                self._tracker.was_at(each, folder, name)
                or self._rules.is_scratch("/".join(self._ledger.names(each)[1:]), each.kind)
            )
            and self._may_have_moved_here(above, (folder.id, name), each, found)
            for each in self._sources(folder, name, found)
        )

    def _may_have_moved_here(
        self, above: int, name: Name, item: OnDisk, found: os.stat_result
    ) -> bool:
        """A file may have been edited on its way, so it is enough that its old name is free. If
        only its inode was reused, a generated file is stored, and nothing is lost."""
        if item.is_folder:
            return self._has_moved_here(above, name, item)
        return item.looks_like(found) or not self._disk.look(self._ledger.names(item))

    def _is_nameable(self, path: tuple[str, ...], name: str, found: os.stat_result | None) -> bool:
        try:
            check_name(name)
        except Errno:
            if found:
                self.unnameable[(*path, name)] = "its name is not valid UTF-8, or is too long"
            return False
        return True

    def _identify_folder(
        self, above: int, folder: OnDisk, name: str, found: os.stat_result
    ) -> OnDisk:
        tracker, item = self._tracker, self._ledger.child(folder.id, name)
        if not (item and item.is_folder and item.inode == stamps.inode(found)):
            moved = [
                e
                for e in self._sources(folder, name, found)
                if self._has_moved_here(above, (folder.id, name), e)
            ]
            left = tracker.left_behind(folder, name)
            if moved:
                item = tracker.move(moved[0], folder, name)
            elif left and left.is_folder and not left.here and not (item and item.is_folder):
                item = tracker.move(left, folder, name)
            elif not (item and item.is_folder):
                check_depth(len(self._ledger.names(folder)))
                if item:
                    tracker.remove(item)
                item = tracker.add_folder(folder, name, found)
        assert item
        if (item.inode, item.mode) != (stamps.inode(found), found.st_mode & MODE_BITS):
            has_new_mode = item.mode != found.st_mode & MODE_BITS
            item = self._ledger.put(item.stamped(found)._replace(doubted=True))
            self.new_modes += [item] * has_new_mode
        return item

    def _sources(self, folder: OnDisk, name: str, found: os.stat_result) -> list[OnDisk]:
        """Returns the rows that had this inode and have left their names: it may be one of
        those."""
        return [
            each
            for each in self._ledger.with_inode(folder.top, stamps.inode(found))
            if each.is_folder == stat.S_ISDIR(found.st_mode)
            and each.parent is not None
            and not (each.here and (each.parent, each.name) == (folder.key, name))
            and self._has_left(each)
        ]

    def _has_left(self, item: OnDisk) -> bool:
        if not item.here:
            return self._tracker.can_return(item)
        now = self._disk.look(self._ledger.names(item))
        return now is None or stamps.inode(now) != item.inode

    def _has_moved_here(self, above: int, name: Name, folder: OnDisk) -> bool:
        """Whether the folder now at `name` is this row's folder, moved there."""
        # A folder that this walk has entered is still in its place, and may be above this name.
        if folder.here and folder.key in self._listed:
            return False
        is_told = (folder.parent, folder.name) in self._hints.sources.get(name, ())
        return is_told or self._has_a_file_of(above, name[1], folder)

    def _has_a_file_of(self, above: int, name: str, folder: OnDisk) -> bool:
        with disks.opened(above, name) as descriptor:
            for child in self._ledger.some_once_in(folder.id):
                found = disks.look(descriptor, child.name)
                if not found or stamps.inode(found) != child.inode:
                    continue
                if child.is_folder and stat.S_ISDIR(found.st_mode):
                    if self._has_a_file_of(descriptor, child.name, child):
                        return True
                elif child.looks_like(found):
                    return True
        return False

    def _conclude(self, trusts_absence: bool) -> None:
        for name, found in self._files:
            folder = self._ledger.get(name[0])
            with self._noting((*self._ledger.names(folder), name[1])):
                if folder.here:
                    self._identify_file(folder, name[1], found)
        for was in self._absent if trusts_absence else ():
            item = self._ledger.get(was.key)
            if item.here and (item.parent, item.name) == (was.parent, was.name):
                self._tracker.remove(item)
        for name in list(self.to_read):
            self._continue(name)

    def _identify_file(self, folder: OnDisk, name: str, found: os.stat_result) -> None:
        self.to_read[folder.id, name] = None
        item = self._ledger.child(folder.id, name)
        if item and item.is_folder:
            self._tracker.remove(item)
        elif item and item.inode == stamps.inode(found):
            return
        sources = [
            each
            for each in self._sources(folder, name, found)
            # A folder that is too new to be watched does not tell what was moved into it.
            if each.looks_like(found)
            or (each.name == name and (each.parent, name) in self._hints.renamed)
        ]
        # The watcher also knows of one that was changed, or replaced by a save, on its way.
        for was in self._hints.sources.get((folder.id, name), ()):
            each = self._ledger.child(*was) if was != (folder.id, name) else None
            if each and each.top == folder.top and not each.is_folder and self._has_left(each):
                sources.append(each)
        if not sources:
            return
        replaced = self._ledger.child(folder.id, name) or self._tracker.left_behind(folder, name)
        is_save = replaced and not replaced.is_folder and replaced.key != sources[0].key
        if is_save and self._tracker.is_own(sources[0].node):
            self.temp_files[folder.id, name] = sources[0]
        else:
            self._tracker.move(sources[0], folder, name)

    def _continue(self, name: Name) -> None:
        """Lets a file at a name that the run has freed continue that name's document. If the
        document had been moved away, the moved file becomes a new one."""
        folder = self._ledger.get(name[0])
        left = self._tracker.left_behind(folder, name[1])
        if folder.here and left and not left.is_folder and not self._ledger.child(*name):
            self._tracker.move(left, folder, name[1])
            if left.here and left.parent is not None:
                self.to_read[left.parent, left.name] = None
                self._continue((left.parent, left.name))
