"""Decides whether a save takes back what others changed. It judges by the text alone.

An `Ownership` is one version of a document, with a mark on each line that others wrote and a record
of each line that they removed. A mark is the revision of their change. It is carried from version
to version, through the run's own saves too, so the run's edits never count as someone else's.
"""

import bisect
import difflib
import itertools
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kbfs.core.gaps import END, Alignment, Gap, Lines, align, shared_start

OWN = 0  # the mark of a line that is not someone else's

# Telling whether two lines are alike is quadratic. Past this, they are taken to be.
_MOST_COMPARED = 400
_COMPARED_BYTES = 200


class Removal(NamedTuple):
    """A line that others took out from somewhere between two positions."""

    start: int
    end: int
    line: bytes
    mark: int
    is_bare: bool  # they wrote nothing in its stead, so no line shows that a save knows of it
    is_unanswered: bool  # it is bare, and the run has made no save since


class Findings(NamedTuple):
    """What a text would do to others' changes, each of which is named by its mark."""

    taken: frozenset[int] = frozenset()  # it takes these back
    doubted: frozenset[int] = frozenset()  # it may have a line that these removed, edited
    unreached: frozenset[int] = frozenset()  # it stops short, and more text might bring these back
    reaches_end: bool = False  # it goes on for as long as the text that the run had
    stops_inside: bool = False  # it follows the stored text, and breaks off


@dataclass(frozen=True)
class Ownership:
    """A version of a document, and what others have done to it since the run's start."""

    lines: Lines
    marks: list[int]  # one for each line
    removals: list[Removal] = field(default_factory=list)
    overruled: Mapping[bytes, int] = field(default_factory=dict)  # theirs, which the run took out

    @classmethod
    def of(cls, lines: Lines, mark: int = OWN) -> "Ownership":
        """A text that is all one writer's. The newline at its end is nobody's."""
        return cls(lines, [mark] * (len(lines) - 1) + [OWN if lines[-1] == END else mark])

    def all_marks(self) -> frozenset[int]:
        return frozenset({*self.marks, *(each.mark for each in self.removals)} - {OWN})

    def then(self, new: Lines, mark: int) -> "Ownership":
        """The ownership of the next version, which was made by the change `mark`."""
        found = align(self.lines, new)
        marks, overruled = [OWN] * len(new), dict(self.overruled)
        removals = [*_carried(self.removals, found, len(new), is_answered=mark == OWN)]
        old_lines, new_lines, i, j = set(self.lines), set(new), 0, 0
        moved = {new[index] for _, index in found.moved}
        for gap in found.gaps:
            marks[j : gap.new_start] = self.marks[i : gap.start]
            i, j = gap.end, gap.new_start + len(gap.new)
            had = self.marks[gap.start : gap.end]
            now = _carried_marks(gap, had)
            if mark == OWN:
                overruled |= {
                    x: m for x, m in zip(gap.old, had, strict=True) if m and x not in new_lines
                }
                back = {line: overruled.pop(line) for line in gap.gained() if line in overruled}
                now = [m or back.get(line, OWN) for line, m in zip(gap.new, now, strict=True)]
            else:
                theirs = _written(gap, had, old_lines, moved)
                now = [mark if x in theirs else m for x, m in zip(gap.new, now, strict=True)]
                removals += _removed(gap, mark, new_lines)
            marks[gap.new_start : j] = now
        marks[j:] = self.marks[i:]
        for was, index in found.moved:
            marks[index] = mark or self.marks[was]
        return Ownership(new, marks, removals, overruled)

    def review(self, new: Lines, read: int) -> Findings:
        """What saving `new` over this version would do. The run has opened no version after the
        revision `read`, so it cannot know of a later removal."""
        # A line that they moved, or of which they removed a copy, must be judged by its neighbours.
        found = align(self.lines, new, (each.line for each in self.removals))
        taken, doubted = set(self._crossed(found, new)), set[int]()
        arrived, starts = set(new) - set(self.lines), [gap.start for gap in found.gaps]
        gains = [gap.gained() for gap in found.gaps]
        # A move of theirs lies within one gap if the save has changed the anchors that it passed.
        shuffled = [
            set(gap.old) if _is_reordered(gap, gained + gap.lost()) else ()
            for gap, gained in zip(found.gaps, gains, strict=True)
        ]
        for gap in found.gaps:
            taken.update(_missing(gap, self.marks[gap.start : gap.end]))
        for each in self.removals:
            if each.is_bare and each.line in arrived and each.line.strip():
                taken.add(each.mark)
            index = bisect.bisect_right(starts, each.end) - 1
            while index >= 0 and (gap := found.gaps[index]).end >= each.start:
                if each.line in gains[index] or each.line in shuffled[index]:
                    taken.add(each.mark)
                elif each.mark not in doubted and _may_be_back(each, gap, gains[index], read):
                    doubted.add(each.mark)
                index -= 1
        return Findings(frozenset(taken), frozenset(doubted), *self._ending(found, new))

    def _crossed(self, found: Alignment, new: Lines) -> Iterator[int]:
        """The marks of the lines that others moved, and that a save moves another line past."""
        if not found.moved or not self.removals:
            return
        left, positions = {each.line for each in self.removals}, {x: j for j, x in enumerate(new)}
        starts = [i for i, _ in found.moved]
        # Of the moved lines that began before each, the last to end; and the reverse.
        last = [-1, *itertools.accumulate((j for _, j in found.moved), max)]
        first = [len(new), *itertools.accumulate((j for _, j in reversed(found.moved)), min)][::-1]
        for i, (line, mark) in enumerate(zip(self.lines, self.marks, strict=True)):
            if mark and line in left and line.strip() and line in positions:
                before = bisect.bisect(starts, i)
                if last[before] > positions[line] or first[before] < positions[line]:
                    yield mark

    def _ending(self, found: Alignment, new: Lines) -> tuple[frozenset[int], bool, bool]:
        """How the end of a text that may be a fragment stands to this version's end."""
        i, j = max(found.anchors, default=(-1, -1))
        shared = shared_start(self.lines[i + 1 :], new[j + 1 : -1])
        i, j = i + shared, j + shared
        left = [
            m for x, m in zip(self.lines[i + 1 :], self.marks[i + 1 :], strict=True) if x.strip()
        ]
        extra = sum(bool(line.strip()) for line in new[j + 1 :])
        if len(left) <= extra:
            return frozenset(), True, False
        # A text that lacks only their last lines is as long as the older one, unless it has some.
        has_theirs = not extra and any(self.marks[: i + 1])
        is_as_long = j >= 0 and left.count(OWN) <= extra and not has_theirs
        unreached = frozenset(each.mark for each in self.removals if each.is_bare)
        return unreached, is_as_long, j >= 0 and extra <= 1 and not is_as_long


