"""Decides whether a save keeps one outside change. It judges by the texts alone.

There are four: the document before the change and after it, the stored version, and the save. They
are cut into stretches at the lines that all of them share. Where both the change and the save have
touched a stretch, the save must show that it was made from the stored text:

- It has come no nearer to the old text. Count the lines to add and remove to reach it from
  `before`, and from `after`. An edit of something else raises both counts alike. One that takes
  back part of the change, in any reading of the repeated lines, narrows the lead of `after`.
- It puts nothing where the change only removed. That leaves no trace for the save to show, so a new
  line there may be the removed one, edited.

A stale save may also have moved lines. So anywhere in the text, it must not add a line that the
change removed, or remove one like those that the change added. If the change wrote no new line that
would show in the save, a line that only looks like a removed one is a doubt too.
"""

from enum import IntEnum

from kbfs.text.alignment import distance, shared_start, stretches
from kbfs.text.lines import Lines, Text
from kbfs.text.removals import added_lines, is_reworded, only_removed, surplus, telling


class Finding(IntEnum):
    """What a save does to an outside change, from the best to the worst."""

    KEEPS = 0
    MAY_TAKE_BACK = 1  # it could as well have been made from the old text as from the stored one
    TAKES_BACK = 2


def judge(before: Text, after: Text, stored: Text, new: Text) -> Finding:
    """Finds what the save `new` does to the change from `before` to `after`. `stored` is `after`
    with whatever was done to it later, for which the save is not blamed."""
    if before.lines == after.lines:
        return _judge_form(before, stored, new)
    texts = before.lines, after.lines, stored.lines, new.lines
    was, remaining, is_in_doubt = set(before.lines), set(after.lines), False
    they_added, they_removed, it_adds, it_removes = (set[bytes]() for _ in range(4))
    for old, theirs, now, mine in stretches(*texts):
        removed, added = only_removed(old, theirs, remaining), added_lines(now, mine)
        if old != theirs and now != mine:
            if _is_nearer_to_old(old, theirs, now, mine) or is_reworded(removed, added):
                return Finding.TAKES_BACK
            # If it still has a line like the removed one, nothing tells which of the two that is.
            is_in_doubt |= bool(removed and added) or not removed.isdisjoint(mine)
            is_in_doubt |= _goes_on_as_old(old, now, mine)
        they_removed |= removed
        they_added |= telling(surplus(theirs, old), was)
        it_adds |= added
        it_removes |= surplus(now, mine)
    # New lines may bring along one that the text has anyway, such as a blank line or a rule.
    has_new_lines = not it_adds <= remaining
    if any(x.strip() and not (has_new_lines and x in remaining) for x in it_adds & they_removed):
        return Finding.TAKES_BACK
    # Lines that move from one stretch to another may pass the change's, which no stretch shows.
    if (has_moves := bool(it_adds & it_removes)) and _is_nearer_to_old(*texts):
        return Finding.TAKES_BACK
    replaced = {line for line in was - remaining if line.strip()}
    is_in_doubt = (
        is_in_doubt
        or bool(it_adds & (they_removed | replaced) or it_removes & they_added)
        or (has_moves and not (they_removed - they_added).isdisjoint(new.lines))
        or (they_added <= was and is_reworded(they_removed, it_adds - remaining))
    )
    return Finding.MAY_TAKE_BACK if is_in_doubt else Finding.KEEPS


def _judge_form(before: Text, stored: Text, new: Text) -> Finding:
    """Judges a save against a change that was only to the BOM, or to the final newline."""
    forms = ((text.bom, bool(text.lacks)) for text in (before, stored, new))
    is_back = any(old == mine != now for old, now, mine in zip(*forms, strict=True))
    return Finding.TAKES_BACK if is_back else Finding.KEEPS


def _is_nearer_to_old(old: Lines, theirs: Lines, now: Lines, mine: Lines) -> bool:
    """Whether the save has moved towards the old text; also true if comparing takes too long."""
    leads = []
    for text in (now, mine):
        from_old, from_theirs = distance(old, text), distance(theirs, text)
        if from_old is None or from_theirs is None:
            return True
        leads.append(from_old - from_theirs)
    return leads[1] < leads[0]


def _goes_on_as_old(old: Lines, now: Lines, mine: Lines) -> bool:
    """Whether the save follows the old text further than the stored one does, from either end. It
    may then have the changed lines in another place, as its own."""
    return any(
        shared_start(old[::step], mine[::step]) > shared_start(old[::step], now[::step])
        for step in (1, -1)
    )
