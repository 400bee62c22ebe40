"""Estimates whether a text is a whole save, or only its first writes.

A mount sees a save one `write` at a time. The last line that the text shares with the stored one
shows how far it has come. No verdict rests on this estimate: it only says when to judge the text,
and whether refused bytes are flagged as partial.
"""

from collections.abc import Sequence
from enum import Enum, auto

from kbfs.text.alignment import anchors, shared_start
from kbfs.text.lines import Lines, Text
from kbfs.text.outside import OutsideChange, OutsideChanges
from kbfs.text.removals import only_removed, surplus


class Reach(Enum):
    """Where a text ends, compared with the stored one."""

    THE_END = auto()  # it is as long as the text that the run had, so it is probably whole
    STOPS_INSIDE = auto()  # it follows the stored text, and breaks off
    UNKNOWN = auto()


def reach_of(
    new: Text | None, outside: OutsideChanges, guarded: Sequence[OutsideChange]
) -> tuple[Reach, bool]:
    """How far a text reaches, and whether its rest might restore lines that `guarded` removed."""
    if new is None or outside.text is None or not guarded:
        return Reach.UNKNOWN, False
    stored = Text.of(outside.text).lines
    reached, new_reached = _followed(stored, new.ended_lines)
    left = [line for line in stored[reached:] if line.strip()]
    extra = sum(bool(line.strip()) for line in new.lines[new_reached:])
    if len(left) <= extra:
        return Reach.THE_END, False
    added, has_removals = set[bytes](), False
    for change in guarded:
        before, after = (Text.of(each or b"").lines for each in (change.before, change.after))
        added |= surplus(after, before)
        has_removals = has_removals or bool(only_removed(before, after, ()))
    # If it lacks only lines that others added, and has none of theirs, it counts as a whole save.
    has_theirs = not extra and any(line.strip() for line in added.intersection(stored[:reached]))
    if new_reached and sum(line not in added for line in left) <= extra and not has_theirs:
        return Reach.THE_END, has_removals
    return Reach.STOPS_INSIDE if new_reached and extra <= 1 else Reach.UNKNOWN, has_removals


def completed(fragment: bytes, whole: bytes) -> bytes:
    """Completes a cut-off edit of `whole` with the part of `whole` that it did not reach."""
    lines, old = Text.of(fragment).ended_lines, Text.of(whole)
    reached, _ = _followed(old.lines, lines)
    return bytes(old._replace(lines=lines + old.lines[reached:]))


def _followed(old: Lines, new: Lines) -> tuple[int, int]:
    """How many lines of each text there are up to the last that they are known to share."""
    i, j = max(anchors(old, new), default=(-1, -1))
    shared = shared_start(old[i + 1 :], new[j + 1 :])
    return i + 1 + shared, j + 1 + shared
