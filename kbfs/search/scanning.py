"""Reads folders through a sieve, in order and a bounded part at a time.

One query reads a few megabytes, and says where it has stopped. So a caller can stop early, and its
memory does not grow with the base or with a folder.
"""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from kbfs.store.messages import Scanned, SieveQuery
from kbfs.store.reader import Reader
from kbfs.store.together import each

_BUDGET = 2**23  # the bytes that one query reads
FIRST_STEPS = (_BUDGET // 8, _BUDGET // 4, _BUDGET // 2, _BUDGET)
_MOST_FOLDERS = 1000  # in one query
_QUERIES_AT_ONCE = 2
_MOST_AHEAD = 4  # answers that wait for their turn


class Stretch(NamedTuple):
    """Folders that are still to be read, from a name in the first of them."""

    folders: list[str]
    first: str = ""


_Answer = list[Scanned]


class Scan:
    """One reading of the folders that a query names."""

    def __init__(self, reader: Reader, query: SieveQuery) -> None:
        self._reader = reader
        self._query = query
        self._width = 16  # about as many folders as one query can finish
        self.left = [Stretch(query["folders"])]  # between steps, there is at most one

    async def step(self, budget: int) -> _Answer:
        """Reads the next `budget` bytes, or up to the end."""
        asked, *later = _split(self.left[0], _MOST_FOLDERS)
        found, rest = await self._read(asked, budget)
        rest += later
        self.left = [Stretch([f for e in rest for f in e.folders], rest[0].first)] if rest else []
        return found

    async def finish(self, hand_over: Callable[[_Answer], Awaitable[None]]) -> None:
        """Reads all that is left, with several queries at once and while earlier answers are being
        handed over. A query that stops short leaves its rest ahead of the later answers."""
        queue: list[Stretch | _Answer] = [*self.left]

        async def give(answers: list[_Answer]) -> None:
            for answer in answers:
                await hand_over(answer)

        async def read(stretch: Stretch) -> None:
            found, rest = await self._read(stretch, _BUDGET)
            at = queue.index(stretch)
            queue[at : at + 1] = [found, *rest]

        while queue:
            ready, asked = list[_Answer](), list[Stretch]()
            while queue and isinstance(answer := queue[0], list):
                ready.append(answer)
                del queue[0]
            has_room = sum(isinstance(part, list) for part in queue) < _MOST_AHEAD
            for at, part in enumerate(queue):
                if isinstance(part, Stretch) and len(asked) < (_QUERIES_AT_ONCE if has_room else 1):
                    queue[at : at + 1] = parts = _split(part, self._width)
                    asked.append(parts[0])
            await each(give(ready), *map(read, asked))

    async def _read(self, stretch: Stretch, budget: int) -> tuple[_Answer, list[Stretch]]:
        """What one query finds in a stretch, and any part of that which it has not reached."""
        query = self._query.copy()
        query.update({"folders": stretch.folders, "first": stretch.first, "budget": budget})
        found = await self._reader.database.sifted(self._reader.base.id, query)
        if not found or not found[-1].is_next:
            if len(stretch.folders) >= self._width:
                self._width = min(self._width + self._width // 16 + 1, _MOST_FOLDERS)
            return found, []
        stop = found.pop()
        done = stretch.folders.index(stop.parent)
        self._width = min(done * _BUDGET // budget * 2 // 3 + 1, _MOST_FOLDERS)
        return found, [Stretch(stretch.folders[done:], stop.name)]


def _split(stretch: Stretch, width: int) -> list[Stretch]:
    """The first `width` folders of a stretch, and then any others."""
    head, rest = stretch.folders[:width], stretch.folders[width:]
    return [Stretch(head, stretch.first), *([Stretch(rest)] if rest else [])]
