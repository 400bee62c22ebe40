"""Brings a base's folder up to the store, at a run's start.

Every file but scratch must be as the ledger says, which `Leftovers` sees to. First, what is
outdated is deleted, and what has only moved is parked in the work folder, so that no name is in
another's way. Then folders are made, and parked things are put in their places. Last, the missing
documents are fetched in batches, each while the one before is written.
"""

import errno
import os
import stat
from collections.abc import Iterator

import trio

from kbfs.frontends.copy import stamps
from kbfs.frontends.copy.disk import Disk
from kbfs.frontends.copy.ledger import WORK, Ledger, OnDisk
from kbfs.frontends.copy.watcher import Name, Watcher
from kbfs.model.names import stays_inside
from kbfs.model.nodes import MODE_BITS, Node, Place
from kbfs.run import Seen, Workspace
from kbfs.store.reader import Changes
from kbfs.store.source import batches
from kbfs.store.together import each

_YIELD_EVERY = 25  # files written before the fetch gets to run, whose socket holds little


def as_copied(node: Node, *, read_only: bool) -> Node:
    """Gives a node the mode that it has on disk. The owner keeps every right to a folder, or else
    nothing in it could be refreshed. Files of a read-only base are not writable."""
    if node.is_folder:
        return node._replace(mode=node.mode | stat.S_IRWXU)
    return node._replace(mode=node.mode & ~0o222) if read_only else node


def item_of(node: Node, folder: OnDisk, found: os.stat_result | None = None) -> OnDisk:
    """Makes a node's row. Without `found`, its file is read when it is next listed."""
    mode, mtime, inode, stamp = node.mode, node.mtime, 0, 0
    if found:
        mode, mtime, inode = found.st_mode & MODE_BITS, stamps.mtime(found), stamps.inode(found)
        stamp = 0 if node.is_folder else stamps.stamp(node.name, found)
    stored = node.id, node.kind, node.version, node.size, node.hash
    return OnDisk(None, folder.top, folder.key, node.name, *stored, mode, mtime, inode, stamp)


def seen_as(item: OnDisk, place: Place, basis: int) -> Seen:
    """The version that a file stands for, at the place where the run knew it as of `basis`."""
    stored = item.kind, item.version, item.size, item.hash, item.mode
    return Seen(Node(item.node, place.parent, place.name, *stored)._replace(placed=basis))


def leaves_the_base(node: Node, target: bytes, depth: int) -> bool:
    """Whether the node is a symlink that points outside its base, as it may after a move."""
    return node.kind == "symlink" and (len(target) > 4095 or not stays_inside(target, depth))


