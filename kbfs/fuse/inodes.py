"""Inode numbers for a run's folders and files, for as long as the kernel refers to them."""

from dataclasses import dataclass

from kbfs.core.nodes import serial
from kbfs.posix.base import MountedBase
from kbfs.posix.items import File, FileOrFolder

# Numbers below this are the root's and the control folder's.
FIRST = 1 << 48


@dataclass(slots=True)
class Inode:
    """An item's number, and how often the kernel has been given it."""

    number: int
    base: MountedBase
    item: FileOrFolder
    lookups: int = 0


class Inodes:
    """Every inode that the kernel may still refer to."""

    def __init__(self) -> None:
        self._by_number: dict[int, Inode] = {}
        self._by_item: dict[FileOrFolder, Inode] = {}
        self.get = self._by_number.get

    def __getitem__(self, number: int) -> Inode:
        return self._by_number[number]

    def find(self, item: FileOrFolder) -> Inode | None:
        return self._by_item.get(item)

    def of(self, base: MountedBase, item: FileOrFolder) -> Inode:
        """An unchanged document gets the same number in every run, which spares git a rescan."""
        inode = self._by_item.get(item)
        if inode is None:
            number = FIRST + (serial(item.node.id) << 12) + item.node.version % 4096
            while number in self._by_number:
                number += 1
            inode = self._by_number[number] = self._by_item[item] = Inode(number, base, item)
        return inode

    def forget(self, number: int, lookups: int) -> None:
        inode = self._by_number.get(number)
        if inode:
            inode.lookups -= lookups
            if inode.lookups <= 0 and isinstance(inode.item, File):
                del self._by_number[number], self._by_item[inode.item]
