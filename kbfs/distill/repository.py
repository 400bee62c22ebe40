"""Reads a repository's names, its files' text and its ignore file."""

import contextlib
import functools
import json
import os
import re
import subprocess
import tomllib
import zlib
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from kbfs.distill import encoding
from kbfs.distill.usage import usage_of
from kbfs.distill.vocabulary import Vocabulary
from kbfs.model.errors import KbfsError
from kbfs.text.encoding import as_utf8, in_utf8
from kbfs.text.terms import squashed

IGNORE_FILE = ".distillignore"
_MANIFESTS = ("package.json", "pyproject.toml")
_LIST_MARK = re.compile(r"^\d+[.)] ")
# What others wrote, or a program did, says little of the project.
_NOT_ITS_OWN = re.compile(
    r"(?:^|/)(?:node_modules|bower_components|__pycache__|\.?venv|site-packages|_?vendor(?:ed)?"
    r"|third[-_]?party|dist|target|Pods)/"
    r"|[.-]lock(?:\.json|\.yaml)?$|(?:^|/)go\.sum$|\.min\.\w+$|\.(?:map|svg)$"
)
# Prose, its backups such as notes.md.bak, and files with no extension.
_MAY_BE_NOTES = re.compile(r"\.(?:md|markdown|txt|jsonl|ndjson)\b|(?:^|/)[^./]+$", re.IGNORECASE)
_NOT_MARKED = [f":(exclude,attr:linguist-{kind})" for kind in ("vendored", "generated")]
_RECENT_COMMITS = ("rev-list", "--all", "--max-count=20000")
# A hook or an alias that starts kbfs has set these, and git would then answer for that repository.
_ONE_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_MOST_OF_A_FILE = 128 * 2**10
_LONGEST_LINES = 1000  # on average; beyond that, a file is data or minified


def vocabulary(
    root: Path, aliases: Iterable[str], leave_out: Iterable[Path] = (), notes: Container[str] = ()
) -> Vocabulary:
    """`leave_out` is for the notes and the target, which would otherwise vouch for themselves. So
    would a copy of them, or the file that stdin came from, and `notes` has their stripped rows."""
    if not root.is_dir():
        raise KbfsError(f"{root} is not a folder; name a repository's root.")
    top = root.resolve()
    own = {IGNORE_FILE, *(os.path.relpath(path.resolve(), top) for path in leave_out)}
    paths = [p for p in _tracked(root) or _walked(root) if not (p in own or _NOT_ITS_OWN.search(p))]
    names = [top.name]
    for manifest in _MANIFESTS:
        names += _names_in(root / manifest) if (root / manifest).is_file() else ()
    # In an order that favours no folder, and is the same each time.
    paths.sort(key=lambda path: zlib.crc32(os.fsencode(path)))
    return Vocabulary(names, paths, usage_of(_texts(top, paths, notes)), aliases=aliases)


def others(
    roots: Iterable[Path], own: Path, leave_out: Sequence[Path], notes: Container[str]
) -> dict[str, Vocabulary]:
    """The user's other checkouts, by the names that the user gave."""
    distinct = {root.resolve(): root for root in roots}
    for real, root in distinct.items():
        if real in own.resolve().parents:
            raise KbfsError(
                f"{root} holds the repository itself; give --other-repo once for each other "
                "project in it."
            )
    return {str(root): vocabulary(root, [], leave_out, notes) for root in distinct.values()}


def twins(roots: Iterable[Path], own: Path) -> list[Path]:
    """Those that are this project again: its folder, or a worktree, a clone or a fork of it. Each
    would fit every line as well as it does. Two folders of one monorepo are not twins."""
    history = functools.cache(lambda root: set(_git(root, *_RECENT_COMMITS).split()))
    place = functools.cache(lambda root: _git(root, "rev-parse", "--show-prefix"))
    return [
        root
        for root in roots
        if root.resolve() == own.resolve()
        or (place(root) == place(own) and history(root) & history(own))
    ]


