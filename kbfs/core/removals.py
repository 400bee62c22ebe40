"""Decides whether lines that somebody removed have come back. The save rule and the merge ask."""

from collections import Counter
from collections.abc import Collection, Container

from kbfs.core.alignment import hunks
from kbfs.core.lines import Lines

_MOST_COMPARED = 100_000  # pairs of lines; past this, they are taken to be alike
_COMPARED_BYTES = 200
_ALIKE = 60  # percent


def only_removed(old: Lines, new: Lines, remaining: Container[bytes]) -> set[bytes]:
    """The lines that a change took out, where it wrote nothing in their stead. `remaining` has the
    lines of the whole document after it."""
    if old == new:
        return set()
    written = {line for line in Counter(new) - Counter(old) if line.strip()}
    bare = (old[start:end] for start, end, lines in hunks(old, new) if written.isdisjoint(lines))
    return {line for lines in bare for line in telling(lines, remaining)}


def added_lines(old: Lines, new: Lines) -> set[bytes]:
    """The lines that a change put in."""
    return set() if old == new else {line for hunk in hunks(old, new) for line in hunk.lines}


def telling(lines: Lines, elsewhere: Container[bytes]) -> set[bytes]:
    """The lines by which a passage is known. Blank ones, and those that the text has `elsewhere`,
    such as a table's rule, count only if the passage has nothing else."""
    written = {line for line in lines if line.strip()}
    return {line for line in written if line not in elsewhere} or written or set(lines)


def is_reworded(removed: Collection[bytes], added: Collection[bytes]) -> bool:
    """Whether an added line looks like an edit of a removed one."""
    if not removed or not added:
        return False
    if len(removed) * len(added) > _MOST_COMPARED:
        return True
    from rapidfuzz import fuzz, process  # it is slow to import, and most runs compare nothing

    old, new = (
        [line.strip()[:_COMPARED_BYTES].decode("latin-1") for line in lines if line.strip()]
        for lines in (removed, added)
    )
    return any(process.extractOne(x, old, scorer=fuzz.ratio, score_cutoff=_ALIKE) for x in new)