class Refresh:
    """Applies one answer of the feed to a base's folder and its ledger."""

    def __init__(
        self,
        workspace: Workspace,
        disk: Disk,
        ledger: Ledger,
        watcher: Watcher,
        top: OnDisk,
        scratch: set[Name],
    ) -> None:
        self.not_copied: list[str] = []  # symlinks that leave the base
        self._disk = disk
        self._ledger = ledger
        self._watcher = watcher
        self._contents = workspace.contents
        self._top = top
        self._scratch = scratch
        self._read_only = workspace.read_only
        self._wanted: dict[str, Node] = {}
        self._kept: dict[str, OnDisk] = {}  # by node
        self._folders = {top.node: top}
        self._made: list[OnDisk] = []
        self._has_moved_a_folder = False

    async def apply(self, changes: Changes) -> None:
        ledger, top = self._ledger, self._top
        self._wanted = {n.id: n for n in changes.nodes.values() if n.live and n.parent}
        if changes.is_everything:
            items = ledger.everything(top.id)
        else:
            named = (item for node in changes.nodes for item in ledger.with_node(top.id, node))
            items = list({item.key: item for item in (*ledger.doubted(top.id), *named)}.values())
        self._clear([item for item in items if item.key != top.key])
        missing: dict[str | None, list[Node]] = {}
        for node in self._wanted.values():
            if node.is_folder:
                self._folder(node.id)
            elif node.id in self._kept:
                self._bring(node)
            else:
                missing.setdefault(node.parent, []).append(node)
        groups = batches((n for nodes in missing.values() for n in nodes), lambda n: n.size)
        batch, chunks = await self._fetch(groups)
        while batch:
            # The store reads the next batch while this one is written.
            fetched, _ = await each(self._fetch(groups), self._write(batch, chunks))
            batch, chunks = fetched or ([], {})
        self._disk.clear_work()
        if self._has_moved_a_folder:
            self._check_symlinks()
        for folder in self._made:  # only now, or the watcher would hear of every file
            with self._disk.folder(ledger.names(folder)) as descriptor:
                self._watcher.watch(descriptor, folder.id)

    def _set_scratch_aside(self, going: set[int | None]) -> None:
        """Moves scratch to the kept folder if its folder is going, or the store has come to have
        its name. After a kill, it may be the edit of a document that the ledger lacks."""
        places = {node.place for node in self._wanted.values()} if self._scratch else set()
        for key, name in self._scratch:
            folder = self._ledger.get(key)
            if key in going or Place(folder.node, name) in places:
                self._disk.keep((*self._ledger.names(folder), name))

    def _clear(self, items: list[OnDisk]) -> None:
        """Takes away all that is not in its place, so that no name is in another's way."""
        for item in items:
            node = self._wanted.get(item.node)
            is_same = node and (node.kind, node.hash) == (item.kind, item.hash)
            if item.here and is_same and item.kind != "symlink":
                self._kept.setdefault(item.node, item)
        self._set_scratch_aside({i.key for i in items if self._kept.get(i.node) is not i})
        for item in items:
            is_kept = self._kept.get(item.node) is item
            if not item.here or (is_kept and self._is_in_place(item)):
                continue
            names, waiting = self._ledger.names(item), item._replace(parent=WORK, name=f"{item.id}")
            with self._disk.folder(names[:-1]) as folder, self._disk.work() as work:
                if is_kept or item.is_folder:
                    os.rename(item.name, waiting.name, src_dir_fd=folder, dst_dir_fd=work)
                else:
                    os.unlink(item.name, dir_fd=folder)
            self._ledger.put(waiting)
        for item in items:
            if self._kept.get(item.node) is not item:
                self._ledger.drop(item)

    def _is_in_place(self, item: OnDisk) -> bool:
        node, parent = self._wanted[item.node], self._ledger.get(item.parent)
        stays = parent.node not in self._kept or self._kept[parent.node].key == parent.key
        return stays and node.place == (parent.node, item.name)

    def _folder(self, node_id: str | None) -> OnDisk:
        assert node_id
        if node_id not in self._folders:
            node = self._wanted.get(node_id)
            if node is None:
                (item,) = self._ledger.with_node(self._top.id, node_id)
            elif node_id in self._kept:
                item = self._bring(node)
            else:
                parent, mode = self._folder(node.parent), node.mode | stat.S_IRWXU
                with self._disk.folder(self._ledger.names(parent)) as above:
                    found = self._disk.make_folder(above, node.name, mode)
                item = self._ledger.put(item_of(node, parent, found))
                self._made.append(item)
            self._folders[node_id] = item
        return self._folders[node_id]

    def _bring(self, node: Node) -> OnDisk:
        """Gives a file or folder that is on disk already its new place, mode and time."""
        item, parent = self._ledger.get(self._kept[node.id].key), self._folder(node.parent)
        node = as_copied(node, read_only=self._read_only)
        with self._disk.folder(self._ledger.names(parent)) as folder:
            if item.parent == WORK:
                self._has_moved_a_folder |= item.is_folder
                with self._disk.work() as work:
                    os.rename(item.name, node.name, src_dir_fd=work, dst_dir_fd=folder)
            found = self._disk.adjust(folder, node)
        item = item._replace(parent=parent.id, name=node.name, version=node.version, doubted=False)
        return self._ledger.put(item.stamped(found))

    def _check_symlinks(self) -> None:
        for item in self._ledger.symlinks(self._top.id):
            names = self._ledger.names(item)
            with self._disk.folder(names[:-1]) as folder:
                target = os.readlink(os.fsencode(item.name), dir_fd=folder)
                if not stays_inside(target, len(names) - 2):
                    os.unlink(item.name, dir_fd=folder)
                    self._ledger.put(self._without(item, names))

    def _without(self, symlink: OnDisk, names: tuple[str, ...]) -> OnDisk:
        self.not_copied.append("/".join(names))
        return symlink._replace(here=False, doubted=True)

    async def _fetch(self, groups: Iterator[list[Node]]) -> tuple[list[Node], dict[str, bytes]]:
        batch = next(groups, [])
        return batch, await self._contents.fetch_small(batch, keep=False)

    async def _write(self, batch: list[Node], chunks: dict[str, bytes]) -> None:
        by_folder: dict[str | None, list[Node]] = {}
        for node in batch:
            by_folder.setdefault(node.parent, []).append(node)
        items: list[OnDisk] = []
        for parent, nodes in by_folder.items():
            folder = self._folder(parent)
            names = self._ledger.names(folder)
            with self._disk.folder(names) as descriptor:
                for node in nodes:
                    if len(items) % _YIELD_EVERY == 0:
                        await trio.lowlevel.checkpoint()
                    items.append(await self._make(descriptor, folder, names, node, chunks))
        self._ledger.put_all(items)

    async def _make(
        self,
        descriptor: int,
        folder: OnDisk,
        names: tuple[str, ...],
        node: Node,
        chunks: dict[str, bytes],
    ) -> OnDisk:
        if self._read_only:
            node = as_copied(node, read_only=True)
        data = chunks.get(node.hash or "")
        if node.kind == "symlink":
            data = data or await self._contents.read(node.content, 0, 4096)
            if leaves_the_base(node, data, len(names) - 1):
                return self._without(item_of(node, folder), (*names, node.name))
        if data is not None:
            return item_of(node, folder, self._disk.make(descriptor, node.name, node, data))
        temp = await self._disk.make_temp(node, self._contents.source(node.content))
        if not self._disk.place(temp, descriptor, node.name):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        return item_of(node, folder, os.lstat(node.name, dir_fd=descriptor))
