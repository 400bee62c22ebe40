"""Polls the conflict log and the holds, and reports what is new.

Each poll reads all that is open, and compares it with the last poll. A conflict may also open and
close between two polls, so it reads the end of the log too, back to a floor. Ids commit out of
order, so the floor stays below a missing id until that has had time to commit.
"""

import math
from typing import Self

import trio

from kbfs import checks
from kbfs.model.pages import More
from kbfs.model.records import Conflict, Hold
from kbfs.store import lookups, runs
from kbfs.store.calls import Database

_POLL_INTERVAL = 0.5
_FIRST_PAGE = 16
_LARGEST_PAGE = 2048
# How long an id that was skipped may still commit. One that was rolled back never does.
_GAP_SECONDS = 120.0
# How long live runs get to renew their leases after an outage, before any is taken for dead.
_RENEWAL_SECONDS = 5.0


class Alerts:
    """Reports each open hold once, and each conflict when it is logged, reopens or changes from one
    open state to another."""

    def __init__(self, database: Database, base: str | None, run: str | None) -> None:
        self._database = database
        self._base = base
        self._run = run
        self._states: dict[int, str] = {}  # of the conflicts that the last poll found open
        self._holds: set[int] = set()
        self._floor = 0  # no id up to this one is still awaited
        self._seen: dict[int, float] = {}  # when each id above the floor was first read
        self._backlog: list[Conflict | Hold] = []
        self._has_failed = False
        self._recover_from = -math.inf

    @classmethod
    async def open(
        cls, database: Database, *, base: str | None, run: str | None, backlog: bool
    ) -> Self:
        """Starts at the present. With `backlog`, what is open now is told first."""
        alerts = cls(database, base, run)
        newest = await database.conflicts(closed_too=True, last=_LARGEST_PAGE)
        alerts._floor = newest[0].id - 1 if len(newest) == _LARGEST_PAGE else 0
        alerts._seen = {each.id: trio.current_time() for each in newest}
        conflicts, holds = await alerts._still_open()
        alerts._remember(conflicts, holds)
        if backlog:
            alerts._backlog = [*conflicts, *holds]
        return alerts

    async def next_page(self) -> list[Conflict | Hold]:
        """Gives what is new, which may be nothing. After a failure it can be called again."""
        if backlog := self._backlog:
            self._backlog = []
            return backlog
        await trio.sleep(_POLL_INTERVAL)
        started = trio.current_time()
        if self._has_failed:
            self._recover_from = started + _RENEWAL_SECONDS
        try:
            # A killed run has no hold until somebody recovers it.
            if started >= self._recover_from:
                await runs.recover(self._database)
            logged = await self._newly_logged()
            conflicts, holds = await self._still_open()
        except Exception:
            self._has_failed = True
            raise
        # Nothing is remembered before this point, so a poll that fails loses nothing.
        self._has_failed = False
        news = {c.id: c for c in logged if c.id not in self._states and self._is_wanted(c)}
        news |= {c.id: c for c in conflicts if c.state != self._states.get(c.id)}
        new_holds = [hold for hold in holds if hold.id not in self._holds]
        self._remember(conflicts, holds)
        self._seen |= {each.id: trio.current_time() for each in logged}
        self._raise_floor(started - _GAP_SECONDS)
        return [*(news[number] for number in sorted(news)), *new_holds]

    async def _still_open(self) -> tuple[list[Conflict], list[Hold]]:
        # A base that was deleted must not pass for a quiet one.
        await lookups.check_filters(self._database, self._base, self._run)
        return (
            await self._database.conflicts(base=self._base, run=self._run),
            await self._database.holds(base=self._base, run=self._run),
        )

    async def _newly_logged(self) -> list[Conflict]:
        """The unseen conflicts above the floor, in all bases. With a filter, the store would search
        the whole log to fill a page, and the ids of other bases would look like gaps."""
        found, before, size = list[Conflict](), None, _FIRST_PAGE
        while True:
            page = await self._database.conflicts(closed_too=True, before=before, last=size)
            found += [each for each in page if each.id > self._floor and each.id not in self._seen]
            if len(page) < size or page[0].id <= self._floor + 1:
                return found
            before, size = page[0].id, min(size * 4, _LARGEST_PAGE)

    def _is_wanted(self, conflict: Conflict) -> bool:
        return self._base in (None, conflict.base) and self._run in (None, conflict.run)

    def _remember(self, conflicts: list[Conflict], holds: list[Hold]) -> None:
        self._states = {conflict.id: conflict.state for conflict in conflicts}
        self._holds = {hold.id for hold in holds}

    def _raise_floor(self, long_ago: float) -> None:
        """Raises the floor over the ids seen, up to a gap first noticed after `long_ago`."""
        for number in sorted(self._seen):
            if number > self._floor + 1 and self._seen[number] > long_ago:
                return
            self._floor = number
            del self._seen[number]


async def alerts(
    database: Database, *, base: str | None = None, run: str | None = None, backlog: bool = False
) -> More[Conflict | Hold]:
    """Streams the conflicts and holds that come after this call, and never ends.

    With `backlog`, those that are open now come first. A conflict comes even if it has closed
    by then, and comes again if it reopens or turns to "overwrote". Dead runs are recovered
    meanwhile, so that their holds show. In an outage the stream raises `Unavailable`, and
    reading it again goes on where it was.
    """
    base, run = checks.optional_text(base, "base"), checks.optional_text(run, "run")
    source = await Alerts.open(database, base=base, run=run, backlog=backlog)
    return source.next_page
