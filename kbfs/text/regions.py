"""Cuts a three-way merge into regions, and decides which of them clash.

1. Each side is diffed against the basis, in hunks wide enough for any reading of repeated lines.
2. Hunks that overlap form one region, which clashes if the sides differ there. Hunks that only
   touch stay apart, unless their order or their meaning is in doubt.
3. A region that only one side changed clashes too if it puts back what the other side removed, or
   if its lines would end up under another heading than their own.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from kbfs.text.alignment import Hunk, sure_hunks
from kbfs.text.lines import Lines, Text
from kbfs.text.outline import depth, first_written, heads
from kbfs.text.removals import added_lines, is_reworded, only_removed, surplus

T = TypeVar("T")


class Region(NamedTuple):
    """Some lines of the basis, and what each side has made of them."""

    old: Lines
    stored: Lines
    new: Lines
    is_in_doubt: bool = False  # it clashes, though only one side has changed it

    @property
    def merged(self) -> Lines | None:
        if self.is_in_doubt or len({*map(tuple, self[:3])}) == 3:
            return None
        return changed(self.old, self.stored, self.new)


def changed(old: T, stored: T, new: T) -> T:
    """The side that differs from the old value, if one does."""
    return new if stored == old else stored


def regions_of(basis: Text, stored: Text, new: Text) -> list[Region]:
    """The regions of a merge, in order. They cover the whole basis, unchanged parts too."""
    old, regions, done = basis.lines, [], 0
    # A side that has changed every line's ending is no neighbour of one that has not.
    may_touch = stored.ending == new.ending
    for start, end, sides in _groups(old, stored.lines, new.lines, may_touch=may_touch):
        untouched = old[done:start]
        one, other = (_patched(old, start, end, each) for each in sides)
        regions += [Region(untouched, untouched, untouched), Region(old[start:end], one, other)]
        done = end
    regions.append(Region(old[done:], old[done:], old[done:]))
    return _doubting_strays(_doubting_returns(regions))


def _groups(
    old: Lines, stored: Lines, new: Lines, *, may_touch: bool
) -> Iterator[tuple[int, int, tuple[list[Hunk], list[Hunk]]]]:
    """The spans of the basis that must be decided whole, each with both sides' hunks in it."""
    pending = sorted(
        (hunk.start, hunk.end, side, hunk)
        for side, lines in enumerate((stored, new))
        for hunk in sure_hunks(old, lines)
    )
    index = 0
    while index < len(pending):
        first = last = pending[index][-1]
        sides: tuple[list[Hunk], list[Hunk]] = ([], [])
        while index < len(pending):
            *_, side, hunk = pending[index]
            touches = may_touch and hunk is not first and hunk.start == last.end
            if hunk.start > last.end or (touches and _are_independent(old, last, hunk)):
                break
            sides[side].append(hunk)
            last = hunk if hunk.end >= last.end else last
            index += 1
        yield first.start, last.end, sides


def _are_independent(old: Lines, first: Hunk, second: Hunk) -> bool:
    """Whether two hunks, of which one begins where the other ends, can both be applied."""
    was, next_was = old[first.start : first.end], old[second.start : second.end]
    if not was and not next_was:
        return False  # nothing tells which comes first
    if surplus(first.lines, was) & surplus(second.lines, next_was):
        return False  # both may have added the same line, and meant it to be there once
    added, replaced = first_written(second.lines), first_written(next_was)
    if not added or len(first.lines) == len(was) == 1:
        return True
    if replaced and len(second.lines) <= len(next_was) and depth(added) <= depth(replaced):
        return True
    # A line that is added at the end of a section must not end up in another.
    return not any(x.strip() and depth(x) < depth(added) for x in set(was) ^ set(first.lines))


def _patched(old: Lines, start: int, end: int, changes: Iterable[Hunk]) -> Lines:
    lines = []
    for hunk in changes:
        lines += old[start : hunk.start] + hunk.lines
        start = hunk.end
    return lines + old[start:end]


def _doubting_returns(regions: list[Region]) -> list[Region]:
    """Marks the regions in which a line that both sides removed turns up again, even reworded. One
    side has then only moved the line, while the other meant to delete it."""
    alike = [each for each in regions if each.old != each.stored == each.new]
    if not alike:
        return regions
    remaining = {line for each in regions if each.stored == each.new for line in each.new}
    removed = {line for each in alike for line in only_removed(each.old, each.new, remaining)}
    added = {
        index: added_lines(each.old, changed(*each[:3]))
        for index, each in enumerate(regions)
        if each.stored != each.new
    }
    has_rewording = is_reworded(removed, set[bytes]().union(*added.values()))
    for index, lines in added.items():
        if lines and (has_rewording or lines & removed):
            regions[index] = regions[index]._replace(is_in_doubt=True)
    return regions


def _doubting_strays(regions: list[Region]) -> list[Region]:
    """Marks the regions whose lines the merge would put into another section, as happens when a
    diff matches the lines of one section with like lines of another. A heading that is only renamed
    or split does not count."""
    merged = [each.stored if each.merged is None else each.merged for each in regions]
    # A new head that follows other new lines may have the old section's text only by chance.
    others = {line for each in regions for line in each.old}
    others.update(line for lines in merged for line in lines[1:] if depth(line) >= 0)
    counts, there = Counter(itertools.chain(*merged)), _heads(merged)
    for side in ([each.stored for each in regions], [each.new for each in regions]):
        gone = Counter(itertools.chain(*side)) - counts
        for index, own in _heads(side).items():
            if not side[index] == merged[index] != regions[index].old:
                continue
            left, entered = own - there[index], there[index] - own
            is_moved = left - gone.keys() and entered & others
            # The other side has replaced the head, and also the line that this one follows.
            follows = regions[index - 2].old if index > 1 and not merged[index - 1] else []
            if is_moved or (left and follows and left.isdisjoint(follows)):
                regions[index] = regions[index]._replace(is_in_doubt=True)
    return regions


def _heads(parts: list[Lines]) -> dict[int, set[bytes]]:
    """For each part of a text, by its index, the headings above its first non-blank line."""
    starts = itertools.accumulate(map(len, parts), initial=0)
    firsts = {
        start + part.index(first): index
        for index, (part, start) in enumerate(zip(parts, starts, strict=False))
        if (first := first_written(part))
    }
    found = heads([line for part in parts for line in part], firsts)
    return {firsts[at]: above for at, above in found.items()}
