"""Reads a repository's names, manifests and ignore file."""

import json
import os
import re
import subprocess
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from kbfs.core.errors import KbfsError
from kbfs.core.terms import squashed
from kbfs.distill import encoding
from kbfs.distill.vocabulary import Vocabulary, is_generic

IGNORE_FILE = ".distillignore"
_MANIFESTS = ("package.json", "pyproject.toml")
_NOT_ITS_OWN = {"node_modules", "__pycache__", "venv", "site-packages", "vendor", "dist", "target"}
_LIST_MARK = re.compile(r"^\d+[.)] ")


def vocabulary(root: Path, aliases: Iterable[str], leave_out: Iterable[Path] = ()) -> Vocabulary:
    """`leave_out` is for the notes: one named job-search.md must not make that a topic."""
    if not root.is_dir():
        raise KbfsError(f"{root} is not a folder; give --repo the repository's root.")
    top = root.resolve()
    own = {os.path.relpath(path.resolve(), top) for path in leave_out}
    paths = [
        path
        for path in _tracked(root) or _walked(root)
        if path not in own and _NOT_ITS_OWN.isdisjoint(path.split("/")[:-1])
    ]
    names = [top.name]
    packages: list[str] = []
    for path in paths:
        if path.rpartition("/")[2] in _MANIFESTS and (root / path).is_file():
            try:
                name, named = _manifest(root / path)
            except KbfsError:
                if path in _MANIFESTS:
                    raise
                continue  # further down, it may be a template or a test's fixture
            (names if path in _MANIFESTS else packages).extend(name)
            packages += named
    return Vocabulary([*(n for n in names if not is_generic(n)), *aliases], paths, packages)


def denied_terms(root: Path) -> list[str]:
    path = root / IGNORE_FILE
    if not os.path.lexists(path):
        return []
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
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-zco", "--exclude-standard"]
    try:
        done = subprocess.run(
            command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return []
    return [path for path in os.fsdecode(done.stdout).split("\0") if path]


def _walked(root: Path) -> Iterator[str]:
    for top, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name[0] != "." and name not in _NOT_ITS_OWN]
        yield from (os.path.relpath(os.path.join(top, name), root) for name in files + folders)


def _manifest(path: Path) -> tuple[list[str], list[str]]:
    """The project's names, and those of its commands and dependencies."""
    text = encoding.decode(path.read_bytes(), str(path))
    try:
        data = json.loads(text) if path.suffix == ".json" else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise KbfsError(f"{path} cannot be read ({error}); mend it and try again.") from None
    if path.suffix == ".json":
        tables = [data]
        keys = ["dependencies", "devDependencies", "peerDependencies", "bin", "scripts"]
    else:
        tables = [_at(data, "project"), _at(_at(data, "tool"), "poetry")]
        keys = ["dependencies", "scripts"]
    lists = [_at(table, key) for table in tables for key in keys]
    for groups in (_at(tables[0], "optional-dependencies"), _at(data, "dependency-groups")):
        lists += groups.values() if isinstance(groups, dict) else ()
    names = [name for table in tables if isinstance(name := _at(table, "name"), str)]
    packages = [
        re.split(r"[^\w@/.:-]", entry, maxsplit=1)[0]  # without its version
        for each in lists
        if isinstance(each, list | dict)
        for entry in each
        if isinstance(entry, str) and not entry.startswith("@types/")
    ]
    return _unscoped(names), _unscoped(packages)


def _unscoped(names: list[str]) -> list[str]:
    return [part for name in names for part in name.lstrip("@").split("/")]


def _at(table: Any, key: str) -> Any:
    return table.get(key) if isinstance(table, dict) else None
