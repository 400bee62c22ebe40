"""grep's --include, --exclude and --exclude-dir."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple


class PathFilter(NamedTuple):
    """Patterns for names, as a shell has them."""

    include: Sequence[str] = ()  # if there are any, a document's name must match one
    exclude: Sequence[str] = ()
    exclude_folders: Sequence[str] = ()

    def admits(self, path: str) -> bool:
        if not any(self):
            return True
        *folders, name = path.split("/")
        if any(_matches(folder, self.exclude_folders) for folder in folders):
            return False
        return _matches(name, self.include or ["*"]) and not _matches(name, self.exclude)


EVERY_PATH = PathFilter()


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern.rstrip("/")) for pattern in patterns)
