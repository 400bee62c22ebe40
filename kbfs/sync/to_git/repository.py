"""Reads the repository that a folder is in: its files, its marks, and what people did in it."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kbfs.sync.checkout.git import Git
from kbfs.sync.to_git.applying import File
from kbfs.sync.to_git.marks import EXPORT, Mark, mark_in

_CHANGE = re.compile(r"(:+)([^\0]*)\0([^\0]*)\0|([0-9a-f]+)\0")


class Past(NamedTuple):
    """What one commit made of a path."""

    file: File | None
    is_export: bool


class Repository:
    """A repository as one base sees it, at the commit that is checked out. Paths start at the
    base's folder, and git runs at the top, since it may remove that folder."""

    def __init__(self, folder: Path, root: str) -> None:
        self.root = root
        self.prefix = Git(folder).ask("rev-parse", "--show-prefix").output[:-1]
        top = Path(Git(folder).ask("rev-parse", "--show-toplevel").output[:-1])
        self.git = Git(top, {"GIT_LITERAL_PATHSPECS": "1"})
        self.head = self.resolve("HEAD")

    def resolve(self, name: str) -> str | None:
        found = self.git.ask("rev-parse", "--quiet", "--verify", name, may_find_none=True)
        return found.output.strip() or None

    def algorithm(self) -> str:
        """The hash by which git names its objects."""
        return self.git.ask("rev-parse", "--show-object-format").output.strip()

    def own_file(self, name: str) -> Path:
        return self.git.folder / self.git.ask("rev-parse", "--git-path", name).output[:-1]

    @cached_property
    def marks(self) -> dict[str, Mark]:
        """By commit, the newest first."""
        if self.head is None:
            return {}
        sought = "--fixed-strings", f"--grep={EXPORT}{self.root}", "--format=%B%x00"
        listed = self.git.ask(
            "rev-list", *sought, "--date-order", "--encoding=UTF-8", self.head, "--"
        ).fields
        commits = (entry.strip().removeprefix("commit ").split("\n", 1) for entry in listed)
        found = ((commit, mark_in(text, self.root, self.prefix)) for commit, text in commits)
        return {commit: mark for commit, mark in found if mark}

    @property
    def mark(self) -> Mark | None:
        return max(self.marks.values(), key=lambda mark: mark.revision, default=None)

    def files(self) -> dict[str, File]:
        if self.head is None:
            return {}
        listed = self.git.ask("ls-tree", "-rz", self.head, "--", self.prefix or ".").fields
        rows = (row.split("\t", 1) for row in listed)
        return {path.removeprefix(self.prefix): File(*facts.split()[::2]) for facts, path in rows}

    @cached_property
    def past(self) -> dict[str, list[Past]]:
        """Each path's changes, the newest first. It reads the folder's whole history."""
        found = defaultdict[str, list[Past]](list)
        if self.head:
            order = "--topo-order", "--full-history", self.head, "--", self.prefix or "."
            for commit, path, file in self.changes(self.git.ask("rev-list", *order).output.split()):
                found[path].append(Past(file, commit in self.marks))
        return dict(found)

    def people_s(self, path: str) -> set[File | None]:
        """What commits other than the export's have ever made of a path."""
        return {file for file, is_export in self.past.get(path, ()) if not is_export}

    def changes(self, commits: Collection[str]) -> Iterator[tuple[str, str, File | None]]:
        """Each commit with each path that it changed, and the file that it left there. Of a merge,
        only what differs from all its parents counts."""
        form = "--stdin", "--root", "-c", "-r", "-z", "--raw", "--no-abbrev", "--no-renames"
        said = self.git.ask("diff-tree", *form, "--", self.prefix or ".", given=commits, end="\n")
        commit = ""
        for colons, facts, path, name in _CHANGE.findall(said.output):
            commit = name or commit
            if colons:  # one for each parent, whose modes and blobs come before the commit's own
                mode, blob = facts.split()[len(colons) :: len(colons) + 1][:2]
                yield (
                    commit,
                    path.removeprefix(self.prefix),
                    File(mode, blob) if int(mode) else None,
                )

    def read(self, blob: str, *, checked_out_at: str | None = None) -> bytes:
        """A blob's bytes, or those that a checkout would have at a path."""
        how = (
            ("--filters", f"--path={self.prefix}{checked_out_at}") if checked_out_at else ("blob",)
        )
        return os.fsencode(self.git.ask("cat-file", *how, blob).output)

    def size(self, blob: str) -> int:
        return int(self.git.ask("cat-file", "-s", blob).output)
