"""What the .gitignore files say in a folder that is no checkout, where git cannot be asked."""

import contextlib
import functools
from pathlib import Path
from typing import NamedTuple

from kbfs.model.nodes import Kind
from kbfs.sync.tracking import folder_of
from kbfs.text.gitignore import Pattern


class _Rule(NamedTuple):
    start: int  # the length of the path at which it was found
    pattern: Pattern


class GitIgnore:
    """The .gitignore files in a folder and below it."""

    def __init__(self, folder: Path) -> None:
        self._top = folder
        self._rules = functools.cache(self._rules_in)

    def ignores(self, path: str, kind: Kind) -> bool:
        for start, pattern in self._rules(folder_of(path)):
            if pattern.matches(path[start:], is_folder=kind == "folder"):
                return pattern.ignores
        return False

    def _rules_in(self, folder: str) -> list[_Rule]:
        """The rules that hold in a folder. The first that matches decides."""
        above = self._rules(folder_of(folder)) if folder else []
        file = self._top / folder / ".gitignore"
        if file.is_symlink() or not file.is_file():
            return above
        rules = []
        for line in file.read_text("utf-8-sig", "surrogateescape").split("\n"):
            with contextlib.suppress(ValueError):  # git also passes over a pattern that is wrong
                rules.append(_Rule(len(folder) + bool(folder), Pattern.parse(line)))
        return [*reversed(rules), *above]
