"""Makes a base's changes in a tree of git's, which people may have changed too.

Each document's change is made whole or left. Where git has the file as the base had it, it gets the
new one. Where it has another, the two are merged. Nothing of git's is replaced in any other way.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from kbfs.sync.tracking import folder_of, lineage
from kbfs.text.regions import changed

PLAIN, EXECUTABLE, SYMLINK = "100644", "100755", "120000"
_CLASH = "git and the base have changed it in ways that clash"
_GONE = "the base has changed it, and git has deleted or moved it"
_EDITED = "the base has deleted it, and git has changed it"
_TAKEN = "git has something else in its place"


class File(NamedTuple):
    """An entry of git's tree."""

    mode: str
    blob: str


class Side(NamedTuple):
    """A document before or after a change, as git would have it."""

    path: str
    file: File


Edit = tuple[Side | None, Side | None]
Edits = dict[str, File | None]  # by path; None removes the file
# Takes a path, and the blobs of the basis, of git and of the base. It gives the merge's, if clean.
Merge = Callable[[str, str, str, str], str | None]


class Tree:
    """The files of one folder of a commit."""

    def __init__(self, files: Mapping[str, File]) -> None:
        self.files: dict[str, File] = {}
        self._inside = Counter[str]()  # how many files are below each folder
        self.update(files)

    def update(self, edits: Mapping[str, File | None]) -> None:
        for path, file in edits.items():
            gained = bool(file) - bool(self.files.pop(path, None))
            if file:
                self.files[path] = file
            for folder in lineage(folder_of(path)) if gained else ():
                self._inside[folder] += gained

    def has_room(self, path: str) -> bool:
        """Whether no folder has the path, and no file that of a folder above it."""
        return not self._inside[path] and self.files.keys().isdisjoint(lineage(folder_of(path)))


class _Wish(NamedTuple):
    """What a change comes to in git's tree."""

    takes: str | None  # the path of the file that goes
    puts: Side | None


class _Left(Exception):
    """Raised if a change cannot be made. The message says why."""


def apply(tree: Tree, changes: Mapping[str, Edit], merge: Merge) -> tuple[Edits, dict[str, str]]:
    """Changes the tree. It gives the edits that it made, and by node why it left the others."""
    wishes, left = dict[str, _Wish](), dict[str, str]()
    arriving = {new.path: new.file for _, new in changes.values() if new}
    for node, (old, new) in changes.items():
        try:
            wishes[node] = _wish(tree.files, old, new, arriving, merge)
        except _Left as why:
            left[node] = str(why)
    # A change that is left keeps its old path, which may be in the way of another.
    while True:
        paths = [p for takes, puts in wishes.values() for p in (takes, puts and puts.path) if p]
        before = {path: tree.files.get(path) for path in paths}
        if not (stuck := _grant(tree, wishes)):
            break
        tree.update(before)
        left |= dict.fromkeys(stuck, _TAKEN)
        wishes = {node: wish for node, wish in wishes.items() if node not in left}
    return {p: tree.files.get(p) for p in before if tree.files.get(p) != before[p]}, left


def _grant(tree: Tree, wishes: Mapping[str, _Wish]) -> list[str]:
    """Makes the wishes, and gives the nodes for which there is no room."""
    tree.update({takes: None for takes, _ in wishes.values() if takes})
    stuck = []
    for node, (_, puts) in wishes.items():
        if puts and tree.has_room(puts.path) and tree.files.get(puts.path) in (None, puts.file):
            tree.update({puts.path: puts.file})
        elif puts:
            stuck.append(node)
    return stuck


def _wish(
    files: Mapping[str, File],
    old: Side | None,
    new: Side | None,
    arriving: Mapping[str, File],
    merge: Merge,
) -> _Wish:
    if old is None or old == new:
        return _Wish(None, None if old else new)
    path, theirs = old.path, files.get(old.path)
    if theirs != old.file and theirs == arriving.get(path):
        theirs = None  # git has what takes the path already, so the old file has gone from there
    if new is None:
        if theirs not in (None, old.file):
            raise _Left(_EDITED)
        return _Wish(path if theirs else None, None)
    if theirs is None:  # git may have made the same move
        path, theirs = new.path, files.get(new.path)
        if theirs is None:
            raise _Left(_GONE)
    return _Wish(path, Side(new.path, _merged(path, old.file, theirs, new.file, merge)))


def _merged(path: str, old: File, theirs: File, new: File, merge: Merge) -> File:
    if theirs in (old, new):
        return new
    if not {old.mode, theirs.mode, new.mode} <= {PLAIN, EXECUTABLE}:
        if old != new:
            raise _Left(_CLASH)
        return theirs
    blobs = old.blob, theirs.blob, new.blob
    blob = changed(*blobs) if len({*blobs}) < len(blobs) else merge(path, *blobs)
    if blob is None:
        raise _Left(_CLASH)
    return File(changed(old.mode, theirs.mode, new.mode), blob)


def replace(tree: Tree, wanted: Iterable[tuple[str, File | None]]) -> Edits:
    """Puts these files in place of whatever has their paths, where there is room, and gives the
    edits that it made."""
    edits: Edits = {}
    for path, file in sorted(wanted, key=lambda each: each[1] is not None):
        if tree.files.get(path) != file and (file is None or tree.has_room(path)):
            tree.update({path: file})
            edits[path] = file
    return edits
