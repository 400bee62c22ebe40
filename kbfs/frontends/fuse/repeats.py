"""The kernel repeats a path call once after ESTALE. That repeat is not the user's retry.

A repeat is known by what it asks, never by who asks: from another pid namespace, every caller has
pid 0. So one caller's first try may be taken for another's repeat. That is harmless, since the
kernel repeats that one in turn.
"""

import time
from collections.abc import Hashable

# A repeat follows at once; this only keeps one that never arrived from being matched later.
_LIFE = 1.0


class Repeats(dict[Hashable, list[float]]):
    """The calls that the kernel is expected to repeat, each with a deadline for every repeat."""

    def expect(self, call: Hashable) -> None:
        now = time.monotonic()
        for old in [each for each, deadlines in self.items() if deadlines[-1] < now]:
            del self[old]
        self.setdefault(call, []).append(now + _LIFE)

    def is_repeat(self, call: Hashable) -> bool:
        now = time.monotonic()
        deadlines = [each for each in self.pop(call, ()) if each > now]
        if len(deadlines) > 1:
            self[call] = deadlines[1:]
        return bool(deadlines)
