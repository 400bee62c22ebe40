"""Which of a folder's files count to git, and which it has not checked out."""

import os
import re
import unicodedata
import uuid
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kbfs.sync.checkout.git import Git, GitFailed, has_repository
from kbfs.sync.tracking import lineage

NO_SUBMODULE = "it is a submodule that is not checked out; run `git submodule update --init`"
_NOT_CHECKED_OUT = "git tracks it, but it is not checked out; see `git sparse-checkout list`"
_SUBMODULE, _SYMLINK, _EXECUTABLE = "160000", "120000", "100755"
_SETTINGS = r"^(core\.(filemode|ignorecase|symlinks)|filter\..*\.(clean|smudge|process))$"
_UNOPENED = re.compile(r"^warning: could not open directory '(.*)/': ", re.MULTILINE)


class Entry(NamedTuple):
    """A path in git's index."""

    tag: str  # as `git ls-files -v` gives it
    mode: str
    blob: str
    stage: str

    @property
    def is_unwatched(self) -> bool:
        """Whether skip-worktree or assume-unchanged tells git to look away from the file."""
        return self.tag == "S" or self.tag.islower()


class Checkout:
    """A folder of a checkout, as git lists it. Paths start at that folder."""

    def __init__(self, folder: Path) -> None:
        self.git = git = Git(folder)
        is_inside, prefix = git.ask(
            "rev-parse", "--is-inside-work-tree", "--show-prefix"
        ).output.split("\n", 1)
        if is_inside != "true":
            raise GitFailed("git does not take it for a working tree")
        self.index = self.own_file("index")
        head = git.ask("rev-parse", "--quiet", "--verify", "HEAD", may_find_none=True).output
        if head and not self.index.exists():
            raise GitFailed("git has not finished checking it out")
        settings = git.ask("config", "-z", "--get-regexp", _SETTINGS, may_find_none=True).fields
        self._settings = dict(setting.partition("\n")[::2] for setting in settings)
        rows = (row.split("\t", 1) for row in git.ask("ls-files", "-zv", "--stage").fields)
        self.entries = {path: Entry(*facts.split()) for facts, path in rows}
        if "./" in self.entries:
            raise GitFailed(NO_SUBMODULE)
        others = git.ask("ls-files", "-z", "--others", "--exclude-standard")
        # Git lists a repository inside this one as a folder, and says nothing of what it holds.
        self._repositories = {path[:-1] for path in others.fields if path.endswith("/")} | {
            path for path, entry in self.entries.items() if entry.mode == _SUBMODULE
        }
        unopened = (p.removeprefix(prefix[:-1]) for p in _UNOPENED.findall(others.warnings))
        self._listed: set[str] = set()
        for path in (*self.entries, *others.fields, *unopened):
            for each in lineage(path.removesuffix("/")):
                if each in self._listed:
                    break
                self._listed.add(each)

    @classmethod
    def around(cls, folder: Path) -> "Checkout | None":
        """The checkout that a folder is in. None if there is none, or if git ignores the whole
        folder, as it may a build's output: such a folder was named on purpose."""
        folder = folder.resolve()
        if not any(map(has_repository, (folder, *folder.parents))):
            return None
        checkout = cls(folder)
        if checkout._listed or has_repository(folder):
            return checkout
        is_ignored = checkout.git.ask("check-ignore", str(folder), may_find_none=True).output
        return None if is_ignored else checkout

    def own_file(self, name: str) -> Path:
        """The path of one of the repository's own files, which for a worktree is not in `.git`."""
        return self.git.folder / self.git.ask("rev-parse", "--git-path", name).output[:-1]

    def counts(self, path: str) -> bool:
        """Whether git tracks it or would add it, or does so with something in it."""
        return path in self._listed or _folded(path) in self._listed_in_any_case

    def is_repository(self, path: str) -> bool:
        return path in self._repositories

    def has_filter(self, name: str) -> bool:
        steps = ("clean", "smudge", "process")
        return any(f"filter.{name}.{step}" in self._settings for step in steps)

    def mode_of(self, path: str, mode: int) -> int:
        """A file's mode, with the executable bit from the index if the filesystem lacks it."""
        if self._is_on("core.filemode", by_default=True):
            return mode
        entry = self.entries.get(path)
        return mode & ~0o111 | ((mode & 0o444) >> 2 if entry and entry.mode == _EXECUTABLE else 0)

    def missing(self) -> dict[str, str]:
        """The paths at which the folder does not have what git tracks, though nobody has deleted
        that, each with why. A folder that is absent stands for all in it."""
        found: dict[str, str] = {}
        has_symlinks = self._is_on("core.symlinks", by_default=True)
        for path, entry in self.entries.items():
            if entry.stage != "0":
                found[path] = "git has not finished merging it"
            elif entry.is_unwatched and not self._exists(path):
                if found.keys().isdisjoint(above := [*lineage(path)]):
                    found[next(p for p in above[::-1] if not self._exists(p))] = _NOT_CHECKED_OUT
            elif entry.mode == _SUBMODULE and not has_repository(self.git.folder / path):
                found[path] = NO_SUBMODULE
            elif entry.mode == _SYMLINK and not has_symlinks and self._is_plain(path):
                found[path] = "it is a symlink that was checked out as a file; see core.symlinks"
        return found

    def _exists(self, path: str) -> bool:
        return os.path.lexists(f"{self.git.folder}/{path}")

    def _is_plain(self, path: str) -> bool:
        return self._exists(path) and not os.path.islink(self.git.folder / path)

    def _is_on(self, name: str, *, by_default: bool) -> bool:
        value = self._settings.get(name)
        return by_default if value is None else value.lower() not in ("false", "no", "off", "0")

    @cached_property
    def _listed_in_any_case(self) -> set[str]:
        """The listed paths, folded, for a filesystem on which git may spell them otherwise."""
        folds = self._is_on("core.ignorecase", by_default=False)
        return {*map(_folded, self._listed)} if folds else set()


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def ignored_within(folder: Path) -> set[str]:
    """For a folder that git ignores whole, the paths in it that other rules name, such as `*.env`.
    Git skips an ignored folder, so it is asked about the same paths in a made-up one."""
    folder, name = folder.resolve(), uuid.uuid4().hex
    if not any(map(has_repository, folder.parents)):
        return set()
    given = [f"{name}/{path}" for path in ("", *_paths(folder))]
    for parent in folder.parents:
        ask = ("check-ignore", "--no-index", "-z", "--stdin")
        found = Git(parent).ask(*ask, given=given, may_find_none=True).fields
        if f"{name}/" not in found:
            return {path.removeprefix(f"{name}/").removesuffix("/") for path in found}
        if has_repository(parent):  # a rule such as `*` ignores any folder
            break
    return set()


def _paths(folder: Path) -> Iterator[str]:
    for at, folders, files in os.walk(folder):
        prefix = f"{os.path.relpath(at, folder)}/".removeprefix("./")
        yield from (f"{prefix}{name}/" for name in folders)
        yield from (prefix + name for name in files)
