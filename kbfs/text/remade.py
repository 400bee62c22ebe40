"""Decides whether the change in a refused save has been made again, which closes its conflict.

The change is reduced to counts of lines, so a retry may make it at another place in the text.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from kbfs.text.alignment import has_moves
from kbfs.text.lines import Lines, Text


class OwnChange(NamedTuple):
    """What a refused save changed, as bounds on how often a text with that change has each line."""

    at_least: dict[bytes, int]
    at_most: dict[bytes, int]
    order: Lines  # the refused text, if all that it did was to move lines
    is_known: bool = True

    def is_in(self, new: Lines, counts: Counter[bytes]) -> bool:
        """Whether the text `new` has this change. `counts` is `Counter(new)`."""
        return (
            self.is_known
            and all(counts[line] >= least for line, least in self.at_least.items())
            and all(counts[line] <= most for line, most in self.at_most.items())
            and not (self.order and has_moves(self.order, new))
        )


NO_CHANGE = OwnChange({}, {}, [])  # every text has it
UNKNOWN = OwnChange({}, {}, [], is_known=False)  # no text is known to have it


def own_change(text: Text, known: Iterable[Lines], stored: Lines, *, partial: bool) -> OwnChange:
    """What a refused text changed, taken as an edit of the nearest `known` version. A `partial`
    text that adds nothing gives `UNKNOWN`: it may be cut off before its change."""
    refused = text.ended_lines if partial else text.lines
    mine, now = Counter(refused), Counter(stored)

    def distance(lines: Lines) -> tuple[int, bool]:
        theirs = Counter(lines)
        return (mine - theirs).total() + (not partial) * (theirs - mine).total(), lines != refused

    source = min(known, key=distance)
    added, removed = mine - Counter(source), Counter() if partial else Counter(source) - mine
    if partial and not added:
        return UNKNOWN
    # A retry may space its text otherwise, so blank lines count only if they are all that changed.
    has_text = any(line.strip() for line in (*added, *removed))
    return OwnChange(
        {x: min(mine[x], now[x] + n) for x, n in added.items() if x.strip() or not has_text},
        {x: max(mine[x], now[x] - n) for x, n in removed.items() if x.strip() or not has_text},
        refused if not added and not removed and source != refused else [],
    )
