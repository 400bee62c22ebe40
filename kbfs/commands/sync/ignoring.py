"""What git would ignore in a folder."""

import contextlib
import functools
import os
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from kbfs.core.nodes import Kind


class GitIgnore:
    """The .gitignore files in a folder, below it, and above it within its repository."""

    def __init__(self, folder: Path) -> None:
        folder = folder.resolve()
        tops = (each for each in (folder, *folder.parents) if os.path.lexists(each / ".git"))
        self._top = next(tops, folder)
        self._prefix = "".join(f"{name}/" for name in folder.relative_to(self._top).parts)
        self._specs = functools.cache(self._specs_in)
        # A folder that is ignored itself, such as a build's output, was named on purpose.
        if self._prefix and self._decide(self._prefix):
            self._top, self._prefix = folder, ""
            self._specs.cache_clear()

    def ignores(self, path: str, kind: Kind) -> bool:
        return self._decide(self._prefix + path + "/" * (kind == "folder"))

    def _decide(self, path: str) -> bool:
        """The nearest file that has a pattern for the path decides."""
        for start, spec in self._specs(path.removesuffix("/").rpartition("/")[0]):
            if (is_ignored := spec.check_file(path[start:]).include) is not None:
                return is_ignored
        return False

    def _specs_in(self, folder: str) -> list[tuple[int, GitIgnoreSpec]]:
        """The patterns that hold in a folder, the nearest first. Each comes with the length of
        the path at which it was found."""
        above = self._specs(folder.rpartition("/")[0]) if folder else []
        file = self._top / folder / ".gitignore"
        if file.is_symlink() or not file.is_file():
            return above
        patterns: list[Any] = []
        for line in file.read_text("utf-8-sig", "surrogateescape").split("\n"):
            with contextlib.suppress(ValueError):  # git also passes over a pattern that is wrong
                # To git, "a/**" is what is inside a. The library would take a itself for a match.
                inside = f"{line}/*" if line.endswith("/**") else line
                patterns += GitIgnoreSpec.from_lines([inside]).patterns
        return [(len(folder) + bool(folder), GitIgnoreSpec(patterns)), *above]
