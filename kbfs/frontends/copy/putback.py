"""Replaces a refused file with the stored document.

A copy cannot fail a write, so the agent learns of a refusal only from the status. Until then it may
save again from its old text. So the basis moves only in `tell`, once the agent has been told.

The agent may also write just as its file is replaced. So the old file is moved to the work folder,
and `check_displaced` later saves or logs any bytes that came late.
"""

import contextlib
from collections.abc import Container
from typing import NamedTuple

from kbfs.frontends.copy import disk as disks, snapshot, stamps
from kbfs.frontends.copy.disk import Disk
from kbfs.frontends.copy.ledger import Ledger, OnDisk
from kbfs.frontends.copy.refresh import item_of, leaves_the_base, seen_as
from kbfs.frontends.copy.snapshot import LeftOut, Snapshot
from kbfs.frontends.copy.tracker import Tracker
from kbfs.frontends.copy.watcher import Name
from kbfs.model.change import Refusal
from kbfs.model.errors import Blocked, Denied, OverQuota, Refused
from kbfs.model.nodes import Content, Node, Place
from kbfs.planners.basis import Departure
from kbfs.run import Offer, Seen, Workspace


class _Untold(NamedTuple):
    conflict: int | None
    shown: Node | None
    departed: Departure | None


class _Displaced(NamedTuple):
    refusal: Refusal
    logged: Content  # what the file had when it was taken away
    seen: Seen | None = None  # what it stood for, if later bytes may still be saved


