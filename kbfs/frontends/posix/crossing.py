"""Renames between a base and its scratch. Call it with the base's lock held.

Such a rename is a copy, and then a removal. The source goes only when the target is whole, so a
failure leaves the bytes in one place or in both.
"""

import contextlib
import errno
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kbfs.frontends.posix.items import File, FileOrFolder, Folder
from kbfs.frontends.posix.names import Names
from kbfs.frontends.posix.scratch import Entries, Entry, Scratch
from kbfs.frontends.posix.table import Table
from kbfs.model.errors import Errno, KbfsError
from kbfs.model.names import check_depth, check_name, check_size, stays_inside
from kbfs.model.nodes import MODE_BITS, Kind, Node, Place, clamp_time, kind_of, new_id
from kbfs.run import Workspace
from kbfs.store.source import InMemory, LocalFile, blocks

# Is told of each thing that has been replaced by its copy on the other side.
OnLeft = Callable[[FileOrFolder | Entry], None]


class _Leaving(NamedTuple):
    """A name in scratch that is to be stored, or to stay local in a folder that is."""

    names: Entries
    name: str
    path: str  # the new one
    stays_local: bool

    @property
    def entry(self) -> Entry:
        return self.names[self.name]


class Crossing:
    """Says which side a new name is on, and moves things from one side to the other."""

    def __init__(
        self, workspace: Workspace, table: Table, names: Names, scratch: Scratch, on_left: OnLeft
    ) -> None:
        self._workspace = workspace
        self._table = table
        self._names = names
        self._scratch = scratch
        self._on_left = on_left
        self._vacated: set[tuple[str, Place]] = set()  # stored nodes, and ruled places they left

    async def is_scratch(self, place: Place, kind: Kind) -> bool:
        """Whether something new at this name stays local. The rules have no say over a name that is
        stored, or that continues. This call needs no lock."""
        workspace = self._workspace
        if place.name in self._table.scratch_in(place.parent):
            return True
        if not self.is_ruled(place, kind) or await self._table.lookup(place):
            return False
        left = workspace.left_behind(place)
        if left is None or left.is_folder != (kind == "folder"):
            return True
        return left.is_folder and workspace.node(left.id) is not None  # it was moved away

    def is_ruled(self, place: Place, kind: Kind) -> bool:
        """Whether the rules name a place, whatever is there."""
        return self._workspace.scratch.is_scratch(self._workspace.path(place), kind)

    def stays_stored(self, node: Node, old: Place, new: Place) -> bool:
        """Whether the rules have no say over a move within the base: it is from a place that they
        name too, or back to one where the node was stored. Every such move must be asked about."""
        if self.is_ruled(old, node.kind):
            self._vacated.add((node.id, old))
            return True
        return (node.id, new) in self._vacated

    # Into scratch

    async def move_in(self, place: Place, names: Entries, name: str) -> None:
        """Moves a document or a folder to a name in scratch, and journals its deletion."""
        self._workspace.check_scope(place)
        if name in names and names[name].children:
            raise Errno(errno.ENOTEMPTY)
        made: Entries = {}
        copied: list[tuple[Place, FileOrFolder, Entry]] = []
        removed = 0
        try:
            await self._copy_in(place, made, name, copied)
            for at, item, entry in reversed(copied):
                for each in list(local := self._table.scratch_in(item.node.id)):
                    self._scratch.rename(local, each, entry.children, each)
                    removed += 1
                await self._names.remove(at, is_folder=entry.is_folder)
                self._on_left(item)
                removed += 1
        finally:
            if removed:  # also if a deletion was refused, as `mv` between disks would leave it
                self._scratch.rename(made, name, names, name)
            elif made:
                self._scratch.discard(made, name)

    async def _copy_in(
        self,
        place: Place,
        names: Entries,
        name: str,
        copied: list[tuple[Place, FileOrFolder, Entry]],
    ) -> None:
        item = await self._table.require(place)
        if isinstance(item, File):
            entry = await self._copy_of(item)
        else:
            entry = self._scratch.make(stat.S_IFDIR | item.node.mode)
        self._scratch.link(names, name, entry)
        copied.append((place, item, entry))
        if isinstance(item, Folder):
            folder = item.node.id
            for each in {*await self._workspace.names(folder), *self._table.unsaved_in(folder)}:
                if each in self._table.scratch_in(folder):
                    raise Errno(errno.EBUSY)  # the run has never seen what its scratch hides
                await self._copy_in(Place(folder, each), entry.children, each, copied)

    async def _copy_of(self, file: File) -> Entry:
        if any(handle.writable for handle in file.handles):
            raise Errno(errno.EBUSY)  # its later writes would go nowhere
        node = file.node
        source = file.draft or self._workspace.contents.source(node.content)
        if node.kind == "symlink":
            return self._scratch.make(stat.S_IFLNK | 0o777, await source.read(0, source.size))
        entry = self._scratch.make(stat.S_IFREG | (node.mode if file.mode is None else file.mode))
        entry.links += 1  # or its bytes would go when it is closed
        try:
            with self._scratch.opened(entry):
                async for block in blocks(source):
                    self._scratch.write(entry, entry.size, block)
        finally:
            entry.links -= 1
        entry.mtime = node.mtime if file.mtime is None else file.mtime
        return entry

    # Out of scratch

    async def move_out(self, names: Entries, name: str, place: Place) -> None:
        """Stores what has a name in scratch. Whatever is scratch at its new path stays so."""
        self._workspace.check_scope(place)
        top = _Leaving(names, name, self._workspace.path(place), stays_local=False)
        leaving = [*self._with_all_below(top)]
        stored = [each.entry for each in leaving if not each.stays_local]
        for entry in stored:
            entry.is_leaving = True
        try:
            folders = await self._store(leaving, place)
        finally:
            for entry in stored:
                entry.is_leaving = False
        for each in reversed(leaving):
            if each.stays_local:
                local = self._table.scratch_in(folders[each.path.rpartition("/")[0]], adds=True)
                self._scratch.rename(each.names, each.name, local, each.name)
            else:
                self._on_left(each.entry)
                self._scratch.unlink(each.names, each.name)

    async def store_the_unruled(self) -> None:
        """Stores the scratch that the rules no longer name, since a folder above it has moved. What
        cannot be stored stays local, and the report names it."""
        for place in self._table.kept_local().values():
            local = self._table.scratch_in(place.parent)
            entry = local.get(place.name)
            if entry and not self.is_ruled(place, kind_of(entry.mode)):
                with contextlib.suppress(KbfsError):
                    if not await self._table.lookup(place) and place.name in local:
                        await self.move_out(local, place.name, place)

    def _with_all_below(self, top: _Leaving) -> Iterator[_Leaving]:
        """Raises before anything is stored, if a base cannot have some part of it."""
        yield top
        if top.stays_local:
            return
        entry, depth = top.entry, top.path.count("/")
        entry.check_stays()
        check_size(entry.size, self._workspace.max_size)
        if entry.writers:
            raise Errno(errno.EBUSY)  # its later writes would go nowhere
        if entry.is_folder:
            check_depth(depth + 1)
        elif not (stat.S_ISREG(entry.mode) or stays_inside(entry.target, depth)):
            raise Errno(errno.EPERM)
        for name, child in entry.children.items():
            path = f"{top.path}/{check_name(name)}"
            is_local = self._workspace.scratch.is_scratch(path, kind_of(child.mode))
            yield from self._with_all_below(_Leaving(entry.children, name, path, is_local))

    async def _store(self, leaving: list[_Leaving], top: Place) -> dict[str, str]:
        """Gives the id of each new folder by its path. After a failure, it removes what it made."""
        folders = {leaving[0].path.rpartition("/")[0]: top.parent}
        made: list[tuple[Place, bool]] = []
        try:
            for each in leaving:
                if each.stays_local:
                    continue
                above, _, name = each.path.rpartition("/")
                entry, place = each.entry, Place(folders[above], name)
                if entry.is_folder:
                    if place == top and await self._table.lookup(place):
                        await self._names.remove(place, is_folder=True)
                    folders[each.path] = (await self._names.mkdir(place, entry.mode)).node.id
                else:
                    await self._save(entry, place)
                made.append((place, entry.is_folder))
        except KbfsError:
            with contextlib.suppress(KbfsError):
                for place, is_folder in reversed(made):
                    await self._names.remove(place, is_folder=is_folder)
            raise
        return folders

    async def _save(self, entry: Entry, place: Place) -> None:
        mode, mtime = entry.mode & MODE_BITS, clamp_time(entry.mtime)
        node = Node(new_id(), *place, kind_of(entry.mode), mode=mode, mtime=mtime)
        if node.kind == "symlink":
            await self._names.save_from(InMemory(entry.target), node)
            return
        with self._scratch.opened(entry) as descriptor:
            await self._names.save_from(LocalFile(descriptor, entry.size), node)
