"""What waits for a person: conflicts and holds."""

from collections.abc import Iterable
from typing import Any, get_args

from kbfs.api import checks
from kbfs.api.documents import stream_of
from kbfs.api.records import ConflictDiffs, Pending
from kbfs.api.session import Methods, Stream, operation
from kbfs.conflicts import holds, resolving
from kbfs.conflicts.alerts import Alerts
from kbfs.conflicts.holds import Confirmed
from kbfs.conflicts.resolving import Keep as Keep
from kbfs.conflicts.resolving import Resolved as Resolved
from kbfs.conflicts.resolving_many import resolve_many
from kbfs.model.errors import KbfsError, Unknown
from kbfs.model.records import Conflict, Hold
from kbfs.store import comparing, lookups
from kbfs.store.comparing import Side
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.store.source import Source, read_all


class Decisions(Methods):
    """The store's methods for conflicts and holds."""

    @operation
    async def conflicts(
        self, *, base: str | None = None, run: str | None = None, closed_too: bool = False
    ) -> list[Conflict]:
        """The refused changes that are still open, oldest first."""
        base, run = checks.optional_text(base, "base"), checks.optional_text(run, "run")
        await lookups.check_filters(self._database, base, run)
        return await self._database.conflicts(base=base, run=run, closed_too=closed_too)

    @operation
    async def conflict(self, id: int) -> Conflict:
        """One conflict, open or closed."""
        return await lookups.conflict(self._database, _checked(id))

    @operation
    async def conflict_bytes(self, id: int, side: Side = "refused") -> bytes:
        """The bytes that were "refused", those "stored" instead, or the "basis" of both."""
        return await read_all(await self._side(id, side))

    @operation
    async def conflict_stream(self, id: int, side: Side = "refused") -> Stream[bytes]:
        """As `conflict_bytes`, in blocks."""
        return stream_of(self._session, await self._side(id, side))

    async def _side(self, id: int, side: Side) -> Source:
        checks.choice(side, "side", get_args(Side))
        found = await self.conflict(id)
        content = {"basis": found.basis, "stored": found.stored, "refused": found.refused}[side]
        if content is None:
            raise Unknown(f"Conflict {id} ({found.kind}) has no {side} bytes; read another side.")
        return Contents(await Reader.open(self._database, found.base)).source(content)

    @operation
    async def conflict_diffs(self, id: int) -> ConflictDiffs:
        """What each side changed, and how they differ."""
        found = await self.conflict(id)
        contents = Contents(await Reader.open(self._database, found.base))
        return ConflictDiffs(
            await comparing.of_conflict(contents, found, "stored", "refused"),
            await comparing.of_conflict(contents, found, "basis", "stored"),
            await comparing.of_conflict(contents, found, "basis", "refused"),
        )

    @operation
    async def resolve(
        self, id: int, keep: Keep, *, expect: int | None = None, force: bool = False
    ) -> Resolved:
        """Closes a conflict with the "stored" text, the "refused" change, or the two "merged".

        If the document has changed since, `expect` must name its version. Bytes that may be cut
        short take `force`. A merge that is not clean changes nothing, and raises `Clash`.
        """
        checks.choice(keep, "keep", get_args(Keep))
        id, expect = _checked(id), checks.optional_number(expect, "expect")
        return await resolving.resolve(self._database, id, keep, expect=expect, force=force)

    @operation
    async def resolve_many(
        self, ids: Iterable[int], keep: Keep, *, force: bool = False
    ) -> dict[int, Resolved | KbfsError]:
        """Resolves each conflict, and gives by id its result or the error that stopped it.

        Merges into one document build on each other. Of several "refused" texts for one document
        the newest is kept, and the conflicts that have another text stay open.
        """
        checks.choice(keep, "keep", get_args(Keep))
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
            raise checks.wrong_type("ids", "an iterable of ints", ids)
        return await resolve_many(self._database, [*map(_checked, ids)], keep, force=force)

    @operation
    async def alerts(
        self, *, base: str | None = None, run: str | None = None, backlog: bool = False
    ) -> Stream[Conflict | Hold]:
        """Streams the conflicts and holds that come after this call, and never ends.

        With `backlog`, those that are open now come first. A conflict comes even if it has closed
        by then, and comes again if it reopens or turns to "overwrote". Dead runs are recovered
        meanwhile, so that their holds show. In an outage the stream raises `Unavailable`, and
        reading it again goes on where it was.
        """
        base, run = checks.optional_text(base, "base"), checks.optional_text(run, "run")
        alerts = await Alerts.open(self._database, base=base, run=run, backlog=backlog)
        return Stream(self._session, alerts.next_page)

    @operation
    async def holds(
        self, *, base: str | None = None, run: str | None = None, closed_too: bool = False
    ) -> list[Hold]:
        """The deletions that wait for a decision, oldest first."""
        base, run = checks.optional_text(base, "base"), checks.optional_text(run, "run")
        await lookups.check_filters(self._database, base, run)
        return await self._database.holds(base=base, run=run, closed_too=closed_too)

    @operation
    async def hold(self, id: int) -> Hold:
        """One hold, open or closed."""
        return await lookups.hold(self._database, _checked(id))

    @operation
    async def hold_entries(self, id: int) -> list[Pending]:
        """What confirming a hold would do."""
        hold, entries = await holds.show(self._database, _checked(id))
        facts: list[dict[str, Any]] = [entry.as_json() for entry in entries]
        return [Pending(hold.base, **each) for each in facts]

    @operation
    async def confirm_hold(self, id: int) -> Confirmed:
        """Applies a hold. A document that was changed since stays, as a conflict."""
        return await holds.confirm(self._database, _checked(id))

    @operation
    async def dismiss_hold(self, id: int) -> Hold:
        """Drops a hold, and keeps the documents as they are."""
        return await holds.dismiss(self._database, _checked(id))


def _checked(id: int) -> int:
    return checks.number(id, "id", checks.INT8)
