"""Bounds the memory that a walk through a large base leaves behind.

A folder's files are forgotten when the kernel has forgotten the folder. But the kernel does that
only when memory is short, so the folders that were used longest ago are forgotten too.
"""

import time
from collections import Counter, OrderedDict

from kbfs.frontends.fuse.inodes import Inodes
from kbfs.frontends.posix.base import MountedBase
from kbfs.frontends.posix.items import Folder

MOST_NAMES = 220_000  # each takes about 1 KB
# Far longer than the kernel trusts a name, so it looks one up before it uses its inode again.
IDLE = 1.0


class Forgetting:
    """Evicts the files of the least recently used folders."""

    def __init__(self, inodes: Inodes) -> None:
        self._inodes = inodes
        self._used: OrderedDict[Folder, tuple[MountedBase, float]] = OrderedDict()
        self.listings: Counter[int] = Counter()  # how many are open, by the folder's inode

    def used(self, base: MountedBase, folder: Folder) -> None:
        now = time.monotonic()
        self._used[folder] = base, now
        self._used.move_to_end(folder)
        while len(self._inodes) > MOST_NAMES:
            oldest, (its_base, at) = next(iter(self._used.items()))
            if now - at < IDLE:
                return
            self.forget(its_base, oldest)

    def forget(self, base: MountedBase, folder: Folder) -> None:
        """Evicts a folder's files. A folder that is in use goes to the back of the queue."""
        inode = self._inodes.find(folder)
        is_listed = inode and self.listings[inode.number]
        files = None if is_listed else base.table.forget(folder.node.id)
        self._used.pop(folder, None)
        if files is None:
            self._used[folder] = base, time.monotonic()
        for file in files or ():
            self._inodes.drop(file)
