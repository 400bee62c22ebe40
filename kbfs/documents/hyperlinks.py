"""Decides which document a link in a text means.

People write links as their tools take them. GitHub wants a relative path, a docs site leaves out
the extension and starts from a root of its own, and Obsidian takes a name anywhere in the vault.
So a link is first tried as a path, and then as the end of one.
"""

import posixpath
import re
import unicodedata
from collections.abc import Iterable

from kbfs.model.pages import Entry

MOST_TARGETS = 3000  # that are followed at once

_ENDINGS = (".md", ".mdx", ".markdown")


def _spellings(target: str) -> list[str]:
    """The paths that a target may stand for, the likeliest first."""
    path = target.rstrip("/")
    if path.lower().endswith(_ENDINGS):
        return [path]
    if path != target or posixpath.basename(path) in (".", ".."):
        return [f"{path}/index.md", path or "/"]
    page = path.removesuffix(".html")
    return [path, *(page + ending for ending in _ENDINGS), f"{path}/index.md"]


def joined(folder: str, path: str) -> str | None:
    """Resolves a path from a folder into one from the base's root; None if it leaves the base."""
    whole = posixpath.normpath(posixpath.join(folder, path).lstrip("/"))
    return None if whole.partition("/")[0] == ".." else "" if whole == "." else whole


def _is_explicit(target: str) -> bool:
    return not target.strip("/") or not {".", ".."}.isdisjoint(target.split("/"))


def paths_to_try(folder: str, target: str) -> list[str]:
    """The paths that a link may mean: from the linking document's folder, then from the root."""
    starts = [folder] if _is_explicit(target) else [folder, ""]
    paths = (joined(start, each) for start in starts for each in _spellings(target))
    return [path for path in dict.fromkeys(paths) if path is not None]


def endings_to_try(target: str) -> list[str]:
    """The path endings to seek anywhere in the base. A link with "." or ".." in it has none."""
    return [] if _is_explicit(target) else [each.lstrip("/") for each in _spellings(target)]


def path_to_create(folder: str, is_wiki: bool, target: str) -> str | None:
    """The path at which a new document would mend a broken link."""
    is_from_root = is_wiki and "/" in target and not _is_explicit(target)
    path = joined("" if is_from_root else folder, target)
    has_extension = re.search(r"\.[A-Za-z][A-Za-z0-9]{0,7}$", target)
    return path if not path or has_extension else f"{path}.md"


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).lower()


def nearest(folder: str, ending: str, namesakes: Iterable[Entry]) -> Entry | None:
    """Of the entries whose paths end in `ending`, in any case, the one that shares most of its path
    with `folder`. The shortest path breaks a tie."""

    def distance(entry: Entry) -> tuple[int, int, str]:
        shared = posixpath.commonprefix([folder.split("/"), entry.path.split("/")[:-1]])
        return -len(shared), entry.path.count("/"), entry.path

    fitting = (e for e in namesakes if _folded(f"/{e.path}").endswith(_folded(f"/{ending}")))
    return min(fitting, key=distance, default=None)


def best(found: Iterable[Entry | None]) -> Entry | None:
    """The first document, or else the first folder."""
    return min(filter(None, found), key=lambda entry: entry.kind == "folder", default=None)
