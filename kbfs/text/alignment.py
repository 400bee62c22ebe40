"""Sets texts side by side, line by line. Diffs, merges and the save rule all rest on this.

A diff keeps as many lines as it can. RapidFuzz finds those exactly, in a time that grows with the
product of the two lengths. So a long pair of texts is first cut into short ones: at the long runs
that they share if they differ little, and otherwise at anchors. An anchor is a line that each text
has exactly once, in the same order.

Where lines repeat, several diffs can be equally short. `hunks` picks one, which is enough for
showing a change. Decisions use `distance` and `sure_hunks`, which hold for all of them.
"""

import bisect
import itertools
import operator
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from kbfs.text.lines import Lines

T = TypeVar("T", bound=Hashable)

_MOST_PAIRS = 10_000**2  # of lines, in one exact comparison, which takes a bit of memory for each
_FEW_EDITS = 1000  # up to so many, a comparison of any length takes linear time
_LINES_AN_ANCHOR = 20  # at most, on average, or else the anchors may be chance
_RUN = 8  # lines, which seldom match by chance

_Pair = tuple[int, int]  # a line's index in the old text and in the new


class Hunk(NamedTuple):
    """Lines `start` to `end` of the old text were replaced by `lines`."""

    start: int
    end: int
    lines: Lines


def hunks(old: Lines, new: Lines) -> list[Hunk]:
    """A short diff."""
    return _between(_kept(*_numbered(old, new)), old, new)


def earliest_hunks(old: Lines, new: Lines) -> list[Hunk]:
    """A short diff that keeps the first copy of a repeated line, so an append reads as one."""
    kept = [old[i] for i, _ in _kept(*_numbered(old, new))]
    return _between(zip(_earliest(kept, old), _earliest(kept, new), strict=True), old, new)


def sure_hunks(old: Lines, new: Lines) -> list[Hunk]:
    """A diff that keeps a line only if it is certain which line that is. If one of two equal lines
    in a row was removed, the hunk covers both. It also covers two lines that traded places."""
    one, other = _numbered(old, new)
    # With the roles exchanged, the other of two lines that traded places is the one that is kept.
    kept = tuple(one[i] for i, _ in _kept(one, other))
    also_kept = tuple(other[j] for j, _ in _kept(other, one))
    sure = (_only_places(each, one, other) for each in {kept, also_kept})
    return _between(sorted(set.intersection(*sure)), old, new)


def distance(old: Lines, new: Lines) -> int | None:
    """The least number of lines to remove and add. None if finding that would take too long."""
    from rapidfuzz.distance import Indel  # it is slow to import, and most runs compare nothing

    shared = set(old) & set(new)
    one, other = ([line for line in text if line in shared] for text in (old, new))
    unshared = len(old) + len(new) - len(one) - len(other)
    shorter, longer = sorted((one, other), key=len)
    rest = iter(longer)
    if all(line in rest for line in shorter):
        return unshared + len(longer) - len(shorter)
    most = len(one) + len(other) if len(one) * len(other) <= _MOST_PAIRS else _FEW_EDITS
    found = Indel.distance(*_numbered(one, other), score_cutoff=most)
    return unshared + found if found <= most else None


def stretches(*texts: Lines) -> Iterator[list[Lines]]:
    """Cuts the texts at their anchors, and gives the stretches in which they are not all alike."""
    starts: Sequence[int] = [0] * len(texts)
    for ends in (*anchors(*texts), [len(text) for text in texts]):
        parts = [text[start:end] for text, start, end in zip(texts, starts, ends, strict=True)]
        if parts.count(parts[0]) < len(parts):
            yield parts
        starts = [end + 1 for end in ends]


def anchors(*texts: Lines) -> list[tuple[int, ...]]:
    """The index of each anchor in each text. Blank lines are never anchors."""
    return _in_order(texts, {line for line in _once_in_each(texts) if line.strip()})


def has_moves(old: Lines, new: Lines) -> bool:
    """Whether lines that each text has once are in another order."""
    once = {line for line in _once_in_each((old, new)) if line.strip()}
    return [x for x in old if x in once] != [x for x in new if x in once]


def shared_start(one: Iterable[object], other: Iterable[object]) -> int:
    """How many items the two begin with alike."""
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))


def _numbered(old: Lines, new: Lines) -> tuple[list[int], list[int]]:
    """Gives equal lines the same number. RapidFuzz would compare their hashes alone."""
    numbers = dict(zip(dict.fromkeys(old + new), itertools.count(), strict=False))
    return [*map(numbers.__getitem__, old)], [*map(numbers.__getitem__, new)]


def _between(kept: Iterable[_Pair], old: Lines, new: Lines) -> list[Hunk]:
    found, i, j = [], 0, 0
    for end, new_end in itertools.chain(kept, [(len(old), len(new))]):
        if (end > i or new_end > j) and old[i:end] != new[j:new_end]:
            found.append(Hunk(i, end, new[j:new_end]))
        i, j = end + 1, new_end + 1
    return found


