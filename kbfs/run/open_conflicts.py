"""A run's open conflicts, and what its later changes do to them.

A conflict closes only when the refused change has been made again. A save that takes back an
outside change leaves one open, until another save puts that change back.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple

from kbfs.model.change import Amendment, Delete, Step
from kbfs.model.memory import Kinds
from kbfs.model.nodes import Place
from kbfs.text.judging import Judgement
from kbfs.text.lines import Text
from kbfs.text.outside import OutsideChange, OutsideChanges
from kbfs.text.remade import OwnChange
from kbfs.text.save_rule import Finding

# Each `overwrote` conflict costs a comparison at every save. Older ones are left for the owner.
_MOST_COMPARED = 8


@dataclass(frozen=True)
class OpenConflict:
    """An open conflict of the run, with what would close it."""

    conflict: int
    change: OwnChange | None  # what the refused save was to change, or None for a deletion
    stored: int = 0  # the revision of the version that won
    repeated: bool = False  # the deletion has been journaled since
    # Once a save has overruled others: the revisions of the changes that it lost, and the document
    # as it was before, with those changes.
    lost: frozenset[int] = frozenset()
    before: OutsideChanges | None = None

    def having_lost(self, lost: Sequence[OutsideChange], judged: Judgement) -> "OpenConflict":
        before = judged.outside and judged.outside._replace(changes=tuple(lost))
        return replace(self, lost=frozenset(each.revision for each in lost), before=before)

    def is_put_back(self, new: Text | None) -> bool:
        if self.before is None:
            return False
        return set(self.before.findings(new, self.before.changes).values()) == {Finding.KEEPS}


class Amended(NamedTuple):
    """What a save does to the conflicts at its name, if it lands."""

    amendments: list[Amendment]
    left: list[OpenConflict]
    unlogged: list[OutsideChange]  # the changes that it takes back, and no conflict records yet


class OpenConflicts:
    """The run's open conflicts, by name."""

    REMEMBERED: ClassVar[Kinds] = {"_open": dict[Place, list[OpenConflict]]}

    def __init__(self) -> None:
        self._open: dict[Place, list[OpenConflict]] = {}

    def at(self, place: Place) -> list[OpenConflict]:
        return self._open.get(place, [])

    def set(self, place: Place, conflicts: list[OpenConflict]) -> None:
        older = {each.conflict for each in [e for e in conflicts if e.before][:-_MOST_COMPARED]}
        self._open[place] = [
            replace(e, before=None) if e.conflict in older else e for e in conflicts
        ]

    def add(self, place: Place, conflict: OpenConflict) -> None:
        self.set(place, [*self.at(place), conflict])

    def has_refusal(self, place: Place) -> bool:
        """Whether a refused change at this name has not been made again yet."""
        return any(not each.lost for each in self.at(place))

    def places(self) -> list[Place]:
        """Gives the names at which the run has been refused."""
        return list(self._open)

    def unlinked(self, place: Place) -> None:
        """Notes that the run has journaled a deletion at this name."""
        if place in self._open:
            self._open[place] = [replace(each, repeated=True) for each in self._open[place]]

    def deleting(self, steps: Iterable[Step]) -> list[Amendment]:
        """Closes the conflicts of the refused deletions that these steps carry out."""
        places = (step.origin for step in steps if isinstance(step, Delete) and step.origin)
        found = (each for place in places for each in self.at(place) if each.change is None)
        return [Amendment(each.conflict, "retried") for each in found if not each.lost]


def amend(conflicts: list[OpenConflict], judged: Judgement, *, has_read: bool) -> Amended:
    """Works out which conflicts at a name a save closes, and which it turns into `overwrote`.

    A refused deletion closes if it has been repeated, or if the save comes before the run
    `has_read` the document. Both are what a tool does that saves by unlinking first.
    """
    amendments, left, unlogged = [], [], [*judged.overruled]
    lines = judged.text.lines if judged.text else []
    counts = Counter(lines if conflicts else ())
    for each in conflicts:
        state: Literal["retried", "overwrote"] | None = None
        is_made = each.change.is_in(lines, counts) if each.change else each.repeated or not has_read
        if each.lost:
            state = "retried" if is_made and each.is_put_back(judged.text) else None
        elif lost := [change for change in judged.overruled if change.revision <= each.stored]:
            state = "overwrote"
        elif is_made:
            state = "retried"
        if state:
            amendments.append(Amendment(each.conflict, state))
        if state != "retried":
            left.append(each.having_lost(lost, judged) if state else each)
            unlogged = [change for change in unlogged if change.revision not in left[-1].lost]
    return Amended(amendments, left, unlogged)
