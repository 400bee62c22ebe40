"""Reading the past, and bringing it back."""

from datetime import datetime
from typing import Any

from kbfs.api import checks
from kbfs.api.records import Change, Event, RunDetails, Version
from kbfs.api.session import Methods, Stream, operation
from kbfs.history import events as stored
from kbfs.history import operations
from kbfs.history import restore as restoring
from kbfs.history import undo as undoing
from kbfs.history.restore import Restored
from kbfs.history.undo import Undone
from kbfs.model.pages import Trashed
from kbfs.model.records import RunInfo
from kbfs.store import lookups, runs
from kbfs.store.reader import Reader


class History(Methods):
    """The store's methods for runs, versions and the trash."""

    @operation
    async def runs(
        self, *, base: str | None = None, agent: str | None = None, last: int | None = None
    ) -> list[RunInfo]:
        """The runs, oldest first. A call that changes a base is one too."""
        base, agent = checks.optional_text(base, "base"), checks.optional_text(agent, "agent")
        checks.optional_number(last, "last")
        await lookups.check_filters(self._database, base, None)
        return await self._database.runs(base=base, agent=agent, last=last)

    @operation
    async def run_details(self, run: str) -> RunDetails:
        """All that a run wrote, moved, deleted, or had refused or held."""
        info = await lookups.run(self._database, checks.text(run, "run"))
        changes, pruned = [], False
        for base, start in info.bases.items():
            reader = await Reader.open(self._database, base)
            pruned |= start < await stored.horizon(reader)
            effects = await operations.effects_of(reader, info, whole=False)
            changes += [Change.of(base, effect) for effect in effects]
        changes.sort(key=lambda change: (change.base, change.path))
        conflicts = await self._database.conflicts(run=run, closed_too=True)
        holds = await self._database.holds(run=run, closed_too=True)
        return RunDetails(info, changes, conflicts, holds, pruned)

    @operation
    async def undone_by(self, run: str) -> RunInfo | None:
        """The run that took this one back, unless that was itself taken back."""
        return await operations.undone_by(self._database, checks.text(run, "run"))

    @operation
    async def versions(self, ref: str, *, id: str | None = None) -> list[Version]:
        """A document's versions, oldest first. It may be in the trash. `id` picks the document."""
        found = await operations.log(self._database, checks.ref(ref), checks.optional_id(id))
        return [Version(v.version, v.content.size, v.author, v.run, v.at, p) for v, p in found]

    @operation
    async def feed(
        self, base: str, *, since: int | None = None, follow: bool = False
    ) -> Stream[Event]:
        """A base's changes after the revision `since`, in order. With `follow`, it never ends."""
        base, since = checks.text(base, "base"), checks.optional_number(since, "since", checks.INT8)
        feed = await operations.Feed.open(self._database, base, since=since, follow=follow)

        async def more() -> list[Event] | None:
            if (page := await feed.next_page()) is None:
                return None
            return [_event(each.as_json(), each.at, last) for each, last in page]

        return Stream(self._session, more)

    @operation
    async def diff(self, ref: str, old: int | None = None, new: int | None = None) -> str:
        """A unified diff of two versions: by default the newest and the one before it."""
        old, new = checks.optional_number(old, "old"), checks.optional_number(new, "new")
        return await operations.diff_versions(self._database, checks.ref(ref), old, new)

    @operation
    async def diff_run(self, run: str, *, base: str | None = None) -> str:
        """A run as a patch for `patch -p1`."""
        run, base = checks.text(run, "run"), checks.optional_text(base, "base")
        return await operations.diff_run(self._database, run, base)

    @operation
    async def trash(self, ref: str) -> list[Trashed]:
        """The deleted documents below BASE[/FOLDER]."""
        return [
            Trashed(node.id, path, node.version, node.size, author, node.placed_by, at)
            for path, node, author, at in await operations.trash(self._database, checks.ref(ref))
        ]

    @operation
    async def restore(
        self,
        ref: str,
        *,
        version: int | None = None,
        expect: int | None = None,
        id: str | None = None,
    ) -> Restored:
        """Brings back a deleted document or folder, or makes an older `version` the newest.

        It is refused unless the document is at the version `expect`, if that is given. `id` picks
        a document of the trash, and `ref` is then where it goes.
        """
        return await restoring.restore(
            self._database,
            checks.ref(ref),
            version=checks.optional_number(version, "version"),
            expect=checks.optional_number(expect, "expect"),
            node=checks.optional_id(id),
        )

    @operation
    async def recover(self) -> list[str]:
        """Turns the journals of dead runs into holds, and names those runs."""
        return await runs.recover(self._database)

    @operation
    async def undo(self, run: str, *, dry_run: bool = False) -> Undone:
        """Takes back all that a run did, as new versions. Others' later work stays, and the
        result's `left` names the documents that were left for its sake."""
        return await undoing.undo(self._database, checks.text(run, "run"), dry_run=dry_run)


def _event(fields: dict[str, Any], at: datetime, last: bool) -> Event:
    fields["at"], fields["last"] = at, last
    return Event(**fields)
