"""Follows what others have done to each document that the run works on.

A trail is the versions of one document that matter to a save: the one at the run's basis, those
that the run has opened or written, and those that it has written over. A save cannot come from a
version that the run never saw, so a thousand outside versions in a row count as one change. A
document that nobody else touches has no trail, and costs nothing.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import trio

from kbfs.core import merge
from kbfs.core.gaps import Lines, lines_of
from kbfs.core.basis import Basis
from kbfs.core.content import Content
from kbfs.core.nodes import Node
from kbfs.core.ownership import OWN, Findings, Ownership
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.store.source import Source

T = TypeVar("T")

# A save is refused if following its trail would take more versions or bytes than this.
_MOST_VERSIONS = 2000
_MOST_BYTES = 16 * merge.MAX_SIZE
_RECENT = 8  # versions, among which the source of a refused text is looked for
_INLINE = 64 * 1024  # bytes, which are compared sooner than a thread is woken


class _Version(NamedTuple):
    number: int
    revision: int  # the earliest at which it stood at its present path
    content: Content
    size: int  # less than the content's for a version that is known only from an append to it
    is_own: bool = False
    is_foreign: bool = False  # others have moved it to this path, so none of it is the run's
    handle: int | None = None


class Review(NamedTuple):
    """How a text stands to the outside changes of one document."""

    findings: Findings
    refused: frozenset[int]  # the changes that it would take back, and may not
    overruled: frozenset[int]  # those that it would take back, and may, as the run was warned
    before: Ownership | None = None  # of the stored version, if that is text
    lines: Lines | None = None  # of the text itself, if it is one


@dataclass
class _Trail:
    start: int  # the basis when the trail began
    ownership: Ownership | None = None  # of the last version that was followed
    followed: list[_Version] = field(default_factory=list)
    waiting: list[_Version] = field(default_factory=list)
    # For each change, the revision of the version before it and the number of its own:
    changes: dict[int, tuple[int, int]] = field(default_factory=dict)
    opaque: set[int] = field(default_factory=set)  # changes that were not made to text
    placed: int = 0  # the last outside move that has been noted
    read: int = 0  # the revision of the newest version that the run has opened
    # The revision of the last version whose very bytes the run has saved, and through which handle:
    matched: tuple[int, int | None] = (0, None)
    warned: int = 0  # the basis, as of the last read after a refusal
    vouched: int = 0  # the basis, as of the last text that the model is known to have seen


class Trails:
    """The trails of one run on one base. Call `review` with the base's lock held."""

    def __init__(self, reader: Reader, contents: Contents, basis: Basis) -> None:
        self._reader = reader
        self._contents = contents
        self._basis = basis
        self._trails: dict[str, _Trail] = {}

    def opened(self, node: Node) -> None:
        """Notes a version that the run has been shown. Call it before the basis moves."""
        if node.id in self._trails or self._basis.outside_change(node):
            trail = self._note(node)
            trail.read = max(trail.read, node.written, trail.placed)

    def passed(self, node: Node) -> None:
        """Notes a version that the run is about to edit, though it has not been shown it."""
        if node.id in self._trails or self._basis.outside_change(node):
            self._note(node)

    def matched(self, node: Node, handle: int | None) -> None:
        """The run has saved just what was stored. So it has that text, as if it had read it."""
        if node.id in self._trails or self._basis.outside_change(node):
            self._note(node).matched = node.written, handle

    def warned(self, node: str) -> None:
        """The run has read the document after a refusal, and may overrule what it has seen."""
        if trail := self._trails.get(node):
            trail.warned = self._basis.of(node)

    def vouched(self, node: str) -> None:
        """The model knows the document as of its basis, and may overrule that with no conflict."""
        if trail := self._trails.get(node):
            trail.vouched = self._basis.of(node)

    def is_warned(self, node: str) -> bool:
        trail = self._trails.get(node)
        return trail is not None and trail.warned > trail.vouched

    def wrote(self, node: Node, handle: int | None, *, appended_to: int | None = None) -> None:
        """Notes the run's own version, before the basis moves. `appended_to` is the size of the
        version before it, if the run has not seen that one."""
        if appended_to is None and node.id not in self._trails:
            return
        trail = self._trail(node)
        # The feed may have brought this version before its commit was answered.
        newer = [each for each in trail.waiting if each.number > node.version]
        trail.waiting = [each for each in trail.waiting if each.number < node.version]
        if appended_to is not None:
            size, revision = appended_to, node.written - 1
            self._add(trail, _Version(node.version - 1, revision, node.content, size))
        own = _Version(node.version, node.written, node.content, node.size, True, handle=handle)
        trail.waiting += [own, *newer]

    def forget(self, node: str) -> None:
        self._trails.pop(node, None)

    def overruled(self, node: str) -> None:
        """What could not be compared has been replaced whole, so nothing of it is left to lose."""
        self._trails[node].opaque.clear()

    def change(self, node: str, mark: int) -> tuple[int, int]:
        """The revision of the version before an outside change, and the version that it made."""
        return self._trails[node].changes[mark]

    def placed(self, node: str) -> int:
        """The revision at which others last made the document or moved it to its path, or 0."""
        return self._trails[node].placed if node in self._trails else 0

    async def review(self, stored: Node, seen: Node, new: Source, handle: int | None) -> Review:
        """Judges a text that is to replace `stored`. Its writer was shown `seen`."""
        trail = self._note(stored)
        await self._follow(stored.id, trail, handle)
        before, lines = trail.ownership, await self._lines(new)
        if before and lines and stored.kind == "document":
            # An early part of this same save may have matched by chance.
            revision, by = trail.matched
            read = trail.read if handle and by == handle else max(trail.read, revision)
            findings = await _compute(new.size + stored.size, before.review, lines, read)
        else:
            findings = Findings(before.all_marks() if before else frozenset())
        taken, basis = findings.taken | trail.opaque, self._basis.of(stored.id)
        if (seen.id, seen.version) != (stored.id, stored.version):
            basis = min(basis, seen.written)  # a handle on an older version knows no more than that
        refused = frozenset(mark for mark in taken | findings.doubted if mark > basis)
        overruled = frozenset(mark for mark in taken if trail.vouched < mark <= trail.warned)
        unreached = frozenset(mark for mark in findings.unreached if mark > basis)
        return Review(findings._replace(unreached=unreached), refused, overruled, before, lines)

    async def is_outdated(self, stored: Node, new: Source) -> bool:
        """Whether a text is an older version, and the run has not opened the stored one."""
        trail = self._note(stored)
        if trail.read >= stored.written:
            return False
        await self._begin(stored.id, trail)
        for each in (*trail.followed, *trail.waiting):
            if each.size == new.size and each.number < stored.version:
                old = await self._contents.read(each.content, 0, each.size)
                if old == await new.read(0, new.size):
                    return True
        return False

    async def texts(self, node: str) -> list[Lines]:
        """The versions of a document from which the run may have made a text."""
        trail = self._trails.get(node) or _Trail(self._basis.of(node))
        await self._begin(node, trail)
        first, *later = *trail.followed, *trail.waiting
        found = [await self._lines_of(each) for each in (first, *later[-_RECENT:])]
        return [lines for lines in found if lines]

    def _trail(self, node: Node) -> _Trail:
        if node.id not in self._trails:
            self._trails[node.id] = _Trail(self._basis.of(node.id))
        return self._trails[node.id]

    def _note(self, node: Node) -> _Trail:
        trail, mover = self._trail(node), self._basis.displacer(node)
        is_foreign = mover is not None and mover.placed > trail.placed
        trail.placed = max(trail.placed, mover.placed if mover else 0)
        revision = max(node.written, trail.placed)
        if revision > trail.start:
            version = _Version(node.version, revision, node.content, node.size)
            self._add(trail, version._replace(is_foreign=is_foreign))
        return trail

    def _add(self, trail: _Trail, version: _Version) -> None:
        known = trail.waiting or trail.followed
        if not known or version.number > known[-1].number or version.is_foreign:
            trail.waiting.append(version)
        if len(trail.waiting) > 2 * _MOST_VERSIONS:
            del trail.waiting[_MOST_VERSIONS:-1]  # it is too long to follow in any case

    async def _begin(self, node: str, trail: _Trail) -> None:
        if not trail.followed:
            content = await self._reader.content_at(node, trail.start) or Content.of(b"")
            first = _Version(0, trail.start, content, content.size)
            lines = await self._lines_of(first)
            trail.followed, trail.ownership = [first], Ownership.of(lines) if lines else None

    async def _follow(self, node: str, trail: _Trail, handle: int | None) -> None:
        """Brings the ownership up to the stored version. What the same handle has flushed so far is
        left out: it is an early part of the save that is being judged."""
        await self._begin(node, trail)
        while len(trail.waiting) > 1 and trail.waiting[-1].is_own and trail.waiting[-2].is_own:
            if trail.waiting[-2].handle != trail.waiting[-1].handle:
                break
            del trail.waiting[-2]
        is_unfinished = bool(handle and trail.waiting and trail.waiting[-1].handle == handle)
        todo = trail.waiting[: len(trail.waiting) - is_unfinished]
        is_costly = len(todo) > _MOST_VERSIONS or sum(each.size for each in todo) > _MOST_BYTES
        for version in todo:
            lines = None if is_costly and version is not todo[-1] else await self._lines_of(version)
            old, mark = trail.ownership, OWN if version.is_own else version.revision
            if lines and version.is_foreign:
                trail.ownership = Ownership.of(lines, mark)
            elif lines and old:
                trail.ownership = await _compute(2 * version.size, old.then, lines, mark)
            else:
                trail.opaque |= ({mark} | (old.all_marks() if old else set())) - {OWN}
                trail.ownership = Ownership.of(lines) if lines else None
            if mark:
                trail.changes.setdefault(mark, (trail.followed[-1].revision, version.number))
            trail.followed[1:] = [*trail.followed[1:][-_RECENT:], version]
            with contextlib.suppress(ValueError):
                trail.waiting.remove(version)

    async def _lines_of(self, version: _Version) -> Lines | None:
        if merge.is_too_large(version.size):
            return None
        return _as_lines(await self._contents.read(version.content, 0, version.size))

    async def _lines(self, source: Source) -> Lines | None:
        too_large = merge.is_too_large(source.size)
        return None if too_large else _as_lines(await source.read(0, source.size))


def _as_lines(data: bytes) -> Lines | None:
    return lines_of(data) if merge.is_text(data) else None


async def _compute(size: int, function: Callable[[Lines, int], T], lines: Lines, number: int) -> T:
    if size <= _INLINE:
        return function(lines, number)
    return await trio.to_thread.run_sync(function, lines, number)