def _texts(root: Path, paths: Iterable[str], notes: Container[str]) -> Iterator[bytes]:
    """The start of each regular file that is text. A symlink may lead out of the repository."""
    for path in paths:
        with contextlib.suppress(OSError):
            descriptor = os.open(f"{root}/{path}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                data = as_utf8(os.read(descriptor, _MOST_OF_A_FILE))
            finally:
                os.close(descriptor)
            if b"\0" not in data and len(data) < _LONGEST_LINES * (data.count(b"\n") + 2):
                yield _without(notes, data) if notes and _MAY_BE_NOTES.search(path) else data


def _without(notes: Container[str], data: bytes) -> bytes:
    return b"\n".join(
        row for row in in_utf8(data).splitlines() if row.decode().strip() not in notes
    )


def denied_terms(root: Path) -> list[str]:
    return [term for path in _ignore_files(root) for term in _terms_in(path)]


def _ignore_files(root: Path) -> list[Path]:
    """Those from this folder up to the repository's root, in each of its worktrees. As git is to
    ignore the file, a new worktree has none of its own."""
    inside = Path(_git(root, "rev-parse", "--show-prefix").removesuffix("\n"))
    above = ["../" * up + IGNORE_FILE for up in range(len(inside.parts) + 1)]
    for row in _git(root, "ls-files", "-zt", "--", *above).split("\0"):
        if row.startswith("S ") and not os.path.lexists(root / row[2:]):
            raise KbfsError(
                f"This sparse checkout leaves out {root / row[2:]}, so its terms cannot be denied; "
                "add it with `git sparse-checkout add`."
            )
    rows = _git(root, "worktree", "list", "--porcelain").split("\n")
    trees = [Path(row.removeprefix("worktree ")) for row in rows if row.startswith("worktree ")]
    paths = [root / path for path in above]
    paths += [tree / each / IGNORE_FILE for tree in trees for each in (inside, *inside.parents)]
    return [path for path in paths if os.path.lexists(path)]


def _terms_in(path: Path) -> list[str]:
    terms: list[str] = []
    for number, row in enumerate(encoding.decode(path.read_bytes(), str(path)).split("\n"), 1):
        line = re.split(r"(?:^|\s)#", row.strip("\ufeff"), maxsplit=1)[0].strip()
        # Read as one term, "Acme, Globex" would deny neither.
        found = [term.strip() for term in re.split("[,;\t]", _LIST_MARK.sub("", line))]
        if line and not any(map(squashed, found)):
            raise KbfsError(f"{path}:{number} has no letter or digit; write a term, or remove it.")
        terms += filter(squashed, found)
    return terms


def _tracked(root: Path) -> list[str]:
    """What git does not ignore; nothing where there is no git."""
    listed = _git(root, "ls-files", "-zco", "--exclude-standard", "--", ".", *_NOT_MARKED)
    return [path for path in listed.split("\0") if path]


def _git(root: Path, *arguments: str) -> str:
    """What the command prints; nothing if it fails."""
    try:
        done = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", *arguments],
            cwd=root,
            env={name: value for name, value in os.environ.items() if name not in _ONE_REPOSITORY},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
    except (OSError, subprocess.CalledProcessError):
        return ""
    return os.fsdecode(done.stdout)


def _walked(root: Path) -> Iterator[str]:
    for top, folders, files in os.walk(root):
        folders[:] = [
            name for name in folders if name[0] != "." and not _NOT_ITS_OWN.search(f"{name}/")
        ]
        yield from (
            os.path.relpath(os.path.join(top, name), root) for name in files if name[0] != "."
        )


def _names_in(path: Path) -> list[str]:
    """The project's names, as its manifest gives them."""
    text = encoding.decode(path.read_bytes(), str(path))
    try:
        data = json.loads(text) if path.suffix == ".json" else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise KbfsError(f"{path} cannot be read ({error}); mend it and try again.") from None
    tables = [data, _at(data, "project"), _at(_at(data, "tool"), "poetry")]
    names = [name for table in tables if isinstance(name := _at(table, "name"), str)]
    return [part for name in names for part in name.lstrip("@").split("/")]


def _at(table: Any, key: str) -> Any:
    return table.get(key) if isinstance(table, dict) else None
