"""One run's access to one base: the one commit."""

import json
from collections.abc import Sequence

from kbfs.core.change import Blobs, Changeset, Outcome
from kbfs.core.errors import Unavailable
from kbfs.core.nodes import Base
from kbfs.store import wire
from kbfs.store.database import Database
from kbfs.store.reader import WHOLE_BASE, Reader, patience_for


class Writer(Reader):
    """Commits go one at a time; the caller sees to that."""

    run: str

    def __init__(self, database: Database, base: Base, run: str) -> None:
        super().__init__(database, base)
        self.run = run
        self.steps = 0  # how many the run has committed here
        self._sequence = 0
        self._answered = 0

    async def stage(self, blobs: Blobs) -> None:
        await self.database.rows(
            "select kbfs_api.stage($1, $2, $3, $4)",
            *(self.run, self.base.id, wire.dumps(wire.blobs(blobs)), b"".join(blobs.chunks)),
        )

    async def commit(self, change: Changeset) -> Outcome:
        """Makes one change. After `Unavailable`, only `last_outcome` can tell whether the change
        landed."""
        return (await commit_together([(self, change)]))[0]

    async def last_outcome(self) -> Outcome | None:
        raw = await self.database.json(
            "select kbfs_api.outcome($1, $2, $3)", self.run, self.base.id, self._sequence
        )
        self._answered = self._sequence
        return wire.outcome(raw) if raw else None


async def commit_together(changes: Sequence[tuple[Writer, Changeset]]) -> list[Outcome]:
    """Changes to several bases in one transaction. They are made, and answered, in the order of
    their bases' ids, so that two such calls cannot deadlock."""
    changes = sorted(changes, key=lambda each: each[0].base.id)
    calls: list[str] = []
    args: list[object] = []
    patience = 0.0
    for writer, change in changes:
        writer._sequence += 1
        calls.append(f"kbfs_api.commit({', '.join(f'${len(args) + n}' for n in (1, 2, 3, 4))})")
        text = wire.change(change, writer._sequence, writer._answered)
        args += [writer.run, writer.base.id, text, b"".join(change.blobs.chunks)]
        size = len(change.steps) + len(change.journal) + len(change.refusals) + len(change.tracked)
        size += len(change.proposing.changes) if change.proposing else 0
        is_whole = change.empty or (
            change.proposing and (change.proposing.seals or change.reconciled)
        )
        patience += WHOLE_BASE if is_whole else patience_for(size)
    try:
        row = await writer.database.change(
            ", ".join(calls), *args, patience=patience, urgent=len(change.steps) == 1
        )
    except Unavailable as error:
        raise Unavailable(f"The change may or may not have been stored: {error}") from None
    for writer, change in changes:
        writer.steps += len(change.steps) + change.empty
        writer._answered = writer._sequence
    return [wire.outcome(json.loads(text)) for text in row]
