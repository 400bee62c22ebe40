"""The kernel repeats a path call once after ESTALE. That repeat is not the user's retry."""

import time

# A repeat follows at once; this only keeps one that never arrived from being matched later.
_LIFE = 1.0


class Repeats:
    """The calls that the kernel is expected to repeat."""

    def __init__(self) -> None:
        self._expected: dict[int, tuple[object, float]] = {}  # by thread id

    def expect(self, thread: int, call: object) -> None:
        now = time.monotonic()
        self._expected = {t: e for t, e in self._expected.items() if e[1] > now}
        self._expected[thread] = (call, now + _LIFE)

    def forget(self, thread: int) -> None:
        self._expected.pop(thread, None)

    def is_repeat(self, thread: int, call: object) -> bool:
        expected = self._expected.pop(thread, None)
        return expected is not None and expected[0] == call and expected[1] > time.monotonic()
