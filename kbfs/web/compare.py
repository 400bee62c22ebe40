"""Two texts, side by side."""

import itertools
import re
from codecs import BOM_UTF8
from typing import NamedTuple

from kbfs.text import codec, diffs
from kbfs.text.lines import split_lines

_WORD = re.compile(r"\w+|\W")
_MOST_ROWS = 2000
_LONGEST_PART = 2000


class Cell(NamedTuple):
    number: int
    before: str
    changed: str = ""
    after: str = ""


class Row(NamedTuple):
    left: Cell | None
    right: Cell | None
    differs: bool


class Comparison(NamedTuple):
    groups: list[list[Row]]
    note: str | None = None


def compare(left: bytes | None, right: bytes | None) -> Comparison:
    """Sets two texts side by side. None stands for bytes that were too large to fetch."""
    if left is None or right is None:
        return Comparison([], "They are too large to compare here. Download them instead.")
    if left == right:
        return Comparison([], "They are the same.")
    if why := codec.why_not_text(left) or codec.why_not_text(right):
        return Comparison([], f"They differ, but one cannot be shown: {why}.")
    old, new = (split_lines(codec.for_merging(each)) for each in (left, right))
    if old == new:
        return Comparison([], "They have the same text, in different encodings.")
    groups: list[list[Row]] = []
    room = _MOST_ROWS
    for group in diffs.grouped(old, new):
        groups.append([])
        for tag, i1, i2, j1, j2 in group:
            for i, j in itertools.zip_longest(range(i1, i2), range(j1, j2)):
                if (room := room - 1) < 0:
                    return Comparison(groups, f"Only the first {_MOST_ROWS:,} lines are shown.")
                groups[-1].append(_row(old, i, new, j, differs=tag != "equal"))
    return Comparison(groups)


def _row(old: list[bytes], i: int | None, new: list[bytes], j: int | None, *, differs: bool) -> Row:
    left, right = _shown(old, i), _shown(new, j)
    head = tail = 0
    if differs and i is not None and j is not None:
        if left == right:  # what differs cannot be seen
            left, right = left + _ending(old[i]), right + _ending(new[j])
        head = _shared_start(left, right)
        tail = _shared_start(left[head:][::-1], right[head:][::-1])

    def cell(index: int | None, line: str) -> Cell | None:
        if index is None:
            return None
        if not head and not tail:
            return Cell(index + 1, _cut(line))
        end = len(line) - tail
        return Cell(index + 1, _cut(line[:head]), _cut(line[head:end]), _cut(line[end:]))

    return Row(cell(i, left), cell(j, right), differs)


def _cut(part: str) -> str:
    """Keeps the two ends of a long text, since a difference begins or ends there."""
    half = _LONGEST_PART // 2
    return part if len(part) <= _LONGEST_PART else f"{part[:half]} … {part[-half:]}"


def _shared_start(one: str, other: str) -> int:
    """Measures what two lines share in whole words, which are easier to compare by eye."""
    pairs = zip(_WORD.findall(one), _WORD.findall(other), strict=False)
    return sum(len(word) for word, _ in itertools.takewhile(lambda p: p[0] == p[1], pairs))


def _shown(lines: list[bytes], index: int | None) -> str:
    return "" if index is None else codec.as_text(lines[index]).rstrip("\r\n")


def _ending(line: bytes) -> str:
    ending = "CRLF" if line.endswith(b"\r\n") else "LF" if line.endswith(b"\n") else "no newline"
    return f" ({'BOM, ' * line.startswith(BOM_UTF8)}{ending})"
