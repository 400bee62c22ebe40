"""Lists a local folder that is to go into a base, and opens its files."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import trio

from kbfs.commands.local import LocalFile
from kbfs.core.errors import Blocked, Errno, KbfsError
from kbfs.core.names import TOO_DEEP, check_name, is_too_deep, stays_inside
from kbfs.core.nodes import MODE_BITS, Kind, clamp_time
from kbfs.store.source import InMemory, Source

_KINDS: dict[int, Kind] = {
    stat.S_IFDIR: "folder",
    stat.S_IFREG: "document",
    stat.S_IFLNK: "symlink",
}

Ignores = Callable[[str, Kind], bool]  # takes a path


class Skip(Exception):
    """The file is left out. The text says why."""


class Found(NamedTuple):
    """A file, folder or symlink."""

    path: str
    kind: Kind
    mode: int
    mtime: int
    size: int


@dataclass
class Listing:
    """What a folder has, each folder before what it holds."""

    found: list[Found] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # .git
    skipped: dict[str, str] = field(default_factory=dict)  # path -> why
    is_whole: bool = True  # nothing was skipped for being unreadable

    def skip(self, path: str, error: Exception) -> None:
        self.skipped[path] = why_skipped(error)
        self.is_whole &= not isinstance(error, OSError)


async def list_folder(root: Path, ignores: Ignores = lambda path, kind: False) -> Listing:
    listing = Listing()
    try:
        listing.found = await trio.to_thread.run_sync(lambda: [*_scan(root, "", ignores, listing)])
    except OSError as error:
        raise KbfsError(f"{root} cannot be read ({error.strerror}); give a folder.") from None
    return listing


def _scan(root: Path, prefix: str, ignores: Ignores, listing: Listing) -> Iterator[Found]:
    with os.scandir(root / prefix) as names:
        entries = sorted(names, key=lambda entry: entry.name)
    for entry in entries:
        path = prefix + entry.name
        if entry.name == ".git":
            listing.ignored.append(path)
            continue
        try:
            info = entry.stat(follow_symlinks=False)
            kind = _KINDS.get(stat.S_IFMT(info.st_mode))
            if ignores(path, kind or "document"):
                continue
            check_name(entry.name)
            if kind is None:
                raise Skip("it is a device, a FIFO or a socket")
            if kind == "folder" and is_too_deep(path.count("/") + 1):
                raise Skip(TOO_DEEP)
            below = [*_scan(root, f"{path}/", ignores, listing)] if kind == "folder" else []
        except Errno:
            listing.skipped[_spelled(path)] = "its name is not valid UTF-8"
        except (OSError, Skip) as error:
            listing.skip(_spelled(path), error)
        else:
            mode, mtime = info.st_mode & MODE_BITS, clamp_time(info.st_mtime_ns)
            yield Found(path, kind, mode, mtime, info.st_size)
            yield from below


def _spelled(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def why_skipped(error: Exception) -> str:
    if isinstance(error, Blocked):
        return error.reason
    return f"it cannot be read ({error.strerror})" if isinstance(error, OSError) else str(error)


@contextlib.contextmanager
def opened(root: Path, found: Found, limit: int) -> Iterator[Source]:
    """The bytes of a file, or the target of a symlink."""
    path = os.fsencode(f"{root}/{found.path}")
    if found.kind == "symlink":
        target = os.readlink(path)
        if not stays_inside(target, found.path.count("/")):
            raise Skip(
                'it is a symlink that may leave the folder; make it relative, with ".." only at '
                "its start"
            )
        yield InMemory(target)
        return
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if (size := os.fstat(descriptor).st_size) > limit:
            raise Skip(f"it is over the base's limit of {limit:,} bytes")
        yield LocalFile(descriptor, size)
    finally:
        os.close(descriptor)
