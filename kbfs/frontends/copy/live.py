"""Brings others' changes into a copy while its run goes on.

`follow` queues the nodes that the change feed names, and `bring` makes the folder show them. A node
stays queued while the agent's own work is in its way.

A file is replaced only if it has the text that the ledger says, and nobody is writing it. The agent
may still write at that very moment. So the old file is swapped out whole and looked at afterwards,
and the new one is read again before it counts as unchanged.
"""

import contextlib
import itertools
import os
import stat
from collections.abc import Collection, Container
from functools import partial

from kbfs.frontends.copy import disk as disks, snapshot
from kbfs.frontends.copy.disk import Disk
from kbfs.frontends.copy.ledger import Copied, Ledger, OnDisk
from kbfs.frontends.copy.putback import PutBack
from kbfs.frontends.copy.refresh import as_copied, item_of
from kbfs.frontends.copy.snapshot import LeftOut
from kbfs.frontends.copy.watcher import Name
from kbfs.model.nodes import Node
from kbfs.run import Workspace

_AT_ONCE = 200  # nodes, between two chances for the agent's own writes


class _NotNow(Exception):
    """The agent is changing what is in the way."""


class Live:
    """Applies the feed to one base's folder. Call it with the base's lock held."""

    def __init__(
        self,
        workspace: Workspace,
        disk: Disk,
        ledger: Ledger,
        put_back: PutBack,
        copied: Copied,
        busy: Container[Name],
    ) -> None:
        self._workspace = workspace
        self._disk = disk
        self._ledger = ledger
        self._put_back = put_back
        self._top, self._revision, self._mark = copied.top, copied.revision or 0, copied.mark
        self._busy = busy
        self._pending: dict[str, bool] = {}  # each node, and whether the workspace knows it yet

    async def follow(self) -> None:
        """Brings some of what has changed. What cannot be brought now waits for the next call."""
        workspace = self._workspace
        if workspace.linked and workspace.revision > self._revision:
            changes = await workspace.reader.changes_since(self._revision, self._mark, [])
            self._revision, self._mark = changes.revision, changes.mark
            self._pending |= {
                id: False for id, node in changes.nodes.items() if not self._has(node)
            }
        if workspace.linked and (todo := dict(itertools.islice(self._pending.items(), _AT_ONCE))):
            if unknown := [node for node, is_known in todo.items() if not is_known]:
                await workspace.refresh(unknown, [])
            left = await self.bring(todo)
            for node in todo:
                del self._pending[node]
            self._pending |= dict.fromkeys(left, True)

    async def bring(self, ids: Collection[str], *, is_own: bool = False) -> set[str]:
        """Makes the folder show these nodes as the workspace does, and gives those that it could
        not. Files leave their names first, so that none is in another's way. `is_own` says
        that the run has made these changes itself, by path."""
        nodes = {each: self._workspace.node(each) for each in ids}
        wanted = [node for node in nodes.values() if node and not self._has(node)]
        await self._workspace.contents.fetch_small(() if is_own else wanted)
        items = [item for each in ids if (item := self._item(each)) and item.parent is not None]
        leaving = [i for i in items if not i.is_folder and not self._is_at(i, nodes[i.node])]
        gone = [item for item in items if item.is_folder and not nodes[item.node]]
        gone.sort(key=lambda folder: -len(self._ledger.names(folder)))
        steps = [
            *((item.node, partial(self._take_away, item, is_own=is_own)) for item in leaving),
            *((node.id, partial(self._show, node)) for node in wanted),
            *((folder.node, partial(self._remove_folder, folder)) for folder in gone),
        ]
        left = set()
        for node, step in steps:
            try:
                await step()
            except (_NotNow, LeftOut, OSError):
                left.add(node)
        return left

    async def is_untouched(self, item: OnDisk) -> bool:
        """Whether a file has just its stored text, or a folder just the names in the ledger."""
        with contextlib.suppress(_NotNow, LeftOut, OSError):
            if not item.is_folder:
                await self._check_untouched(item)
                return True
            with self._disk.folder(self._ledger.names(item)) as folder:
                return {*os.listdir(folder)} <= {x.name for x in self._ledger.children(item.id)}
        return False

    def _item(self, node: str) -> OnDisk | None:
        return next((each for each in self._ledger.with_node(self._top, node) if each.here), None)

    def _is_at(self, item: OnDisk, node: Node | None) -> bool:
        return node is not None and (item.parent is None or self._ledger.place(item) == node.place)

    def _has(self, node: Node) -> bool:
        item = self._item(node.id)
        if item is None or not node.live:
            return item is None and not node.live
        return item.version == node.version and self._is_at(item, node)

    async def _show(self, node: Node) -> None:
        if node.is_folder:
            self._folder(node.id)
        elif not self._has(node) and (folder := self._folder(node.place.parent)):
            await self._show_document(node, folder)

    def _folder(self, node_id: str) -> OnDisk | None:
        """Makes or moves a folder as needed. It gives None if the run has deleted it."""
        node, item = self._workspace.node(node_id), self._item(node_id)
        if node is None or (item and self._is_at(item, node)):
            return node and item
        return self._place(node, item)

    def _place(self, node: Node, item: OnDisk | None) -> OnDisk | None:
        """Renames an item to its node's place. With no item, it makes the node as a folder."""
        parent = self._folder(node.place.parent)
        if parent is None:
            return None
        with self._disk.folder(self._ledger.names(parent)) as above, disks.writable(above):
            if self._ledger.child(parent.id, node.name) or disks.look(above, node.name):
                raise _NotNow
            if item is None:
                found = self._disk.make_folder(above, node.name, node.mode | stat.S_IRWXU)
                return self._ledger.put(item_of(node, parent, found)._replace(doubted=True))
            with self._disk.folder(self._ledger.names(item)[:-1]) as old:
                os.rename(item.name, node.name, src_dir_fd=old, dst_dir_fd=above)
        return self._ledger.put(item._replace(parent=parent.id, name=node.name, doubted=True))

    async def _show_document(self, node: Node, folder: OnDisk) -> None:
        item = self._item(node.id)
        if self._ledger.child(folder.id, node.name) != item:
            raise _NotNow
        if item:
            await self._check_untouched(item)
        node = as_copied(node, read_only=self._workspace.read_only)
        if (temp := await self._put_back.make_temp(node, folder)) is None:
            return
        with self._disk.folder(self._ledger.names(folder)) as above, disks.writable(above):
            is_shown = (
                self._swap(above, item, temp) if item else self._disk.place(temp, above, node.name)
            )
        if not is_shown:
            raise _NotNow
        self._workspace.showed(node)
        self._ledger.put(
            item_of(node, folder)._replace(key=item.key if item else None, doubted=True)
        )

    async def _take_away(self, item: OnDisk, *, is_own: bool) -> None:
        if is_own and (node := self._workspace.node(item.node)):
            self._place(node, item)  # a rename keeps what the agent is writing to the file
            return
        await self._check_untouched(item)
        with self._disk.folder(self._ledger.names(item)[:-1]) as above, disks.writable(above):
            if not self._swap(above, item, None):
                raise _NotNow
        if not is_own:
            self._put_back.departs(item)
        self._ledger.mark_gone(item)

    async def _remove_folder(self, folder: OnDisk) -> None:
        """A folder in which the agent has something stays."""
        with (
            contextlib.suppress(OSError),
            self._disk.folder(self._ledger.names(folder)[:-1]) as above,
        ):
            if not self._ledger.children(folder.id):
                os.rmdir(folder.name, dir_fd=above)
                self._ledger.mark_gone(folder)

    async def _check_untouched(self, item: OnDisk) -> None:
        if (item.parent, item.name) in self._busy:
            raise _NotNow
        names = self._ledger.names(item)
        async with snapshot.take(self._disk, names, self._workspace.max_size) as file:
            if not file.is_whole or not await file.has(item.content, self._workspace.contents):
                raise _NotNow

    def _swap(self, above: int, item: OnDisk, temp: str | None) -> bool:
        aside = self._disk.replace(above, item.name, temp, if_there=True)
        if aside:
            self._put_back.displaced(aside, item)
        return aside is not None
