"""One base of a copy, kept in step with its workspace.

At the start, `refresh` secures what an earlier run left unsaved, and brings the folder up to the
store. During the run, `sync` lists the names that the watcher has heard of: changed files are
saved, and moves and deletions go to the journal. At the end, `finish` lists everything. If there
are deletions, it lists again until nothing changes. If any listing fails, nothing is deleted.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Container, Sequence

from kbfs.frontends.copy import disk as disks, snapshot, stamps
from kbfs.frontends.copy.census import Census
from kbfs.frontends.copy.disk import Disk
from kbfs.frontends.copy.ledger import Copied, Ledger, OnDisk
from kbfs.frontends.copy.leftovers import Leftovers
from kbfs.frontends.copy.listing import Listing
from kbfs.frontends.copy.live import Live
from kbfs.frontends.copy.putback import PutBack
from kbfs.frontends.copy.refresh import Refresh
from kbfs.frontends.copy.saving import Saving
from kbfs.frontends.copy.snapshot import LeftOut
from kbfs.frontends.copy.tracker import Tracker
from kbfs.frontends.copy.watcher import Hints, Name, Watcher
from kbfs.model.errors import Blocked, Held, KbfsError, OverQuota, Unavailable
from kbfs.model.names import backed_up_name
from kbfs.model.nodes import Node, Place
from kbfs.model.wording import why
from kbfs.run import Observer, Reconciled, Workspace

# A file that is moved while it is listed can look deleted, so deletions are listed again.
_LISTINGS = 4
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class CopiedBase(Observer):
    """Keeps a base's folder and its workspace in step."""

    def __init__(
        self, workspace: Workspace, copied: Copied, disk: Disk, ledger: Ledger, watcher: Watcher
    ) -> None:
        self.workspace = workspace
        self.busy: set[Name] = set()  # files that are still being written
        self.swap_files: list[str] = []
        self.blocked: list[str] = []
        self._copied = copied
        self._disk = disk
        self._ledger = ledger
        self._watcher = watcher
        self._scratch: set[Name] = set()
        self._retried: set[Name] = set()
        self._was_replaced = False
        self._has_failed = False  # to list a part of the folder
        workspace.observe(self)
        self._tracker = Tracker(
            ledger, None if workspace.read_only else workspace, workspace.denials.allows_name
        )
        self._put_back = PutBack(workspace, disk, ledger, self._tracker)
        self._saving = Saving(workspace, ledger, self._tracker, self._put_back)

    @property
    def _top(self) -> OnDisk:
        return self._ledger.get(self._copied.top)

    async def refresh(self, census: Census) -> None:
        workspace, disk, ledger = self.workspace, self._disk, self._ledger
        found = disks.look(disk.root, workspace.name)
        if not found or not stat.S_ISDIR(found.st_mode):
            if found:
                disk.keep([workspace.name])
            disk.make_folder(disk.root, workspace.name, 0o755)
        root = workspace.base.root._replace(name=workspace.name)
        found = disk.adjust(disk.root, root._replace(mode=root.mode | stat.S_IRWXU))
        top = ledger.put(self._top.stamped(found))
        self._pin()
        leftovers = Leftovers(disk, ledger, top, workspace.scratch)
        await leftovers.find(census, self._watcher)
        terms, copied = f"{workspace.read_only} {disk.owner}", self._copied
        if copied.terms not in ("", terms):
            leftovers.set_scratch_aside()
        after = copied.revision if copied.terms == terms else None
        doubted = [item.node for item in ledger.doubted(top.id)]
        changes = await workspace.changes_since(after, copied.mark, doubted)
        await leftovers.secure(workspace, changes.nodes)
        refresh = Refresh(workspace, disk, ledger, self._watcher, top, leftovers.scratch)
        await refresh.apply(changes)
        for path in refresh.not_copied:
            workspace.notices.say(
                path, f"{path} was not copied: it is a symlink that leaves its base."
            )
        self._copied = copied._replace(terms=terms, revision=changes.revision, mark=changes.mark)
        # The feed will not tell what becomes of a draft, so the next start compares everything.
        ledger.put_base(
            self._copied._replace(revision=None) if workspace.has_draft else self._copied
        )
        ledger.put_scratch_rules(top.id, workspace.scratch.data)
        self._live = Live(workspace, disk, ledger, self._put_back, self._copied, self.busy)

    async def sync(self, hints: Hints) -> None:
        """Commits what was written, and journals the rest."""
        await self.workspace.look()
        async with self.workspace.lock:
            listing = await self._list(hints)
            self._withdraw_notices(listing)
            for names, reason in listing.failed.items():
                self._leave_out("/".join(names), reason)
            await self._save_all(listing, is_last=False)

    def _withdraw_notices(self, listing: Listing) -> None:
        """Takes back what was said of files that have gone. A listing of everything finds anew all
        that is not stored."""
        notices = self.workspace.notices
        for ref in list(notices.unstored):
            with contextlib.suppress(OSError):
                if listing.is_of_all or not self._disk.look(ref.split("/")):
                    notices.stored(ref)

    async def follow(self) -> None:
        """Brings others' changes into the folder."""
        await self.workspace.look()
        async with self.workspace.lock:
            await self._put_back.check_displaced(is_last=False)
            await self._live.follow()

    async def list_all(self, hints: Hints) -> bool:
        """Lists and saves everything ahead of a checkpoint. It says whether all could be listed."""
        async with self.workspace.lock:
            listing, is_steady = await self._list_until_steady(hints)
            self.blocked = ["/".join(names) for names in listing.blocked]
            await self._save_all(listing, is_last=False)
            self.swap_files = ["/".join(names) for names in listing.swap_files]
            return is_steady and not (listing.failed or listing.unnameable or self._is_replaced())

    async def checkpoint(self, *, may_delete: bool) -> Reconciled:
        """Reconciles the journal, and undoes on disk each move or deletion that is refused."""
        async with self.workspace.lock:
            result = await self.workspace.checkpoint(may_delete=may_delete)
            await self._live.bring([entry.node for entry in result.dropped])
            for node, conflict in result.conflicts.items():
                for item in self._ledger.with_node(self._copied.top, node):
                    self._put_back.came_back(item, conflict)
            return result

    async def _list_until_steady(self, hints: Hints) -> tuple[Listing, bool]:
        """Gives the last listing of everything, and whether its deletions can be believed."""
        hints.everything = True
        new_modes: list[OnDisk] = []
        for _ in range(_LISTINGS):
            before = self._tracker.changes
            listing = await self._list(hints)
            listing.new_modes = new_modes = new_modes + listing.new_modes
            deletes = any(entry.target is None for entry in self._tracker.journal)
            if not deletes or self._tracker.changes == before:
                return listing, True
        return listing, False

    async def finish(self, hints: Hints) -> None:
        """Lists and saves everything at the run's end. If that fails anywhere, nothing is
        deleted."""
        workspace, journal = self.workspace, self._tracker.journal
        async with workspace.lock:
            listing, is_steady = await self._list_until_steady(hints)
            if not is_steady:
                self._fail(workspace.name, "it kept changing while it was listed")
            for ref in list(workspace.notices.unstored):
                workspace.notices.stored(ref)
            for names, reason in (listing.failed | listing.unnameable).items():
                self._fail("/".join(names), reason)
            if self._is_replaced():
                self._fail(workspace.name, "its folder is missing, or was replaced")
            self.blocked = ["/".join(names) for names in listing.blocked]
            await self._save_all(listing, is_last=True)
            self.swap_files = ["/".join(names) for names in listing.swap_files]
            if workspace.read_only and journal:
                self._leave_out(
                    workspace.name, "its base is read-only, so nothing was moved or deleted"
                )
            if self._has_failed and not any(e.deletes_document for e in journal):
                for entry in [each for each in journal if each.target is None]:
                    journal.drop(entry.node)

    def keep_what_was_moved(self, files: list[os.stat_result]) -> None:
        """Cancels the deletion of documents that were moved to where they cannot be stored. A mount
        would have refused that move."""
        journal = self.workspace.journal
        for found in files:
            for item in self._ledger.with_inode(self._copied.top, stamps.inode(found)):
                entry = journal.get(item.node)
                is_it = self._watcher.is_complete or item.looks_like(found)
                if entry and entry.deletes_document and is_it:
                    journal.drop(item.node)
                    ref = f"{self.workspace.name}/{entry.path}"
                    self.workspace.notices.say(
                        ref, f"{ref} stays, as it cannot be stored where it was moved."
                    )

    def adopt_new_folder(self) -> bool:
        """Adopts a folder that has replaced the base's, so that writes there are committed as
        before. It returns whether there was one."""
        with contextlib.suppress(OSError):
            found = disks.look(self._disk.root, self.workspace.name)
            if found and stat.S_ISDIR(found.st_mode) and stamps.inode(found) != self._top.inode:
                self._was_replaced = True
                self._ledger.put(self._top.stamped(found))
                self._pin()
                return True
        return False

    def _pin(self) -> None:
        """Holds the base's folder open, so that no replacement can get its inode number."""
        os.open(self.workspace.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=self._disk.root)

    async def tell(self, conflicts: Container[int]) -> None:
        async with self.workspace.lock:
            self._put_back.tell(conflicts, self.busy)

    async def empty(self) -> int:
        """Empties the base and its folder. A file that has been written since the last listing
        stays, and becomes a new document."""
        self.workspace.check_writable()
        async with self.workspace.lock:
            deleted = await self.workspace.empty()
            self._clear(self._top)
        self._watcher.requeue(set(), everything=True)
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
            self._ledger.mark_gone(item)

    async def _list(self, hints: Hints) -> Listing:
        listing = Listing(
            self._disk, self._ledger, self._tracker, self._watcher, self.workspace.scratch, hints
        )
        if hints.everything:
            await listing.of_all(self._top, trusts_absence=not self._is_replaced())
        else:
            await listing.of_hints(self._top)
            # Its folder may have been moved a moment ago. The last listing catches the rest.
            self._watcher.requeue(listing.unreached - self._retried)
            self._retried = listing.unreached
            self.busy -= hints.names
            for key, name in hints.names if self.workspace.notices.unstored else ():
                if (folder := self._ledger.find(key)) and folder.top == self._copied.top:
                    self.workspace.notices.stored(self._ref((key, name)))
        unseen = set() if listing.is_of_all else self._scratch - listing.examined
        self._scratch = unseen | listing.scratch
        return listing

    def _is_replaced(self) -> bool:
        try:
            found = disks.look(self._disk.root, self.workspace.name)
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
                await self._save(todo[-1], listing.temp_files.get(todo[-1]), is_last=is_last)
                todo.pop()
            for folder in listing.new_modes:
                try:
                    await self._saving.save_mode(self._ledger.get(folder.key))
                except OverQuota as error:
                    self._leave_out("/".join(self._ledger.names(folder)), why(error))
            await self._put_back.check_displaced(is_last=is_last)
        except KbfsError as error:
            self._watcher.requeue(set(todo))
            for name in todo:
                self._leave_out(self._ref(name), why(error))
            if isinstance(error, Unavailable):
                raise

    async def _save(self, name: Name, temp_file: OnDisk | None, *, is_last: bool) -> None:
        folder, ref = self._ledger.get(name[0]), self._ref(name)
        seen_open, limit = self._watcher.is_open.get(name), self.workspace.max_size
        self.workspace.notices.stored(ref)
        try:
            names = (*self._ledger.names(folder), name[1])
            async with snapshot.take(self._disk, names, limit, seen_open=seen_open) as file:
                if folder.here:
                    await self._offer(name, file, temp_file, is_last=is_last)
        except Blocked:
            self.blocked += [ref] * is_last  # it stays, for the agent to mend
        except LeftOut as reason:
            self._leave_out(ref, str(reason))
        except OverQuota as error:
            self._leave_out(ref, why(error))
        except OSError as error:
            if is_last:
                self._fail(ref, f"it cannot be read ({error.strerror})")
            elif error.errno not in _GONE:  # or else the watcher tells of what took it away
                self._leave_out(ref, f"it cannot be read ({error.strerror})")

    async def _offer(
        self, name: Name, file: snapshot.Snapshot, temp_file: OnDisk | None, *, is_last: bool
    ) -> None:
        if file.is_whole and file.is_in_doubt and not is_last and await self._differs(name, file):
            self._say_it_waits(
                name,
                "kbfs has no right to see whether it is still open. It is stored when it is next "
                "written and closed, or when the run ends",
            )
        elif file.is_whole:
            try:
                await self._saving.save(name, file, temp_file)
            except Held:
                if not is_last:
                    raise LeftOut("it needs a deletion that listing safety holds") from None
                await self._saving.keep_unfinished(name, file)
        elif not is_last:
            self.busy.add(name)
            self._say_it_waits(name, "a program still has it open for writing")
        elif await self._differs(name, file):
            await self._saving.keep_unfinished(name, file)

    async def _differs(self, name: Name, file: snapshot.Snapshot) -> bool:
        return not await file.matches(self._ledger.child(*name), self.workspace.contents)

    def _say_it_waits(self, name: Name, reason: str) -> None:
        ref = self._ref(name)
        self.workspace.notices.not_stored(ref, f"{ref} is not stored yet: {reason}.")

    def _is_backup(self, name: Name) -> bool:
        """Whether it is an editor's new backup, which is likely to go soon and so waits for the
        end."""
        original, child = backed_up_name(name[1]), self._ledger.child
        return bool(original and child(name[0], original) and not child(*name))

    def _ref(self, name: Name) -> str:
        return "/".join((*self._ledger.names(self._ledger.get(name[0])), name[1]))

    def _leave_out(self, ref: str, reason: str) -> None:
        self.workspace.notices.not_stored(ref, f"{ref} was not stored: {reason}.")

    def _fail(self, ref: str, reason: str) -> None:
        self._has_failed = True
        self.workspace.distrust_deletions()
        self.workspace.notices.not_stored(
            ref,
            f"Nothing was deleted from {self.workspace.name}, and changes to {ref} may not be "
            f"stored: {reason}.",
        )

    # The workspace's Observer

    def kept_local(self) -> dict[str, Place]:
        folders = (self._ledger.find(key) for key in {key for key, _ in self._scratch})
        here = {f.id: (self._ledger.path(f, ""), f.node) for f in folders if f and f.here}
        return {
            here[key][0] + name: Place(here[key][1], name)
            for key, name in self._scratch
            if key in here
        }

    async def make_way(
        self, names: Sequence[str], path: Sequence[Node], doomed: Sequence[Node]
    ) -> bool:
        """Updates the copy along the path, and returns False if unsaved work is in the way."""
        workspace = self.workspace
        ids = {each.node for each in self._items_at(names, deep=bool(doomed))}
        await workspace.refresh([each for each in ids if not workspace.stored(each)], [])
        if await self._live.bring(ids | {node.id for node in path}):
            return False
        if len(path) <= len(names):
            return not self._disk.look((workspace.name, *names[: len(path)]))
        for item in self._items_at(names, deep=True)[len(names) - 1 :] if doomed else ():
            if not await self._live.is_untouched(item):
                return False
        return True

    def _items_at(self, names: Sequence[str], *, deep: bool) -> list[OnDisk]:
        """What the copy has along a path, and with `deep` all that is below its end."""
        items = [self._top]
        for name in names:
            if (item := self._ledger.child(items[-1].id, name)) is None:
                return items[1:]
            items.append(item)
        todo = items[-1:] if deep else []
        while todo:
            items += (children := self._ledger.children(todo.pop().id))
            todo += [child for child in children if child.is_folder]
        return items[1:]

    async def changed_by_path(self, nodes: Sequence[Node]) -> None:
        workspace, left = self.workspace, {node.id for node in nodes}
        for node in nodes:
            for item in self._ledger.with_node(self._copied.top, node.id):
                if item.here:
                    self._tracker.note_origin(item)
        with contextlib.suppress(KbfsError):  # the change has been made, so it must not fail now
            left = await self._live.bring([node.id for node in nodes], is_own=True)
        for ref in (f"{workspace.name}/{workspace.path(n.place)}" for n in nodes if n.id in left):
            workspace.notices.say(ref, f"This copy shows the change to {ref} only in the next run.")

    def copied_away(self, stored: Node, copy: Node) -> None:
        """Forgets the moved file, so that the next listing saves it as a new document."""
        self.workspace.journal.drop(copy.id)
        for item in self._ledger.with_node(self._copied.top, stored.id):
            if item.here and item.parent is not None:
                self._ledger.mark_gone(item)
                self._watcher.requeue({(item.parent, item.name)})

    def folders_merged(self, new: str, stored: str) -> None:
        top = self._copied.top
        if self._ledger.with_node(top, stored):  # it is here twice now
            self._ledger.put_base(self._copied._replace(revision=None))
        for item in self._ledger.with_node(top, new):
            self._ledger.put(item._replace(node=stored))
