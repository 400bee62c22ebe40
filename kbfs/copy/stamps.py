"""How a file that nobody has touched is told without reading it."""

import os
from collections.abc import Iterable
from zlib import crc32

from kbfs.core.nodes import clamp_time


def stamp(name: str, found: os.stat_result) -> int:
    """The change time moves with every write, and no program can set it back. A tuple of numbers
    hashes alike in every process."""
    return hash(
        (crc32(name.encode()), found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
    )


def digest(folder: int, names: Iterable[str]) -> int:
    return sum(stamp(name, os.lstat(name, dir_fd=folder)) for name in names)


def inode(found: os.stat_result) -> int:
    """As SQLite can hold it."""
    return found.st_ino - (found.st_ino >> 63 << 64)


def mtime(found: os.stat_result) -> int:
    return clamp_time(found.st_mtime_ns)
