"""Notices a program that writes one document after another, as `cp -r` does.

A writer asks the store how its name stands before it writes, so that a refusal can fail a `write`,
which shells notice. In a burst, the answer to the last commit has just said the same of the whole
base, and asking again would double the round trips. The commit is checked as always.
"""

import math
import time

# For this many seconds, the answer to a commit spares the next writer its question.
ANSWER_LIFE = 0.02
_DOCUMENTS = 4  # in a row make a burst
_LONGEST_GAP = 1.0  # seconds between two of its commits


class Burst:
    """Counts the run's commits that have followed each other with no outside change between."""

    def __init__(self) -> None:
        self._count = 0
        self._last: set[str] = set()
        self._at = -math.inf

    def committed(self, nodes: set[str]) -> None:
        now = time.monotonic()
        if now - self._at > _LONGEST_GAP:
            self._count = 0
        self._count += self._last.isdisjoint(nodes)
        self._last, self._at = nodes, now

    def end(self) -> None:
        self._count = 0

    @property
    def is_on(self) -> bool:
        return self._count >= _DOCUMENTS and time.monotonic() - self._at < ANSWER_LIFE
