"""Inode numbers for the entries of scratch, and what `stat` shows of them."""

import contextlib
import itertools
from dataclasses import dataclass

import pyfuse3

from kbfs.frontends.fuse import inodes
from kbfs.frontends.fuse.attributes import CACHE_TIMEOUT
from kbfs.frontends.posix.scratch import Entry
from kbfs.model.errors import Superseded

# Above the control folder's, and small enough for JavaScript to tell apart.
NUMBERS = range(1 << 40, inodes.FIRST)


@dataclass(slots=True)
class _Known:
    entry: Entry
    lookups: int = 0
    has_left: bool = False  # the kernel has it under a name that is now stored


class ScratchInodes:
    """The entries that the kernel has been given."""

    def __init__(self, uid: int, gid: int) -> None:
        self._uid = uid
        self._gid = gid
        self._known: dict[int, _Known] = {}
        self._numbers: dict[Entry, int] = {}
        self._free = itertools.count(NUMBERS.start)

    def __getitem__(self, number: int) -> Entry:
        """Raises ESTALE for one that has left, at which the kernel looks its name up again."""
        if (known := self._known[number]).has_left:
            raise Superseded
        return known.entry

    def even_if_left(self, number: int) -> Entry:
        """For `getattr`. A program that still reads such a file may ask for its size."""
        entry = self._known[number].entry
        return entry if entry.opens else self[number]

    def hand_out(self, entry: Entry) -> pyfuse3.EntryAttributes:
        """Counts one more reference by the kernel, which `forget` takes back."""
        if (number := self._numbers.get(entry)) is None:
            number = self._numbers[entry] = next(self._free)
            self._known[number] = _Known(entry)
        self._known[number].lookups += 1
        return self.attributes(number)

    def forget(self, number: int, lookups: int) -> None:
        if (known := self._known.get(number)) is None:
            return
        known.lookups -= lookups
        if known.lookups <= 0:
            del self._known[number]
            if not known.has_left:
                del self._numbers[known.entry]

    def left(self, entry: Entry) -> None:
        """Retires an entry's number. If it has another name in scratch, that gets a new one."""
        if number := self._numbers.pop(entry, None):
            self._known[number].has_left = True
            with contextlib.suppress(OSError):
                pyfuse3.invalidate_inode(number, attr_only=True)

    def attributes(self, number: int) -> pyfuse3.EntryAttributes:
        entry, made = self._known[number].entry, pyfuse3.EntryAttributes()
        made.st_ino = number
        made.entry_timeout = made.attr_timeout = CACHE_TIMEOUT
        made.st_mode = entry.mode
        made.st_nlink = entry.links
        made.st_uid = self._uid if entry.uid is None else entry.uid
        made.st_gid = self._gid if entry.gid is None else entry.gid
        made.st_size = entry.size
        made.st_blocks = (entry.size + 511) // 512
        made.st_atime_ns, made.st_mtime_ns, made.st_ctime_ns = entry.atime, entry.mtime, entry.ctime
        return made
