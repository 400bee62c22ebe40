"""Moves a checkout forward to new commits, and leaves all uncommitted work as it is.

The files, the index and the branch cannot change in one step. So a note in git's folder says where
the checkout is going, and the next export first finishes a move that was cut off.
"""

import contextlib
import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from kbfs.model.errors import KbfsError
from kbfs.model.phrases import printable
from kbfs.sync.checkout.git import Git
from kbfs.sync.to_git.applying import EXECUTABLE, PLAIN
from kbfs.sync.to_git.repository import Repository
from kbfs.sync.tracking import folder_of, lineage

_NOTE = "kbfs-export"
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_NAMED = 10


@contextlib.contextmanager
def locked(repository: Repository) -> Iterator[None]:
    """Keeps other exports out of the checkout."""
    with repository.own_file(_NOTE).open("a") as note:
        try:
            fcntl.flock(note, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KbfsError("Another export is writing to that checkout; wait for it.") from None
        yield


def prepare(repository: Repository) -> None:
    """Finishes a move that was cut off, if nobody has committed since. The caller has the lock."""
    if any(repository.own_file(name).exists() for name in _UNFINISHED):
        raise KbfsError("Git is in the middle of a merge or a rebase; finish that first.")
    repository.head = repository.resolve("HEAD")
    if new := _goal(repository):
        land(repository, new, resumes=True)
    repository.own_file(_NOTE).write_text("")


def under_way(repository: Repository) -> list[str]:
    """The folder's paths that an unfinished move changes."""
    if (new := _goal(repository)) is None:
        return []
    listing = "diff-tree", "-r", "-z", "--name-only", "--no-renames", _start(repository), new
    paths = repository.git.ask(*listing, "--", repository.prefix or ".").fields
    return [path.removeprefix(repository.prefix) for path in paths]


def _start(repository: Repository) -> str:
    """The commit that is checked out, or on a new branch the empty tree."""
    return repository.head or repository.git.ask("mktree").output.strip()


def _goal(repository: Repository) -> str | None:
    """The commit to which the checkout is being moved, if nobody has committed since."""
    note = repository.own_file(_NOTE)
    old, _, new = note.read_text().partition(" ") if note.exists() else ("", "", "")
    is_current = new and old == (repository.head or "")
    return repository.resolve(f"{new}^{{commit}}") if is_current else None


def land(repository: Repository, new: str, *, resumes: bool = False) -> None:
    git, head, note = repository.git, repository.head, repository.own_file(_NOTE)
    old = _start(repository)
    listed = git.ask("diff-tree", "-r", "-z", "--no-renames", old, new).fields
    # For each path, its mode and blob in the new commit. The mode 0 says that it has none.
    goals = {p: " ".join(f.split()[1:4:2]) for f, p in zip(listed[::2], listed[1::2], strict=True)}
    added = {p for f, p in zip(listed[::2], listed[1::2], strict=True) if f.endswith("A")}
    git.ask("update-index", "-q", "--refresh", may_find_none=True)
    touched = _differing(git, old) & goals.keys() | {p for p in added if _is_file(git, p)}
    # A file that is already as it should be is nobody's work. Nor is one that git was rewriting.
    arrived = _arrived(git, {path: goals[path] for path in touched})
    lost = {p for p in touched - arrived if resumes and _is_cut_short(git, p, goals[p])}
    staged = _differing(git, old, "--cached") & _differing(git, new, "--cached") & goals.keys()
    if work := sorted(touched - arrived - lost | staged | _in_the_way(git, added, goals)):
        names = ", ".join(map(printable, work[:_NAMED])) + ", and more" * (len(work) > _NAMED)
        raise KbfsError(
            f"Nothing was committed, as that would overwrite uncommitted work: {names}. Commit, "
            "stash or remove that, and export again."
        )
    if repository.resolve("HEAD") != head:
        raise KbfsError("Somebody has committed during the export; export again.")
    note.write_text(f"{head or ''} {new}")
    for path in lost:
        if _is_file(git, path):
            (git.folder / path).unlink()
    _enter(git, {path: goals[path] for path in arrived})
    git.ask("read-tree", "-m", "-u", "--no-recurse-submodules", old, new)
    git.ask("update-ref", "-m", "kbfs export", "HEAD", new, head or "")
    note.write_text("")
    repository.head = new


def _differing(git: Git, commit: str, *flags: str) -> set[str]:
    return {
        *git.ask("diff-index", "-z", "--name-only", "--no-renames", *flags, commit, "--").fields
    }


def _is_file(git: Git, path: str) -> bool:
    """Whether there is anything at the path but a folder, and no symlink on the way to it."""
    at = git.folder / path
    if not os.path.lexists(at) or (at.is_dir() and not at.is_symlink()):
        return False
    return not any((git.folder / each).is_symlink() for each in lineage(folder_of(path)))


def _is_cut_short(git: Git, path: str, goal: str) -> bool:
    """Whether a file is missing, or has only the start of what git was to write there."""
    mode, blob = goal.split()
    if not _is_file(git, path):
        return True
    if mode not in (PLAIN, EXECUTABLE) or not stat.S_ISREG((git.folder / path).lstat().st_mode):
        return False
    whole = os.fsencode(git.ask("cat-file", "--filters", f"--path={path}", blob).output)
    return whole.startswith((git.folder / path).read_bytes())


def _arrived(git: Git, goals: Mapping[str, str]) -> set[str]:
    """The paths at which the folder has the new commit's file. Git compares them in an index of
    their own."""
    gone = {path for path, goal in goals.items() if not int(goal.split()[0])}
    with tempfile.TemporaryDirectory(prefix="kbfs-git-") as name:
        apart = git._replace(variables={"GIT_INDEX_FILE": str(Path(name, "index"))})
        _enter(apart, {path: goals[path] for path in goals.keys() - gone})
        others = apart.ask("diff-files", "-z", "--name-only").fields
    return goals.keys() - {*others, *(path for path in gone if _is_file(git, path))}


def _enter(git: Git, goals: Mapping[str, str]) -> None:
    if goals:
        rows = (f"{goal}\t{path}" for path, goal in sorted(goals.items(), key=lambda e: e[1]))
        git.ask("update-index", "-z", "--index-info", given=rows)
        git.ask("update-index", "-q", "--refresh", may_find_none=True)


def _in_the_way(git: Git, added: set[str], goals: Mapping[str, str]) -> set[str]:
    """The untracked files where a folder is to be, or in a folder where a file is to be. Git itself
    would remove those that it ignores."""
    folders = {folder for path in added for folder in lineage(folder_of(path))}
    found = {folder for folder in folders if _is_file(git, folder)}
    for path in added:
        if not _is_file(git, path):
            for at, inside, names in os.walk(git.folder / path):
                below = (os.path.relpath(f"{at}/{name}", git.folder) for name in inside + names)
                found |= {each for each in below if _is_file(git, each)}
    return found - goals.keys()
