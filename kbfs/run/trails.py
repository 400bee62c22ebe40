"""Follows what others have done to each document that the run works on.

A trail is the versions of one document that matter to a save: the one at the run's basis, those
that the run has opened or written, and those that it has written over. A save cannot come from a
version that the run never saw, so a thousand outside versions in a row count as one change. A
document that nobody else touches has no trail, and costs nothing.

Noting a version only puts it in `waiting`. When a save is judged, the waiting texts are fetched
and turned into the `OutsideChanges` against which the save rule judges it.
"""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar, NamedTuple, TypeVar

import trio

from kbfs.model.memory import Kinds
from kbfs.model.nodes import Content, Node
from kbfs.model.redaction import MARK
from kbfs.planners.basis import Basis
from kbfs.store.contents import Contents, Damaged
from kbfs.store.reader import Reader
from kbfs.store.source import Source
from kbfs.text import merge, sniffing
from kbfs.text.judging import Judgement, Knowledge, judge_text
from kbfs.text.lines import Lines, Text
from kbfs.text.outside import OutsideChange, OutsideChanges

T = TypeVar("T")

# Only so many versions and bytes are followed one by one. All before them count as one change.
_MOST_VERSIONS = 2000
_MOST_BYTES = 4 * merge.MAX_SIZE
_MARK = MARK.encode()
_RECENT = 8  # versions, among which the source of a refused text is looked for
_INLINE = 64 * 1024  # bytes; comparing fewer is quicker than waking a thread


class _Version(NamedTuple):
    number: int
    revision: int  # the earliest at which it stood at its present path
    content: Content
    size: int  # less than the content's for a version that is known only from an append to it
    is_own: bool = False
    is_foreign: bool = False  # others have moved it to this path, so none of it is the run's
    handle: int | None = None


@dataclass
class _Trail:
    start: int  # the basis when the trail began
    outside: OutsideChanges = field(default_factory=lambda: OutsideChanges(None))
    followed: list[_Version] = field(default_factory=list)  # the first and the last few fetched
    waiting: list[_Version] = field(default_factory=list)
    answered: set[int] = field(default_factory=set)  # changes whose doubt a retry has answered
    following: trio.Lock = field(default_factory=trio.Lock)
    placed: int = 0  # the revision of the last outside move that has been noted
    read: int = 0  # the revision of the newest version that the run has opened
    # The revision of the last version whose very bytes the run has saved, and through which handle:
    matched: tuple[int, int | None] = (0, None)
    warned_at: int = 0  # the basis, as of the last read after a refusal
    vouched_at: int = 0  # the basis, as of the last text that the model is known to have seen


class _Outline(NamedTuple):
    """A trail with no texts, and only its last versions. The earlier ones count as one change."""

    start: int
    versions: list[_Version]
    placed: int
    read: int
    vouched_at: int


