"""One base of a mount, with a method for each call of a filesystem.

`Table` says which file a name shows, `Files` gathers writes and commits them, and `Names` creates,
unlinks and renames. `MountedBase` is the way in to those three: it polls the store if that is due,
checks the link's rights, and takes the base's lock.
"""

import contextlib
import errno
from collections.abc import AsyncIterator, Callable

import trio

from kbfs.frontends.posix.crossing import Crossing, OnLeft
from kbfs.frontends.posix.early import Piece
from kbfs.frontends.posix.files import MOST_COMPARED, Files, writes
from kbfs.frontends.posix.items import File, FileOrFolder, Folder, Handle
from kbfs.frontends.posix.lifecycle import Stage
from kbfs.frontends.posix.names import Names
from kbfs.frontends.posix.scratch import Scratch
from kbfs.frontends.posix.table import Table
from kbfs.model.errors import Errno, KbfsError
from kbfs.model.nodes import Place
from kbfs.run import Reconciled, Workspace
from kbfs.store.source import InMemory

_BETWEEN_TRIES = 1.0  # seconds, for what the store could not take


class MountedBase:
    """The filesystem calls of one base. Changes hold its lock; lookups and reads do not."""

    def __init__(self, workspace: Workspace, on_retire: Callable[[File], None]) -> None:
        self.workspace = workspace
        self.table = Table(workspace, on_retire)
        self.root = self.table.root
        self._files = Files(workspace, self.table)
        self._names = Names(workspace, self.table, self._files)
        self._releasing = 0

    # Reading

    async def lookup(self, folder: Folder, name: str) -> FileOrFolder:
        await self.workspace.look()
        self.workspace.check_link()
        return await self.table.require(Place(folder.node.id, name))

    async def names(self, folder: Folder) -> list[str]:
        await self.workspace.look()
        self.workspace.check_link()
        names = await self.workspace.list(folder.node.id)
        unsaved = self.table.unsaved_in(folder.node.id)
        return sorted({*names, *unsaved}) if unsaved else names

    async def read(self, file: File, offset: int, length: int) -> bytes:
        if not self.workspace.is_fresh():
            await self.workspace.look()
        self.workspace.check_link()
        if file.draft:
            return await file.draft.read(offset, length)
        return await self.workspace.read(file.node, offset, length)

    async def refresh(self, item: FileOrFolder) -> None:
        """Brings an item's attributes up to date. A file that is open for reading also grows by
        what has been appended, so that `tail -f` works; no byte that it has shown changes."""
        await self.workspace.look()
        self.table.refresh(item)
        if isinstance(item, Folder) or not item.handles:
            return
        old, new = item.node, self.workspace.node(item.node.id)
        if new and new.version > old.version and not self.workspace.moved_outside(old, new):
            with contextlib.suppress(KbfsError):
                grew = await self.workspace.contents.extends(new.content, old.content)
                if grew and item.node is old and item.stage is Stage.SHOWN and not item.draft:
                    self.workspace.showed(new)
                    item.node = new

    async def readlink(self, file: File) -> bytes:
        target = await self.read(file, 0, file.size)
        if file.stage is not Stage.SWAP:  # a move may have made it point outside
            self._names.check_symlink(self.table.place_of(file), target)
        return target

    def open_fast(self, item: FileOrFolder) -> Handle | None:
        """The fast path of `open` for reading. It returns None if the full `open` is needed."""
        if type(item) is not File or item.draft or item.stage is not Stage.SHOWN:
            return None
        if not self.workspace.linked or self.workspace.awaits_read(item.node.id):
            return None
        if item.node.version:
            self.workspace.saw(item.node)
        handle = Handle(item, False, False)
        item.handles += (handle,)
        return handle

    async def open(self, file: File, flags: int, *, may_redirect: bool = False) -> Handle:
        if not writes(flags):
            self.workspace.check_link()
            if file.is_dirty:
                await self.await_releases()
            return await self._files.open(file, flags, may_redirect=may_redirect)
        async with self.changing(file):
            return await self._files.open(file, flags, may_redirect=may_redirect)

    # Writing

    async def create(self, folder: Folder, name: str, mode: int, flags: int) -> Handle:
        async with self.changing(folder):
            return await self._names.create(Place(folder.node.id, name), mode, flags)

    async def write(self, handle: Handle, offset: int, data: bytes) -> None:
        await self.workspace.look()
        piece = Piece(offset, data, not handle.wrote)
        if offset == handle.file.size and piece.is_sure_to_be_judged:
            await self._judge_ahead(handle, data)
        async with self.workspace.lock:
            await self._files.write(handle, offset, data)

    async def truncate(self, file: File, size: int, handle: Handle | None = None) -> None:
        async with self.changing(file):
            await self._files.truncate(file, size, handle)

    async def set_attributes(self, item: FileOrFolder, mode: int | None, mtime: int | None) -> None:
        async with self.changing(item):
            await self._files.set_attributes(item, mode, mtime)

    async def flush(self, handle: Handle) -> None:
        if handle.writable:
            await self._judge_ahead(handle)
            async with self.workspace.lock:
                await self._files.flush(handle)

    async def fsync(self, handle: Handle | None) -> None:
        """Commits a file and the journal. A folder has no handle, and only the journal."""
        if handle:
            await self._judge_ahead(handle)
        async with self.workspace.lock:
            if handle:
                await self._files.fsync(handle)
            await self._files.late.store()
            await self.workspace.flush_journal()

    async def release(self, handle: Handle) -> None:
        """Closes a handle for good. The kernel passes no error from here to any program."""
        if not handle.writable:
            self._files.detach(handle)
            return
        self._releasing += 1
        try:
            async with self.workspace.lock:
                await self._files.release(handle)
        except KbfsError:
            pass  # it is in the conflict log, or the status
        finally:
            self._releasing -= 1

    async def await_releases(self) -> None:
        """Waits for commits made at release. Those come after `close` has returned, and the
        program's next call must see them."""
        if self._releasing:
            async with self.workspace.lock:
                pass

    async def symlink(self, folder: Folder, name: str, target: bytes) -> File:
        async with self.changing(folder):
            return await self._names.symlink(Place(folder.node.id, name), target)

    async def link(self, file: File, folder: Folder, name: str) -> None:
        async with self.changing():
            await self._names.link(file, Place(folder.node.id, name))

    async def mkdir(self, folder: Folder, name: str, mode: int) -> Folder:
        async with self.changing():
            return await self._names.mkdir(Place(folder.node.id, name), mode)

    async def remove(self, folder: Folder, name: str, *, is_folder: bool) -> None:
        async with self.changing():
            await self._names.remove(Place(folder.node.id, name), is_folder=is_folder)

    async def rename(
        self, folder: Folder, name: str, new_folder: Folder, new_name: str, *, replace: bool = True
    ) -> None:
        old, new = Place(folder.node.id, name), Place(new_folder.node.id, new_name)
        workspace, source, target = self.workspace, self.table.peek(old), self.table.peek(new)
        if (
            isinstance(source, File)
            and isinstance(target, File)
            and workspace.is_own(source.node.id)
            and workspace.is_slow_to_judge(target.seen, source.size)
        ):
            await workspace.judge_ahead(target.seen, workspace.contents.source(source.node.content))
        async with self.changing(new_folder):
            await self._names.rename(old, new, replace=replace)

    @contextlib.asynccontextmanager
    async def changing_by_path(self) -> AsyncIterator[None]:
        """Takes the lock for a change by path. Earlier changes that still wait are stored first."""
        async with self.workspace.lock:
            await self._files.backlog.store()
            await self._files.late.store()
            yield

    async def empty(self) -> int:
        async with self.changing():
            deleted = await self.workspace.empty()
            self.table.emptied()
            return deleted

    async def checkpoint(self) -> Reconciled:
        async with self.changing():
            return await self.workspace.checkpoint()

    async def keep_storing(self) -> None:
        """Stores the attributes and the failed writes that wait, until cancelled."""
        while True:
            with trio.move_on_after(_BETWEEN_TRIES):
                await self._files.late.wait()
            if self._files.backlog or self._files.late.files:
                async with self.workspace.lock:
                    await self._files.backlog.store()
                    with contextlib.suppress(KbfsError):
                        await self._files.late.store()

    # Scratch

    def crossing(self, scratch: Scratch, on_left: OnLeft) -> Crossing:
        return Crossing(self.workspace, self.table, self._names, scratch, on_left)

    def check_room_for_scratch(self, place: Place) -> None:
        """Scratch may start only where the run could write a document."""
        self.workspace.check_writable()
        self.workspace.check_scope(place)
        if self.workspace.node(place.parent) is None:
            raise Errno(errno.ENOENT)

    # The run's end

    @property
    def is_being_written(self) -> bool:
        return any(handle.writable for file in self.table.writing for handle in file.handles)

    def swap_files(self) -> list[str]:
        unsaved = self.table.unsaved_files()
        return [self._files.ref(file) for file in unsaved if file.stage is Stage.SWAP]

    async def close(self, *, all_closed: bool = False) -> None:
        """Stores or logs all that is unsaved at the run's end. `all_closed` says that every program
        has closed its files, though the unmount may have swallowed the kernel's release."""
        async with self.workspace.lock:
            for file in self.table.unsaved_files():
                try:
                    await self._names.separate(file)
                except KbfsError as error:
                    self._files.backlog.lose(self._files.ref(file), error)
            for file in list(self.table.writing):
                try:
                    await self._files.abandon(file, was_closed=all_closed)
                except KbfsError as error:
                    self._files.backlog.lose(self._files.ref(file), error)
                finally:
                    self._files.drop_draft(file)
            await self._files.backlog.store()
            self._files.backlog.give_up()
            await self._files.late.store(is_last=True)
            if self.workspace.linked and not self.workspace.read_only:
                for place in self.workspace.refused_places():
                    await self._names.drop_spare_backup(place)

    async def _judge_ahead(self, handle: Handle, more: bytes = b"") -> None:
        """Judges what a handle has written, with `more` at its end, before the lock is taken."""
        file, draft = handle.file, handle.file.draft
        if not draft or not draft.pending or draft.pending.appends or file.failure:
            return
        if handle.compared > MOST_COMPARED or file.is_kept_local:
            return
        if (handle.wrote or more) and self.workspace.is_slow_to_judge(
            file.seen, draft.size + len(more)
        ):
            text = InMemory(await draft.read(0, draft.size) + more)
            await self.workspace.judge_ahead(file.seen, text, handle.id)

    @contextlib.asynccontextmanager
    async def changing(self, item: FileOrFolder | None = None) -> AsyncIterator[None]:
        """Checks the link and takes the lock for a change. The backlog is stored first, to keep
        writes in order. `item` is checked against the scopes now, as its commit may come too late
        to tell."""
        await self.workspace.look()
        self.workspace.check_writable()
        if item and self.workspace.reader.scopes is not None:
            folder = item.node.id if isinstance(item, Folder) else None
            self.workspace.check_scope(self.workspace.place_of(item.node), folder)
        async with self.workspace.lock:
            if self._files.backlog:
                await self._files.backlog.store()
            yield
