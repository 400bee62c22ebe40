"""Sets two texts side by side, by the lines that each has exactly once.

Those lines are anchors. Between two anchors lies a gap, in which nothing is assumed about which
copy of a repeated line is which. So a conclusion never rests on how a diff happened to choose.
The time is that of sorting the lines.
"""

import bisect
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

Lines = list[bytes]


# It stands for the newline at a text's end. It counts as blank, but equals no line.
END = b"\n"


def lines_of(text: bytes) -> Lines:
    """Splits a text so that its last line stays the same line when another follows it."""
    *lines, last = text.removeprefix(BOM_UTF8).split(b"\n")
    return [*lines, last or END]


class Gap(NamedTuple):
    """Where two texts differ, between two anchors."""

    start: int
    old: Lines
    new_start: int
    new: Lines

    @property
    def end(self) -> int:
        return self.start + len(self.old)

    def gained(self) -> Counter[bytes]:
        return Counter(self.new) - Counter(self.old)

    def lost(self) -> Counter[bytes]:
        return Counter(self.old) - Counter(self.new)


class Alignment(NamedTuple):
    """Each pair is a line's index in the old text and in the new."""

    anchors: list[tuple[int, int]]
    moved: list[tuple[int, int]]  # lines that each has once, but out of the anchors' order
    gaps: list[Gap]


def align(old: Lines, new: Lines, unfit: Iterable[bytes] = ()) -> Alignment:
    """No blank line becomes an anchor, and none that is `unfit`."""
    in_old, in_new = Counter(old), Counter(new)
    in_new.update(unfit)
    position = {line: j for j, line in enumerate(new) if in_new[line] == 1 and line.strip()}
    pairs = [(i, position[x]) for i, x in enumerate(old) if x in position and in_old[x] == 1]
    anchors = _longest_in_order(pairs)
    gaps, i, j = [], 0, 0
    for end, new_end in (*anchors, (len(old), len(new))):
        if (end > i or new_end > j) and old[i:end] != new[j:new_end]:
            gaps.append(Gap(i, old[i:end], j, new[j:new_end]))
        i, j = end + 1, new_end + 1
    moved = sorted(set(pairs) - set(anchors)) if len(anchors) < len(pairs) else []
    return Alignment(anchors, moved, gaps)


def _longest_in_order(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs whose second numbers rise as their first do, found by patience sorting."""
    seconds = [j for _, j in pairs]
    if seconds == sorted(seconds):
        return pairs
    tops: list[int] = []  # for each length, the pair that ends the lowest run of that length
    before = []
    for index, second in enumerate(seconds):
        length = bisect.bisect_left(tops, second, key=seconds.__getitem__)
        before.append(tops[length - 1] if length else -1)
        tops[length : length + 1] = [index]
    found, index = [], tops[-1]
    while index >= 0:
        found.append(pairs[index])
        index = before[index]
    return found[::-1]


def shared_start(one: Lines, other: Lines) -> int:
    """How many lines the two begin with alike."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))


def completed(fragment: bytes, whole: bytes) -> bytes:
    """A fragment of an edit of `whole`, with all of `whole` that it did not reach."""
    *lines, _ = lines_of(fragment)  # the last line may be cut in the middle
    *old, last = lines_of(whole)
    i, j = max(align(old, lines).anchors, default=(-1, -1))
    reached = i + 1 + shared_start(old[i + 1 :], lines[j + 1 :])
    return BOM_UTF8 * whole.startswith(BOM_UTF8) + b"\n".join(
        [*lines, *old[reached:], last.removeprefix(END)]
    )
