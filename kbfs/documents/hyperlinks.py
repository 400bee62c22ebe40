"""Decides which document a link in a text means.

People write links as their tools take them. GitHub wants a relative path, a docs site leaves out
the extension and starts from a root of its own, and Obsidian takes a name anywhere in the vault.
So a link is first tried as a path, and then as the end of one, as far away as its kind allows.
"""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from kbfs.model.pages import Entry

MOST_TARGETS = 3000  # that are followed at once

_ENDINGS = (".md", ".mdx", ".markdown")
# What follows the start of a link, a definition or an attribute: in brackets, in quotes, or bare.
_WRITTEN = re.compile(
    r"""(?:\]\( *|\]: *|(?:href|src)=)"""
    r"""(?:<([^<>\n]*)>|"([^"\n]*)"|'([^'\n]*)'|((?:[^\s()>]|\([^\s()]*\))*+))""",
    re.IGNORECASE,
)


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


def is_relative(target: str, *, wiki: bool = False) -> bool:
    """Whether a link means only the path that it spells from its document's folder."""
    return _is_explicit(target) or not (wiki or target.startswith("/"))


def paths_to_try(folder: str, target: str, *, wiki: bool = False) -> list[str]:
    """The paths that a link may mean: from its document's folder, and a wiki-link from the root."""
    starts = [folder] if is_relative(target, wiki=wiki) else [folder, ""]
    paths = (joined(start, each) for start in starts for each in _spellings(target))
    return [path for path in dict.fromkeys(paths) if path is not None]


def endings_to_try(folder: str, target: str, *, wiki: bool) -> list[str]:
    """The path endings to seek in any case. One that starts with a slash must be a whole path."""
    if is_relative(target, wiki=wiki):
        return [f"/{path}" for path in paths_to_try(folder, target) if path]
    return [each.lstrip("/") for each in _spellings(target)]


def targets_in(text: str) -> set[str]:
    """The targets of a text's links and pictures. It parses nothing, so it finds those in code."""
    written = ("".join(groups) for groups in _WRITTEN.findall(text))
    return {unquote(re.split("[#?]", each, maxsplit=1)[0]) for each in written}


def has_extension(name: str) -> bool:
    return re.search(r"\.[A-Za-z][A-Za-z0-9]{0,7}$", name) is not None


def path_to_create(folder: str, is_wiki: bool, target: str) -> str | None:
    """The path at which a new document would mend a broken link."""
    is_from_root = is_wiki and "/" in target and not _is_explicit(target)
    path = joined("" if is_from_root else folder, target)
    return path if not path or has_extension(target) else f"{path}.md"


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).lower()


def nearest(
    folder: str, ending: str, namesakes: Mapping[str, Entry], *, wiki: bool
) -> Entry | None:
    """Of the entries under paths that end in `ending`, in any case, the one that shares most of its
    path with `folder`. The shortest path breaks a tie. Only a wiki-link reaches any folder: another
    starts from a docs site's root, which is above its document, or from that site's `public`."""

    def fits(path: str) -> bool:
        whole, end = _folded(f"/{path}"), _folded(ending)
        if end.startswith("/") or not whole.endswith(f"/{end}"):
            return whole == end
        root = whole.removesuffix(end)
        return wiki or _folded(f"/{folder}/").startswith((root, root.removesuffix("public/")))

    def distance(path: str) -> tuple[int, int, str]:
        shared = posixpath.commonprefix([folder.split("/"), path.split("/")[:-1]])
        return -len(shared), path.count("/"), path

    return namesakes.get(min(filter(fits, namesakes), key=distance, default=""))


def best(found: Iterable[Entry | None]) -> Entry | None:
    """The first document, or else the first folder."""
    return min(filter(None, found), key=lambda entry: entry.kind == "folder", default=None)
