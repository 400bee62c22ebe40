"""Lists a local folder that is to go into a base, and opens its files."""

import contextlib
import os
import stat
import tempfile
from collections.abc import AsyncIterator, Callable, Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import trio

from kbfs.model.errors import Blocked, Errno, KbfsError, Remedy
from kbfs.model.names import TOO_DEEP, check_name, is_too_deep, stays_inside
from kbfs.model.nodes import MODE_BITS, Kind, clamp_time
from kbfs.store.source import InMemory, LocalFile, Source
from kbfs.sync.checkout import stand_ins
from kbfs.sync.checkout.conversions import conversions
from kbfs.sync.checkout.files import NO_SUBMODULE, Checkout, ignored_within
from kbfs.sync.checkout.git import GitFailed, has_repository

_KINDS: dict[int, Kind] = {
    stat.S_IFDIR: "folder",
    stat.S_IFREG: "document",
    stat.S_IFLNK: "symlink",
}
_PRIVATE = "git is told to overlook its edits, by skip-worktree or assume-unchanged"

Ignores = Callable[[str, Kind], bool]  # takes a path
Progress = Callable[[int, int], None]  # done, total


class Skip(Exception):
    """Raised to leave a file out. The message says why."""


class Missing(Skip):
    """The folder does not have what belongs at that path, so its listing is not whole."""


class Found(NamedTuple):
    """A file, folder or symlink."""

    path: str
    kind: Kind
    mode: int
    mtime: int
    size: int
    committed: LocalFile | None = None  # git's bytes, if they are read in place of the file's


@dataclass
class Listing:
    """What a folder has, each folder before what it holds."""

    found: list[Found] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # .git, and what git ignores
    scratch: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # path -> why
    is_whole: bool = True  # nothing was skipped for being unreadable or not checked out
    # By path, for `folder.choose_forms`:
    other_forms: dict[str, Found] = field(default_factory=dict)
    lacking_filters: dict[str, str] = field(default_factory=dict)

    def skip(self, path: str, error: Exception) -> None:
        self.skipped[_spelled(path)] = why_skipped(error)
        self.is_whole &= not isinstance(error, OSError | Missing | GitFailed)


@contextlib.asynccontextmanager
async def listed(
    root: Path,
    *,
    git: bool,
    is_scratch: Ignores = lambda path, kind: False,
    ignores: Ignores = lambda path, kind: False,
    kept_folders: Container[str] = (),
) -> AsyncIterator[Listing]:
    """Lists a folder. In a checkout git says which files count, and elsewhere `ignores` does. Git
    lists no empty folder, so those that are to stay all the same are given as `kept_folders`."""
    with tempfile.TemporaryFile(buffering=0) as spool:
        walk = _Walk(root, git, is_scratch, ignores, kept_folders, spool)
        try:
            with asking_git(root):
                await trio.to_thread.run_sync(walk.run)
        except OSError as error:
            raise KbfsError(f"{root} cannot be read ({error.strerror}); give a folder.") from None
        yield walk.listing


@contextlib.contextmanager
def asking_git(root: Path) -> Iterator[None]:
    """Turns a failure of git into an error about the folder."""
    try:
        yield
    except GitFailed as error:
        failure = KbfsError(f"{root} is in a git checkout, but {error}.")
        raise failure.advising(Remedy.MEND_GIT) from None


class _Part(NamedTuple):
    """A part of the folder that belongs to one git repository."""

    checkout: Checkout
    prefix: str  # of all its paths in the listing
    missing: dict[str, str]
    documents: list[str]


