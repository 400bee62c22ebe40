"""Creating, unlinking and renaming, as editors mean them. Call it with the base's lock held.

Most programs save in several calls: they write a temporary file and rename it, or move the document
aside and create it again. Each such save must become one new version of the same document. So
renaming the run's own document is a write to the target (`_is_save`), and creating a name that the
run has just freed continues its document (`_claim`). Swap and lock files stay in the run. Any other
unlink or rename goes to the workspace's journal.
"""

import errno
import os
import time

from kbfs.frontends.posix.files import Files
from kbfs.frontends.posix.items import Answer, File, FileOrFolder, Folder, Handle
from kbfs.frontends.posix.lifecycle import Event, Stage
from kbfs.frontends.posix.table import Table
from kbfs.model.errors import Errno
from kbfs.model.names import SQLITE_HEADER, backed_up_name, database_of, is_swap_file, stays_inside
from kbfs.model.nodes import MODE_BITS, Kind, Node, Place, new_id
from kbfs.run import NoLongerOwn, Offer, Seen, Workspace
from kbfs.store.contents import has_bytes
from kbfs.store.source import Source

_BACKED_UP_VERSIONS = 3  # a backup is of one of a document's last few versions


class Names:
    """Turns the calls by which a tool saves into one write, and hands the rest to the workspace."""

    def __init__(self, workspace: Workspace, table: Table, files: Files) -> None:
        self._workspace = workspace
        self._table = table
        self._files = files

    async def create(self, place: Place, mode: int, flags: int, kind: Kind = "document") -> Handle:
        table = self._table
        item = await table.lookup(place)
        if item is None:
            file = await self._claim(place, exclusive=bool(flags & os.O_EXCL))
            # Asking the store may have shown that the name is taken.
            item = None if file.node.version else table.peek(place)
        if item is not None:
            if flags & os.O_EXCL:
                raise Errno(errno.EEXIST)
            if isinstance(item, Folder) or item.node.kind != "document":
                raise Errno(errno.EISDIR if isinstance(item, Folder) else errno.EEXIST)
            return await self._files.open(item, flags)
        file.node = file.node._replace(kind=kind)
        file.mode = mode & MODE_BITS
        handle = self._files.start_empty(file, flags)
        if file.node.version:
            table.show(file, file.node)
        else:
            table.show_unsaved(file, place)
        table.names_changed(place.parent)
        return handle

    async def _claim(self, place: Place, *, exclusive: bool) -> File:
        """Makes the File for a free name: a swap file, a new document, or a continued one."""
        workspace = self._workspace
        is_free = workspace.node(place.parent) and not workspace.left_behind(place)
        if is_free and (is_swap_file(place.name) or await self._serves_sqlite(place)):
            return File(Node(new_id(), *place, "document", mtime=time.time_ns()), Stage.SWAP)
        seen = await workspace.claim(place)
        if not seen.node.version:
            await workspace.check_room()  # an empty file is committed only after its last close
        file = File(seen.node, departed=None if exclusive else seen.departed)
        # With a journal, the first write must still look for entries to commit.
        if not seen.node.version and not workspace.journal:
            file.answer = Answer(False, time.monotonic())
        return file

    async def _serves_sqlite(self, place: Place) -> bool:
        """Whether a new name is the journal or shared memory of an SQLite database beside it. A
        stored journal would make another run roll back a committed transaction. A new database has
        no header yet, so an empty file that is open for writing counts as one."""
        name = database_of(place.name)
        database = await self._table.lookup(Place(place.parent, name)) if name else None
        if not isinstance(database, File):
            return False
        source = database.draft or self._workspace.contents.source(database.node.content)
        head = await source.read(0, len(SQLITE_HEADER))
        return head == SQLITE_HEADER or (not head and any(h.writable for h in database.handles))

    async def symlink(self, place: Place, target: bytes) -> File:
        if not is_swap_file(place.name):
            self.check_symlink(place, target)
        handle = await self.create(place, 0o777, os.O_WRONLY | os.O_EXCL, "symlink")
        try:
            await self._files.write(handle, 0, target)
            await self._files.flush(handle)
        finally:
            self._files.detach(handle)
        return handle.file

    def check_symlink(self, place: Place, target: bytes) -> None:
        if not stays_inside(target, len(self._workspace.folders_above(place.parent)) - 1):
            raise Errno(errno.EPERM)

    async def link(self, file: File, place: Place) -> None:
        """Publishes the run's own document under a name that must be free. The document moves
        there. Its old name shows the same file until it is unlinked, as it usually is at once."""
        table, old = self._table, self._table.place_of(file)
        if file.stage is not Stage.SHOWN or not (table.is_unsaved(file) or self._is_own(file)):
            raise Errno(errno.EPERM)
        await self._workspace.refresh([], [place])
        if await table.lookup(place):
            raise Errno(errno.EEXIST)
        await self._files.commit(file, None)
        try:
            await self._save_as(file, None, place, exclusive=True)
        except NoLongerOwn:
            raise Errno(errno.EPERM) from None
        table.keep_name(file, old)
        table.names_changed(place.parent)

    async def separate(self, item: FileOrFolder | None) -> bool:
        """Makes a document of each old name of a file, as the store has no hard links."""
        if not isinstance(item, File) or not item.old_names:
            return False
        await self._files.late.store()
        node, source = item.node, item.draft or self._workspace.contents.source(item.node.content)
        for place in item.old_names:
            seen = await self._workspace.claim(place)
            await self._workspace.save(Offer(seen, source, node.kind, node.mode, node.mtime))
            self._table.drop_name(item, place)
        self._table.transition(item, Event.RETIRE)
        return True

    async def mkdir(self, place: Place, mode: int) -> Folder:
        if await self._table.lookup(place):
            raise Errno(errno.EEXIST)
        node = await self._workspace.mkdir(place, mode & MODE_BITS)
        self._table.names_changed(place.parent)
        return self._table.new_folder(node)

    async def remove(self, place: Place, *, is_folder: bool) -> None:
        """Serves both unlink and rmdir."""
        item = await self._table.require(place)
        if item.node.is_folder != is_folder:
            raise Errno(errno.ENOTDIR if is_folder else errno.EISDIR)
        self._check_no_unsaved(item)
        if isinstance(item, File) and place in item.old_names:
            self._table.drop_name(item, place)
            return
        if await self.separate(item):
            item = await self._table.require(place)
        if isinstance(item, Folder) or not self._table.is_unsaved(item):
            await self._workspace.remove(item.node, place, await self._backed_up(item, place))
        self._table.unlinked(item.node.id)
        self._files.backlog.forget(item.node.id)
        self._table.names_changed(place.parent)

    async def rename(self, old: Place, new: Place, *, replace: bool = True) -> None:
        table = self._table
        source, target = await table.require(old), await table.lookup(new)
        if old == new or source is target:
            return
        if await self.separate(source) | await self.separate(target):
            source, target = await table.require(old), await table.lookup(new)
        if target and not replace:
            raise Errno(errno.EEXIST)
        if isinstance(source, Folder) or isinstance(target, Folder):
            await self._move(source, target, old, new)
        else:
            await self._rename_file(source, target, old, new)
        table.names_changed(old.parent)
        table.names_changed(new.parent)

    async def _rename_file(self, source: File, target: File | None, old: Place, new: Place) -> None:
        table = self._table
        if is_swap_file(new.name) and all(f.stage is Stage.SWAP for f in (source, target) if f):
            if target:
                table.unlinked(target.node.id)
            table.show_unsaved(source, new)
            return
        if table.is_unsaved(source) or self._is_own(source):
            await self._files.commit(source, None)
        try:
            if source.stage is Stage.RETIRED:
                raise NoLongerOwn  # it turned out to be an append to someone else's document
            if self._is_save(source, target, old, new):
                await self._save_as(source, target, new)
            else:
                await self._move(source, target, old, new)
        except NoLongerOwn:
            await self.rename(old, new)

    def _is_save(self, source: File, target: File | None, old: Place, new: Place) -> bool:
        """Whether a rename takes effect at once, as a write to its target."""
        if not self._workspace.is_stored(source.node.id):
            # A moved copy is going back over a document, as when vim restores its backup.
            return bool(target.node.version if target else self._workspace.left_behind(new))
        # An editor that moves a document aside is about to continue it under its own name.
        is_backup = old == Place(new.parent, backed_up_name(new.name) or "")
        return source.stage is Stage.SWAP or (self._is_own(source) and not is_backup)

    async def _save_as(
        self, source: File, target: File | None, place: Place, *, exclusive: bool = False
    ) -> None:
        """Saves the source's bytes as the document at `place`, whose File the source becomes."""
        workspace, node = self._workspace, source.node
        temp_file = None if source.stage is Stage.SWAP else node
        data: Source = workspace.contents.source(node.content)
        if source.draft and (source.is_dirty or not temp_file):
            data = source.draft
        seen = await self._seen_at(place, target)
        seen = seen._replace(departed=None) if exclusive else seen
        mode = node.mode if source.mode is None else source.mode
        mtime = node.mtime if source.mtime is None else source.mtime
        offer = Offer(seen, data, node.kind, mode, mtime, temp_file=temp_file)
        self._files.stored(source, await self._save_over(target, offer))

    async def save_from(self, data: Source, node: Node) -> None:
        """Saves bytes that no File has, such as those of scratch, at the node's place and with its
        attributes. It is judged like any save by rename."""
        await self.separate(await self._table.lookup(node.place))
        if isinstance(target := await self._table.lookup(node.place), Folder):
            raise Errno(errno.EISDIR)
        seen = await self._seen_at(node.place, target)
        saved = await self._save_over(target, Offer(seen, data, node.kind, node.mode, node.mtime))
        self._files.stored(File(saved), saved)
        self._table.names_changed(node.place.parent)

    async def _seen_at(self, place: Place, target: File | None) -> Seen:
        if target is None:
            return await self._workspace.claim(place)
        return Seen(target.node if target.node.version else Node(new_id(), *place, "document"))

    async def _save_over(self, target: File | None, offer: Offer) -> Node:
        saved = await self._workspace.save(offer)
        if target:
            if not self._workspace.is_stored(target.node.id):
                self._workspace.journal.drop(target.node.id)
            self._table.unlinked(target.node.id)
        return saved.node

    async def _move(
        self, source: FileOrFolder, target: FileOrFolder | None, old: Place, new: Place
    ) -> None:
        if target and isinstance(source, Folder):
            self._check_no_unsaved(target)
        await self._workspace.move(source.node, old, new, target.node if target else None)
        if target:
            self._table.unlinked(target.node.id)
        for file in self._table.files_of(source.node.id):
            file.node = file.node._replace(parent=new.parent, name=new.name)

    async def drop_spare_backup(self, place: Place) -> None:
        """Removes the backup that vim leaves behind when a save fails."""
        backup = Place(place.parent, place.name + "~")
        item = self._table.peek(backup)
        if item and await self._backed_up(item, backup):
            await self.remove(backup, is_folder=False)

    async def _backed_up(self, item: FileOrFolder, place: Place) -> str | None:
        """The document whose history has these bytes, if `item` is an editor's backup of it."""
        workspace, name = self._workspace, backed_up_name(place.name)
        if not name or isinstance(item, Folder) or not self._is_own(item):
            return None
        original = await workspace.lookup(Place(place.parent, name))
        if original and original.version:
            for version in (await workspace.reader.versions(original.id))[-_BACKED_UP_VERSIONS:]:
                earlier = workspace.contents.source(version.content)
                if await has_bytes(workspace.contents, item.node, earlier):
                    return original.id
        return None

    def _is_own(self, file: File) -> bool:
        return self._workspace.is_own(file.node.id) and file.node.id not in self._workspace.journal

    def _check_no_unsaved(self, item: FileOrFolder) -> None:
        if self._table.unsaved_in(item.node.id) or self._table.scratch_in(item.node.id):
            raise Errno(errno.ENOTEMPTY)
