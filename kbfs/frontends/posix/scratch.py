"""A mount's scratch: a small filesystem of its own, of which the store never hears.

Its folders, names, modes and symlinks are in memory, and the bytes of its files are on the
`LocalDisk`. Each piece of it starts at a name in a stored folder, which the base's `Table` keeps.
The kernel has checked rights and kinds before a call gets here.
"""

import contextlib
import errno
import itertools
import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from kbfs.frontends.posix.local_disk import LocalDisk, disk_errors
from kbfs.model.errors import Errno, Superseded

# By name. A name that is not UTF-8 has surrogate escapes.
Entries = dict[str, "Entry"]

_CLOCK_REALTIME_COARSE = 5


def now() -> int:
    """The time by the kernel's clock for files. By a finer one, `touch` could set a file back."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


@dataclass(eq=False, slots=True)
class Entry:
    """A file of any type in scratch. It may have several names, or none while it is open."""

    serial: int
    mode: int  # with the type
    atime: int
    mtime: int
    ctime: int
    uid: int | None = None  # None: the run's user
    gid: int | None = None
    size: int = 0
    links: int = 0
    target: bytes = b""  # of a symlink
    children: Entries = field(default_factory=dict)
    descriptor: int = -1  # while it is open
    opens: int = 0
    writers: int = 0
    is_leaving: bool = False  # it is being stored, and must not change

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    def touch(self) -> None:
        self.mtime = self.ctime = now()

    def check_stays(self) -> None:
        if self.is_leaving:
            raise Superseded


class Scratch:
    """Makes, names, reads and writes the entries of one mount."""

    def __init__(self) -> None:
        self.disk = LocalDisk()
        self._serials = itertools.count()

    def make(self, mode: int, target: bytes = b"") -> Entry:
        """Makes an entry that has no name yet."""
        at = now()
        return Entry(next(self._serials), mode, at, at, at, size=len(target), target=target)

    def link(self, names: Entries, name: str, entry: Entry) -> None:
        """Gives an entry a name, in place of whatever has it."""
        if name in names:
            self.unlink(names, name)
        names[name] = entry
        entry.links += 1
        entry.ctime = now()

    def unlink(self, names: Entries, name: str) -> None:
        entry = names[name]
        if entry.children:
            raise Errno(errno.ENOTEMPTY)
        del names[name]
        entry.links -= 1
        entry.ctime = now()
        self._free_if_unused(entry)

    def rename(self, names: Entries, name: str, new_names: Entries, new_name: str) -> None:
        if names[name] is not new_names.get(new_name):
            self.link(new_names, new_name, names[name])
            names.pop(name).links -= 1

    def discard(self, names: Entries, name: str) -> None:
        """Unlinks a name with all that is below it."""
        children = names[name].children
        for child in list(children):
            self.discard(children, child)
        self.unlink(names, name)

    def open(self, entry: Entry, *, writes: bool) -> None:
        if not entry.opens:
            entry.descriptor = self.disk.open(entry.serial)
        entry.opens += 1
        entry.writers += writes

    def close(self, entry: Entry, *, writes: bool) -> None:
        entry.opens -= 1
        entry.writers -= writes
        if not entry.opens:
            os.close(entry.descriptor)
            self._free_if_unused(entry)

    @contextlib.contextmanager
    def opened(self, entry: Entry) -> Iterator[int]:
        self.open(entry, writes=False)
        try:
            yield entry.descriptor
        finally:
            self.close(entry, writes=False)

    def read(self, entry: Entry, offset: int, length: int) -> bytes:
        with disk_errors():
            return os.pread(entry.descriptor, length, offset)

    def write(self, entry: Entry, offset: int, data: bytes) -> None:
        with disk_errors():
            while data:
                written = os.pwrite(entry.descriptor, data, offset)
                data, offset = data[written:], offset + written
                entry.size = max(entry.size, offset)
        entry.touch()

    def truncate(self, entry: Entry, size: int) -> None:
        if size != entry.size:
            with self.opened(entry) as descriptor, disk_errors():
                os.ftruncate(descriptor, size)
            entry.size = size
        entry.touch()

    def _free_if_unused(self, entry: Entry) -> None:
        if not (entry.links or entry.opens) and stat.S_ISREG(entry.mode):
            self.disk.remove(entry.serial)
