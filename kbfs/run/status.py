"""What a run tells its agent: refusals, holds, and what waits for the run's end."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from kbfs.model import phrases, wording
from kbfs.model.journal import JournalEntry
from kbfs.model.records import Conflict, Hold, Proposal

_OfABase = TypeVar("_OfABase", Conflict, Hold, Proposal)

NOTHING = "Nothing was refused, and nothing is waiting.\n"

# A notice goes into a model's context. These are the bytes for each part, 8,000 at most in all.
_FOR_CONFLICTS = 4800
_FOR_OTHERS = 740
_LONGEST_SENTENCE = 700
_LONGEST_PROPOSAL = 500  # so that one fits beside the sentence on review
_LISTED = 20
WITH_DIFFS = 5  # how many of a notice's conflicts come with a diff


@dataclass
class RunStatus:
    """How a live run stands."""

    run: str
    journal: list[tuple[str, JournalEntry]]  # with the name of its base
    conflicts: list[Conflict]
    holds: list[Hold]
    fetched: int  # chunks of content that no cache had
    notes: list[str]  # about changes that were not stored, and made no conflict
    diffs: dict[int, str] = field(default_factory=dict)  # what the winners of conflicts changed
    has_folder: bool = True  # false for the tools, which have no .kbfs/ to point to
    folders: Mapping[str, str] = field(default_factory=dict)  # each base's name in the run
    review: list[str] = field(default_factory=list)  # sentences about the bases under review
    clashes: list[str] = field(default_factory=list)  # about what it does not see of its draft
    proposals: list[Proposal] = field(default_factory=list)  # its agent's recent ones
    # What is kept local, but for the names that the prompt gives:
    scratch: list[str] = field(default_factory=list)

    def without(self, told: set[str]) -> "RunStatus":
        """The status without what is in `told`; the rest is added to that set. A conflict is told
        once, whatever its state by then, and once more if a later save makes it `overwrote`."""

        def is_new(key: object) -> bool:
            new = repr(key) not in told
            told.add(repr(key))
            return new

        return replace(
            self,
            journal=[(base, e) for base, e in self.journal if is_new((e.node, e.target))],
            conflicts=[
                c
                for c in self.conflicts
                if is_new(("conflict", c.id)) | (c.state == "overwrote" and is_new((c.state, c.id)))
            ],
            holds=[hold for hold in self.holds if is_new(hold.id)],
            notes=[note for note in self.notes if is_new(note)],
            scratch=[ref for ref in self.scratch if is_new(("scratch", ref))],
            review=[each for each in self.review if is_new(("review", each))],
            clashes=[each for each in self.clashes if is_new(each)],
            proposals=[each for each in self.proposals if is_new((each.id, each.state))],
        )

    def distinct_conflicts(self) -> list[Conflict]:
        """The conflicts, open ones first. Of several that say the same, only the last is kept."""
        last = {(c.ref, c.kind, c.state, c.stored_version): c for c in self.conflicts}
        return sorted(last.values(), key=lambda conflict: not conflict.is_open)

    def text(self) -> str:
        conflicts = self.distinct_conflicts()
        holds = (
            f"{wording.describe_hold(hold)} Only the base's owner can confirm or dismiss it."
            for hold in map(self._as_known, self.holds)
        )
        entries = (f"  {base}: {wording.describe_entry(entry)}" for base, entry in self.journal)
        what = "conflicts, in .kbfs/conflicts/" if self.has_folder else "conflicts"
        refusals = [*_fitting(map(self._notice, conflicts), len(conflicts), what, _FOR_CONFLICTS)]
        notes = [*self.clashes, *self.notes]
        notes += [f"{ref} is scratch, so it is not stored." for ref in self.scratch]
        parts = [
            *refusals,
            *_fitting(map(_line, notes), len(notes), "like these"),
            *_fitting(map(_line, holds), len(self.holds), "holds"),
            *self._of_review(max(_FOR_CONFLICTS - len("".join(refusals).encode()), 0)),
        ]
        if self.journal:
            parts.append(f"{phrases.count(len(self.journal), 'change')} for when the run ends:\n")
            parts += _fitting(map(_line, entries), len(self.journal), "changes")
        return "".join(parts)

    def _of_review(self, spare: int) -> Iterator[str]:
        """A reason is what the agent can learn nowhere else. So proposals with one come first, and
        the reasons get the bytes that the conflicts have left `spare`."""
        more = min(spare, sum(len((each.reason or "").encode()) for each in self.proposals))
        lines = [*map(_line, self.review)]
        for each in sorted(self.proposals, key=lambda each: (not each.reason, -each.id)):
            told = wording.describe_proposal(self._as_known(each))
            lines.append(f"{phrases.shortened(told, _LONGEST_PROPOSAL + more)}\n")
        return _fitting(lines, len(lines), "proposals", _FOR_OTHERS + more)

    def _as_known(self, record: _OfABase) -> _OfABase:
        """Gives a record's base the name by which the agent knows it, which is its folder's."""
        return replace(record, base=self.folders.get(record.base, record.base))

    def _notice(self, conflict: Conflict) -> str:
        advice = wording.advice(conflict)
        if conflict.refused and conflict.state == "open" and self.has_folder:
            advice += f" Your text is kept in .kbfs/conflicts/{conflict.id}.refused."
        happened = phrases.shortened(
            wording.what_happened(self._as_known(conflict)), _LONGEST_SENTENCE
        )
        return f"{happened} {advice}\n{wording.quoted_diff(self.diffs.get(conflict.id, ''))}"

    def as_json(self) -> dict[str, Any]:
        return {
            "run": self.run,
            "journal": [{"base": base} | entry.as_json() for base, entry in self.journal],
            "conflicts": [conflict.as_json() for conflict in self.conflicts],
            "holds": [hold.as_json() for hold in self.holds],
            "proposals": [each.as_json() for each in self.proposals],
            "fetched": self.fetched,
            "notes": self.notes,
            "scratch": self.scratch,
            "text": self.text(),
        }


def _line(sentence: str) -> str:
    return f"{phrases.shortened(sentence, _LONGEST_SENTENCE)}\n"


def _fitting(texts: Iterable[str], total: int, what: str, room: int = _FOR_OTHERS) -> Iterator[str]:
    """The first texts that fit in `room` bytes, and a count of the others."""
    for shown, text in enumerate(texts):
        room -= len(text.encode())
        if room < 0 or shown == _LISTED:
            yield f"And {total - shown:,} more {what}.\n"
            return
        yield text
