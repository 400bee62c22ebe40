"""Translates the kernel's requests into a run's calls, and its errors into errno.

An inode's number says who serves it: the root lists the bases, the other numbers below
`inodes.FIRST` are `.kbfs/`, and the rest are folders and files of a `MountedBase`.

ESTALE has two uses. It reports a refused save. It also redirects: when a call by path reaches an
inode that its name no longer shows, ESTALE makes the kernel look the name up again and repeat the
call once. The kernel repeats a refused call too, so `Repeats` recognises the second try.
"""

import contextlib
import errno
import functools
import itertools
import logging
import os
import stat
from collections.abc import Callable, Coroutine, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import pyfuse3
from pyfuse3 import ROOT_INODE, EntryAttributes, FileInfo, FUSEError, RequestContext

from kbfs.frontends.fuse import attributes, inodes
from kbfs.frontends.fuse.control import MountControl
from kbfs.frontends.fuse.forgetting import Forgetting
from kbfs.frontends.fuse.repeats import Repeats
from kbfs.frontends.posix.base import MountedBase
from kbfs.frontends.posix.files import writes
from kbfs.frontends.posix.items import File, FileOrFolder, Folder, Handle
from kbfs.model.errors import Errno, KbfsError, Refused, Superseded
from kbfs.model.names import CONTROL_FOLDER, decode_name
from kbfs.model.nodes import Place, clamp_time
from kbfs.run import LiveRun
from kbfs.store.source import Source

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_WRITING = os.O_ACCMODE | os.O_TRUNC
_DOTS = (b".", b"..")


