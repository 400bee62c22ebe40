"""One base of a copy: its refresh at the start, and each look for what the agent has done."""

import contextlib
import os
import stat
from collections.abc import Container

from kbfs.copy import disk as disks
from kbfs.copy import snapshot, stamps
from kbfs.copy.census import Census
from kbfs.copy.disk import Disk
from kbfs.copy.ledger import Copied, Ledger, OnDisk
from kbfs.copy.leftovers import Leftovers
from kbfs.copy.listing import Listing
from kbfs.copy.putback import PutBack
from kbfs.copy.refresh import Refresh
from kbfs.copy.saving import Saving
from kbfs.copy.snapshot import LeftOut, stamped
from kbfs.copy.tracker import Tracker
from kbfs.copy.watcher import Hints, Name, Watcher
from kbfs.core.errors import Blocked, Held, KbfsError
from kbfs.core.journal import Journal
from kbfs.core.names import backed_up_name
from kbfs.core.nodes import Place
from kbfs.store import guard
from kbfs.workspace.base import RunBase

# A file that is moved while it is listed can look deleted, so deletions are listed again.
_LISTINGS = 4


class CopiedBase:
    def __init__(
        self, base: RunBase, copied: Copied, disk: Disk, ledger: Ledger, watcher: Watcher
    ) -> None:
        self.base = base
        self.busy: set[Name] = set()  # files that are still being written
        self.scratch: list[str] = []
        self.blocked: list[str] = []
        self._copied = copied
        self._disk = disk
        self._ledger = ledger
        self._watcher = watcher
        self._retried: set[Name] = set()
        self._was_replaced = False
        view = base.view
        view.on_twin = self._merge_twin
        journal = Journal() if base.read_only else view.journal
        self._tracker = Tracker(ledger, journal, view.basis.of, self._is_own, self._allows)
        self._put_back = PutBack(base, disk, ledger, self._tracker)
        self._saving = Saving(base, ledger, self._tracker, self._put_back)

    @property
    def _top(self) -> OnDisk:
        return self._ledger.get(self._copied.top)

    async def refresh(self, census: Census) -> None:
        base, disk, ledger = self.base, self._disk, self._ledger
        found = disks.look(disk.root, base.name)
        if found and not stat.S_ISDIR(found.st_mode):
            disk.keep([base.name])
        if not found or not stat.S_ISDIR(found.st_mode):
            disk.make_folder(disk.root, base.name, 0o755)
        root = base.writer.base.root._replace(name=base.name)
        found = disk.adjust(disk.root, root._replace(mode=root.mode | stat.S_IRWXU))
        top = ledger.put(stamped(self._top, found))
        self._pin()
        leftovers = Leftovers(disk, ledger, top)
        await leftovers.find(census, self._watcher)
        terms, copied = f"{base.read_only} {disk.owner}", self._copied
        after = copied.revision if copied.terms == terms else None
        doubted = [item.node for item in ledger.doubted(top.id)]
        changes = await base.writer.changes_since(after, copied.mark, doubted)
        await leftovers.secure(base, changes.nodes)
        refresh = Refresh(disk, ledger, self._watcher, base.contents, top, read_only=base.read_only)
        await refresh.apply(changes)
        for path in refresh.not_copied:
            base.notes[path] = f"{path} was not copied: it is a symlink that leaves its base."
        self._copied = copied._replace(terms=terms, revision=changes.revision, mark=changes.mark)
        ledger.put_base(self._copied)
        base.view.basis.start = changes.revision

    async def sync(self, hints: Hints) -> None:
        """Commits what was written, and journals the rest."""
        async with self.base.lock:
            listing = await self._list(hints)
            await self._save_all(listing, is_last=False)

    async def finish(self, hints: Hints) -> None:
        """The listing that decides. If it fails anywhere, nothing is deleted."""
        base, journal = self.base, self._tracker.journal
        hints.everything = True
        async with base.lock:
            new_modes: list[OnDisk] = []
            for _ in range(_LISTINGS):
                before = self._tracker.changes
                listing = await self._list(hints)
                listing.new_modes = new_modes = new_modes + listing.new_modes
                deletes = any(entry.target is None for entry in journal)
                if not deletes or self._tracker.changes == before:
                    break
            else:
                self._fail(base.name, "it kept changing while it was listed")
            for path in base.unstored:
                base.notes.pop(path, None)
            base.unstored.clear()
            for names, reason in (listing.failed | listing.unnameable).items():
                self._fail("/".join(names), reason)
            if self._is_replaced():
                self._fail(base.name, "its folder is missing, or was replaced")
            self.blocked = ["/".join(names) for names in listing.blocked]
            await self._save_all(listing, is_last=True)
            self.scratch = ["/".join(names) for names in listing.scratch]
            if base.read_only and journal:
                self._leave_out(base.name, "its base is read-only, so nothing was moved or deleted")
            if base.view.mirror.listing_failed and not any(e.deletes_document for e in journal):
                for entry in [each for each in journal if each.target is None]:
                    journal.drop(entry.node)

    def keep_what_was_moved(self, files: list[os.stat_result]) -> None:
        """To where it cannot be stored. A mount would have refused that move."""
        journal = self.base.view.journal
        for found in files:
            for item in self._ledger.with_inode(self._copied.top, stamps.inode(found)):
                entry = journal.get(item.node)
                is_it = self._watcher.is_complete or item.looks_like(found)
                if entry and entry.deletes_document and is_it:
                    journal.drop(item.node)
                    ref = f"{self.base.name}/{entry.path}"
                    self.base.notes[ref] = (
                        f"{ref} stays, as it cannot be stored where it was moved."
                    )

    def notices_a_new_folder(self) -> bool:
        """Writes in a folder that replaces the base's are committed as before."""
        with contextlib.suppress(OSError):
            found = disks.look(self._disk.root, self.base.name)
            if found and stat.S_ISDIR(found.st_mode) and stamps.inode(found) != self._top.inode:
                self._was_replaced = True
                self._ledger.put(stamped(self._top, found))
                self._pin()
                return True
        return False

    def _pin(self) -> None:
        """While it is open, no folder that replaces it can get its inode number."""
        os.open(self.base.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=self._disk.root)

    async def tell(self, conflicts: Container[int]) -> None:
        async with self.base.lock:
            self._put_back.tell(conflicts, self.busy)

    async def empty(self) -> int:
        """A file that has been written since the last look stays, to be a new document."""
        deleted = await self.base.empty()
        async with self.base.lock:
            self._clear(self._top)
        self._watcher.again(set(), everything=True)
        return deleted

    def _clear(self, folder: OnDisk) -> None:
        for item in self._ledger.children(folder.id):
            if item.is_folder:
                self._clear(item)
            names = self._ledger.names(item)
            with contextlib.suppress(OSError), self._disk.folder(names[:-1]) as above:
                if item.is_folder:
                    os.rmdir(item.name, dir_fd=above)
                elif stamps.stamp(item.name, os.lstat(item.name, dir_fd=above)) == item.stamp:
                    os.unlink(item.name, dir_fd=above)
            self._ledger.put(item._replace(here=False, doubted=True))

    async def _list(self, hints: Hints) -> Listing:
        listing = Listing(self._disk, self._ledger, self._tracker, self._watcher, hints)
        if hints.everything:
            await listing.of_all(self._top, trusts_absence=not self._is_replaced())
        else:
            await listing.of_hints(self._top)
            # Its folder may have been moved a moment ago. The last listing catches the rest.
            self._watcher.again(listing.unreached - self._retried)
            self._retried = listing.unreached
            self.busy -= hints.names
            for key, name in hints.names if self.base.unstored else ():
                if (folder := self._ledger.find(key)) and folder.top == self._copied.top:
                    self._forgive(self._ref((key, name)))
        return listing

    def _is_replaced(self) -> bool:
        try:
            found = disks.look(self._disk.root, self.base.name)
        except OSError:
            return True
        return self._was_replaced or found is None or stamps.inode(found) != self._top.inode

    async def _save_all(self, listing: Listing, *, is_last: bool) -> None:
        for names, reason in listing.unnameable.items():
            self._leave_out("/".join(names), reason)
        if listing.is_of_all:
            self.busy.clear()
        todo = [name for name in reversed(listing.to_read) if is_last or not self._is_backup(name)]
        try:
            while todo:
                await self._save(todo[-1], listing.helpers.get(todo[-1]), is_last=is_last)
                todo.pop()
            for folder in listing.new_modes:
                await self._saving.save_mode(self._ledger.get(folder.key))
            await self._put_back.check_displaced(is_last=is_last)
        except KbfsError:
            self._watcher.again(set(todo))
            raise

    async def _save(self, name: Name, helper: OnDisk | None, *, is_last: bool) -> None:
        folder, ref = self._ledger.get(name[0]), self._ref(name)
        seen_open, limit = name in self._watcher.open_files, self.base.max_size
        self._forgive(ref)
        try:
            with self._disk.folder(self._ledger.names(folder)) as above:
                async with snapshot.take(
                    self._disk, above, name[1], limit, seen_open=seen_open
                ) as file:
                    if folder.here:
                        await self._offer(name, file, helper, is_last=is_last)
        except Blocked:
            self.blocked += [ref] * is_last  # it stays, for the agent to mend
        except LeftOut as reason:
            self._leave_out(ref, str(reason))
        except OSError as error:
            # Until the last listing, the watcher tells of whatever took it away.
            if is_last:
                self._fail(ref, f"it cannot be read ({error.strerror})")

    async def _offer(
        self, name: Name, file: snapshot.Snapshot, helper: OnDisk | None, *, is_last: bool
    ) -> None:
        if file.is_whole:
            try:
                await self._saving.save(name, file, helper)
            except Held:
                if not is_last:
                    raise LeftOut("it needs a deletion that listing safety holds") from None
                await self._saving.keep_unfinished(name, file)
        elif not is_last:
            self.busy.add(name)
        elif not (item := self._ledger.child(*name)) or not await self._saving.is_unchanged(
            item, file
        ):
            await self._saving.keep_unfinished(name, file)

    def _is_backup(self, name: Name) -> bool:
        """An editor is likely to delete it in a moment, so it waits for the run's end."""
        original, child = backed_up_name(name[1]), self._ledger.child
        return bool(original and child(name[0], original) and not child(*name))

    def _ref(self, name: Name) -> str:
        return "/".join((*self._ledger.names(self._ledger.get(name[0])), name[1]))

    def _leave_out(self, ref: str, reason: str) -> None:
        self.base.unstored[ref] = None
        self.base.notes[ref] = f"{ref} was not stored: {reason}."

    def _forgive(self, ref: str) -> None:
        if ref in self.base.unstored:
            del self.base.unstored[ref], self.base.notes[ref]

    def _fail(self, ref: str, reason: str) -> None:
        self.base.view.mirror.listing_failed = True
        self.base.unstored[ref] = None
        self.base.notes[ref] = (
            f"Nothing was deleted from {self.base.name}, and changes to {ref} may not be stored: "
            f"{reason}."
        )

    def _is_own(self, node: str) -> bool:
        stored = self.base.view.mirror.node(node)
        return bool(stored and stored.live and stored.maker == self.base.view.run)

    def _allows(self, place: Place) -> bool:
        blocks, rule = (
            self.base.saver.denials,
            guard.against_name(self.base.writer.rules, place.name),
        )
        if rule and place not in blocks.notes:
            blocks.note(place, Blocked(rule, None))
        return not rule

    def _merge_twin(self, new: str, stored: str) -> None:
        top = self._copied.top
        if self._ledger.with_node(top, stored):  # it is here twice now
            self._ledger.put_base(self._copied._replace(revision=None))
        for item in self._ledger.with_node(top, new):
            self._ledger.put(item._replace(node=stored))
