"""Inode numbers for a run's folders and files."""

import itertools
from dataclasses import dataclass

from kbfs.frontends.posix.base import MountedBase
from kbfs.frontends.posix.items import File, FileOrFolder
from kbfs.model.errors import Superseded
from kbfs.model.nodes import serial

# Numbers below this are the root's, the control folder's and those of scratch.
FIRST = 1 << 48
_SPARE = 1 << 61  # from here on, for items whose own number is taken


@dataclass(slots=True)
class Inode:
    """An item's number, and how often the kernel has been given it."""

    number: int
    base: MountedBase
    item: FileOrFolder
    # The kernel may still have pages under a number that was dropped here. If the number comes
    # back with other bytes, this makes it take that for another file.
    generation: int
    lookups: int = 0
    has_left: bool = False  # it was moved into scratch, where its name now shows a copy


class Inodes:
    """The inodes that the kernel may use. One that was dropped answers ESTALE, at which the kernel
    looks its name up again."""

    def __init__(self) -> None:
        self._by_number: dict[int, Inode] = {}
        self._by_item: dict[FileOrFolder, Inode] = {}
        self._spare = itertools.count(_SPARE)
        self.get = self._by_number.get

    def __len__(self) -> int:
        return len(self._by_number)

    def __getitem__(self, number: int) -> Inode:
        if inode := self._by_number.get(number):
            return inode
        raise Superseded

    def find(self, item: FileOrFolder) -> Inode | None:
        return self._by_item.get(item)

    def of(self, base: MountedBase, item: FileOrFolder) -> Inode:
        """Returns the item's inode, making it if needed. An unchanged document gets the same number
        in every run, which spares git a rescan."""
        inode = self._by_item.get(item)
        if inode is None:
            node = item.node
            number = FIRST + (serial(node.id) << 12) + node.version % 4096
            if number in self._by_number:
                number = next(self._spare)
            inode = Inode(number, base, item, int(node.hash[-7:], 16) if node.hash else 0)
            self._by_number[number] = self._by_item[item] = inode
        inode.has_left = False  # a refusal may have brought it back
        return inode

    def forget(self, number: int, lookups: int) -> Inode | None:
        """Lowers the lookup count, and returns the inode if none is left. A file's inode is then
        dropped unless it is open; a folder keeps its number."""
        inode = self._by_number.get(number)
        if inode is None:
            return None
        inode.lookups = max(inode.lookups - lookups, 0)
        if inode.lookups:
            return None
        # The count began anew if the inode was once dropped, so it may run out too early.
        if isinstance(inode.item, File) and not inode.item.handles:
            self.drop(inode.item)
        return inode

    def drop(self, file: File) -> None:
        if inode := self._by_item.pop(file, None):
            del self._by_number[inode.number]
