"""A base's changes as a stream of entries."""

import itertools
from datetime import datetime
from typing import NamedTuple

import trio

from kbfs import checks
from kbfs.history import rows
from kbfs.history.effects import Action, NodeRow
from kbfs.model.nodes import Kind
from kbfs.model.pages import More
from kbfs.run import paths
from kbfs.store.calls import Database
from kbfs.store.reader import Reader

_PAGE = 2000
_POLL_INTERVAL = 0.2


class Event(NamedTuple):
    """What one revision did to one document or folder."""

    revision: int
    action: Action
    id: str
    kind: Kind
    path: str | None  # None if it was erased
    old_path: str | None
    version: int
    size: int
    author: str
    run: str
    at: datetime
    last: bool  # of its revision

    @classmethod
    def of(cls, row: NodeRow, last: bool) -> "Event":
        node, path = row.after, None if row.action == "erase" else row.path
        what = node.id, node.kind, path, row.moved_from, node.version, node.size
        return cls(row.revision, row.action, *what, row.author, row.run, row.at, last)


class Feed:
    """A cursor over a base's rows, which polls for more if it is to `follow`."""

    def __init__(self, reader: Reader, since: int, first: list[NodeRow], follow: bool) -> None:
        self._reader = reader
        self._first = first
        self._follow = follow
        self._after = since, rows.LAST_ID
        self._checked = since  # the last revision whose rows have all been given
        self._caught_up = False

    async def next_page(self) -> list[Event] | None:
        """Gives more entries, or None at the end. After a failure it can be called again."""
        if first := self._first:
            self._first = []
            return [Event.of(row, row is first[-1]) for row in first]
        if self._caught_up:
            if not self._follow:
                return None
            await trio.sleep(_POLL_INTERVAL)
        # Fetch one extra row, to know whether the page ends in the middle of a revision.
        page = await rows.read(
            self._reader, since=self._checked, after=self._after, limit=_PAGE + 1
        )
        told = []
        for row, following in itertools.zip_longest(page[:_PAGE], page[1 : _PAGE + 1]):
            is_last = following is None or following.revision > row.revision
            told.append(Event.of(row, is_last))
            self._after = row.revision, row.after.id
            self._checked = row.revision - (not is_last)
        self._caught_up = len(page) <= _PAGE
        if self._caught_up:
            self._checked = max(self._after[0], self._reader.base.revision)
        return told


async def feed(
    database: Database, base: str, *, since: int | None = None, follow: bool = False
) -> More[Event]:
    """A base's changes after the revision `since`, in order. With `follow`, it never ends."""
    base, since = checks.text(base, "base"), checks.optional_number(since, "since", checks.INT8)
    reader, first = await Reader.open(database, base), []
    paths.check_revision(reader, since or 0)
    if since is None:
        # History that was pruned is reported as one revision that created all there was.
        since = await rows.horizon(reader)
        first = await rows.as_creations(reader, since) if since else []
    return Feed(reader, since, first, follow).next_page
