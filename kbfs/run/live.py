"""One agent's turn: its bases, its lease, what it is told, and its end."""

import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import replace
from typing import ClassVar, Literal, Self

import trio
from cachetools import LRUCache

from kbfs.model import wording
from kbfs.model.errors import Denied, KbfsError, Unavailable
from kbfs.model.memory import Kinds, Part
from kbfs.model.names import is_generated
from kbfs.model.records import Conflict
from kbfs.model.reports import Checkpoint, Report
from kbfs.run.following import Follower
from kbfs.run.reconciling import Reconciled
from kbfs.run.status import WITH_DIFFS, RunStatus
from kbfs.run.workspace import Workspace
from kbfs.store import comparing, runs, together
from kbfs.store.cache import Cache
from kbfs.store.calls import Database
from kbfs.store.messages import Link
from kbfs.store.writer import Writer


class LiveRun:
    """A run that has started: a workspace for each of its bases, under one lease."""

    REMEMBERED: ClassVar[Kinds] = {"_told": set[str]}

    def __init__(
        self,
        database: Database,
        run: str,
        writers: list[Writer],
        cache: Cache,
        trust_reads: bool = False,
        lease: float = runs.DEFAULT_LEASE,
    ) -> None:
        self.database = database
        self.id = run
        self._lease = lease
        self._started = time.monotonic()
        self._follower = Follower()
        self.look = self._follower.look
        self.bases = {
            each.base.folder: Workspace(each, cache, trust_reads, self._follower)
            for each in writers
        }
        self._folders = {each.base.name: each.base.folder for each in writers}
        self.read_only = all(base.read_only for base in self.bases.values())
        self._told: set[str] = set()
        self._diffs: LRUCache[int, str] = LRUCache(2 * WITH_DIFFS)

    @classmethod
    async def start(
        cls,
        database: Database,
        agent: str,
        *,
        mode: Literal["mount", "copy", "tools"] = "mount",
        trust_reads: bool = False,
        label: str | None = None,
        lease: float = runs.DEFAULT_LEASE,
        cache: Cache | None = None,
        recovers: bool = False,
    ) -> Self:
        """Starts a run. With `recovers`, the same request turns dead runs' journals into holds."""
        run, writers = await runs.start(
            database, mode, agent=agent, label=label, lease=lease, recovers=recovers
        )
        live = cls(database, run, writers, cache or Cache(), trust_reads, lease)
        await live._show_drafts()
        return live

    async def _show_drafts(self) -> bool:
        shown = [await base.show_draft() for base in self.bases.values()]
        return any(shown)

    def parts(self) -> dict[str, Part]:
        """What a conversation remembers of the run, by name."""
        bases = self.bases.values()
        parts = {f"{b.base.id}.{name}": part for b in bases for name, part in b.parts().items()}
        return parts | {"run": self}

    def use(self, database: Database) -> None:
        """Makes the run's later calls with another caller's rights."""
        self.database = database
        for base in self.bases.values():
            base.reader.database = database

    async def read_scratch_rules(self) -> None:
        """Reads each base's rules, once, before the run is shown in a folder. If they could change
        later, a file that was begun as a document might end as scratch."""
        await together.each(*(base.read_scratch_rules() for base in self.bases.values()))

    async def keep_alive(self) -> None:
        """Renews the lease, follows the store and sends the journals, until cancelled."""
        async with trio.open_nursery() as nursery:
            for base in self.bases.values():
                nursery.start_soon(base.keep_up)
            await self._follower.keep_up(self._started, self._lease / 4, self._poll, self.follow)

    async def follow(self) -> None:
        """Asks the store now what has changed."""
        await self.take_in(await self._poll())

    async def take_in(self, links: Mapping[int, Link]) -> None:
        """Applies an answer of the store, which has the run's links by base."""
        for base in self.bases.values():
            await base.follow(links.get(base.base.id))

    async def _poll(self) -> dict[int, Link]:
        try:
            return {link.base: link for link in await self.database.poll_links(self.id)}
        except Denied as error:
            for base in self.bases.values():
                base.linked = False
                base.notices.say("access", str(error))
            raise

    def workspace_of(self, conflict: Conflict) -> Workspace:
        return self.bases[self._folders[conflict.base]]

    async def explained(self, conflict: Conflict) -> str:
        """What happened in a conflict, with its diff, for the agent."""
        workspace = self.workspace_of(conflict)
        return await comparing.explained(workspace.contents, replace(conflict, base=workspace.name))

    async def conflicts(self, *, closed_too: bool = False) -> list[Conflict]:
        return await self.database.conflicts(run=self.id, closed_too=closed_too)

    async def status(self, *, only_new: bool = False) -> RunStatus:
        await self.look()
        journal = [(name, e) for name, base in self.bases.items() for e in base.journal]
        fetched = sum(base.contents.fetched for base in self.bases.values())
        conflicts, holds, recent = await self.database.run_log(self.id, closed_too=only_new)
        # A save in several flushes may take a change back, and restore it with its next one.
        passing = {each for base in self.bases.values() for each in base.notices.overwrites}
        conflicts = [each for each in conflicts if each.is_open or each.id not in passing]
        notes = [*self._notes(), *self._hidden()]
        status = RunStatus(
            self.id, journal, conflicts, holds, fetched, notes, folders=self._folders
        )
        status.proposals = recent
        status.scratch = [
            ref for ref in self._scratch() if not is_generated(ref.rpartition("/")[2])
        ]
        status.review = wording.under_review([base.access for base in self.bases.values()])
        status.clashes = [each for base in self.bases.values() for each in base.news_of_draft]
        told = set(self._told)
        status = status.without(told) if only_new else status
        for conflict in status.distinct_conflicts()[:WITH_DIFFS]:
            if conflict.is_open:
                status.diffs[conflict.id] = await self._winners_change(conflict)
        self._told |= told  # only now, as a status that fails has told nothing
        return status

    async def _winners_change(self, conflict: Conflict) -> str:
        if conflict.id not in self._diffs and conflict.stored:
            base = self.workspace_of(conflict)
            diff = await comparing.winners_diff(base.reader, base.contents, conflict)
            self._diffs[conflict.id] = diff
        return self._diffs.get(conflict.id, "")

    def _notes(self) -> list[str]:
        kinds = ((base.denials.sentences, base.notices.sentences) for base in self.bases.values())
        said = (note for pair in kinds for notes in pair for note in notes.values())
        return list(dict.fromkeys(said))

    def _scratch(self) -> list[str]:
        bases = self.bases.items()
        return sorted(
            f"{name}/{path}" for name, base in bases for path in base.observer.kept_local()
        )

    def _hidden(self) -> Iterator[str]:
        """Tells of what others are known to have stored under a name that is scratch here."""
        for name, base in self.bases.items():
            for path, place in base.observer.kept_local().items():
                if base.peek(place):
                    yield (
                        f"Someone else has stored {name}/{path}. This run's scratch of that name "
                        "hides it here, and changes nothing in it."
                    )

    async def checkpoint(self, of_base: Callable[[Workspace], Awaitable[Reconciled]]) -> Checkpoint:
        """Calls `of_base` to make a checkpoint of each writable base, and sums up the results."""
        await self.look()
        result = Checkpoint(self.id)
        for base in self.bases.values():
            if not base.linked or base.read_only:
                continue
            plan, done, _, _, proposal = await of_base(base)
            result.proposals += filter(None, [proposal])
            result.renamed += sum(bool(entry.origin and entry.target) for entry in done)
            result.deleted += sum(entry.deletes_document for entry in done)
            result.refused += len(plan.refusals)
            result.waiting += len(plan.held)
            if plan.reason:
                sentence = wording.describe_waiting(base.name, len(plan.held), plan.reason)
                result.notices.append(sentence)
        return result

    async def take_in_decisions(self) -> bool:
        """Drops the overlay of each base whose proposals are all decided, and says if there was
        one. Otherwise a run of hours would never see others' edits to what it has changed."""
        if is_new := await self._show_drafts():
            await self.follow()
        awaited = {base: base.awaited for base in self.bases.values() if base.awaited}
        if not awaited:
            return is_new
        undecided = {each.base for each in await self.database.proposals(run=self.id)}
        decided = [base for base in awaited if base.base.name not in undecided]
        if decided:
            await self.follow()
        for base in decided:
            async with base.lock:
                if base.awaited == awaited[base]:
                    base.show_as_decided()
        return is_new or bool(decided)

    async def finish(self) -> Report:
        """Reconciles every base. One that cannot be reconciled keeps its journal as a hold."""
        # Once the journal is reconciled, the view no longer shows the run's moves and deletions.
        scratch, hidden = self._scratch(), [*self._hidden()]
        problems, failed = [], []
        for base in self.bases.values():
            try:
                await base.end()
            except Unavailable:
                raise
            except KbfsError as error:
                problems.append(
                    f'"{base.name}" was not reconciled, and its journal is held: {error}'
                )
                failed += [] if isinstance(error, Denied) else [base.name]
        report = await self.conclude(problems, failed)
        report.scratch = scratch
        report.notices += hidden
        return report

    async def conclude(self, problems: list[str], failed: list[str]) -> Report:
        """Records the run's end, unless it has ended already, and reports on it."""
        try:
            summary = await self.database.summary(self.id, finishes=True)
        except (Denied, Unavailable):
            raise
        except KbfsError as error:  # a database that is read-only or full can still report
            problems.append(f"The run's end was not recorded, so a recovery will end it: {error}")
            summary = await self.database.summary(self.id, finishes=False)
        report = summary.as_report()
        report.failed = failed
        for base in self.bases.values():
            report.failed += base.notices.unstored
            report.blocked += len(base.denials.sentences)
        report.notices = [*problems, *self._notes(), *report.notices]
        return report
