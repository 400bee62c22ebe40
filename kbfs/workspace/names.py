"""Creating, unlinking and renaming. Call it with the base's lock held."""

import errno
import os
import time

from kbfs.core.change import Changeset, ConflictKind, Refusal
from kbfs.core.errors import Changed, Errno, Held, Refused
from kbfs.core.journal import JournalEntry
from kbfs.core.names import MAX_DEPTH, backed_up_name, is_scratch, stays_inside
from kbfs.core.nodes import MODE_BITS, Kind, Node, Place, new_id
from kbfs.core.steps import Delete
from kbfs.store.source import Source
from kbfs.workspace.assess import missed_document
from kbfs.workspace.committer import Committer
from kbfs.workspace.files import Files
from kbfs.workspace.items import File, FileOrFolder, Folder, Handle
from kbfs.workspace.saver import NoLongerOwn, Offer, Saver
from kbfs.workspace.view import View


class Names:
    def __init__(self, view: View, committer: Committer, saver: Saver, files: Files) -> None:
        self._view = view
        self._committer = committer
        self._saver = saver
        self._files = files

    async def create(self, place: Place, mode: int, flags: int, kind: Kind = "document") -> Handle:
        view = self._view
        item = await view.lookup(place)
        if item is None:
            file = await self._claim(place, exclusive=bool(flags & os.O_EXCL))
            # Asking the store may have shown that the name is taken.
            item = None if file.node.version else view.peek(place)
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
            view.rebind(file, file.node)
        else:
            view.show_unsaved(file, place)
        view.touch(place.parent)
        return handle

    async def symlink(self, place: Place, target: bytes) -> File:
        if not is_scratch(place.name):
            self.check_symlink(place, target)
        handle = await self.create(place, 0o777, os.O_WRONLY | os.O_EXCL, "symlink")
        try:
            await self._files.write(handle, 0, target)
            await self._files.flush(handle)
        finally:
            self._files.detach(handle)
        return handle.file

    def check_symlink(self, place: Place, target: bytes) -> None:
        if not stays_inside(target, len(self._view.folders_above(place.parent)) - 1):
            raise Errno(errno.EPERM)

    async def mkdir(self, place: Place, mode: int) -> Folder:
        view = self._view
        if await view.lookup(place):
            raise Errno(errno.EEXIST)
        self._check_folder(place.parent)
        self._check_name(place)
        if len(view.folders_above(place.parent)) > MAX_DEPTH:
            raise Errno(errno.ENAMETOOLONG)
        view.touch(place.parent)
        stored = view.left_behind(place)
        if stored and stored.is_folder and view.node(stored.id) is None:
            view.journal.drop(stored.id)
            folder = view.new_folder(stored)
            if stored.mode != mode & MODE_BITS:
                await self._files.set_attributes(folder, mode, None)
            return folder
        entry = JournalEntry(new_id(), "folder", None, place, 0, view.path(place))
        entry = entry._replace(mode=mode & MODE_BITS, mtime=time.time_ns())
        view.journal.put(entry)
        return view.new_folder(entry.as_node())

    async def unlink(self, place: Place) -> None:
        item = await self._view.require(place)
        if isinstance(item, Folder):
            raise Errno(errno.EISDIR)
        if not (self._view.is_own(item) and await self._unlink_own(item, place)):
            await self._refuse_if_stale(item, place, "stale-delete")
            self._remove(item, place)
        self._view.orphan(item.node.id)
        self._view.touch(place.parent)

    async def rmdir(self, place: Place) -> None:
        item = await self._view.require(place)
        await self._check_removable(item)
        self._remove(item, place)
        self._view.touch(place.parent)

    async def rename(self, old: Place, new: Place, *, replace: bool = True) -> None:
        view = self._view
        source, target = await view.require(old), await view.lookup(new)
        if old == new:
            return
        if target and not replace:
            raise Errno(errno.EEXIST)
        self._check_folder(new.parent)
        if target is None and not (
            isinstance(source, File) and source.scratch and is_scratch(new.name)
        ):
            self._check_name(new)
        if isinstance(source, Folder):
            if source.node.id in view.folders_above(new.parent):
                raise Errno(errno.EINVAL)
            if target:
                await self._check_removable(target)
            self._move(source, target, old, new)
        elif isinstance(target, Folder):
            raise Errno(errno.EISDIR)
        else:
            await self._rename_file(source, target, old, new)
        view.touch(old.parent)
        view.touch(new.parent)

    async def _rename_file(self, source: File, target: File | None, old: Place, new: Place) -> None:
        view = self._view
        if source.scratch and is_scratch(new.name) and (target is None or target.scratch):
            if target:
                view.orphan(target.node.id)
            view.show_unsaved(source, new)
            return
        if view.is_unsaved(source) or view.is_own(source):
            await self._files.commit(source, None)
            if source.retired:  # it turned out to be an append to someone else's document
                await self.rename(old, new)
                return
        if self._is_save(source, target, old, new):
            try:
                await self._save_as(source, target, new)
            except NoLongerOwn:
                await self.rename(old, new)
            return
        if target:
            await self._refuse_if_stale(target, old, "stale-rename", view.path(new))
        self._move(source, target, old, new)

    def _is_save(self, source: File, target: File | None, old: Place, new: Place) -> bool:
        """Whether a rename takes effect at once, as a write to its target."""
        view = self._view
        if not view.is_stored(source.node.id):
            # A moved copy going back over a document, as when vim restores its backup.
            return bool(target.node.version if target else view.left_behind(new))
        # An editor that moves a document aside is about to continue it under its own name.
        is_backup = old == Place(new.parent, backed_up_name(new.name) or "")
        return source.scratch or (view.is_own(source) and not is_backup)

    async def _save_as(self, source: File, target: File | None, place: Place) -> None:
        view = self._view
        helper = None if source.scratch else source.node
        data: Source = self._saver.contents.source(source.node.content)
        if source.draft and (source.scratch or source.is_dirty):
            data = source.draft
        if target and target.node.version:
            shown = File(target.node)
        elif target:
            shown = File(Node(new_id(), *place, "document"))
        else:
            shown = await self._claim(place, exclusive=False)
        offer = Offer(
            shown,
            data,
            source.node.kind,
            source.node.mode if source.mode is None else source.mode,
            source.node.mtime if source.mtime is None else source.mtime,
            helper=helper,
        )
        saved = await self._saver.save(offer)
        if target:
            if not view.is_stored(target.node.id):
                view.journal.drop(target.node.id)
            view.orphan(target.node.id)
        if source.draft:
            source.draft.committed()
        source.scratch, source.mode, source.mtime = False, None, None
        view.rebind(source, saved.node)

    async def _claim(self, place: Place, *, exclusive: bool) -> File:
        """The File for a name that is free in the run. If the run itself freed it, the name
        continues its document, whatever becomes of the write."""
        view = self._view
        self._check_folder(place.parent)
        blank = Node(new_id(), *place, "document", mtime=time.time_ns())
        stored = view.left_behind(place)
        if stored and not stored.is_folder:
            self._continue(stored)
            return File(stored)
        if is_scratch(place.name):
            return File(blank, scratch=True)
        self._check_name(place)
        departed = await missed_document(view, place)
        self._check_folder(place.parent)
        file = File(blank, departed=None if exclusive else departed)
        if not view.journal:  # else the first write looks for entries to settle
            file.asked_at = time.monotonic()
        return file

    def _continue(self, stored: Node) -> None:
        view = self._view
        entry = view.journal.get(stored.id)
        view.journal.drop(stored.id)
        if entry is None or entry.target is None:
            return
        # The name keeps the id, and what was moved away becomes a new document.
        copy = entry._replace(
            node=new_id(),
            origin=None,
            mode=stored.mode,
            mtime=stored.mtime,
            content=stored.hash,
            size=stored.size,
            copy_of=stored.id,
        )
        view.journal.put(copy)
        for file in view.files_of(stored.id):
            if file.node.version == stored.version:
                view.rebind(file, copy.as_node())
            else:
                view.retire(file)

    async def _unlink_own(self, file: File, place: Place) -> bool:
        node = self._view.mirror.node(file.node.id)
        assert node is not None
        step = self._saver.temp_files.unlinked(node)
        if original := await self._backed_up(node, place):
            step = self._saver.temp_files.consumed(node, original)
        try:
            outcome = await self._committer.commit(Changeset([step]))
        except Held:
            return False  # the last document in the base
        except Changed:
            await self._view.mirror.survey([node.id])
            return self._view.node(node.id) is None
        if isinstance(step, Delete):
            self._saver.temp_files.trashed(place, outcome.nodes[node.id])
        return True

    async def _backed_up(self, node: Node, place: Place) -> str | None:
        """The document whose history has these bytes, if `node` is an editor's backup of it."""
        name = backed_up_name(place.name)
        original = await self._view.lookup(Place(place.parent, name)) if name else None
        if isinstance(original, File) and await self._saver.had(original.node, node.content):
            return original.node.id
        return None

    async def drop_spare_backup(self, place: Place) -> None:
        """vim leaves its backup behind when a save fails."""
        backup = Place(place.parent, place.name + "~")
        file = self._view.peek(backup)
        if not isinstance(file, File) or not self._view.is_own(file):
            return
        if await self._backed_up(file.node, backup):
            await self._unlink_own(file, backup)

    async def _refuse_if_stale(
        self, file: File, place: Place, kind: ConflictKind, target: str | None = None
    ) -> None:
        view = self._view
        stored = view.mirror.node(file.node.id)
        cause = stored and stored.live and view.basis.outside_change(stored)
        if not stored or not cause:
            return
        basis, at = view.basis.of(stored.id), view.place_of(file)
        refusal = Refusal(kind, view.path(place), stored.id, basis, cause.id, target)
        view.basis.refused(stored.id)
        conflict = await self._saver.log(refusal)
        self._saver.retries.refused(at, conflict, basis)
        raise Refused(f"{kind}: conflict {conflict}", conflict)

    def _check_name(self, place: Place) -> None:
        """A name that the store has already may be used again."""
        if not self._view.left_behind(place):
            self._saver.denials.check_name(place)

    def _check_folder(self, folder: str) -> None:
        if self._view.node(folder) is None:
            raise Errno(errno.ENOENT)

    async def _check_removable(self, item: FileOrFolder) -> None:
        if not isinstance(item, Folder):
            raise Errno(errno.ENOTDIR)
        if await self._view.names(item.node.id):
            raise Errno(errno.ENOTEMPTY)

    def _move(
        self, source: FileOrFolder, target: FileOrFolder | None, old: Place, new: Place
    ) -> None:
        view = self._view
        if target:
            self._remove(target, new)
            view.orphan(target.node.id)
        entry = self._entry(source, old)._replace(target=new, target_path=view.path(new))
        view.journal.put(entry)
        for file in view.files_of(source.node.id):
            file.node = file.node._replace(parent=new.parent, name=new.name)

    def _remove(self, item: FileOrFolder, place: Place) -> None:
        if isinstance(item, Folder) or not self._view.is_unsaved(item):
            entry = self._entry(item, place)
            basis = self._view.basis.of(item.node.id)
            self._view.journal.put(entry._replace(target=None, target_path=None, basis=basis))

    def _entry(self, item: FileOrFolder, place: Place) -> JournalEntry:
        view, node = self._view, item.node
        return view.journal.get(node.id) or JournalEntry(
            node.id, node.kind, place, place, view.basis.of(node.id), view.path(place)
        )
