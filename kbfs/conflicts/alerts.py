"""Follows the events, and gives the conflicts and holds that they open."""

from kbfs import checks
from kbfs.events.reading import Filter, Follower
from kbfs.model.events import StoreEvent
from kbfs.model.pages import More
from kbfs.model.records import Conflict, Hold
from kbfs.store import lookups
from kbfs.store.calls import Database

Alert = Conflict | Hold

_TYPES = ["conflict.opened", "conflict.changed", "hold.opened"]


class Alerts:
    """Gives each hold once, and each conflict when it is logged and when it turns to "overwrote".
    A record is read after its event, so it may be in a later state."""

    def __init__(
        self, database: Database, follower: Follower, run: str | None, backlog: list[Alert]
    ) -> None:
        self._database = database
        self._follower = follower
        self._run = run
        self._backlog = backlog
        self._untold: list[StoreEvent] = []
        # What was told ahead of an event that may yet come for it.
        self._ahead = {*map(_key, backlog)}

    async def next_page(self) -> list[Alert]:
        """Gives what is new, which may be nothing. After a failure it can be called again."""
        if backlog := self._backlog:
            self._backlog = []
            return backlog
        if not self._untold:
            found = await self._follower.next_page()
            self._untold = [each for each in found if self._run in (None, each.run)]
        records = [(event, await self._record_of(event)) for event in self._untold]
        self._untold = []
        news = {}
        for event, record in records:
            if record and _key(record) not in self._ahead:
                news[type(record), record.id] = record
                if record.state == "overwrote" != event.state:
                    self._ahead.add(_key(record))
        return [*news.values()]

    async def _record_of(self, event: StoreEvent) -> Alert | None:
        """There is none if it was purged, or its base deleted."""
        if event.conflict is None:
            return next(iter(await self._database.holds(only=event.hold, closed_too=True)), None)
        found = await self._database.conflicts(only=event.conflict, closed_too=True)
        return next(iter(found), None)


def _key(alert: Alert) -> tuple[type, int, str]:
    return type(alert), alert.id, alert.state


async def alerts(
    database: Database, *, base: str | None = None, run: str | None = None, backlog: bool = False
) -> More[Conflict | Hold]:
    """Streams the conflicts and holds that come after this call, and never ends.

    With `backlog`, those that are open now come first. Each comes even if it has closed by then,
    and a conflict comes again if it turns to "overwrote". Dead runs are recovered meanwhile, so
    that their holds show. In an outage the stream raises `Unavailable`, and reading it again goes
    on where it was.
    """
    wanted, run = Filter.checked(base, _TYPES), checks.optional_text(run, "run")
    await lookups.check_filters(database, wanted.base, run)
    # The cursor comes first, so that nothing falls between it and the backlog.
    follower, still_open = await Follower.open(database, "now", wanted), list[Alert]()
    if backlog:
        still_open += await database.conflicts(base=base, run=run)
        still_open += await database.holds(base=base, run=run)
    return Alerts(database, follower, run, still_open).next_page
