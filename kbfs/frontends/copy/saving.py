"""Offers a file of a copy to the run's one commit. Call it with the base's lock held."""

import contextlib

from kbfs.frontends.copy import stamps
from kbfs.frontends.copy.ledger import Ledger, OnDisk
from kbfs.frontends.copy.putback import PutBack
from kbfs.frontends.copy.refresh import item_of, seen_as
from kbfs.frontends.copy.snapshot import LeftOut, Snapshot
from kbfs.frontends.copy.tracker import Tracker
from kbfs.frontends.copy.watcher import Name
from kbfs.model.change import Refusal
from kbfs.model.errors import Blocked, Changed, Denied, Refused, TooLarge, Unavailable
from kbfs.model.names import backed_up_name, stays_inside
from kbfs.model.nodes import Content, Node, Place, new_id
from kbfs.model.wording import why
from kbfs.run import NoLongerOwn, Offer, Seen, Workspace
from kbfs.text import merge


class Saving:
    """Turns a file that has changed on disk into a save, a move or a change of attributes."""

    def __init__(
        self, workspace: Workspace, ledger: Ledger, tracker: Tracker, put_back: PutBack
    ) -> None:
        self._workspace = workspace
        self._ledger = ledger
        self._tracker = tracker
        self._put_back = put_back
        self._unanswered: dict[Name, Content] = {}
        self._blocked: dict[Name, tuple[object, Blocked]] = {}

    async def save(self, name: Name, file: Snapshot, temp_file: OnDisk | None) -> None:
        """Stores a changed file. It raises `LeftOut`, `Held` or `Blocked` if that stays unsaved."""
        try:
            was, before = self._blocked.pop(name, (None, None))
            if before and was == (file.content, self._workspace.rules):
                raise before  # the same bytes under the same rules are not logged again
            if await self._put_back.retry(name, file):
                return
            await self._learn_fate(name)
            item = self._ledger.child(*name) or await self._moved_here(name, file)
            is_same = await file.matches(item, self._workspace.contents)
            if item and is_same and not self._moves_at_once(item):
                self._workspace.denials.stored(self._ledger.place(item))
                await self._save_attributes(item, file)
                self._ledger.put(self._ledger.get(item.key).stamped(file.found))
            else:
                await self._commit(name, item, file, temp_file)
        except Blocked as blocked:
            self._blocked[name] = (file.content, self._workspace.rules), blocked
            raise
        except (Denied, TooLarge) as error:
            raise LeftOut(why(error)) from None

    async def keep_unfinished(self, name: Name, file: Snapshot) -> None:
        item, folder = self._ledger.child(*name), self._ledger.get(name[0])
        node, path = item and item.node, self._ledger.path(folder, name[1])
        basis = self._workspace.basis_of(node) if node else None
        refusal = Refusal("unfinished", path, node, basis, partial=not file.is_whole)
        self._check_writable()
        place = Place(folder.node, name[1])
        with contextlib.suppress(Blocked), self._workspace.denials.noting(place):
            await self._workspace.log_conflict(refusal, file)

    async def save_mode(self, folder: OnDisk) -> None:
        await self._change(folder.node, folder.mode, None)

    def _moves_at_once(self, item: OnDisk) -> bool:
        """Whether it is a moved document of the run's own, such as a renamed temporary file."""
        is_moved = item.node in self._workspace.journal and not backed_up_name(item.name)
        return is_moved and self._tracker.is_own(item.node)

    async def _moved_here(self, name: Name, file: Snapshot) -> OnDisk | None:
        """Finds the deleted file that this one came from by its bytes, and notes the move."""
        folder, can_return = self._ledger.get(name[0]), self._tracker.can_return
        same = self._ledger.gone_with(folder.top, file.content) if file.size else []
        if alike := [each for each in same if each.kind == file.kind and can_return(each)]:
            best = max(alike, key=lambda each: each.name == name[1])
            return self._tracker.move(best, folder, name[1])
        for each in self._ledger.with_inode(folder.top, stamps.inode(file.found)):
            if each.here or each.kind != "document" or not can_return(each):
                continue
            if not merge.is_too_large(each.size, file.size) and merge.resembles(
                await self._workspace.contents.whole(each.content), await file.read(0, file.size)
            ):
                return self._tracker.move(each, folder, name[1])
        return None

    async def _save_attributes(self, item: OnDisk, file: Snapshot) -> None:
        mode = None if file.mode == item.mode else file.mode
        mtime = None if stamps.mtime(file.found) == item.mtime else stamps.mtime(file.found)
        if file.kind == "document" and (mode, mtime) != (None, None):
            self._ledger.put(item._replace(doubted=True))
            # The time of an old copy says nothing about a newer version.
            version = item.version if mode is None else None
            await self._change(item.node, mode, mtime, version)

    async def _change(
        self, node: str, mode: int | None, mtime: int | None, version: int | None = None
    ) -> None:
        with contextlib.suppress(Changed, LeftOut, Denied):
            self._check_writable()
            await self._workspace.set_attributes(node, mode, mtime, version)

    async def _commit(
        self, name: Name, item: OnDisk | None, file: Snapshot, temp_file: OnDisk | None
    ) -> None:
        workspace, folder = self._workspace, self._ledger.get(name[0])
        self._check_writable()
        depth = len(self._ledger.names(folder)) - 1
        if file.kind == "symlink" and not stays_inside(await file.read(0, 4097), depth):
            raise LeftOut('it is a symlink that may leave its base, or has ".." after a name')
        place = Place(folder.node, name[1])
        asked = [each.node for each in (folder, item, temp_file) if each]
        await workspace.refresh(asked, [place])
        if item:
            seen = seen_as(item, place, workspace.basis_of(item.node))
        else:
            seen = Seen(Node(new_id(), *place, file.kind), self._put_back.departed(name))
        keeps_mode = item and (item.kind, item.mode) == (file.kind, file.mode)
        mode, mtime = None if keeps_mode else file.mode, stamps.mtime(file.found)
        offer = Offer(seen, file, file.kind, mode, mtime, has_basis_path=True)
        if temp_file and temp_file.content == file.content:
            offer.temp_file = workspace.stored(temp_file.node)
        try:
            node = await self._offer(offer)
        except Unavailable:
            self._unanswered[name] = file.content
            raise
        except Refused as refusal:
            await self._put_back.after_refusal(refusal.conflict, name, file)
            return
        self._note(name, node, file)

    async def _offer(self, offer: Offer) -> Node:
        try:
            return (await self._workspace.save(offer)).node
        except NoLongerOwn:
            offer.temp_file = None
            return (await self._workspace.save(offer)).node

    def _note(self, name: Name, node: Node, file: Snapshot | None) -> None:
        item, was = item_of(node, self._ledger.get(name[0])), self._ledger.child(*name)
        item = item._replace(key=was and was.key, name=name[1], doubted=True)
        if was and was.node != node.id:
            self._ledger.put(was._replace(key=None, here=False, doubted=True))
        self._ledger.put(item.stamped(file.found) if file else item)

    async def _learn_fate(self, name: Name) -> None:
        """Finds out whether a commit with no answer landed, or the next would look stale."""
        if content := self._unanswered.get(name):
            place = Place(self._ledger.get(name[0]).node, name[1])
            await self._workspace.refresh([], [place])
            node = self._workspace.stored_at(place)
            if node and node.content == content and not self._workspace.is_stale(node):
                self._note(name, node, None)
            del self._unanswered[name]

    def _check_writable(self) -> None:
        if not self._workspace.linked:
            raise LeftOut("the link to its base was removed")
        if self._workspace.read_only:
            raise LeftOut("its base is read-only")
