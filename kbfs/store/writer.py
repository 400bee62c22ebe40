"""Sends a run's commits to a base, and numbers them so that the store can tell a repeat."""

from collections.abc import Sequence

import trio

from kbfs.model.change import Blobs, Changeset, Outcome
from kbfs.model.errors import OverQuota, Unavailable
from kbfs.model.nodes import Base
from kbfs.store.calls import Database
from kbfs.store.messages import Commit
from kbfs.store.reader import Reader

# What the rows of one version count for, besides its bytes (sql/functions/05_budget.sql).
_ROWS = 1024 + 256


class Writer(Reader):
    """A reader that can also commit, as one run. Its caller must send one commit at a time."""

    run: str

    def __init__(self, database: Database, base: Base, run: str) -> None:
        super().__init__(database, base)
        self.run = run
        self.steps = 0  # how many the run has committed here
        self.room = base.room  # under the quotas, as the store last said
        self._sequence = 0  # of the last commit that was sent
        self._answered = 0  # of the last whose outcome is known
        self._steps_sent = 0  # in the last commit
        self._committed = trio.Event()

    def go_on_from(self, sequence: int) -> None:
        """Takes over from another process, whose last commit had this number."""
        self._sequence = self._answered = sequence
        self.steps = min(sequence, 1)  # so that the run's end still indexes what it wrote

    async def wait_for_more_than(self, steps: int) -> None:
        """Waits until the run has committed more steps than these. One task may wait."""
        while self.steps <= steps:
            self._committed = trio.Event()
            await self._committed.wait()

    async def check_room(self, size: int = 0) -> None:
        """Raises `OverQuota` if a new version with this many new bytes would not fit. The store is
        asked only if it seems so, and has the last word."""
        if self.room is not None and size + _ROWS > self.room:
            self.room = await self.database.check_room(self.run, self.base.id, size + _ROWS)

    async def stage(self, blobs: Blobs) -> None:
        await self.database.stage(self.run, self.base.id, blobs)

    async def commit(self, change: Changeset) -> Outcome:
        """Makes one change. After `Unavailable`, only `last_outcome` can tell whether the change
        landed."""
        return (await commit_together([(self, change)]))[0]

    async def last_outcome(self) -> Outcome | None:
        outcome = await self.database.outcome(self.run, self.base.id, self._sequence)
        self._answered = self._sequence
        if outcome:
            self._landed()
        return outcome

    def _landed(self) -> None:
        self.steps += self._steps_sent
        self._committed.set()


async def commit_together(changes: Sequence[tuple[Writer, Changeset]]) -> list[Outcome]:
    """Commits changes to several bases in one transaction. They are made, and answered, in the
    order of their bases' ids, so that two such calls cannot deadlock."""
    changes = sorted(changes, key=lambda each: each[0].base.id)
    commits = []
    for writer, change in changes:
        writer._sequence += 1
        writer._steps_sent = len(change.steps) + change.empty
        commits.append(
            Commit(writer.run, writer.base.id, writer._sequence, writer._answered, change)
        )
    try:
        outcomes = await writer.database.commit(commits)
    except Unavailable as error:
        raise Unavailable(f"The change may or may not have been stored: {error}") from None
    except OverQuota:
        for writer, _ in changes:
            writer.room = 0  # so that its next write asks first
        raise
    for (writer, _), outcome in zip(changes, outcomes, strict=True):
        writer.room = outcome.room
        writer._answered = writer._sequence
        writer._landed()
    return outcomes