def guarded(handler: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Turns a handler's errors into FUSEError, since pyfuse3 ends the mount on any other."""

    @functools.wraps(handler)
    async def handle(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await handler(*args, **kwargs)
        except FUSEError:
            raise
        except KbfsError as error:
            if error.errno == errno.EIO:
                log.warning("%s failed: %s", handler.__name__, error)
            raise FUSEError(error.errno) from None
        except Exception as error:
            log.exception("%s failed unexpectedly", handler.__name__)
            full = isinstance(error, OSError) and error.errno == errno.ENOSPC
            raise FUSEError(errno.ENOSPC if full else errno.EIO) from None

    return handle


# A scan opens, flushes and releases every file, so those handlers skip the guard where they can.
_flush, _release = guarded(MountedBase.flush), guarded(MountedBase.release)


@dataclass
class _OpenFolder:
    """An open folder. It keeps its names as of opendir, so deletions do not shift positions."""

    inode: int
    names: list[str]
    was_read: bool = False


class Operations(pyfuse3.Operations):
    """The handlers for all but scratch, which `scratch.WithScratch` adds."""

    supports_dot_lookup = False

    def __init__(self, run: LiveRun, uid: int, gid: int) -> None:
        super().__init__()
        self._run = run
        self.bases = {name: MountedBase(each, self._on_retire) for name, each in run.bases.items()}
        self.is_mounted = True
        self._inodes = inodes.Inodes()
        self._forgetting = Forgetting(self._inodes)
        self._attributes = attributes.Attributes(uid, gid)
        self._control = MountControl(run, self.bases, ROOT_INODE + 1)
        self._repeats = Repeats()
        self._numbers = itertools.count(1)
        self._handles: dict[int, tuple[MountedBase, Handle]] = {}
        self._control_handles: dict[int, Source] = {}  # each with its text as of the open
        self._listings: dict[int, _OpenFolder] = {}

    def _on_retire(self, file: File) -> None:
        """Makes the kernel's next `stat` reach `getattr`. This call takes no lock."""
        if self.is_mounted and (inode := self._inodes.find(file)):
            with contextlib.suppress(OSError):
                pyfuse3.invalidate_inode(inode.number, attr_only=True)

    # Names and attributes

    @guarded
    async def lookup(self, parent_inode: int, name: bytes, ctx: RequestContext) -> EntryAttributes:
        text = decode_name(name)
        if parent_inode >= inodes.FIRST:
            base, folder = self._folder(parent_inode)
            self._forgetting.used(base, folder)
            return self._entry(base, await base.lookup(folder, text))
        if parent_inode != ROOT_INODE:
            node = await self._control.child(self._control[parent_inode], text)
        elif linked := self.bases.get(text):
            await self._run.look()
            linked.workspace.check_link()
            return self._entry(linked, linked.root)
        else:
            node = self._control.root if text == CONTROL_FOLDER else None
        if node is None:
            raise Errno(errno.ENOENT)
        return await self._attributes.of_control(node)

    async def forget(self, inode_list: Sequence[tuple[int, int]]) -> None:
        for number, lookups in inode_list:
            if (gone := self._inodes.forget(number, lookups)) and isinstance(gone.item, Folder):
                self._forgetting.forget(gone.base, gone.item)

    @guarded
    async def getattr(self, inode: int, ctx: RequestContext) -> EntryAttributes:
        if inode == ROOT_INODE:
            return self._attributes.of_root()
        if inode < inodes.FIRST:
            return await self._attributes.of_control(self._control[inode])
        found = self._inodes[inode]
        if found.has_left and not (isinstance(found.item, File) and found.item.handles):
            raise Superseded
        self._redirect_if_retired(found.item)
        await found.base.refresh(found.item)
        return self._attributes.of(found)

    @guarded
    async def setattr(
        self,
        inode: int,
        attr: EntryAttributes,
        fields: pyfuse3.SetattrFields,
        fh: int | None,
        ctx: RequestContext,
    ) -> EntryAttributes:
        if ROOT_INODE < inode < inodes.FIRST and self._control[inode].writable:
            return await self._attributes.of_control(self._control[inode])
        base, item = self._item(inode)
        if fh is None:
            self._redirect_if_retired(item)
        if fields.update_size:
            if not isinstance(item, File):
                raise Errno(errno.EISDIR)
            if fh is None:
                with self._refused_once(("truncate", item.node.place)):
                    await base.truncate(item, attr.st_size)
            else:
                await base.truncate(item, attr.st_size, self._handles[fh][1])
        # The owner and the access time are not stored; `cp -p` and `tar x` set them regardless.
        mode = attr.st_mode if fields.update_mode else None
        sets_time = fields.update_mtime and not fields.update_size
        mtime = clamp_time(attr.st_mtime_ns) if sets_time else None
        if mode is not None or mtime is not None:
            await base.set_attributes(item, mode, mtime)
        return self._attributes.of(self._inodes[inode])

    @guarded
    async def readlink(self, inode: int, ctx: RequestContext) -> bytes:
        base, file = self._file(inode)
        self._redirect_if_retired(file)
        return await base.readlink(file)

    @guarded
    async def statfs(self, ctx: RequestContext) -> pyfuse3.StatvfsData:
        return attributes.statfs()

    # Listing

    @guarded
    async def opendir(self, inode: int, ctx: RequestContext) -> int:
        listing = _OpenFolder(inode, await self._names(inode))
        number = next(self._numbers)
        self._listings[number] = listing
        self._forgetting.listings[inode] += 1
        return number

    @guarded
    async def readdir(self, fh: int, start_id: int, token: pyfuse3.ReaddirToken) -> None:
        listing = self._listings[fh]
        await self._run.look()  # the kernel will trust each name anew
        if start_id == 0 and listing.was_read:  # rewinddir
            listing.names = await self._names(listing.inode)
        listing.was_read = True
        for position in range(start_id, len(_DOTS)):
            made = self._attributes.of_root()
            made.st_ino = self._above(listing.inode) if position else listing.inode
            if not pyfuse3.readdir_reply(token, _DOTS[position], made, position + 1):
                return
        start = max(start_id, len(_DOTS))
        names = map(listing.names.__getitem__, range(start - len(_DOTS), len(listing.names)))
        if listing.inode >= inodes.FIRST:
            base, folder = self._folder(listing.inode)
            self._forgetting.used(base, folder)
            base.table.handed_out(folder.node.id)
            for position, (name, item) in enumerate(
                base.table.peek_all(folder.node.id, names), start
            ):
                # A name that has gone since opendir has no item.
                if item and not self._list(token, name, self._inodes.of(base, item), position):
                    return
            return
        for position, name in enumerate(names, start):
            if listing.inode == ROOT_INODE:
                base = self.bases[name]
                fits = self._list(token, name, self._inodes.of(base, base.root), position)
            else:
                node = await self._control.child(self._control[listing.inode], name)
                assert node
                made = self._attributes.of_unsized(node)
                fits = pyfuse3.readdir_reply(token, name.encode(), made, position + 1)
            if not fits:
                return

    @guarded
    async def releasedir(self, fh: int) -> None:
        inode = self._listings.pop(fh).inode
        self._forgetting.listings[inode] -= 1

    @guarded
    async def fsyncdir(self, fh: int, datasync: bool) -> None:
        inode = self._listings[fh].inode
        if inode >= inodes.FIRST:
            await self._inodes[inode].base.fsync(None)

    async def _names(self, inode: int) -> list[str]:
        if inode == ROOT_INODE:
            await self._run.look()
            return [name for name, base in self.bases.items() if base.workspace.linked]
        if inode < inodes.FIRST:
            return list(await self._control.children(self._control[inode]))
        base, folder = self._folder(inode)
        return await base.names(folder)

    def _list(
        self, token: pyfuse3.ReaddirToken, name: str, inode: inodes.Inode, position: int
    ) -> bool:
        if pyfuse3.readdir_reply(
            token, name.encode(), self._attributes.of_reused(inode), position + 1
        ):
            inode.lookups += 1
            return True
        self._inodes.forget(inode.number, 0)
        return False

    def _above(self, inode: int) -> int:
        if inode < inodes.FIRST:
            return ROOT_INODE
        base, folder = self._folder(inode)
        parent = base.table.folder_above(folder)
        return self._inodes.of(base, parent).number if parent else ROOT_INODE

    # Files

    async def open(self, inode: int, flags: int, ctx: RequestContext) -> FileInfo:
        found = None if flags & _WRITING else self._inodes.get(inode)
        if found and (handle := found.base.open_fast(found.item)):
            if self._repeats:
                self._is_redirected(found.item.node.place, flags)
            return self._opened(found.base, handle)
        return await self._open(inode, flags)

    @guarded
    async def _open(self, inode: int, flags: int) -> FileInfo:
        if inode < inodes.FIRST:
            node = self._control[inode]
            if node.load is None or (writes(flags) and not node.writable):
                raise Errno(errno.EPERM)
            number = next(self._numbers)
            self._control_handles[number] = await node.load()
            return FileInfo(number, direct_io=True, keep_cache=False)
        base, file = self._file(inode)
        may_redirect = not self._is_redirected(file.node.place, flags)
        try:
            return self._opened(base, await base.open(file, flags, may_redirect=may_redirect))
        except Superseded:
            self._repeats.expect(("open", file.node.place, writes(flags)))
            raise

    @guarded
    async def create(
        self, parent_inode: int, name: bytes, mode: int, flags: int, ctx: RequestContext
    ) -> tuple[FileInfo, EntryAttributes]:
        base, folder = self._folder(parent_inode)
        self._is_redirected(Place(folder.node.id, decode_name(name)), flags)
        handle = await base.create(folder, decode_name(name), mode, flags)
        return self._opened(base, handle), self._entry(base, handle.file)

    @guarded
    async def read(self, fh: int, off: int, size: int) -> bytes:
        if opened := self._handles.get(fh):
            opened[1].has_read = True
            return await opened[0].read(opened[1].file, off, size)
        return await self._control_handles[fh].read(off, size)

    @guarded
    async def write(self, fh: int, off: int, buf: bytes) -> int:
        if fh in self._control_handles:
            await self._control.write(buf)
        else:
            base, handle = self._handles[fh]
            await base.write(handle, off, buf)
        return len(buf)

    async def flush(self, fh: int) -> None:
        if self._run.read_only:
            raise FUSEError(errno.ENOSYS)  # the kernel stops sending it
        if (opened := self._handles.get(fh)) and opened[1].writable:
            await _flush(*opened)

    @guarded
    async def fsync(self, fh: int, datasync: bool) -> None:
        if opened := self._handles.get(fh):
            await opened[0].fsync(opened[1])

    async def release(self, fh: int) -> None:
        if (opened := self._handles.pop(fh, None)) is None:
            self._control_handles.pop(fh, None)
        elif opened[1].file.draft is None:
            opened[1].file.drop(opened[1])
        else:
            await _release(*opened)

    # The tree

    @guarded
    async def mknod(
        self, parent_inode: int, name: bytes, mode: int, rdev: int, ctx: RequestContext
    ) -> EntryAttributes:
        base, folder = self._folder(parent_inode)
        if not stat.S_ISREG(mode):
            raise Errno(errno.EPERM)
        handle = await base.create(folder, decode_name(name), mode, os.O_WRONLY | os.O_EXCL)
        try:
            await base.fsync(handle)
        finally:
            await base.release(handle)
        return self._entry(base, handle.file)

    @guarded
    async def link(
        self, inode: int, new_parent_inode: int, new_name: bytes, ctx: RequestContext
    ) -> EntryAttributes:
        (base, file), (other, folder) = self._file(inode), self._folder(new_parent_inode)
        if other is not base:
            raise Errno(errno.EXDEV)
        with self._refused_once(("link", new_parent_inode, new_name)):
            await base.link(file, folder, decode_name(new_name))
        return self._entry(base, file)

    @guarded
    async def symlink(
        self, parent_inode: int, name: bytes, target: bytes, ctx: RequestContext
    ) -> EntryAttributes:
        base, folder = self._folder(parent_inode)
        with self._refused_once(("symlink", parent_inode, name)):
            return self._entry(base, await base.symlink(folder, decode_name(name), target))

    @guarded
    async def mkdir(
        self, parent_inode: int, name: bytes, mode: int, ctx: RequestContext
    ) -> EntryAttributes:
        base, folder = self._folder(parent_inode)
        return self._entry(base, await base.mkdir(folder, decode_name(name), mode))

    @guarded
    async def unlink(self, parent_inode: int, name: bytes, ctx: RequestContext) -> None:
        base, folder = self._folder(parent_inode)
        with self._refused_once(("unlink", parent_inode, name)):
            await base.remove(folder, decode_name(name), is_folder=False)

    @guarded
    async def rmdir(self, parent_inode: int, name: bytes, ctx: RequestContext) -> None:
        base, folder = self._folder(parent_inode)
        await base.remove(folder, decode_name(name), is_folder=True)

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
        base, old_folder = self._folder(parent_inode_old)
        other, new_folder = self._folder(parent_inode_new)
        if other is not base:
            raise Errno(errno.EXDEV)
        if flags & ~pyfuse3.RENAME_NOREPLACE:
            raise Errno(errno.EINVAL)
        old, new = decode_name(name_old), decode_name(name_new)
        with self._refused_once(("rename", parent_inode_old, old, parent_inode_new, new)):
            await base.rename(old_folder, old, new_folder, new, replace=not flags)

    def _item(self, inode: int) -> tuple[MountedBase, FileOrFolder]:
        if inode < inodes.FIRST:
            raise Errno(errno.EPERM)  # the root and the control folder cannot be changed
        found = self._inodes[inode]
        if found.has_left:
            raise Superseded
        return found.base, found.item

    def _folder(self, inode: int) -> tuple[MountedBase, Folder]:
        base, item = self._item(inode)
        if not isinstance(item, Folder):
            raise Errno(errno.ENOTDIR)
        return base, item

    def _file(self, inode: int) -> tuple[MountedBase, File]:
        base, item = self._item(inode)
        if not isinstance(item, File):
            raise Errno(errno.EISDIR)
        return base, item

    def _entry(self, base: MountedBase, item: FileOrFolder) -> EntryAttributes:
        inode = self._inodes.of(base, item)
        inode.lookups += 1
        base.table.handed_out(item.node.place.parent)
        return self._attributes.of(inode)

    def _opened(self, base: MountedBase, handle: Handle) -> FileInfo:
        number = next(self._numbers)
        self._handles[number] = (base, handle)
        # The save rule asks if a writer has read others' version, and the page cache would hide it.
        is_watched = handle.writable and base.workspace.is_stale(handle.file.node)
        return FileInfo(number, keep_cache=not is_watched)

    def _is_redirected(self, place: Place, flags: int) -> bool:
        """Whether an open is the kernel's second try, which must not be sent round again. The first
        may have ended at the `stat` that checks its rights, where its flags are not known."""
        return any(self._repeats.is_repeat(("open", place, each)) for each in (writes(flags), None))

    def _redirect_if_retired(self, item: FileOrFolder) -> None:
        """Raises ESTALE if the file's name now shows something else, so that the kernel looks it up
        again. A file with a working handle is spared: its `fstat` cannot be told from a `stat`."""
        if not isinstance(item, File) or not item.is_superseded:
            return
        if all(handle.writable and item.failure for handle in item.handles):
            self._repeats.expect(("open", item.node.place, None))
            raise Superseded

    @contextlib.contextmanager
    def _refused_once(self, call: Hashable) -> Iterator[None]:
        """Fails the kernel's repeat of a refused call without making the call again."""
        if self._repeats.is_repeat(call):
            raise Errno(errno.ESTALE)
        try:
            yield
        except Refused:
            self._repeats.expect(call)
            raise
