"""Undoes what a run did, on all its bases in one transaction.

For each node that the run changed, `undo_plan.reverse` says what it should become. Where others
have edited a document since, the run's edits are merged out of the stored text. `plan_undo` then
turns the wanted nodes into steps. A node that cannot go back stays, and is reported with the
reason. Nothing is erased: an undo is a run of its own, and can be undone.
"""

import contextlib
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import trio

from kbfs import checks
from kbfs.history.effects import Effect
from kbfs.history.rows import effects_of
from kbfs.history.undo_plan import NO_WAY_BACK, Left, Reversal, journal_of, plan_undo, reverse
from kbfs.model.change import Blobs, Changeset, Restore, Step, Update
from kbfs.model.errors import Blocked, Refused, Remedy
from kbfs.model.nodes import Content, Kind, Node, Place
from kbfs.planners.plan import Survey
from kbfs.run.command import command_on
from kbfs.store import guard, lookups
from kbfs.store.calls import Database
from kbfs.store.contents import Contents, upload
from kbfs.store.planning import retry_on_race
from kbfs.store.reader import Also, Reader
from kbfs.store.source import InMemory
from kbfs.store.writer import Writer, commit_together
from kbfs.text import merge
from kbfs.text.appending import taken_back


class Reverted(NamedTuple):
    """One change that an undo made."""

    base: str
    path: str
    kind: Kind
    action: str


class NotReverted(NamedTuple):
    """One change that an undo had to leave, with the reason."""

    base: str
    path: str
    reason: str


@dataclass(frozen=True)
class Undone:
    """What an undo did, or would do."""

    undone: str
    run: str | None  # the undo's own, by which it can be undone
    changes: list[Reverted] = field(default_factory=list)
    left: list[NotReverted] = field(default_factory=list)


async def undo(database: Database, run: str, *, dry_run: bool = False) -> Undone:
    """Takes back all that a run did, as new versions. Others' later work stays, and the result's
    `left` names the documents that were not reverted because of it."""
    info = await lookups.run(database, checks.text(run, "run"))
    if info.state == "running":
        when = " (a conversation ends by itself, once it is idle)" * (info.mode == "tools")
        raise Refused(f"Run {run} has not ended{when}.").advising(Remedy.RECOVER)
    readers = [await Reader.open(database, name) for name in info.bases]
    effects = {reader.base.name: await effects_of(reader, info) for reader in readers}
    readers = [reader for reader in readers if effects[reader.base.name]]
    if not readers:
        return Undone(run, None)

    async def attempt() -> Undone:
        undone, changes = Undone(run, None), []
        for reader in readers:
            change = await _Undo(reader, effects[reader.base.name], undone).plan()
            if isinstance(reader, Writer) and change.steps:
                changes.append((reader, change))
        if not changes:
            return undone
        await commit_together(changes)
        return replace(undone, run=changes[0][0].run)

    async with contextlib.AsyncExitStack() as stack:
        if not dry_run:
            bases = [reader.base.name for reader in readers]
            readers = [*await stack.enter_async_context(command_on(database, bases, f"undo {run}"))]
        return await retry_on_race(attempt)


class _Undo:
    """Plans the undo in one base, and adds to `result`. A dry run gives a plain `Reader`, and then
    nothing is uploaded."""

    def __init__(self, reader: Reader, effects: list[Effect], result: Undone) -> None:
        self._reader = reader
        self._contents = Contents(reader)
        self._effects = {effect.last.after.id: effect for effect in effects}
        self._result = result
        self._blobs = Blobs()
        self._merged: set[str] = set()

    async def plan(self) -> Changeset:
        survey = await self._survey()
        wanted, left = {}, {}
        for node, effect in self._effects.items():
            try:
                if now := survey.nodes.get(node):
                    wanted[node] = await self._merge(await self._checked(reverse(effect, now), now))
            except Blocked as error:
                left[node] = error.reason
            except Left as why:
                left[node] = str(why)
        journal = journal_of(wanted.values(), survey.nodes)
        asked: set[Place] = set()
        while True:
            # Survey the places to move into. In a deleted folder, all are free.
            live = {node.id for node in survey.nodes.values() if node.live}
            if more := {e.target for e in journal if e.target and e.target.parent in live} - asked:
                found = await self._reader.survey({place.parent for place in more}, more)
                survey = Survey({**found.nodes, **survey.nodes}, survey.children)
                asked |= more
            if not journal.merge_twins(survey.occupant):
                break
        steps, stuck = plan_undo(wanted, journal, survey)
        self._report(steps, left | stuck)
        return Changeset(steps, self._blobs, quiet=True)

    async def _survey(self) -> Survey:
        effects = self._effects.values()
        parents = {e.first.before.parent for e in effects if e.first.before}
        return await self._reader.survey(
            {*self._effects, *filter(None, parents)},
            also=Also(folders=[e.last.after.id for e in effects if e.last.after.is_folder]),
        )

    async def _checked(self, reversal: Reversal, now: Node) -> Reversal:
        """Raises `Blocked` if a name or bytes that would come back break the base's rules."""
        wanted, rules = reversal.wanted, self._reader.rules
        if rules and wanted.live:
            if not now.live or wanted.name != now.name:
                guard.check_name(rules, wanted.name)
            if wanted.hash and (not now.live or wanted.hash != now.hash):
                await guard.check_content(rules, self._contents.source(wanted.content))
        return reversal

    async def _merge(self, reversal: Reversal) -> Node:
        """The wanted node, with the run's edits taken out of a text that others edited since."""
        wanted, whole = reversal.wanted, self._contents.whole
        if not reversal.merges:
            return wanted
        if merge.is_too_large(wanted.size, *(c.size for pair in reversal.merges for c in pair)):
            raise Left("it was edited since, and is too large to merge")
        text = stored = await whole(wanted.content)
        for after, before in reversal.merges:
            sides = await whole(before), await whole(after), text
            merged = await trio.to_thread.run_sync(taken_back, *sides)
            if merged is None:
                raise Left("it was edited since, and the two edits clash")
            text = merged
        if text == stored:
            return wanted
        self._merged.add(wanted.id)
        content = Content.of(text)
        if isinstance(self._reader, Writer):
            content = await upload(self._reader, InMemory(text), self._blobs)
        return wanted._replace(hash=content.hash, size=content.size, mtime=time.time_ns())

    def _action(self, step: Step) -> str:
        if not isinstance(step, Update):
            return "restore" if isinstance(step, Restore) else "delete"
        if step.content:
            return "merge" if step.node in self._merged else "write"
        return "move" if step.target else "attributes"

    def _report(self, steps: list[Step], left: dict[str, str]) -> None:
        base, changes = self._reader.base.name, []
        for step in steps:
            effect = self._effects.get(step.node)
            if effect is None:
                continue  # a folder that comes back for what is in it
            update = step.update if isinstance(step, Restore) else step
            moves = isinstance(update, Update) and update.target
            path = effect.first.old_path if moves else effect.last.path
            changes.append(Reverted(base, path, effect.last.after.kind, self._action(step)))
        self._result.changes.extend(sorted(changes, key=lambda change: change.path))
        reasons = []
        for node in left.keys() & self._effects.keys():
            _, first, last = self._effects[node]
            moved = left[node] == NO_WAY_BACK and first.old_path != last.path
            reasons.append((last.path, left[node] + f" ({first.old_path})" * moved))
        self._result.left.extend(NotReverted(base, *each) for each in sorted(reasons))
