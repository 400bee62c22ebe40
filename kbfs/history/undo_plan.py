"""Decides how to undo a run's effects without undoing anybody else's.

`reverse` works out what each node should become, by itself. But moves depend on each other, as when
two names were swapped. So `journal_of` writes the changes of place as a journal, and `plan_undo`
gives that to the planner that ends a run, and adds the changes of content and mode.
"""

import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kbfs.history.effects import Effect
from kbfs.model.change import Restore, Step, Update
from kbfs.model.journal import Journal, JournalEntry
from kbfs.model.nodes import Content, Node, lineage
from kbfs.planners.plan import ANY_BASIS, Survey, plan

NO_WAY_BACK = "its old name is taken, or its old folder is out of reach"


class Left(Exception):
    """Raised if a node must stay as it is. The message says why."""


class Reversal(NamedTuple):
    """What an undo wants one node to be."""

    wanted: Node
    # Where others have written since: each pair is what the run left and what it had found, to be
    # merged into the wanted content in turn.
    merges: list[tuple[Content, Content]]


def reverse(effect: Effect, now: Node) -> Reversal:
    """Works out what a node should become, or raises `Left`. Its existence, content, place, mode
    and time each go back only if they still are as the run left them."""
    wanted = now
    merges: list[tuple[Content, Content]] = []
    for before, after in reversed(effect.stretches):
        if before is None or not before.live:
            if after.live and wanted.live:
                if merges or _text(wanted) != _text(after):
                    raise Left("it was edited since")
                if wanted.place != after.place:
                    raise Left("it was moved since")
                wanted = wanted._replace(live=False)
            continue
        if not after.live and not wanted.live:
            if (wanted.version, wanted.place) != (after.version, after.place):
                raise Left("it was restored, changed and deleted since")
            wanted = wanted._replace(live=True)
        if _text(before) != _text(after) and (merges or _text(wanted) != _text(before)):
            if not wanted.live:
                raise Left("it was deleted since")
            if not merges and _text(wanted) == _text(after):
                wanted = wanted._replace(kind=before.kind, hash=before.hash, size=before.size)
            elif before.kind == after.kind == wanted.kind == "document":
                merges.append((after.content, before.content))
            else:
                raise Left("it was edited since")
        if before.place not in (after.place, wanted.place):
            if not wanted.live or wanted.place != after.place:
                raise Left(f"it was {'moved' if wanted.live else 'deleted'} since")
            wanted = wanted._replace(parent=before.parent, name=before.name)
        if wanted.mode == after.mode != before.mode:
            wanted = wanted._replace(mode=before.mode)
        if wanted.mtime == after.mtime != before.mtime:
            wanted = wanted._replace(mtime=before.mtime)
    return Reversal(wanted, merges)


def _text(node: Node) -> tuple[str, str | None]:
    return node.kind, node.hash


def journal_of(wanted: Iterable[Node], now: Mapping[str, Node]) -> Journal:
    """The journal that takes nodes from where they are `now` to where they are wanted. A node that
    leaves the trash is entered as a new one, and so are the deleted folders that it needs."""
    journal = Journal()
    for node in wanted:
        stored = now[node.id]
        origin, target = (each.place if each.live else None for each in (stored, node))
        if origin != target:
            journal.put(JournalEntry(node.id, node.kind, origin, target, ANY_BASIS, ""))
    for parent in {entry.target.parent for entry in journal if entry.target} & now.keys():
        for folder in lineage(now[parent], now.get):
            if folder.live or folder.id in journal:
                break
            journal.put(JournalEntry(folder.id, "folder", None, folder.place, ANY_BASIS, ""))
    return journal


def plan_undo(
    wanted: Mapping[str, Node], journal: Journal, survey: Survey
) -> tuple[list[Step], dict[str, str]]:
    """Gives the steps that lead to the wanted nodes, and by id why each of the others must stay. A
    deleted folder is not restored if a live folder has its name: that one takes its contents."""
    live = {node.id: node for node in survey.nodes.values() if node.live}
    decided = plan(journal, Survey(live, survey.children), "", guarded=False)
    placed = {step.node: step for step in decided.steps}
    steps, left = list[Step](), dict[str, str]()
    # A dict keeps the order of allocation, which on a large run is kinder to the CPU's caches.
    for node in itertools.filterfalse(journal.twins.__contains__, {**wanted, **placed}):
        now, entry = survey.nodes[node], journal.get(node)
        goal = wanted.get(node, now)
        if entry and node not in placed:
            if entry.target:
                left[node] = NO_WAY_BACK
            elif not now.is_folder:
                left[node] = "what it replaced cannot come back"
        elif entry and not entry.target:
            steps.append(placed[node])
        elif entry or (now.live and goal != now):
            step = Update.of(now)._replace(
                target=entry.target if entry else None,
                kind=goal.kind if goal.kind != now.kind else None,
                content=goal.hash if goal.hash != now.hash else None,
                mode=goal.mode if goal.mode != now.mode else None,
                mtime=goal.mtime if goal.mtime != now.mtime else None,
            )
            steps.append(step if now.live else Restore(step))
    return sorted(steps, key=lambda step: step.node), left
