"""Bounds what goes into a model's context."""

from collections.abc import Sequence

MOST_CHARACTERS = 40_000  # in one answer
_CUT = " … [cut]"


class Full(Exception):
    """Ends a search, as its page is full."""


class Page:
    """Takes the rows of an answer one by one, and keeps those that belong on one page."""

    def __init__(self, offset: int, limit: int) -> None:
        self.rows: list[str] = []
        self.has_more = False
        self._offset, self._limit = offset, limit
        self._skipped = self._size = 0

    def add(self, row: str) -> None:
        if self._skipped < self._offset:
            self._skipped += 1
            return
        self._size += len(row) + 1
        if self.rows and (len(self.rows) == self._limit or self._size > MOST_CHARACTERS):
            self.has_more = True
            raise Full
        self.rows.append(row)

    def text(self, if_empty: str) -> str:
        if not self.rows:
            return f"There are only {self._skipped:,}; lower offset." if self._skipped else if_empty
        more = f"[There are more; go on with offset={self._offset + len(self.rows)}.]"
        return "\n".join(self.rows + [more] * self.has_more)


def lines_of(plain: str) -> list[str]:
    return plain.removesuffix("\n").split("\n") if plain else []


def numbered(lines: Sequence[str], start: int, limit: int) -> tuple[list[str], range]:
    """The rows of one page of lines from index `start`, and the indexes that it shows whole."""
    rows, room = [], MOST_CHARACTERS
    for index in range(start, min(start + limit, len(lines))):
        rows.append(f"{index + 1:6}\t{lines[index]}")
        room -= len(rows[-1]) + 1
        if room < 0 and len(rows) == 1:
            return [rows[0][:MOST_CHARACTERS] + _CUT], range(0)
        if room < 0:
            del rows[-1]
            break
    return rows, range(start, start + len(rows))