class Trails:
    """The trails of one run on one base."""

    REMEMBERED: ClassVar[Kinds] = {"_outlines": dict[str, _Outline]}

    def __init__(self, reader: Reader, contents: Contents, basis: Basis) -> None:
        self._reader = reader
        self._contents = contents
        self._basis = basis
        self._trails: dict[str, _Trail] = {}

    @property
    def _outlines(self) -> dict[str, _Outline]:
        """What a conversation remembers. Its tools have no handles, and overrule nobody."""
        return {
            node: _Outline(
                t.start,
                [*t.followed[1:], *t.waiting][-2 * _RECENT :],
                t.placed,
                t.read,
                t.vouched_at,
            )
            for node, t in self._trails.items()
        }

    @_outlines.setter
    def _outlines(self, outlines: dict[str, _Outline]) -> None:
        for node, (start, versions, placed, read, vouched_at) in outlines.items():
            self._trails[node] = _Trail(
                start, waiting=[*versions], placed=placed, read=read, vouched_at=vouched_at
            )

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
        """Notes that the run has saved the very bytes that were stored, which counts as a read."""
        if node.id in self._trails or self._basis.outside_change(node):
            self._note(node).matched = node.written, handle

    def warned(self, node: str) -> None:
        """Notes a read after a refusal. The run may now overrule what it has seen."""
        if trail := self._trails.get(node):
            trail.warned_at = self._basis.of(node)

    def vouched(self, node: str) -> None:
        """Notes that the model was shown the text at the basis. Overruling that is no conflict."""
        if trail := self._trails.get(node):
            trail.vouched_at = self._basis.of(node)

    def is_warned(self, node: str) -> bool:
        trail = self._trails.get(node)
        return trail is not None and trail.warned_at > trail.vouched_at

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

    def landed(self, node: str, judged: Judgement) -> None:
        """Notes that a judged save has landed, which answers its doubts. An overruled
        change that could not be compared is dropped: it was replaced whole, so nothing of it is
        left to lose."""
        if trail := self._trails.get(node):
            trail.answered.update(each.revision for each in judged.doubted)
            gone = {
                each.revision for each in judged.overruled if not (each.is_text and judged.text)
            }
            left = (each for each in trail.outside.changes if each.revision not in gone)
            trail.outside = trail.outside._replace(changes=tuple(left))

    def placed(self, node: str) -> int:
        """The revision at which others last made the document or moved it to its path, or 0."""
        return self._trails[node].placed if node in self._trails else 0

    async def judge_text(
        self, stored: Node, seen: Node, new: Source, handle: int | None, *, is_retry: bool
    ) -> Judgement:
        """Judges a text that is to replace `stored`. Its writer was shown `seen`. It `is_retry` if
        a refusal there is still open, and the run has read the document since."""
        trail = self._note(stored)
        async with trail.following:
            await self._follow(stored.id, trail, handle)
        basis = self._basis.of(stored.id)
        if not seen.is_version(stored):
            basis = min(basis, seen.written)  # a handle on an older version knows no more than that
        # An early part of this same save may have matched by chance.
        revision, by = trail.matched
        opened = trail.read if handle and by == handle else max(trail.read, revision)
        data = await _text_in(new, new.size) if stored.kind == "document" else None
        answered = frozenset(trail.answered)
        known = Knowledge(basis, opened, trail.warned_at, trail.vouched_at, is_retry, answered)
        size = new.size + sum(each.size for each in trail.outside.changes)
        return await compute(size, partial(judge_text, trail.outside, data, known))

    async def is_outdated(self, stored: Node, new: Source) -> bool:
        """Whether a text is an older version, and the run has not opened the stored one."""
        trail = self._note(stored)
        if trail.read >= stored.written:
            return False
        await self._begin(stored.id, trail)
        for each in (*trail.followed, *trail.waiting):
            if each.size == new.size and each.number < stored.version:
                with contextlib.suppress(Damaged):
                    old = await self._contents.read(each.content, 0, each.size)
                    if old == await new.read(0, new.size):
                        return True
        return False

    async def texts(self, node: str) -> list[Lines]:
        """The versions of a document from which the run may have made a text."""
        trail = self._trails.get(node) or _Trail(self._basis.of(node))
        await self._begin(node, trail)
        first, *later = *trail.followed, *trail.waiting
        found = [await self._text_of(each) for each in (first, *later[-_RECENT:])]
        return [Text.of(data).lines for data in found if data is not None]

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
            trail.waiting[:] = _thinned(trail.waiting)

    async def _begin(self, node: str, trail: _Trail) -> None:
        if not trail.followed:
            database, base = self._reader.database, self._reader.base.id
            content = await database.content_at(base, node, trail.start) or Content.of(b"")
            first = _Version(0, trail.start, content, content.size)
            text = await self._text_of(first)
            # A redaction rewrites the basis too. So the lines that it marked count as its own.
            if text and _MARK in text and await database.is_redacted_since(base, node, trail.start):
                text = b"".join(line for line in text.splitlines(True) if _MARK not in line)
            if not trail.followed:  # another call may have begun it meanwhile
                trail.followed, trail.outside = [first], OutsideChanges(text)

    async def _follow(self, node: str, trail: _Trail, handle: int | None) -> None:
        """Turns the waiting versions into outside changes. What `handle` has flushed so far is left
        out, since that is an early part of the save that is being judged."""
        await self._begin(node, trail)
        todo = [*trail.waiting]
        while handle and todo and todo[-1].handle == handle:
            del todo[-1]
        for version in _thinned(todo):
            text = await self._text_of(version)
            if version.is_own:
                trail.outside = trail.outside._replace(text=text)
            else:
                before = b"" if version.is_foreign else trail.outside.text
                since = trail.followed[-1].revision
                change = OutsideChange(since, version.revision, version.number, before, text)
                earlier = OutsideChanges(b"") if version.is_foreign else trail.outside
                add = partial(earlier.with_theirs, change, trail.vouched_at)
                trail.outside = await compute(change.size, add)
            trail.followed[1:] = [*trail.followed[1:][-_RECENT:], version]
            trail.waiting[:] = [each for each in trail.waiting if _is_later(each, version)]

    async def _text_of(self, version: _Version) -> bytes | None:
        with contextlib.suppress(Damaged):  # it was redacted, and so cannot be compared
            return await _text_in(self._contents.source(version.content), version.size)
        return None


async def _text_in(source: Source, size: int) -> bytes | None:
    """The first `size` bytes, if they are a text that can be compared."""
    if merge.is_too_large(size):
        return None
    data = await source.read(0, size)
    return data if sniffing.is_text(data) else None


def _is_later(version: _Version, other: _Version) -> bool:
    return (version.number, version.revision) > (other.number, other.revision)


def _thinned(versions: list[_Version]) -> list[_Version]:
    """The versions that are worth fetching. Of several of the run's own in a row, only the last is.
    Those beyond the limits are folded into one outside change, which errs towards refusing."""
    pairs = itertools.zip_longest(versions, versions[1:])
    versions = [each for each, after in pairs if not (each.is_own and after and after.is_own)]
    outside = [index for index, each in enumerate(versions) if not each.is_own]
    sizes = [*itertools.accumulate(each.size for each in reversed(versions))][::-1]
    fitting = (
        i for i in outside if len(versions) - i <= _MOST_VERSIONS and sizes[i] <= _MOST_BYTES
    )
    if not outside or (start := next(fitting, outside[-1])) == outside[0]:
        return versions
    is_foreign = any(each.is_foreign for each in versions[: start + 1])
    return [versions[start]._replace(is_foreign=is_foreign), *versions[start + 1 :]]


async def compute(size: int, function: Callable[[], T]) -> T:
    """Calls a function that compares `size` bytes, in a thread if it would hold up other tasks."""
    return function() if size <= _INLINE else await trio.to_thread.run_sync(function)
