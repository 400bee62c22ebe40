"""Compares a synced folder with what the last sync recorded of it.

The store keeps a `Tracked` record for each path: its node, the version that the folder had, and the
file's hash. Comparing the folder with the records, and not with the base, tells the folder's
changes from the base's own. Here `was` is always a record, and `now` what is at the path today.
"""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from kbfs.model.nodes import Content, Kind, Node
from kbfs.model.redaction import MARK
from kbfs.model.tracked import Tracked, Trashed

_MARKED = re.compile(rf"(?:{re.escape(MARK)}(?:-\d+)?)+")


class Present(NamedTuple):
    """What the folder has at a path."""

    kind: Kind
    content: str | None
    mode: int
    mtime: int


def is_executable(mode: int) -> bool:
    """Whether the owner may execute. Only this bit is synced: a checkout's umask sets the rest."""
    return bool(mode & 0o100)


def continues(was: Tracked | None, now: Present) -> bool:
    """Whether a path is still a file, or still a folder, as it was at the last sync."""
    return was is not None and (was.kind == "folder") == (now.kind == "folder")


def compare(
    tracked: Mapping[str, Tracked], present: Mapping[str, Present], unknown: Collection[str]
) -> tuple[list[str], dict[str, Tracked]]:
    """Gives the paths that are new or changed, each folder before what it holds, and the records of
    those that have gone. Nothing at or below the `unknown` paths counts as gone."""

    def is_same(was: Tracked | None, now: Present) -> bool:
        if (
            was is None
            or was.is_gone
            or was.is_redacted
            or (was.kind, was.content) != (now.kind, now.content)
        ):
            return False
        return now.kind != "document" or is_executable(was.mode) == is_executable(now.mode)

    def has_gone(was: Tracked) -> bool:
        if now := present.get(was.path):
            return not continues(was, now)
        return not any(each in unknown for each in lineage(was.path))

    changed = [path for path, now in present.items() if not is_same(tracked.get(path), now)]
    gone = {path: was for path, was in tracked.items() if not was.is_gone and has_gone(was)}
    return changed, gone


def known_form(
    forms: Sequence[str], had: Sequence[str], synced: Container[str | None]
) -> int | None:
    """The index of the hash in `forms` that the base knows. `had` has the hashes known for that
    path, the surest first. With none, the file may have moved, so any in `synced` will do."""
    known = (each for each in had if each in forms) if had else (f for f in forms if f in synced)
    return next(map(forms.index, known), None)


def purged(tracked: Mapping[str, Tracked], present: Mapping[str, Present]) -> list[str]:
    """The paths that would bring back the bytes of a purged document. The store keeps a digest of
    those under a path that starts with a slash."""
    digests = {was.content for path, was in tracked.items() if path.startswith("/")}
    if not digests:
        return []
    # These bytes are in the base anyway, and may have moved.
    _, gone = compare(tracked, present, ())
    harmless = {Content.of(b"").hash, *(was.content for was in gone.values())}
    return [
        path
        for path, now in present.items()
        if now.content
        and now.content not in harmless
        and not (path in tracked and tracked[path].content == now.content)
        and sha256(bytes.fromhex(now.content)).hexdigest() in digests
    ]


def split_off(tracked: Mapping[str, Tracked], paths: Iterable[str]) -> list[str]:
    """The paths at or below one that a split has taken to another base. The store keeps a digest of
    that, as a folder under a path that starts with a slash."""
    digests = {w.content for p, w in tracked.items() if p.startswith("/") and w.kind == "folder"}
    if not digests:
        return []
    is_taken = functools.cache(lambda path: sha256(path.encode()).hexdigest() in digests)
    return [path for path in paths if path not in tracked and any(map(is_taken, lineage(path)))]


