"""Finds the lines that a change removed, and tells whether they have come back."""

import re
from collections import Counter
from collections.abc import Collection, Container

from kbfs.text.alignment import hunks
from kbfs.text.lines import Lines

_MOST_COMPARED = 100_000  # pairs of lines; past this, they are taken to be alike
_COMPARED_BYTES = 200
_ALIKE = 80  # percent of the characters
# Numbers are left out, as two entries of a log share most of a date. Chinese has no spaces.
_WORD = re.compile(r"[\u2e80-\u9fff]|(?<![\da-z])(?!\d+\b)[^\W\u2e80-\u9fff]+")


def only_removed(old: Lines, new: Lines, remaining: Container[bytes]) -> set[bytes]:
    """The lines that a change removed without writing others in their place. `remaining` has the
    lines of the whole document after the change."""
    if old == new:
        return set()
    written = {line for line in surplus(new, old) if line.strip()}
    if written and set(old).isdisjoint(new):  # it is one hunk, which need not be looked for
        return set()
    bare = (old[start:end] for start, end, lines in hunks(old, new) if written.isdisjoint(lines))
    return {line for lines in bare for line in telling(lines, remaining)}


def surplus(lines: Lines, other: Lines) -> set[bytes]:
    """The lines that the first text has more often than the other."""
    if lines == other:
        return set()
    distinct = set(lines)
    if len(distinct) == len(lines):  # the usual case, for which counting is slow
        return distinct.difference(other)
    return set(Counter(lines) - Counter(other))


def added_lines(old: Lines, new: Lines) -> set[bytes]:
    """The lines that a change put in."""
    return set() if old == new else {line for hunk in hunks(old, new) for line in hunk.lines}


def telling(lines: Collection[bytes], elsewhere: Container[bytes]) -> set[bytes]:
    """The distinctive lines of a passage. Blank ones, and those that the text has `elsewhere`, such
    as a table's rule, count only if the passage has nothing else."""
    written = {line for line in lines if line.strip()}
    return {line for line in written if line not in elsewhere} or written or set(lines)


def is_reworded(removed: Collection[bytes], added: Collection[bytes]) -> bool:
    """Whether an added line looks like an edit of a removed one: it has most of that one's words,
    or nearly the same characters."""
    if not removed or not added:
        return False
    if len(removed) * len(added) > _MOST_COMPARED:
        return True
    from rapidfuzz import fuzz, process  # it is slow to import, and most runs compare nothing

    old, new = _starts(removed), _starts(added)
    old_words, new_words = ([set(_WORD.findall(line)) for line in lines] for lines in (old, new))
    if any(2 * len(one & other) > len(one) for one in old_words for other in new_words):
        return True
    return any(process.extractOne(x, old, scorer=fuzz.ratio, score_cutoff=_ALIKE) for x in new)


def _starts(lines: Collection[bytes]) -> list[str]:
    starts = (line.strip()[:_COMPARED_BYTES] for line in lines)
    return [each.decode(errors="replace").casefold() for each in starts if each]