def _kept(old: list[int], new: list[int], *, cuts_left: int = 3) -> list[_Pair]:
    """The pairs of lines that a diff keeps. A crafted text can yield just one anchor in each pass,
    so anchors are sought only `cuts_left` levels deep."""
    head = shared_start(old, new)
    tail = shared_start(reversed(old[head:]), reversed(new[head:]))
    end, new_end = len(old) - tail, len(new) - tail
    middle = _kept_inside(old[head:end], new[head:new_end], cuts_left)
    return [
        *zip(range(head), range(head), strict=True),
        *((head + i, head + j) for i, j in middle),
        *zip(range(end, len(old)), range(new_end, len(new)), strict=True),
    ]


def _kept_inside(old: list[int], new: list[int], cuts_left: int) -> list[_Pair]:
    from rapidfuzz.distance import LCSseq, Levenshtein

    if not (shared := set(old) & set(new)):
        return []
    if len(old) * len(new) <= _MOST_PAIRS:
        return _pairs(LCSseq.editops(old, new).as_matching_blocks(), 1)
    edits = Levenshtein.distance(old, new, score_cutoff=_FEW_EDITS, score_hint=1)
    if edits <= _FEW_EDITS:
        # This distance counts a changed line as one edit, and its diff may be a little longer.
        blocks = Levenshtein.editops(old, new, score_hint=edits).as_matching_blocks()
        return _around(_pairs(blocks, _RUN), old, new, cuts_left)
    at, new_at = ([i for i, line in enumerate(text) if line in shared] for text in (old, new))
    if len(at) + len(new_at) < len(old) + len(new):
        found = _kept([old[i] for i in at], [new[j] for j in new_at], cuts_left=cuts_left)
        return [(at[i], new_at[j]) for i, j in found]
    if cuts_left and (cuts := _anchored_runs(old, new)):
        return _around(cuts, old, new, cuts_left - 1)
    # Nothing shows which parts belong together. Halves still give a true diff, if a longer one.
    half, new_half = len(old) // 2, len(new) // 2
    second = _kept(old[half:], new[new_half:], cuts_left=0)
    first = _kept(old[:half], new[:new_half], cuts_left=0)
    return first + [(half + i, new_half + j) for i, j in second]


def _pairs(blocks: Iterable[Iterable[int]], shortest: int) -> list[_Pair]:
    return [(i + n, j + n) for i, j, size in blocks if size >= shortest for n in range(size)]


def _around(cuts: list[_Pair], old: list[int], new: list[int], cuts_left: int) -> list[_Pair]:
    """These pairs, and those that a diff keeps between them."""
    found: list[_Pair] = []
    i = j = 0
    for end, new_end in (*cuts, (len(old), len(new))):
        if end > i and new_end > j:
            inside = _kept(old[i:end], new[j:new_end], cuts_left=cuts_left)
            found += [(i + k, j + n) for k, n in inside]
        found.append((end, new_end))
        i, j = end + 1, new_end + 1
    return found[:-1]


def _anchored_runs(old: list[int], new: list[int]) -> list[_Pair]:
    """Anchors, or else the starts of the runs of lines that each text has once. A single line may
    have moved far, so a few anchors among many lines prove nothing."""
    runs = [old, new]
    for width in (1, 2, 4, 8, 16, 32, 64):
        found = [(i, j) for i, j in _in_order(runs, _once_in_each(runs)) if old[i] == new[j]]
        if len(found) * _LINES_AN_ANCHOR >= min(len(old), len(new)):
            return found
        runs = [[*map(hash, zip(each, each[width:], strict=False))] for each in runs]
    return []


def _once_in_each(texts: Iterable[Sequence[T]]) -> set[T]:
    once = ({item for item, count in Counter(text).items() if count == 1} for text in texts)
    return set.intersection(*once)


def _in_order(texts: Sequence[Sequence[T]], once: set[T]) -> list[tuple[int, ...]]:
    """The indexes, in each text, of those items of `once` that keep their order in all of them."""
    order = [item for item in texts[0] if item in once]
    for text in texts[1:]:
        if order != (theirs := [item for item in text if item in once]):
            position = {item: index for index, item in enumerate(theirs)}
            order = [theirs[index] for index in _longest_rising([position[x] for x in order])]
            once = set(order)
    indexes = ([i for i, item in enumerate(text) if item in once] for text in texts)
    return list(zip(*indexes, strict=True))


def _longest_rising(numbers: list[int]) -> list[int]:
    """The longest rising subsequence, found by patience sorting."""
    tops: list[int] = []  # for each length, the lowest number that ends such a subsequence
    before: dict[int, int] = {}
    for number in numbers:
        length = bisect.bisect_left(tops, number)
        before[number] = tops[length - 1] if length else -1
        tops[length : length + 1] = [number]
    found, number = [], tops[-1]
    while number >= 0:
        found.append(number)
        number = before[number]
    return found[::-1]


def _only_places(kept: Sequence[int], old: list[int], new: list[int]) -> set[_Pair]:
    """Those of the kept lines that can have only one place in each text."""
    ends = (find(kept, text) for find in (_earliest, _latest) for text in (old, new))
    return {(i, j) for i, j, k, n in zip(*ends, strict=True) if i == k and j == n}


def _earliest(kept: Sequence[T], text: Sequence[T]) -> list[int]:
    """Where the text has the kept lines, if each is taken as early as it can be."""
    index = -1
    return [index := text.index(line, index + 1) for line in kept]


def _latest(kept: Sequence[T], text: Sequence[T]) -> list[int]:
    return [len(text) - 1 - index for index in reversed(_earliest(kept[::-1], text[::-1]))]