def _written(gap: Gap, had: list[int], old_lines: set[bytes], moved: set[bytes]) -> set[bytes]:
    """The lines that others' change to this gap makes theirs. Nothing tells which copy of a
    repeated line is theirs, so all are."""
    gained, lost = gap.gained(), gap.lost()
    if _is_reordered(gap, gained + lost) or not moved.isdisjoint(gained):
        return set(gap.new)
    # A line that the old text lacks shows that a save knows of this change. The blank lines that
    # came with it tell no more, and are anybody's spacing, for as long as that line stays.
    if any(line.strip() and line not in old_lines for line in gained):
        return {line for line in gained if line.strip()}
    if any(mark and line.strip() and line in lost for line, mark in zip(gap.old, had, strict=True)):
        return {*gained, *(line for line in gap.new if not line.strip() and line != END)}
    return set(gained)


def _removed(gap: Gap, mark: int, new_lines: set[bytes]) -> list[Removal]:
    """What others' change took out of this gap, but for blank lines that went with a text."""
    lost, is_bare = gap.lost(), not any(line.strip() for line in gap.gained())
    has_gone = any(line.strip() and line not in new_lines for line in lost)
    return [
        Removal(gap.new_start, gap.new_start + len(gap.new), line, mark, is_bare, is_bare)
        for line in lost
        if line.strip() or not has_gone
    ]


def _carried_marks(gap: Gap, had: list[int]) -> list[int]:
    """The marks of a gap's old lines, on the same lines in the new text."""
    if not any(had):
        return [OWN] * len(gap.new)
    head = shared_start(gap.old, gap.new)
    tail = shared_start(gap.old[head:][::-1], gap.new[head:][::-1])
    waiting: dict[bytes, list[int]] = {}
    for index in range(head, len(gap.old) - tail):
        if had[index]:
            waiting.setdefault(gap.old[index], []).append(had[index])
    middle = gap.new[head : len(gap.new) - tail]
    carried = [waiting[line].pop() if waiting.get(line) else OWN for line in middle]
    return had[:head] + carried + had[len(had) - tail :]


def _is_reordered(gap: Gap, changed: Container[bytes]) -> bool:
    """Whether the lines that a gap has as often as before are in another order."""
    return [x for x in gap.old if x not in changed] != [x for x in gap.new if x not in changed]


def _carried(
    removals: Iterable[Removal], found: Alignment, length: int, *, is_answered: bool
) -> Iterator[Removal]:
    """The removals at their positions in the new text: between the same anchors as before."""
    for each in removals:
        before = bisect.bisect_left(found.anchors, (each.start, -1))
        after = bisect.bisect_left(found.anchors, (each.end, -1))
        start = found.anchors[before - 1][1] + 1 if before else 0
        end = found.anchors[after][1] if after < len(found.anchors) else length
        yield each._replace(
            start=start, end=end, is_unanswered=each.is_unanswered and not is_answered
        )


def _missing(gap: Gap, marks: list[int]) -> Iterator[int]:
    """The marks of the lines that a gap has less often than before, or in another order."""
    if not any(marks):
        return
    had, reached = Counter(gap.old), 0
    positions: dict[bytes, list[int]] = {}
    for index, line in enumerate(gap.new):
        positions.setdefault(line, []).append(index)
    for line, mark in zip(gap.old, marks, strict=True):
        found = positions.get(line, [])
        index = bisect.bisect_left(found, reached)
        if mark and (len(found) < had[line] or index == len(found)):
            yield mark
        elif mark:
            reached = found[index] + 1


def _may_be_back(removal: Removal, gap: Gap, gained: Counter[bytes], read: int) -> bool:
    """Whether a line that a save adds at the place of a removal may be the removed one, edited."""
    if not removal.is_unanswered or len(gap.new) <= len(gap.old):
        return False
    if removal.mark > read or len(gained) > _MOST_COMPARED:
        return True
    line, others = removal.line[:_COMPARED_BYTES], [each[:_COMPARED_BYTES] for each in gained]
    return bool(line.strip() and difflib.get_close_matches(line, others, 1))
