"""What `kbfs distill` shows a person, and the question that it asks."""

import os
import sys
from collections import Counter
from typing import Any

from kbfs.cli import output
from kbfs.distill import block
from kbfs.distill.funnel import STEPS, Distilled
from kbfs.model import wording
from kbfs.model.errors import KbfsError
from kbfs.model.wording import count, printable
from kbfs.text.diffs import unified

_EXCERPT = 200


def _excerpt(line: str) -> str:
    return line if len(line) <= _EXCERPT else f"{line[:_EXCERPT]}…"


class Review:
    """The outcome of one distillation, ready to be shown and approved."""

    def __init__(self, name: str, old: bytes, distilled: Distilled, update: block.Update) -> None:
        self._name, self._distilled, self._update = name, distilled, update
        self._counts = Counter(each.reason for each in distilled.dropped)
        before, after = (
            block.text_of(data, name).replace("\r\n", "\n").encode(errors="surrogateescape")
            for data in (old, update.data)
        )
        self._diff = unified(before, after, name, name)

    def as_json(self) -> dict[str, Any]:
        return {
            "kept": self._distilled.kept,
            "dropped": [each._asdict() for each in self._distilled.dropped],
            "headings": [each._asdict() for each in self._distilled.replaced],
            "counts": {step: self._counts[step] for step in STEPS},
            "redacted": self._distilled.redacted,
            "added": self._update.added,
            "withheld": self._update.withheld,
            "removed": [each._asdict() for each in self._update.removed],
            "diff": wording.for_json(self._diff),
        }

    def show(self, *, explain: bool) -> None:
        if explain:
            for place, why, line in self._distilled.reasons:
                output.say(f"{place}: kept ({why}): {_excerpt(line)}")
            for verb, lines in (
                ("dropped", self._distilled.dropped),
                ("heading replaced", self._distilled.replaced),
                ("taken out", self._update.removed),
            ):
                for line, step, detail, place in lines:
                    output.say(f"{place}: {verb} ({step}: {detail}): {_excerpt(line)}")
        output.say_lines(self._diff)
        sys.stdout.flush()
        for line in self._summary():
            output.note(line)

    def is_mostly_another_tense(self) -> bool:
        return self._counts["grammar"] > len(self._distilled.kept)

    def _summary(self) -> list[str]:
        kept, dropped = len(self._distilled.kept), len(self._distilled.dropped)
        added, removed = len(self._update.added), len(self._update.removed)
        withheld = len(self._update.withheld)
        steps = (step for step in STEPS if step != "period" or self._counts[step])
        return [
            f"Read {count(kept + dropped, 'line')}. Dropped {dropped:,}: "
            f"{', '.join(f'{step} {self._counts[step]:,}' for step in steps)}. "
            f"Kept {kept:,}, with redactions in {self._distilled.redacted:,}.",
            f"{self._name}: {count(added, 'line')} to add, {removed:,} to take out."
            if added or removed
            else f"{self._name}: no line to change, but a note of those that it has."
            if self._diff
            else f"{self._name}: nothing to change.",
            *[f"Left out {count(withheld, 'line')} that you had deleted from it."] * bool(withheld),
        ]

    def is_approved(self, *, is_shown: bool) -> bool:
        """Asks the terminal itself, as stdin may be the notes, and a pipe is not a person."""
        try:
            terminal = os.open("/dev/tty", os.O_RDWR)
        except OSError:
            if not os.isatty(0):
                raise KbfsError(
                    f"There is no terminal to ask for a yes, so {self._name} was not written; run "
                    "this at one, or add --dry-run."
                ) from None
            terminal = os.open(os.ttyname(0), os.O_RDWR | os.O_NOCTTY)
        with open(terminal, "w", encoding=sys.stdout.encoding, errors="backslashreplace") as screen:
            if not is_shown or not sys.stdout.isatty():  # nobody approves what they did not see
                screen.write(printable(self._diff, keep="\n\t"))
            if not is_shown or not sys.stderr.isatty():
                screen.writelines(f"{printable(line)}\n" for line in self._summary())
            screen.write(f"Write this to {printable(self._name)}? [y/N] ")
            screen.flush()
            return os.read(terminal, 1024).strip().lower() in (b"y", b"yes")
