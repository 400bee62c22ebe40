"""Closes a conflict when the run tries again, as `retried` or as `overwrote`."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from kbfs.core import merge
from kbfs.core.change import Amendment
from kbfs.core.content import Content
from kbfs.core.nodes import Node, Place
from kbfs.core.steps import Delete, Step
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.store.source import Source


@dataclass
class _Open:
    basis: int | None  # at the first refusal; None if that was "absent"
    conflicts: list[int] = field(default_factory=list)
    # A retry that flushes many times is judged anew each time, against the same outside version.
    handle: int | None = None
    winner: Content | None = None


class Retries:
    """The run's refusals that a later change may answer, by name."""

    def __init__(self, reader: Reader, contents: Contents) -> None:
        self._reader = reader
        self._contents = contents
        self._open: dict[Place, _Open] = {}

    def refused(self, place: Place, conflict: int, basis: int | None) -> None:
        found = self._open.get(place)
        if found is None or found.winner:
            found = self._open[place] = _Open(basis)
        found.conflicts.append(conflict)

    def places(self) -> list[Place]:
        """Gives the names at which the run has been refused."""
        return list(self._open)

    async def judge(
        self, place: Place, stored: Node | None, new: Source, handle: int | None
    ) -> list[Amendment]:
        """How the conflicts at a name end if `new` replaces `stored` there."""
        found = self._open.get(place)
        if found is None or (found.winner and (handle is None or handle != found.handle)):
            return []
        overwrote = stored is not None and await self._overwrote(found, stored, new)
        return [Amendment(c, "overwrote" if overwrote else "retried") for c in found.conflicts]

    def judged(self, place: Place, stored: Node | None, handle: int | None) -> None:
        found = self._open.get(place)
        if found and stored is None:
            del self._open[place]
        elif found and stored and not found.winner:
            found.handle, found.winner = handle, stored.content

    def deleting(self, steps: Iterable[Step]) -> list[Amendment]:
        """A delete that was refused, and now goes through."""
        found = (self._open.get(s.origin) for s in steps if isinstance(s, Delete) and s.origin)
        return [Amendment(c, "retried") for f in found if f and not f.winner for c in f.conflicts]

    async def _overwrote(self, found: _Open, stored: Node, new: Source) -> bool:
        winner = found.winner or stored.content
        basis = None
        if found.basis is not None:
            basis = await self._reader.content_at(stored.id, found.basis)
        if merge.is_too_large(winner.size, new.size, basis.size if basis else 0):
            return True  # too large to tell, so it stays open
        return merge.drops_added_line(
            await self._contents.whole(basis) if basis else b"",
            await self._contents.whole(winner),
            await new.read(0, new.size),
        )
