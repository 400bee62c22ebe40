"""The three-way merge of lines. Bytes go through unchanged, line endings included.

Each side's change is a list of hunks, which are wide enough to hold however repeated lines are
read. Hunks of the two sides clash if they overlap and differ. Neighbours do not, unless their order
or their meaning is in doubt. Nor may one side put back, anywhere, what the other has removed, or
end up under another heading than its own.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from kbfs.core.alignment import Hunk, earliest_hunks, sure_hunks
from kbfs.core.lines import Lines, Text
from kbfs.core.outline import depth, first_written, heads
from kbfs.core.removals import added_lines, is_reworded, only_removed
from kbfs.core.text import codec_to_keep, is_wide

T = TypeVar("T")

MAX_SIZE = 8 * 1024 * 1024


class _Region(NamedTuple):
    """Some lines of the basis, and what each side has made of them."""

    old: Lines
    stored: Lines
    new: Lines
    is_in_doubt: bool = False  # it clashes, though only one side has changed it

    @property
    def merged(self) -> Lines | None:
        if self.is_in_doubt or len({*map(tuple, self[:3])}) == 3:
            return None
        return _changed(self.old, self.stored, self.new)


def is_too_large(*sizes: int) -> bool:
    return max(sizes) > MAX_SIZE


def is_text(data: bytes) -> bool:
    """A PDF or an archive may have no NUL, but it records offsets, which any edit would break."""
    return b"\0" not in data and not data.startswith((b"%PDF-", b"!<arch>\n"))


def is_binary(data: bytes) -> bool:
    """Whether it cannot be shown as text. UTF-16 can, though it is not merged."""
    return not is_wide(data) and not is_text(data)


def merge(basis: bytes, stored: bytes, new: bytes) -> bytes | None:
    """Both sides' changes, or None if they clash."""
    if stored in (basis, new):
        return new
    if new == basis:
        return stored
    if not all(is_text(data) and len(data) <= MAX_SIZE for data in (basis, stored, new)):
        return None
    if not (stored.isascii() or new.isascii()) and codec_to_keep(stored) != codec_to_keep(new):
        return None
    texts = Text.of(basis), Text.of(stored), Text.of(new)
    lines = []
    for region in _regions(*texts):
        if (merged := region.merged) is None:
            return None
        lines += merged
    return bytes(_in_form(lines, *texts))


def marked(basis: bytes, stored: bytes, new: bytes, stored_name: str, new_name: str) -> bytes:
    """The merge with git's markers around each clash, in the stored text's line ending. A byte
    order mark stays in front of them."""
    texts = Text.of(basis), Text.of(stored), Text.of(new)
    markers = f"<<<<<<< {stored_name}", "=======", f">>>>>>> {new_name}"
    first, middle, last = (marker.encode() + texts[1].ending for marker in markers)
    lines = []
    for region in _regions(*texts):
        merged = region.merged
        lines += [first, *region.stored, middle, *region.new, last] if merged is None else merged
    text = _in_form(lines, *texts)
    return bytes(text._replace(lacks=b"") if lines[-1:] == [last] else text)


def replayed(basis: bytes, new: bytes, onto: bytes) -> bytes:
    """Makes the change from `basis` to `new` in another text, which may lack lines of the basis.
    It never clashes: the result has what the change added, and nothing else of `new`."""
    if basis in (new, onto):
        return _changed(basis, onto, new)
    old, changed, target = Text.of(basis), Text.of(new), Text.of(onto)
    slots = [[line] for line in old.lines] + [[]]  # what becomes of each line, and of the end
    before: dict[int, Lines] = {}
    for text in (target, changed):
        for start, end, lines in earliest_hunks(old.lines, text.lines):
            slots[start:end] = [[]] * (end - start)
            before.setdefault(start, []).extend(lines)
    lines = [line for index, slot in enumerate(slots) for line in before.get(index, []) + slot]
    return bytes(_in_form(lines, old, target, changed))


def resembles(old: bytes, new: bytes) -> bool:
    """Whether `new` is likely an edit of `old`: it continues it, or has most of its lines."""
    before, after = Counter(old.split(b"\n")), Counter(new.split(b"\n"))
    shared = sum(len(line) * times for line, times in (before & after).items())
    return bool(old) and (new.startswith(old) or 2 * shared > len(old))


def _changed(old: T, stored: T, new: T) -> T:
    return new if stored == old else stored


def _in_form(lines: Lines, old: Text, stored: Text, new: Text) -> Text:
    bom = _changed(old.bom, stored.bom, new.bom)
    return Text(lines, bom, _changed(old.lacks, stored.lacks, new.lacks))


def _regions(basis: Text, stored: Text, new: Text) -> list[_Region]:
    """All of the basis, in pieces."""
    old, regions, done = basis.lines, [], 0
    # A side that has changed every line's ending is no neighbour of one that has not.
    may_touch = stored.ending == new.ending
    for start, end, sides in _groups(old, stored.lines, new.lines, may_touch=may_touch):
        untouched = old[done:start]
        one, other = (_patched(old, start, end, each) for each in sides)
        regions += [_Region(untouched, untouched, untouched), _Region(old[start:end], one, other)]
        done = end
    regions.append(_Region(old[done:], old[done:], old[done:]))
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
    if (Counter(first.lines) - Counter(was)) & (Counter(second.lines) - Counter(next_was)):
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


def _doubting_returns(regions: list[_Region]) -> list[_Region]:
    """Both sides may have taken a line from its place, but one only to move it. The region in which
    it turns up, even reworded, is in doubt."""
    alike = [each for each in regions if each.old != each.stored == each.new]
    if not alike:
        return regions
    remaining = {line for each in regions if each.stored == each.new for line in each.new}
    removed = {line for each in alike for line in only_removed(each.old, each.new, remaining)}
    added = {
        index: added_lines(each.old, _changed(*each[:3]))
        for index, each in enumerate(regions)
        if each.stored != each.new
    }
    has_rewording = is_reworded(removed, set[bytes]().union(*added.values()))
    for index, lines in added.items():
        if lines and (has_rewording or lines & removed):
            regions[index] = regions[index]._replace(is_in_doubt=True)
    return regions


def _doubting_strays(regions: list[_Region]) -> list[_Region]:
    """Where sections have like lines, a diff may match one section's with another's. A region is in
    doubt if its lines would leave their section, and not just see its head renamed or split."""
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
    """For each part of a text, by its index, what its first written line stands under."""
    starts = itertools.accumulate(map(len, parts), initial=0)
    firsts = {
        start + part.index(first): index
        for index, (part, start) in enumerate(zip(parts, starts, strict=False))
        if (first := first_written(part))
    }
    found = heads([line for part in parts for line in part], firsts)
    return {firsts[at]: above for at, above in found.items()}
