"""What `stat` shows."""

import stat
import time

import pyfuse3

from kbfs.frontends.fuse.control import ControlNode
from kbfs.frontends.fuse.inodes import Inode
from kbfs.frontends.posix.items import Folder
from kbfs.frontends.posix.lifecycle import Stage
from kbfs.model.names import NAME_MAX

# How long the kernel may trust a name or attributes. Names expire instead of being invalidated:
# that call waits for a folder's lock, and a daemon killed inside it can never exit. A listing
# renews every name in it, so scans pay nothing for this. Pages are cached with no limit.
CACHE_TIMEOUT = 0.25

TYPES = {"folder": stat.S_IFDIR, "document": stat.S_IFREG, "symlink": stat.S_IFLNK}


class Attributes:
    """Makes the kernel's attributes for items."""

    def __init__(self, uid: int, gid: int) -> None:
        self._uid = uid
        self._gid = gid
        self._started = time.time_ns()
        self._reused = self.of_root()

    def of_root(self) -> pyfuse3.EntryAttributes:
        return self._make(pyfuse3.ROOT_INODE, stat.S_IFDIR | 0o750, 0, self._started)

    def of(self, inode: Inode) -> pyfuse3.EntryAttributes:
        item, node = inode.item, inode.item.node
        if isinstance(item, Folder):
            return self._make(inode.number, stat.S_IFDIR | node.mode, 0, item.changed or node.mtime)
        mode = TYPES[node.kind] | (node.mode if item.mode is None else item.mode)
        mtime = node.mtime if item.mtime is None else item.mtime
        made = self._make(inode.number, mode, item.size, mtime)
        made.generation = inode.generation
        made.st_nlink = 0 if item.stage is Stage.UNLINKED else 1 + len(item.old_names)
        return made

    def of_reused(self, inode: Inode) -> pyfuse3.EntryAttributes:
        """Like `of` at half the cost, by reusing one object. It is valid until the next call."""
        item, node, made = inode.item, inode.item.node, self._reused
        if (
            isinstance(item, Folder)
            or item.draft
            or item.mode is not None
            or item.mtime is not None
        ):
            return self.of(inode)
        made.st_ino = inode.number
        made.generation = inode.generation
        made.st_mode = TYPES[node.kind] | node.mode
        made.st_size = node.size
        made.st_blocks = (node.size + 511) // 512
        made.st_atime_ns = made.st_ctime_ns = made.st_mtime_ns = node.mtime
        return made

    async def of_control(self, node: ControlNode) -> pyfuse3.EntryAttributes:
        made = self.of_unsized(node)
        made.st_size = (await node.load()).size if node.load else 0
        return made

    def of_unsized(self, node: ControlNode) -> pyfuse3.EntryAttributes:
        """Describes a file of `.kbfs/` without loading it, for a listing. The kernel does not cache
        the answer, so a `stat` still gets the size."""
        if node.load is None:
            return self._make(node.number, stat.S_IFDIR | 0o555, 0, self._started)
        mode = stat.S_IFREG | (0o644 if node.writable else 0o444)
        made = self._make(node.number, mode, 0, time.time_ns())
        made.attr_timeout = 0
        return made

    def _make(self, number: int, mode: int, size: int, mtime: int) -> pyfuse3.EntryAttributes:
        made = pyfuse3.EntryAttributes()
        made.st_ino = number
        made.entry_timeout = made.attr_timeout = CACHE_TIMEOUT
        made.st_mode = mode
        made.st_uid = self._uid
        made.st_gid = self._gid
        made.st_size = size
        made.st_blocks = (size + 511) // 512
        made.st_atime_ns = made.st_ctime_ns = made.st_mtime_ns = mtime
        return made


def statfs() -> pyfuse3.StatvfsData:
    """Reports ample free space. A base has no capacity, but programs do not write to a full
    disk."""
    data = pyfuse3.StatvfsData()
    data.f_bsize = data.f_frsize = 4096
    data.f_blocks = data.f_bfree = data.f_bavail = 1 << 28
    data.f_files = data.f_ffree = data.f_favail = 1 << 31
    data.f_namemax = NAME_MAX
    return data
