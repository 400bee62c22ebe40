"""Bounds what goes into a model's context.

A client cuts off a long result, and does not say so to the tool. kbfs would then take lines for
shown that the model never got. So every answer stays within a number of bytes.
"""

import bisect
import json
from collections.abc import Iterable, Sequence

from kbfs.model.texts import Text, place_of

_CUT = " … [cut]"
_FOR_A_FOOTER = 200  # bytes, for the line that says how to go on


def size_of(text: str) -> int:
    """Measures a text in bytes of JSON, as some clients do."""
    return len(json.dumps(text, ensure_ascii=False).encode(errors="replace"))


def cut(text: str, room: int) -> str:
    """The text, or as much of its start as fits in `room` bytes, with a mark."""
    if size_of(text[: room + 1]) <= room:
        return text
    length = bisect.bisect(range(room), room, key=lambda n: size_of(text[:n] + _CUT)) - 1
    return text[: max(length, 0)] + _CUT


def fitting(rows: Iterable[str], room: int) -> tuple[list[str], int]:
    """The first rows that fit on a page of `room` bytes, and how many of them are whole. A first
    row that is too long for any page is cut."""
    page, room = list[str](), room - _FOR_A_FOOTER
    for row in rows:
        if size_of(row) > room:
            return (page, len(page)) if page else ([cut(row, room)], 0)
        page.append(row)
        room -= size_of(row)  # its quotes stand for the escaped line break
    return page, len(page)


class Full(Exception):
    """Ends a search, as its page is full."""


class Page:
    """Takes the rows of an answer one by one, and keeps those that belong on one page."""

    def __init__(self, offset: int, limit: int, room: int) -> None:
        self.rows: list[str] = []
        self.has_more = False
        self._offset, self._limit = offset, limit
        self._room = room - _FOR_A_FOOTER
        self._skipped = 0

    def add(self, row: str) -> None:
        if self._skipped < self._offset:
            self._skipped += 1
            return
        if self.rows and (len(self.rows) == self._limit or size_of(row) > self._room):
            self.has_more = True
            raise Full
        self.rows.append(cut(row, self._room))
        self._room -= size_of(row)

    def text(self, if_empty: str) -> str:
        if not self.rows:
            return f"There are only {self._skipped:,}; lower offset." if self._skipped else if_empty
        more = f"[There are more; go on with offset={self._offset + len(self.rows)}.]"
        return "\n".join(self.rows + [more] * self.has_more)


def lines_of(plain: str) -> list[str]:
    return plain.removesuffix("\n").split("\n") if plain else []


def extracted(text: Text, start: int) -> str:
    """The line above a page of an extracted text that starts at index `start`."""
    place = place_of(text.parts, start + 1)
    return f"[Extracted text{f', from {place}' if place else ''}. It cannot be edited.]"


def numbered(lines: Sequence[str], start: int, limit: int, room: int) -> tuple[list[str], range]:
    """The rows of one page of lines from index `start`, and the indexes that it shows whole."""
    indexes = range(start, min(start + limit, len(lines)))
    rows, whole = fitting((f"{index + 1:6}\t{lines[index]}" for index in indexes), room)
    return rows, indexes[:whole]
