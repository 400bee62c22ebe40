"""What a run tells its agent: refusals, holds, and what waits for the run's end."""

from dataclasses import dataclass
from typing import Any

from kbfs.core import wording
from kbfs.core.journal import JournalEntry
from kbfs.core.records import Conflict, Hold

NOTHING = "Nothing was refused, and nothing is waiting.\n"
_LISTED = 20


@dataclass
class RunStatus:
    """How a live run stands."""

    run: str
    journal: list[tuple[str, JournalEntry]]  # with the name of its base
    conflicts: list[Conflict]
    holds: list[Hold]
    fetched: int  # chunks of content that no cache had
    notes: list[str]  # of changes that were not stored, and made no conflict

    def without(self, told: set[object]) -> "RunStatus":
        """What is not in `told`, to which it is added."""

        def is_new(key: object) -> bool:
            new = key not in told
            told.add(key)
            return new

        return RunStatus(
            self.run,
            [(base, e) for base, e in self.journal if is_new((e.node, e.target))],
            [conflict for conflict in self.conflicts if is_new((conflict.id, conflict.state))],
            [hold for hold in self.holds if is_new(hold.id)],
            self.fetched,
            [note for note in self.notes if is_new(note)],
        )

    def text(self) -> str:
        lines = []
        for conflict in self.conflicts:
            line = f"{wording.what_happened(conflict)} {wording.advice(conflict)}"
            if conflict.refused:
                line += f" Your text is kept in .kbfs/conflicts/{conflict.id}.refused."
            lines.append(line)
        lines += self.notes[:_LISTED]
        if len(self.notes) > _LISTED:
            lines.append(f"And {len(self.notes) - _LISTED:,} more like these.")
        lines += [
            f"{wording.describe_hold(hold)} Only the base's owner can confirm or dismiss it."
            for hold in self.holds
        ]
        if self.journal:
            lines.append(f"{wording.count(len(self.journal), 'change')} for when the run ends:")
            lines += [
                f"  {base}: {wording.describe_entry(e)}" for base, e in self.journal[:_LISTED]
            ]
            if len(self.journal) > _LISTED:
                lines.append(f"  and {len(self.journal) - _LISTED:,} more")
        return "".join(f"{wording.printable(line)}\n" for line in dict.fromkeys(lines))

    def as_json(self) -> dict[str, Any]:
        return {
            "run": self.run,
            "journal": [{"base": base} | entry.as_json() for base, entry in self.journal],
            "conflicts": [conflict.as_json() for conflict in self.conflicts],
            "holds": [hold.as_json() for hold in self.holds],
            "fetched": self.fetched,
            "notes": self.notes,
            "text": self.text(),
        }
