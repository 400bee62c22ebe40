"""What `kbfs distill` shows a person."""

import sys
from collections import Counter
from collections.abc import Collection
from typing import Any

from kbfs.cli import output
from kbfs.distill import block
from kbfs.distill.funnel import STEPS, Distilled
from kbfs.model import phrases
from kbfs.model.phrases import count
from kbfs.text.diffs import unified

_EXCERPT = 200


def _excerpt(line: str) -> str:
    return line if len(line) <= _EXCERPT else f"{line[:_EXCERPT]}…"


class Review:
    """The outcome of one distillation, ready to be shown and approved."""

    def __init__(
        self,
        name: str,
        old: bytes,
        distilled: Distilled,
        check: block.Check,
        ticked: Collection[str] | None = None,
    ) -> None:
        """`ticked` are the doubtful lines that a person wants, who has declined the others. It is
        None if nobody is asked, and then nothing is remembered of them."""
        self.name, self._old, self._check = name, old, check
        self._asked = block.settled(old, name, distilled)
        self.doubtful = list(dict.fromkeys(each.line for each in self._asked.doubtful))
        self._ticked = set(ticked or ())
        self._distilled = self._asked.accepting(self._ticked.__contains__)
        declined = () if ticked is None else set(self.doubtful) - self._ticked
        self._update = block.update(old, name, self._distilled.sections, check, declined)
        self.data = self._update.data
        self._counts = Counter(each.reason for each in self._distilled.dropped)
        before, after = (
            block.text_of(data, name).replace("\r\n", "\n").encode(errors="surrogateescape")
            for data in (old, self.data)
        )
        self.diff = unified(before, after, name, name)

    def with_ticks(self, ticked: Collection[str]) -> "Review":
        return Review(self.name, self._old, self._asked, self._check, ticked)

    def as_json(self) -> dict[str, Any]:
        return {
            "kept": self._distilled.kept,
            "doubtful": [
                {"line": each.line, "detail": each.why, "place": each.place}
                for each in self._distilled.doubtful
            ],
            "dropped": [each._asdict() for each in self._distilled.dropped],
            "headings": [each._asdict() for each in self._distilled.replaced],
            "counts": {step: self._counts[step] for step in STEPS},
            "redacted": self._redacted(),
            "added": self._update.added,
            "withheld": self._update.withheld,
            "removed": [each._asdict() for each in self._update.removed],
            "diff": phrases.for_json(self.diff),
        }

    def show(self, *, explain: bool) -> None:
        if explain:
            for each in self._distilled.passed:
                verb = "doubtful" if each.is_doubtful else "kept"
                output.say(f"{each.place}: {verb} ({each.why}): {_excerpt(each.line)}")
            for verb, lines in (
                ("dropped", self._distilled.dropped),
                ("heading replaced", self._distilled.replaced),
                ("taken out", self._update.removed),
            ):
                for line, step, detail, place in lines:
                    output.say(f"{place}: {verb} ({step}: {detail}): {_excerpt(line)}")
        output.say_lines(self.diff)
        sys.stdout.flush()
        for line in self.summary():
            output.note(line)

    def is_mostly_another_tense(self) -> bool:
        done = sum(each.is_done for each in self._distilled.passed)
        return self._counts["grammar"] + len(self._distilled.passed) - done > done

    def _redacted(self) -> int:
        return sum(each.is_redacted for each in self._distilled.sure)

    def summary(self) -> list[str]:
        """The doubtful lines, by the numbers that tick them, and then the counts."""
        doubtful = len(self._distilled.doubtful)
        kept, dropped = len(self._distilled.kept), len(self._distilled.dropped)
        added, removed = len(self._update.added), len(self._update.removed)
        withheld = len(self._update.withheld)
        steps = (step for step in STEPS if step != "period" or self._counts[step])
        return [
            *["These may not be work done in this project, and are left out unless ticked:"]
            * bool(self.doubtful),
            *(
                f"{number:4} [{'x' if line in self._ticked else ' '}] {_excerpt(line)}"
                for number, line in enumerate(self.doubtful, 1)
            ),
            f"Read {count(kept + doubtful + dropped, 'line')}. Dropped {dropped:,}: "
            f"{', '.join(f'{step} {self._counts[step]:,}' for step in steps)}. "
            f"{f'Doubtful {doubtful:,}. ' if doubtful else ''}"
            f"Kept {kept:,}, with redactions in {self._redacted():,}.",
            f"{self.name}: {count(added, 'line')} to add, {removed:,} to take out."
            if added or removed
            else f"{self.name}: no line to change, but a note of those that it was offered."
            if self.diff
            else f"{self.name}: nothing to change.",
            *[f"Left out {count(withheld, 'line')} that you had deleted or declined."]
            * bool(withheld),
        ]
