"""One run's access to one base: surveys, and the one commit."""

from collections.abc import Iterable
from typing import Any

from kbfs.core.basis import Departure
from kbfs.core.change import Blobs, Change, Outcome
from kbfs.core.errors import Unavailable
from kbfs.core.nodes import Base, Place
from kbfs.core.plan import Survey
from kbfs.core.safety import Safety
from kbfs.store import wire
from kbfs.store.database import Database
from kbfs.store.reader import WHOLE_BASE, Reader


def _patience(nodes: int) -> float:
    """A second for each hundred nodes that a call names, which is far more than they take."""
    return nodes // 100


class Writer(Reader):
    """Commits go one at a time; the caller sees to that."""

    def __init__(self, database: Database, base: Base, run: str) -> None:
        super().__init__(database, base)
        self.run = run
        self._sequence = 0
        self._answered = 0

    async def survey(
        self,
        nodes: Iterable[str] = (),
        places: Iterable[Place] = (),
        *,
        vacated: Place | None = None,
        folders: Iterable[str] = (),
        deleting: list[str] | None = None,
    ) -> Survey:
        """`vacated` asks who left that name during the run, `folders` how much each holds, and
        `deleting` what listing safety needs to know about deleting those documents."""
        ask: dict[str, Any] = {"nodes": list(nodes), "places": list(places)}
        optional = {"vacated": vacated, "folders": list(folders) or None, "deleting": deleting}
        raw = await self.database.json(
            "select kbfs_api.survey($1, $2, $3)",
            *(self.run, self.base.id),
            wire.dumps(ask | {k: v for k, v in optional.items() if v is not None}),
            patience=_patience(len(ask["nodes"]) + len(ask["places"])),
            urgent=True,
        )
        return Survey(
            {node.id: node for node in map(wire.node, raw["nodes"])},
            raw["children"] or {},
            Safety(**raw["safety"] or {}),
            [Departure(*each) for each in raw["departures"] or ()],
        )

    async def stage(self, blobs: Blobs) -> None:
        await self.database.rows(
            "select kbfs_api.stage($1, $2, $3, $4)",
            *(self.run, self.base.id, wire.dumps(wire.blobs(blobs)), b"".join(blobs.chunks)),
        )

    async def commit(self, change: Change) -> Outcome:
        """After `Unavailable`, only `last_outcome` can tell whether the change landed."""
        self._sequence += 1
        size = len(change.steps) + len(change.journal) + len(change.refusals)
        try:
            raw = await self.database.json(
                "select kbfs_api.commit($1, $2, $3, $4)",
                *(self.run, self.base.id, wire.change(change, self._sequence, self._answered)),
                b"".join(change.blobs.chunks),
                patience=WHOLE_BASE if change.empty else _patience(size),
                urgent=len(change.steps) == 1,
            )
        except Unavailable as error:
            raise Unavailable(f"The change may or may not have been stored: {error}") from None
        self._answered = self._sequence
        return wire.outcome(raw)

    async def last_outcome(self) -> Outcome | None:
        raw = await self.database.json(
            "select kbfs_api.outcome($1, $2, $3)", self.run, self.base.id, self._sequence
        )
        self._answered = self._sequence
        return wire.outcome(raw) if raw else None
