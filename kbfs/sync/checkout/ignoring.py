"""What the .gitignore files say in a folder that is no checkout, where git cannot be asked."""

import contextlib
import functools
import re
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from kbfs.model.nodes import Kind
from kbfs.sync.tracking import folder_of

# The library lets a pattern for a folder decide for all below it, which git does not: `!*/` takes
# back no file. So patterns and paths both get a last name that no file can have.
_END = "/\0"
_UNESCAPED_SPACES = re.compile(r"(?<!\\) +$")


class _Rule(NamedTuple):
    start: int  # the length of the path at which it was found
    spec: GitIgnoreSpec
    only_folders: bool
    ignores: bool


class GitIgnore:
    """The .gitignore files in a folder and below it."""

    def __init__(self, folder: Path) -> None:
        self._top = folder
        self._rules = functools.cache(self._rules_in)

    def ignores(self, path: str, kind: Kind) -> bool:
        for start, spec, only_folders, ignores in self._rules(folder_of(path)):
            if (kind == "folder" or not only_folders) and spec.match_file(path[start:] + _END):
                return ignores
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
                rules.append(_rule(line, len(folder) + bool(folder)))
        return [*reversed(rules), *above]


def _rule(line: str, start: int) -> _Rule:
    line = _UNESCAPED_SPACES.sub("", line)
    pattern = line.removeprefix("!").removesuffix("/")
    if not pattern or line.startswith("#") or pattern.replace("\\\\", "").endswith("\\"):
        raise ValueError(line)
    pattern = f"/{pattern.removeprefix('/')}" if "/" in pattern else f"/**/{pattern}"
    pattern += "/*" * pattern.endswith("/**")  # to git, "a/**" is only what is inside a
    spec = GitIgnoreSpec.from_lines([pattern + _END])
    return _Rule(start, spec, line.endswith("/"), not line.startswith("!"))
