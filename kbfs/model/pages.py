"""Listings that come a page at a time."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import datetime
from typing import Generic, NamedTuple, TypeVar

from kbfs.model.nodes import Kind
from kbfs.model.records import RunInfo
from kbfs.model.texts import Part, place_of

T = TypeVar("T")

# Gives the next part of a stream, or None at its end. It is no generator, which would need closing.
More = Callable[[], Awaitable[Sequence[T] | None]]

_LINES = 3
_CONTEXT = 80


class Page(NamedTuple, Generic[T]):
    """One page of a listing."""

    items: list[T]
    next: str | None  # to pass as `after`; None on the last page


class Entry(NamedTuple):
    """A document or folder, with who last wrote it."""

    id: str
    path: str
    kind: Kind
    version: int
    size: int
    modified: datetime
    author: str | None


class Trashed(NamedTuple):
    """A deleted document."""

    id: str
    path: str
    version: int
    size: int
    author: str | None  # who deleted it, in which run, and when
    run: str | None
    at: datetime | None


class RunSummary(NamedTuple):
    """A run, with a glimpse of what it changed."""

    run: RunInfo
    changed: int  # documents, of which it counts at most 100
    path: str | None  # of one of them, as it is now
    base: str | None  # the base of that path


class Line(NamedTuple):
    """A line that has a match, split around it."""

    number: int
    before: str
    found: str
    after: str


class Match(NamedTuple):
    """A document that a search found."""

    path: str
    lines: list[Line]  # the first few, cut to what is near the match
    parts: Sequence[Part] = ()  # of an extracted text

    def place(self, line: int) -> str | None:
        """The page, sheet, slide or section that has a line."""
        return place_of(self.parts, line)


def page_of(found: Sequence[T], limit: int, key: Callable[[T], str]) -> Page[T]:
    """Makes a page. The caller fetches one more than the limit, to show if another follows."""
    return Page(list(found[:limit]), key(found[limit - 1]) if len(found) > limit else None)


def any_case(text: str) -> str:
    """A pattern that matches a text in any case. Postgres's own folding depends on the locale."""

    def letter(char: str) -> str:
        cases = {each for each in (char, char.lower(), char.upper()) if len(each) == 1}
        return "[" + "".join(f"\\U{ord(each):08x}" for each in sorted(cases)) + "]"

    return "".join(map(letter, text))


def lines_with(pattern: re.Pattern[str], text: str) -> Iterator[Line]:
    position = 0
    for _ in range(_LINES):
        if not (match := pattern.search(text, position)):
            return
        start, end = text.rfind("\n", 0, match.start()) + 1, text.find("\n", match.end())
        position = end = len(text) if end < 0 else end
        before = text[max(start, match.start() - _CONTEXT) : match.start()]
        after = text[match.end() : min(end, match.end() + _CONTEXT)].rstrip("\r")
        yield Line(text.count("\n", 0, start) + 1, before, match[0], after)
