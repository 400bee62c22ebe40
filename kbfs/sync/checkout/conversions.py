"""The bytes that git would commit for a file, where a checkout has others.

Git works them out in a temporary index with objects of its own, so the repository stays as it is.
"""

import contextlib
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from kbfs.store.source import LocalFile
from kbfs.sync.checkout.files import Checkout
from kbfs.sync.checkout.git import Git, GitFailed

_BLOCK = 2**16
_REWRITING = {"ident", "working-tree-encoding"}


@dataclass
class Conversions:
    """How git would convert some files of a checkout, by path."""

    committed: dict[str, LocalFile] = field(default_factory=dict)
    filtered: set[str] = field(default_factory=set)
    lacking: dict[str, str] = field(default_factory=dict)  # path -> a filter that is not set up
    private: list[str] = field(default_factory=list)  # with edits that git is told to overlook


def conversions(checkout: Checkout, paths: Collection[str], spool: IO[bytes]) -> Conversions:
    """Asks git about the files that it may convert, and appends its bytes for them to `spool`."""
    found, asked, entries = Conversions(), [], checkout.entries
    attributes = _attributes(checkout.git, paths)
    for path in paths:
        has = attributes.get(path, {})
        if (name := has.get("filter")) == "lfs":
            continue  # git would commit a pointer, and copy the file into the repository
        if name and checkout.has_filter(name):
            found.filtered.add(path)
        elif name:
            found.lacking[path] = name
        may_differ = path in found.filtered or not _REWRITING.isdisjoint(has)
        is_unwatched = path in entries and entries[path].is_unwatched
        if _is_worth_asking(f"{checkout.git.folder}/{path}", surely=may_differ or is_unwatched):
            asked.append(path)
    if not asked:
        return found
    unwatched = {p: entries[p] for p in asked if p in entries and entries[p].is_unwatched}
    with _temporary_index(checkout) as git:
        if unwatched:
            # An entry that is made anew has neither flag. Its path starts at the repository's top.
            prefix = git.ask("rev-parse", "--show-prefix").output[:-1]
            rows = (f"{e.mode} {e.blob}\t{prefix}{path}" for path, e in unwatched.items())
            git.ask("update-index", "-z", "--index-info", given=rows)
        adding = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        git.ask("-c", "core.safecrlf=false", *adding, given=asked)
        listed = (row.split("\t", 1) for row in git.ask("ls-files", "-z", "--stage").fields)
        staged = {path: facts.split()[1] for facts, path in listed}
        blobs = {path: staged[path] for path in asked if path in staged}
        found.private = [path for path, e in unwatched.items() if blobs.get(path) != e.blob]
        found.committed = dict(zip(blobs, _spooled(git, blobs.values(), spool), strict=True))
    return found


def _attributes(git: Git, paths: Collection[str]) -> dict[str, dict[str, str]]:
    fields = git.ask("check-attr", "--all", "-z", "--stdin", given=paths).fields
    found = defaultdict[str, dict[str, str]](dict)
    for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        if value != "unset" and (name == "filter" or name in _REWRITING):
            found[path][name] = value
    return found


def _is_worth_asking(file: str, *, surely: bool) -> bool:
    """Whether git may convert a file: `surely`, or because it is a text with a CR. An unreadable
    file would make git fail, so it is left out here and reported later."""
    with contextlib.suppress(OSError):
        descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            while not surely and (block := os.read(descriptor, _BLOCK)) and b"\0" not in block:
                surely = b"\r" in block
            return surely
        finally:
            os.close(descriptor)
    return False


@contextlib.contextmanager
def _temporary_index(checkout: Checkout) -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="kbfs-git-") as name:
        index, objects = Path(name, "index"), Path(name, "objects")
        (objects / "info").mkdir(parents=True)
        (objects / "info/alternates").write_bytes(bytes(checkout.own_file("objects")) + b"\n")
        with contextlib.suppress(FileNotFoundError):  # nothing was ever added
            shutil.copy2(checkout.index, index)  # git compares its time with those of the files
        variables = {"GIT_INDEX_FILE": str(index), "GIT_OBJECT_DIRECTORY": str(objects)}
        yield Git(checkout.git.folder, variables)


def _spooled(git: Git, blobs: Collection[str], spool: IO[bytes]) -> Iterator[LocalFile]:
    """Appends blobs to `spool`. Git prints each between a line with its size and a newline."""
    start = spool.seek(0, os.SEEK_END)
    git.ask("cat-file", "--batch=%(objectsize)", given=blobs, end="\n", into=spool)
    for _ in blobs:
        size = os.pread(spool.fileno(), 100, start).partition(b"\n")[0]
        if not size.isdigit():
            raise GitFailed(f"git lacks an object ({size.decode()})")
        start += len(size) + 1
        yield LocalFile(spool.fileno(), int(size), start)
        start += int(size) + 1
