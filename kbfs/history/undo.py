"""Undoes what a run did, or a part of that, on all its bases in one transaction.

For each node that the run changed, `undo_plan.reverse` says what it should become. Where others
have edited a document since, the run's edits are merged out of the stored text. `plan_undo` then
turns the wanted nodes into steps. A node that cannot go back stays, and is reported with the
reason. Nothing is erased: an undo is a run of its own, and can be undone. Its commit records what
it tried and what it left, so that a later undo of the same run goes on with the rest.
"""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import trio

from kbfs import checks
from kbfs.history import choosing
from kbfs.history.effects import Effect
from kbfs.history.rows import effects_of
from kbfs.history.undo_plan import (
    Left,
    Reversal,
    companions,
    journal_of,
    plan_undo,
    reverse,
    why_left,
)
from kbfs.model.change import Blobs, Changeset, Restore, Step, Update
from kbfs.model.errors import Blocked, Changed, Invalid, Refused, Remedy
from kbfs.model.nodes import Content, Kind, Node, Place
from kbfs.model.undos import Reason, Undoing, attempts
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


async def undo(
    database: Database,
    run: str,
    *,
    only: Sequence[str] | None = None,
    ids: Sequence[str] | None = None,
    dry_run: bool = False,
) -> Undone:
    """Takes back what a run did, as new versions. Others' later work stays, and the result's `left`
    names the documents that were not reverted because of it.

    `only` chooses the changes at or below some paths, and `ids` some changes by id. What an earlier
    undo took back is passed over, and what it left is tried again.
    """
    paths = [] if only is None else checks.texts(only, "only")
    nodes = [] if ids is None else [*map(checks.node_id, checks.texts(ids, "ids"))]
    if (only, ids) != (None, None) and not (paths or nodes):
        raise Invalid("No change is chosen; choose one, or undo the whole run.")
    info = await lookups.run(database, checks.text(run, "run"))
    if info.state == "running":
        when = " (a conversation ends by itself, once it is idle)" * (info.mode == "tools")
        raise Refused(f"Run {run} has not ended{when}.").advising(Remedy.RECOVER)
    readers = [await Reader.open(database, name) for name in info.bases]
    effects = {reader.base.name: await effects_of(reader, info) for reader in readers}
    chosen = {base: {e.last.after.id for e in found} for base, found in effects.items()}
    if paths or nodes:
        names = {
            reader.base.name: await choosing.names_of(reader, info, effects[reader.base.name])
            for reader in readers
        }
        chosen = choosing.chosen(run, names, paths, nodes)
    readers = [reader for reader in readers if chosen[reader.base.name]]
    if not readers:
        return Undone(run, None)

    async def attempt() -> Undone:
        undone, changes = Undone(run, None), []
        for reader in readers:
            base = reader.base.name
            change = await _Undo(reader, effects[base], undone).plan(chosen[base])
            if isinstance(reader, Writer) and change:
                changes.append((reader, change))
        if changes:
            await commit_together(changes)
        return replace(undone, run=next((w.run for w, change in changes if change.steps), None))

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
        self._left: dict[str, Reason] = {}
        self._denials: dict[str, str] = {}  # by node, the rule that it breaks, which is not stored

    async def plan(self, chosen: set[str]) -> Changeset | None:
        """The commit that takes back the chosen nodes, or None if they have been already."""
        done = await self._taken_back()
        if not (chosen := chosen - done):
            return None
        others = {n: e for n, e in self._effects.items() if n not in chosen and n not in done}
        tried, more, wanted = set[str](), chosen, dict[str, Node]()
        while more:
            tried |= more
            survey = await self._survey(tried)
            wanted |= await self._wanted(more, survey)
            more = companions(wanted.values(), survey.nodes, others) - tried if others else set()
        if await self._taken_back() != done:
            raise Changed  # by another undo, whose edits must not be taken out a second time
        steps = await self._steps(wanted, survey, others.keys() - tried)
        tried -= self._left.keys() - chosen  # a folder that stays was not asked for
        left = {node: reason for node, reason in self._left.items() if node in tried}
        self._report(steps, left)
        record = Undoing(None if len(tried) == len(self._effects) else sorted(tried), left)
        return Changeset(steps, self._blobs, undo=record, quiet=True)

    async def _taken_back(self) -> set[str]:
        reader, run = self._reader, self._result.undone
        undos = await reader.database.undos(reader.base.id, run)
        # Doubt goes to trying again, so any undo of an undo counts.
        undos = [each for each in undos if each.is_trusted or each.undone != run]
        return {n for n, each in attempts(undos, run, self._effects).items() if not each.reason}

    async def _wanted(self, nodes: set[str], survey: Survey) -> dict[str, Node]:
        wanted = {}
        for node, effect in self._effects.items():
            try:
                if node in nodes and (now := survey.nodes.get(node)):
                    wanted[node] = await self._merge(await self._checked(reverse(effect, now), now))
            except Blocked as error:
                self._left[node], self._denials[node] = "denied", error.reason
            except Left as why:
                self._left[node] = why.reason
        return wanted

    async def _steps(
        self, wanted: dict[str, Node], survey: Survey, untried: set[str]
    ) -> list[Step]:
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
        for node, reason in stuck.items():
            rival = survey.occupant(wanted[node].place) if node in wanted else None
            is_run_s = rival and rival.id in untried and rival.placed_by == self._result.undone
            self._left[node] = "in-the-way" if is_run_s else reason
        return steps

    async def _survey(self, nodes: set[str]) -> Survey:
        effects = [effect for node, effect in self._effects.items() if node in nodes]
        parents = {e.first.before.parent for e in effects if e.first.before}
        return await self._reader.survey(
            {*nodes, *filter(None, parents)},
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
            raise Left("too-large")
        text = stored = await whole(wanted.content)
        for after, before in reversal.merges:
            sides = await whole(before), await whole(after), text
            merged = await trio.to_thread.run_sync(taken_back, *sides)
            if merged is None:
                raise Left("clash")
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

    def _report(self, steps: list[Step], left: dict[str, Reason]) -> None:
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
        for node, reason in left.items():
            if reason != "not-empty":  # the folder is right to stay, so only the record has it
                effect = self._effects[node]
                reasons.append(
                    (effect.last.path, self._denials.get(node, why_left(effect, reason)))
                )
        self._result.left.extend(NotReverted(base, *each) for each in sorted(reasons))