@dataclass
class _Walk:
    """Fills a listing, on a worker thread. Each nested repository is asked about its own files."""

    root: Path
    asks_git: bool
    is_scratch: Ignores
    ignores: Ignores
    kept_folders: Container[str]
    spool: IO[bytes]  # for the bytes that git would commit
    listing: Listing = field(default_factory=Listing)
    ignored_from_above: Container[str] = ()

    def run(self) -> None:
        os.scandir(self.root).close()  # or git would be blamed for a folder that is not there
        if checkout := self.asks_git and Checkout.around(self.root):
            self.listing.found = self._scan_checkout(checkout, "")
            return
        if self.asks_git:
            self.ignored_from_above = ignored_within(self.root)
        for path in stand_ins.empty_submodules(self.root):
            self.listing.skip(path, Missing(NO_SUBMODULE))
        self.listing.found = [*self._scan("", None)]

    def _scan_checkout(self, checkout: Checkout, prefix: str) -> list[Found]:
        part, listing = _Part(checkout, prefix, checkout.missing(), []), self.listing
        found = {each.path: each for each in self._scan(prefix, part)}
        for path, why in part.missing.items():
            listing.skip(prefix + path, Missing(why))
        converted = conversions(checkout, part.documents, self.spool)
        for path, committed in converted.committed.items():
            own = found[prefix + path]
            gits = own._replace(committed=committed, size=committed.size)
            # What a filter has made is the document, and git's bytes may be a cipher or a stub.
            forms = (own, gits) if path in converted.filtered else (gits, own)
            found[own.path], listing.other_forms[own.path] = forms
        listing.lacking_filters |= {prefix + p: name for p, name in converted.lacking.items()}
        for path in converted.private:
            listing.skip(found.pop(prefix + path).path, Skip(_PRIVATE))
        return [*found.values()]

    def _scan(self, prefix: str, part: _Part | None) -> Iterator[Found]:
        with os.scandir(self.root / prefix) as names:
            entries = sorted(names, key=lambda entry: entry.name)
        for entry in entries:
            path = prefix + entry.name
            if not (part and path.removeprefix(part.prefix) in part.missing):
                try:
                    yield from self._find(entry, path, part)
                except Errno:
                    self.listing.skip(path, Skip("its name is not valid UTF-8"))
                except (OSError, Skip, GitFailed) as error:
                    self.listing.skip(path, error)

    def _find(self, entry: os.DirEntry[str], path: str, part: _Part | None) -> list[Found]:
        if entry.name == ".git" or self._is_ignored(entry, path, part):
            self.listing.ignored.append(_spelled(path))
            return []
        info = entry.stat(follow_symlinks=False)
        kind = _KINDS.get(stat.S_IFMT(info.st_mode))
        if self.is_scratch(_spelled(path), kind or "document"):
            self.listing.scratch.append(_spelled(path))
            return []
        check_name(entry.name)
        if kind is None:
            raise Skip("it is a device, a FIFO or a socket")
        mode, mtime = info.st_mode & MODE_BITS, clamp_time(info.st_mtime_ns)
        if part and kind == "document":
            part.documents.append(path.removeprefix(part.prefix))
            mode = part.checkout.mode_of(part.documents[-1], mode)
        found = Found(path, kind, mode, mtime, info.st_size)
        return [found, *self._below(path, part)] if kind == "folder" else [found]

    def _is_ignored(self, entry: os.DirEntry[str], path: str, part: _Part | None) -> bool:
        is_folder = entry.is_dir(follow_symlinks=False)
        if part is None:
            kind: Kind = "folder" if is_folder else "document"
            return path in self.ignored_from_above or self.ignores(path, kind)
        is_kept = is_folder and path in self.kept_folders
        return not (is_kept or part.checkout.counts(path.removeprefix(part.prefix)))

    def _below(self, path: str, part: _Part | None) -> list[Found]:
        if is_too_deep(path.count("/") + 1):
            raise Skip(TOO_DEEP)
        folder = self.root / path
        if (
            part.checkout.is_repository(path.removeprefix(part.prefix))
            if part
            else self.asks_git and has_repository(folder)
        ):
            return self._scan_checkout(Checkout(folder.resolve()), f"{path}/")
        return [*self._scan(f"{path}/", part)]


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
        source = found.committed or LocalFile(descriptor, os.fstat(descriptor).st_size)
        if source.size > limit:
            raise Skip(f"it is over the base's limit of {limit:,} bytes")
        if why := stand_ins.why_not_content(os.pread(descriptor, stand_ins.HEAD, 0)):
            raise Missing(why)
        yield source
    finally:
        os.close(descriptor)
