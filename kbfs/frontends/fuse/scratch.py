"""Serves the kernel's requests for scratch, and passes all others on to `Operations`.

A request is for scratch if its inode is, or if it names something in a stored folder that is kept
local or is to be. `_side` decides that.

After a rename from one side to the other, the kernel has the old inode under the new name. That
inode then answers ESTALE, so the kernel looks the name up again and finds the copy.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import pyfuse3
from pyfuse3 import EntryAttributes, FileInfo, RequestContext

from kbfs.frontends.fuse.attributes import TYPES
from kbfs.frontends.fuse.operations import Operations, guarded
from kbfs.frontends.fuse.scratch_inodes import NUMBERS, ScratchInodes
from kbfs.frontends.posix.files import writes
from kbfs.frontends.posix.items import FileOrFolder, Folder
from kbfs.frontends.posix.scratch import Entries, Entry, Scratch, now
from kbfs.model.errors import Errno
from kbfs.model.names import NAME_MAX, decode_name
from kbfs.model.nodes import Place, kind_of
from kbfs.run import LiveRun

# A listing gives scratch first, at positions from here on, and then the rest from position 0.
_SCRATCH_POSITIONS = 1 << 30


class _Name(NamedTuple):
    """A name in scratch, which may be free."""

    names: Entries
    name: str
    changed: Callable[[], None]  # moves its folder's time

    @property
    def entry(self) -> Entry:
        if entry := self.names.get(self.name):
            return entry
        raise Errno(errno.ENOENT)


def _decoded(name: bytes) -> str:
    if len(name) > NAME_MAX:
        raise Errno(errno.ENAMETOOLONG)
    return name.decode(errors="surrogateescape")


class WithScratch(Operations):
    """The handlers that pyfuse3 calls."""

    def __init__(self, run: LiveRun, uid: int, gid: int) -> None:
        super().__init__(run, uid, gid)
        self.scratch = Scratch()
        self._entries = ScratchInodes(uid, gid)
        self._crossings = {
            base: base.crossing(self.scratch, self._on_left) for base in self.bases.values()
        }
        self._open_entries: dict[int, tuple[Entry, bool]] = {}  # and whether it may write
        self._scratch_listings: dict[int, tuple[int, list[str]]] = {}  # the inode, and its names

    def _on_left(self, item: FileOrFolder | Entry) -> None:
        if isinstance(item, Entry):
            self._entries.left(item)
        elif inode := self._inodes.find(item):
            inode.has_left = True
            with contextlib.suppress(OSError):
                pyfuse3.invalidate_inode(inode.number, attr_only=True)

    # Which side a name is on

    def _scratch_in(self, inode: int) -> Entries:
        if inode in NUMBERS:
            return self._entries[inode].children
        found = self._inodes.get(inode)
        return found.base.table.scratch_in(found.item.node.id) if found else {}

    async def _side(self, parent: int, name: bytes, mode: int | None = None) -> _Name | None:
        """The name in scratch that a change is for, or None if it is for the base. With the `mode`
        of what is to go there, the name may be free."""
        if parent in NUMBERS:
            folder = self._entries[parent]
            folder.check_stays()
            return _Name(folder.children, _decoded(name), folder.touch)
        (base, above), text = self._folder(parent), decode_name(name)
        place, crossing = Place(above.node.id, text), self._crossings[base]
        if text not in base.table.scratch_in(place.parent):
            if mode is None or not await crossing.is_scratch(place, kind_of(mode)):
                return None
            base.check_room_for_scratch(place)
        names = base.table.scratch_in(above.node.id, adds=True)
        return _Name(names, text, partial(base.table.names_changed, above.node.id))

    def _add(self, at: _Name, entry: Entry) -> EntryAttributes:
        if at.name in at.names:
            raise Errno(errno.EEXIST)
        self.scratch.link(at.names, at.name, entry)
        at.changed()
        return self._entries.hand_out(entry)

    # Names and attributes

    @guarded
    async def lookup(self, parent_inode: int, name: bytes, ctx: RequestContext) -> EntryAttributes:
        if (names := self._scratch_in(parent_inode)) and (entry := names.get(_decoded(name))):
            if parent_inode not in NUMBERS:
                self._folder(parent_inode)[0].workspace.check_link()
            return self._entries.hand_out(entry)
        if parent_inode in NUMBERS:
            raise Errno(errno.ENAMETOOLONG if len(name) > NAME_MAX else errno.ENOENT)
        return await super().lookup(parent_inode, name, ctx)

    async def forget(self, inode_list: Sequence[tuple[int, int]]) -> None:
        for number, lookups in inode_list:
            if number in NUMBERS:
                self._entries.forget(number, lookups)
        await super().forget(inode_list)

    @guarded
    async def getattr(self, inode: int, ctx: RequestContext) -> EntryAttributes:
        if inode not in NUMBERS:
            return await super().getattr(inode, ctx)
        self._entries.even_if_left(inode)
        return self._entries.attributes(inode)

    @guarded
    async def setattr(
        self,
        inode: int,
        attr: EntryAttributes,
        fields: pyfuse3.SetattrFields,
        fh: int | None,
        ctx: RequestContext,
    ) -> EntryAttributes:
        if inode not in NUMBERS:
            return await super().setattr(inode, attr, fields, fh, ctx)
        entry = self._entries[inode]
        entry.check_stays()
        if fields.update_size:
            self.scratch.truncate(entry, attr.st_size)
        if fields.update_mode:
            entry.mode = stat.S_IFMT(entry.mode) | stat.S_IMODE(attr.st_mode)
        entry.uid = attr.st_uid if fields.update_uid else entry.uid
        entry.gid = attr.st_gid if fields.update_gid else entry.gid
        entry.atime = attr.st_atime_ns if fields.update_atime else entry.atime
        entry.mtime = attr.st_mtime_ns if fields.update_mtime else entry.mtime
        entry.ctime = now()
        return self._entries.attributes(inode)

    @guarded
    async def readlink(self, inode: int, ctx: RequestContext) -> bytes:
        if inode in NUMBERS:
            return self._entries[inode].target
        return await super().readlink(inode, ctx)

    # Listing

    @guarded
    async def opendir(self, inode: int, ctx: RequestContext) -> int:
        names = [*self._scratch_in(inode)]
        number = next(self._numbers) if inode in NUMBERS else await super().opendir(inode, ctx)
        self._scratch_listings[number] = inode, names
        return number

    @guarded
    async def readdir(self, fh: int, start_id: int, token: pyfuse3.ReaddirToken) -> None:
        if start_id == 0 or start_id >= _SCRATCH_POSITIONS:
            if self._list_scratch(fh, max(start_id - _SCRATCH_POSITIONS, 0), token):
                return
            start_id = 0
        if (inode := self._scratch_listings[fh][0]) not in NUMBERS:
            await super().readdir(fh, start_id, token)
            return
        for position, dots in enumerate((b".", b"..")[start_id:], start_id):
            pyfuse3.readdir_reply(token, dots, self._entries.attributes(inode), position + 1)

    def _list_scratch(self, fh: int, start: int, token: pyfuse3.ReaddirToken) -> bool:
        """Says whether there was anything left to list."""
        inode, names = self._scratch_listings[fh]
        entries, is_any = self._scratch_in(inode), False
        if start == 0:  # as after rewinddir
            names[:] = entries
        for position in range(start, len(names)):
            if entry := entries.get(names[position]):
                name, is_any = names[position].encode(errors="surrogateescape"), True
                made = self._entries.hand_out(entry)
                if not pyfuse3.readdir_reply(token, name, made, _SCRATCH_POSITIONS + position + 1):
                    self._entries.forget(made.st_ino, 1)
                    break
        return is_any

    async def _names(self, inode: int) -> list[str]:
        """Leaves out what others have stored under a name that is scratch in this run."""
        names, local = await super()._names(inode), self._scratch_in(inode)
        return [name for name in names if name not in local] if local else names

    async def releasedir(self, fh: int) -> None:
        if self._scratch_listings.pop(fh)[0] not in NUMBERS:
            await super().releasedir(fh)

    async def fsyncdir(self, fh: int, datasync: bool) -> None:
        if self._scratch_listings[fh][0] not in NUMBERS:
            await super().fsyncdir(fh, datasync)

    # Files. `Operations` does nothing to flush or sync these, as they end with the run.

    async def open(self, inode: int, flags: int, ctx: RequestContext) -> FileInfo:
        if inode in NUMBERS:
            return await self._open_in_scratch(inode, flags)
        return await super().open(inode, flags, ctx)

    @guarded
    async def _open_in_scratch(self, inode: int, flags: int) -> FileInfo:
        return self._opened_entry(self._entries[inode], flags)

    def _opened_entry(self, entry: Entry, flags: int) -> FileInfo:
        if writes(flags):
            entry.check_stays()
        if flags & os.O_TRUNC:
            self.scratch.truncate(entry, 0)
        self.scratch.open(entry, writes=writes(flags))
        number = next(self._numbers)
        self._open_entries[number] = entry, writes(flags)
        return FileInfo(number)

    @guarded
    async def create(
        self, parent_inode: int, name: bytes, mode: int, flags: int, ctx: RequestContext
    ) -> tuple[FileInfo, EntryAttributes]:
        if (at := await self._side(parent_inode, name, mode)) is None:
            return await super().create(parent_inode, name, mode, flags, ctx)
        entry = self.scratch.make(mode)
        return self._opened_entry(entry, flags), self._add(at, entry)

    @guarded
    async def read(self, fh: int, off: int, size: int) -> bytes:
        if opened := self._open_entries.get(fh):
            return self.scratch.read(opened[0], off, size)
        return await super().read(fh, off, size)

    @guarded
    async def write(self, fh: int, off: int, buf: bytes) -> int:
        if opened := self._open_entries.get(fh):
            self.scratch.write(opened[0], off, buf)
            return len(buf)
        return await super().write(fh, off, buf)

    async def release(self, fh: int) -> None:
        if opened := self._open_entries.pop(fh, None):
            with contextlib.suppress(OSError):  # an error here would end the mount
                self.scratch.close(opened[0], writes=opened[1])
        else:
            await super().release(fh)

    # The tree

    @guarded
    async def mknod(
        self, parent_inode: int, name: bytes, mode: int, rdev: int, ctx: RequestContext
    ) -> EntryAttributes:
        if (at := await self._side(parent_inode, name, mode)) is None:
            return await super().mknod(parent_inode, name, mode, rdev, ctx)
        if stat.S_ISCHR(mode) or stat.S_ISBLK(mode):
            raise Errno(errno.EPERM)
        return self._add(at, self.scratch.make(mode))

    @guarded
    async def link(
        self, inode: int, new_parent_inode: int, new_name: bytes, ctx: RequestContext
    ) -> EntryAttributes:
        entry = self._entries[inode] if inode in NUMBERS else None
        at = await self._side(new_parent_inode, new_name, entry.mode if entry else stat.S_IFREG)
        if entry and at:
            return self._add(at, entry)
        if entry or at:
            raise Errno(errno.EXDEV)
        return await super().link(inode, new_parent_inode, new_name, ctx)

    @guarded
    async def symlink(
        self, parent_inode: int, name: bytes, target: bytes, ctx: RequestContext
    ) -> EntryAttributes:
        if at := await self._side(parent_inode, name, stat.S_IFLNK):
            return self._add(at, self.scratch.make(stat.S_IFLNK | 0o777, target))
        return await super().symlink(parent_inode, name, target, ctx)

    @guarded
    async def mkdir(
        self, parent_inode: int, name: bytes, mode: int, ctx: RequestContext
    ) -> EntryAttributes:
        if at := await self._side(parent_inode, name, stat.S_IFDIR):
            return self._add(at, self.scratch.make(stat.S_IFDIR | stat.S_IMODE(mode)))
        return await super().mkdir(parent_inode, name, mode, ctx)

    @guarded
    async def unlink(self, parent_inode: int, name: bytes, ctx: RequestContext) -> None:
        if not await self._remove(parent_inode, name):
            await super().unlink(parent_inode, name, ctx)

    @guarded
    async def rmdir(self, parent_inode: int, name: bytes, ctx: RequestContext) -> None:
        if not await self._remove(parent_inode, name):
            await super().rmdir(parent_inode, name, ctx)

    async def _remove(self, parent: int, name: bytes) -> bool:
        if at := await self._side(parent, name):
            at.entry.check_stays()
            self.scratch.unlink(at.names, at.name)
            at.changed()
        return at is not None

    @guarded
    async def rename(
        self,
        parent_inode_old: int,
        name_old: bytes,
        parent_inode_new: int,
        name_new: bytes,
        flags: int,
        ctx: RequestContext,
    ) -> None:
        call = parent_inode_old, name_old, parent_inode_new, name_new
        if old := await self._side(parent_inode_old, name_old):
            new = await self._side(parent_inode_new, name_new, old.entry.mode)
        else:
            new = await self._scratch_for_stored(*call)
        if old and new:
            self._rename_within(old, new, flags)
        elif old or new:
            if flags & ~pyfuse3.RENAME_NOREPLACE:
                raise Errno(errno.EINVAL)
            with self._refused_once(("crossing", *call)):
                await self._cross(old, new, *call, replace=not flags)
        else:
            await super().rename(*call, flags, ctx)
            await self._after_rename(parent_inode_new, name_new)
        for each in filter(None, (old, new)):
            each.changed()

    def _rename_within(self, old: _Name, new: _Name, flags: int) -> None:
        old.entry.check_stays()
        if replaced := new.names.get(new.name):
            replaced.check_stays()
        if flags == pyfuse3.RENAME_EXCHANGE:
            old.names[old.name], new.names[new.name] = new.entry, old.entry
        elif flags & ~pyfuse3.RENAME_NOREPLACE:
            raise Errno(errno.EINVAL)
        else:
            self.scratch.rename(old.names, old.name, new.names, new.name)

    async def _scratch_for_stored(
        self, parent: int, name: bytes, new_parent: int, new_name: bytes
    ) -> _Name | None:
        """The name in scratch that something stored is being moved to, if any."""
        base, folder = self._folder(parent)
        place = Place(folder.node.id, decode_name(name))
        node = (await base.table.require(place)).node
        if new_parent not in NUMBERS:
            new = Place(self._folder(new_parent)[1].node.id, decode_name(new_name))
            if self._crossings[base].stays_stored(node, place, new):
                replaced = self._scratch_in(new_parent).get(new.name)
                if replaced and replaced.children:
                    raise Errno(errno.ENOTEMPTY)
                return None
        return await self._side(new_parent, new_name, TYPES[node.kind])

    async def _after_rename(self, parent: int, name: bytes) -> None:
        """Brings scratch into line with a rename within a base."""
        await self._remove(parent, name)  # if that was the name of scratch, it has been replaced
        base, folder = self._folder(parent)
        is_folder = isinstance(base.table.peek(Place(folder.node.id, decode_name(name))), Folder)
        if is_folder and base.table.has_scratch:
            async with base.workspace.lock:
                await self._crossings[base].store_the_unruled()

    async def _cross(
        self,
        old: _Name | None,
        new: _Name | None,
        parent: int,
        name: bytes,
        new_parent: int,
        new_name: bytes,
        *,
        replace: bool,
    ) -> None:
        base, folder = self._folder(new_parent if old else parent)
        async with base.changing():
            place = Place(folder.node.id, decode_name(new_name if old else name))
            if old:
                if not replace and await base.table.lookup(place):
                    raise Errno(errno.EEXIST)
                await self._crossings[base].move_out(old.names, old.name, place)
            elif new:
                await self._crossings[base].move_in(place, new.names, new.name)
