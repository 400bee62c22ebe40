"""Stamps: hashes of a file's status, which show that it is untouched without reading it."""

import os
from functools import partial
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

from kbfs.model.nodes import clamp_time

_FACTS = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")


class Summary(NamedTuple):
    """A summary of a folder, which changes whenever a name or a file in it does."""

    folders: set[str]
    files: int
    digest: int  # the sum of their stamps


def stamp(name: str, found: os.stat_result) -> int:
    """Hashes a file's name, inode, size and times. The change time moves with every write, and no
    program can set it back. A tuple of numbers hashes alike in every process."""
    return hash((crc32(name.encode()), _FACTS(found)))


def summary(folder: int) -> Summary:
    names, folders = [], set()
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                folders.add(entry.name)
            else:
                names.append(entry.name)
    # As `stamp`, but with no Python run for each file.
    facts = map(_FACTS, map(partial(os.lstat, dir_fd=folder), names))
    stamps = map(hash, zip(map(crc32, map(str.encode, names)), facts, strict=True))
    return Summary(folders, len(names), sum(stamps))


def inode(found: os.stat_result) -> int:
    """Gives the inode number as a signed one, which SQLite can hold."""
    return found.st_ino - (found.st_ino >> 63 << 64)


def mtime(found: os.stat_result) -> int:
    return clamp_time(found.st_mtime_ns)