def redacted(tracked: Mapping[str, Tracked], present: Mapping[str, Present]) -> list[str]:
    """The paths that may bring back a redacted term. Nothing is kept from which the term could be
    guessed. So that is each such file that differs from the redacted text, and each new path that
    fits a redacted one, with all below it. The redacted paths themselves are among them too. Once a
    redacted file has left its path, it is every new path."""
    marked = [was for was in tracked.values() if was.is_redacted]
    found = [w.path for w in marked if w.path in present and present[w.path].content != w.content]
    absent = [was for was in marked if was.path not in present and not was.is_gone]
    new = [path for path in present if path not in tracked] if marked else []
    cleaned = {present[path].content for path in new}
    forms = {was.path: _form(was.path) for was in marked if was.path not in present}
    if any(
        not any(map(forms[was.path].fullmatch, new))
        for was in absent
        if MARK in was.path or was.content not in cleaned
    ):
        # Any new path may be the one that has gone. What else has gone may have moved too.
        gone = [p for p, was in tracked.items() if p not in present and not was.is_gone]
        return found + new + gone * bool(new)
    pattern = re.compile("|".join(form.pattern for form in forms.values()))
    fitting = [path for path in new if any(map(pattern.fullmatch, lineage(path)))]
    return found + fitting + [path for path in forms if MARK in path] * bool(fitting)


def _form(path: str) -> re.Pattern[str]:
    """Matches what a path may have been before it was redacted."""
    return re.compile("[^/]+".join(map(re.escape, _MARKED.split(path))))


def returning(there: Iterable[Trashed], was: Tracked | None, now: Present) -> Node | None:
    """Picks which of the nodes that were deleted at a path its file brings back. A document that
    only shares the name, and that no folder has had, stays in the trash."""

    def evidence(each: Trashed) -> tuple[bool, bool, bool]:
        is_tracked = was is not None and was.node == each.node.id
        return is_tracked, each.is_synced, each.node.hash == now.content

    fitting = (e for e in there if e.node.is_folder == (now.kind == "folder") and any(evidence(e)))
    best = max(fitting, key=lambda each: (evidence(each)[:2], each.node.revision), default=None)
    return best.node if best else None


def offered_again(
    tracked: Mapping[str, Tracked], present: Mapping[str, Present], refused: Collection[str]
) -> dict[str, Tracked]:
    """The records without the hashes of the `refused` nodes, so their files count as changed."""
    return {
        path: was._replace(content=None) if was.node in refused and path in present else was
        for path, was in tracked.items()
    }


def overtaken(was: Tracked | None, now: Tracked | None, refused: Collection[str]) -> set[str]:
    """The nodes whose open conflict or held deletion, from an earlier sync, is made obsolete by a
    path's new record. Deciding on that would bring back a state that the folder has left."""
    if was and now and (was.node, was.content, was.is_gone) == (now.node, now.content, now.is_gone):
        return set()
    return {each.node for each in (was, now) if each and each.node in refused} | (
        {was.node} if was and was.is_gone else set()
    )


def moved_documents(
    gone: Mapping[str, Tracked],
    new: Mapping[str, Present],
    key: Callable[[str, str | None], object],
) -> dict[str, Tracked]:
    """Pairs each new path with a document that has gone, and has the same `key` of its name and
    content."""
    waiting = defaultdict[object, list[Tracked]](list)
    for was in reversed([*gone.values()]):
        if was.kind != "folder":
            waiting[was.kind, key(name_of(was.path), was.content)].append(was)
    candidates = (
        (path, waiting[now.kind, key(name_of(path), now.content)]) for path, now in new.items()
    )
    return {path: same.pop() for path, same in candidates if same}


def moved_folders(
    moves: Mapping[str, Tracked], gone: Mapping[str, Tracked], new: Mapping[str, Present]
) -> dict[str, Tracked]:
    """Pairs each new folder with the vanished folder from which most of its documents came."""
    votes = Counter[tuple[str, str]]()
    for path, was in moves.items():
        old, now = was.path, path
        while name_of(old) == name_of(now):
            old, now = folder_of(old), folder_of(now)
            if old not in gone or now not in new:
                break
            votes[old, now] += 1
    found: dict[str, Tracked] = {}
    taken = set()
    for (old, now), _ in votes.most_common():
        if old not in taken and now not in found:
            found[now] = gone[old]
            taken.add(old)
    return found


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def lineage(path: str) -> Iterator[str]:
    """The path and the folders above it."""
    while path:
        yield path
        path = folder_of(path)