class PutBack:
    """Replaces refused files, and remembers of which refusals the agent has not been told."""

    def __init__(self, workspace: Workspace, disk: Disk, ledger: Ledger, tracker: Tracker) -> None:
        self._workspace = workspace
        self._disk = disk
        self._ledger = ledger
        self._tracker = tracker
        self._untold: dict[Name, _Untold] = {}
        self._stuck: dict[Name, tuple[Content, int | None]] = {}
        self._displaced: dict[str, _Displaced] = {}  # by its name in the work folder

    def departed(self, name: Name) -> Departure | None:
        """The document that the agent still takes to be at a name that is free."""
        return self._untold[name].departed if name in self._untold else None

    def departs(self, item: OnDisk) -> None:
        """Notes that someone else took the document from this name, so a write is refused once."""
        self._untold[item.parent or 0, item.name] = _Untold(None, None, Departure(item.node, 0, 0))

    def came_back(self, item: OnDisk, conflict: int) -> None:
        """Notes a file that the copy shows again, as a checkpoint refused to delete or move it."""
        node = self._workspace.node(item.node)
        if item.here and node and not node.is_folder and node.version == item.version:
            self._untold[item.parent or 0, item.name] = _Untold(conflict, node, None)

    def displaced(self, aside: str, item: OnDisk) -> None:
        """Notes a file that a live copy has swapped for someone else's version."""
        path = "/".join(self._ledger.names(item)[1:])
        late = Refusal("stale-write", path, item.node, cause=item.node, basis_version=item.version)
        seen = seen_as(item, self._ledger.place(item), self._workspace.basis_of(item.node))
        self._displaced[aside] = _Displaced(late, item.content, seen)

    async def retry(self, name: Name, file: Snapshot) -> bool:
        """If these bytes were refused before and could not be replaced then, tries that again and
        returns True."""
        content, conflict = self._stuck.pop(name, (None, None))
        if content == file.content:
            await self.after_refusal(conflict, name, file)
        return content == file.content

    async def after_refusal(self, conflict: int | None, name: Name, file: Snapshot) -> None:
        """Puts the stored document in the place of a file that has just been refused."""
        self._stuck[name] = file.content, conflict
        try:
            await self._put_back(conflict, name, file)
        except OSError as error:
            raise LeftOut(
                f"it was refused, and the stored text cannot be put back ({error.strerror})"
            ) from None
        del self._stuck[name]

    async def _put_back(self, conflict: int | None, name: Name, file: Snapshot) -> None:
        ledger, folder, item = self._ledger, self._ledger.get(name[0]), self._ledger.child(*name)
        place, refused = Place(folder.node, name[1]), item.node if item else None
        await self._workspace.refresh([folder.node, *filter(None, [refused])], [place])
        node, path = self._stored_at(place), ledger.path(folder, name[1])
        temp = await self.make_temp(node, folder) if node else None
        with self._disk.folder(ledger.names(folder)) as descriptor, disks.writable(descriptor):
            aside = self._disk.replace(descriptor, name[1], temp)
        if aside:
            late = Refusal("stale-write", path, refused, cause=refused)
            late = late._replace(basis_version=item.version if item else None)
            self._displaced[aside] = _Displaced(late, file.content)
        if item:
            ledger.mark_gone(item)
        departed = Departure(refused, 0, 0) if refused else self.departed(name)
        self._untold[name] = _Untold(conflict, None, departed)
        if node and temp:
            self._note(node, folder, conflict)
            if (stored := self._workspace.path(place)) != path:
                self._say(stored, f"is {self._workspace.name}/{path} in this copy")
        if item and not (node and node.id == item.node):
            await self._show_elsewhere(item, conflict)

    def _say(self, path: str, words: str) -> None:
        ref = f"{self._workspace.name}/{path}"
        self._workspace.notices.say(f"where {ref}", f"{ref} {words}.")

    def tell(self, conflicts: Container[int], busy: Container[Name]) -> None:
        """Moves the basis of each file whose conflict the agent has now been told of. A `busy` file
        waits, since its write began before the agent knew."""
        for name, (conflict, shown, _) in list(self._untold.items()):
            if conflict in conflicts and name not in busy:
                del self._untold[name]
                if shown:
                    self._workspace.saw(shown, warned=True)
                else:
                    self._recreate_folders(self._ledger.get(name[0]))

    async def check_displaced(self, *, is_last: bool) -> None:
        """Removes the files that were set aside, after saving or logging any late write to them."""
        for aside, (refusal, logged, seen) in list(self._displaced.items()):
            try:
                async with snapshot.take(self._disk, ("", aside), self._workspace.max_size) as file:
                    if not file.is_whole and not is_last:
                        continue
                    if not await file.has(logged, self._workspace.contents):
                        await self._offer_late(refusal, seen, file)
                self._disk.remove(("", aside))
            except (LeftOut, Blocked, Denied, OverQuota, OSError):
                with contextlib.suppress(OSError):
                    self._disk.keep(("", aside))
            del self._displaced[aside]

    async def _offer_late(self, refusal: Refusal, seen: Seen | None, file: Snapshot) -> None:
        if seen is None or not file.is_whole or self._workspace.read_only:
            await self._workspace.log_conflict(refusal._replace(partial=not file.is_whole), file)
            return
        with contextlib.suppress(Refused):
            mtime = stamps.mtime(file.found)
            await self._workspace.save(
                Offer(seen, file, file.kind, None, mtime, has_basis_path=True)
            )

    def _stored_at(self, place: Place) -> Node | None:
        node = self._workspace.stored_at(place)
        is_shown = node and not node.is_folder and node.id not in self._workspace.journal
        return node if is_shown else None

    async def make_temp(self, node: Node, folder: OnDisk) -> str | None:
        """Makes a node's file in the work folder, unless it is a symlink that would lead out."""
        source = self._workspace.contents.source(node.content)
        target = await source.read(0, 4097) if node.kind == "symlink" else b""
        if leaves_the_base(node, target, len(self._ledger.names(folder)) - 1):
            return None
        return await self._disk.make_temp(node, source)

    def _note(self, node: Node, folder: OnDisk, conflict: int | None) -> None:
        """Records the node's new file, and removes any other file of it. With two, deleting the old
        name would delete the document."""
        for other in self._ledger.with_node(folder.top, node.id):
            if other.here:
                self._remove_if_unchanged(other)
            self._ledger.mark_gone(other)
        self._ledger.put(item_of(node, folder)._replace(doubted=True))
        self._workspace.showed(node)
        self._untold[folder.id, node.name] = _Untold(conflict, node, None)

    def _remove_if_unchanged(self, item: OnDisk) -> None:
        names = self._ledger.names(item)
        if (found := self._disk.look(names)) and stamps.stamp(item.name, found) == item.stamp:
            self._disk.remove(names)

    async def _show_elsewhere(self, item: OnDisk, conflict: int | None) -> None:
        """Shows a refused document at its stored path, and tells the agent where that is. Either
        someone else has moved it, or the refusal has dropped the run's own move."""
        node = self._workspace.stored(item.node)
        if not node or not node.parent or not node.live or node.id in self._workspace.journal:
            return
        where, was = "shows in the next run", "/".join(self._ledger.names(item))
        for folder in self._ledger.with_node(item.top, node.parent):
            is_free = folder.here and not self._ledger.child(folder.id, node.name)
            if is_free and (temp := await self.make_temp(node, folder)):
                with self._disk.folder(self._ledger.names(folder)) as descriptor:
                    if self._disk.place(temp, descriptor, node.name):
                        self._note(node, folder, conflict)
                        where = "is in this copy now"
                break
        self._say(
            self._workspace.path(node.place), f"is the document that you had at {was}, and {where}"
        )

    def _recreate_folders(self, folder: OnDisk) -> None:
        """Journals as new the folders that someone else has deleted, so that a retry can land."""
        if folder.here and folder.parent is not None and not self._workspace.node(folder.node):
            self._recreate_folders(self._ledger.get(folder.parent))
            self._tracker.make_anew(folder)
