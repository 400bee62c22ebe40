"""Reads the events: a page by cursor, or a stream that follows them."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import trio

from kbfs import checks
from kbfs.model.errors import Invalid
from kbfs.model.events import SettingsChange, StoreEvent, types_named
from kbfs.model.pages import More, Page
from kbfs.store import lookups, runs
from kbfs.store.calls import Database

_PAGE = 500
_POLL_INTERVAL = 0.5
# How long live runs get to renew their leases after an outage, before any is taken for dead.
_RENEWAL_SECONDS = 5.0


class Filter(NamedTuple):
    """Which events are wanted. None stands for all."""

    base: str | None
    types: list[str] | None

    @classmethod
    def checked(cls, base: str | None, types: Sequence[str] | None) -> "Filter":
        named = None if types is None else types_named(checks.texts(types, "types"))
        return cls(checks.optional_text(base, "base"), named)


async def events(
    database: Database,
    *,
    after: str | None = None,
    limit: int = checks.PAGE_SIZE,
    base: str | None = None,
    types: Sequence[str] | None = None,
) -> Page[StoreEvent]:
    """The events after a cursor, in order. With no cursor they start at the oldest that is kept,
    and with "now" at the next to come. A type may be a whole kind, such as "proposal".

    The page's `next` is always a cursor to go on from. A page with fewer than `limit` events has
    reached the newest. A cursor whose events `gc` has pruned raises `Unknown`.
    """
    wanted, limit = Filter.checked(base, types), checks.page_size(limit)
    found, number = await _read(database, await _number_of(database, after), limit, wanted)
    return Page(found, str(number))


async def follow_events(
    database: Database,
    *,
    after: str | None = "now",
    base: str | None = None,
    types: Sequence[str] | None = None,
) -> More[StoreEvent]:
    """Streams the events after a cursor, as `events` gives them, and never ends. By default, it
    starts with the next to come.

    Dead runs are recovered meanwhile, so that their ends and their holds show. In an outage the
    stream raises `Unavailable`, and reading it again goes on where it was.
    """
    return (await Follower.open(database, after, Filter.checked(base, types))).next_page


async def settings_log(
    database: Database, base: str, *, limit: int = checks.PAGE_SIZE
) -> list[SettingsChange]:
    """Who has last changed a base's settings and links, the newest first."""
    found = await database.base(checks.text(base, "base"))
    return await database.settings_log(found.id, checks.page_size(limit))


async def newest(database: Database) -> int:
    """The number that is behind all events so far, and before all that are yet to commit."""
    while not (stretch := await database.events(None, 0, None, None)).is_end:
        pass
    return stretch.number


async def _number_of(database: Database, after: str | None) -> int | None:
    if after is None:
        return None
    if checks.text(after, "after") == "now":
        return await newest(database)
    if not re.fullmatch(checks.KEY_NUMBER, after):
        raise Invalid('That is no cursor; give the one of an event or of a page, or "now".')
    return int(after)


async def _read(
    database: Database, after: int | None, limit: int, wanted: Filter
) -> tuple[list[StoreEvent], int]:
    """Gives `limit` events or all that there are, and the number to go on from."""
    found = list[StoreEvent]()
    while True:
        stretch = await database.events(after, limit - len(found), *wanted)
        found, after = found + stretch.events, stretch.number
        if stretch.is_end or len(found) == limit:
            break
    if not found:
        # A base that was deleted has its last events told, and must then not pass for a quiet one.
        await lookups.check_filters(database, wanted.base, None)
    return found, after


class Follower:
    """A cursor that waits for more events."""

    def __init__(self, database: Database, after: int | None, wanted: Filter) -> None:
        self._database = database
        self._after = after
        self._wanted = wanted
        self._is_caught_up = False
        self._has_failed = False
        self._recover_from = -math.inf

    @classmethod
    async def open(cls, database: Database, after: str | None, wanted: Filter) -> "Follower":
        number = await _number_of(database, after)
        await _read(database, number, 1, wanted)  # so that a wrong cursor or base fails at once
        return cls(database, number, wanted)

    async def next_page(self) -> list[StoreEvent]:
        """Gives what is new, which may be nothing. After a failure it can be called again."""
        try:
            if self._is_caught_up:
                await trio.sleep(_POLL_INTERVAL)
                await self._recover()
            found, self._after = await _read(self._database, self._after, _PAGE, self._wanted)
        except Exception:
            self._has_failed = True
            raise
        self._is_caught_up = len(found) < _PAGE
        return found

    async def _recover(self) -> None:
        if self._has_failed:
            self._has_failed, self._recover_from = False, trio.current_time() + _RENEWAL_SECONDS
        if trio.current_time() >= self._recover_from:
            await runs.recover(self._database)
