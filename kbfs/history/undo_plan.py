"""Decides how to undo a run's effects without undoing anybody else's.

`reverse` works out what each node should become, by itself. But moves depend on each other, as when
two names were swapped. So `journal_of` writes the changes of place as a journal, and `plan_undo`
gives that to the planner that ends a run, and adds the changes of content and mode.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from kbfs.history.effects import Effect
from kbfs.model.change import Restore, Step, Update
from kbfs.model.journal import Journal, JournalEntry
from kbfs.model.nodes import Content, Node, lineage
from kbfs.model.undos import REASONS, Reason
from kbfs.planners.plan import ANY_BASIS, Survey, plan


class Left(Exception):
    """Raised if a node must stay as it is."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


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
                    raise Left("edited")
                if wanted.place != after.place:
                    raise Left("moved")
                wanted = wanted._replace(live=False)
            continue
        if not after.live and not wanted.live:
            if (wanted.version, wanted.place) != (after.version, after.place):
                raise Left("reused")
            wanted = wanted._replace(live=True)
        if _text(before) != _text(after) and (merges or _text(wanted) != _text(before)):
            if not wanted.live:
                raise Left("deleted")
            if not merges and _text(wanted) == _text(after):
                wanted = wanted._replace(kind=before.kind, hash=before.hash, size=before.size)
            elif before.kind == after.kind == wanted.kind == "document":
                merges.append((after.content, before.content))
            else:
                raise Left("edited")
        if before.place not in (after.place, wanted.place):
            if not wanted.live or wanted.place != after.place:
                raise Left("moved" if wanted.live else "deleted")
            wanted = wanted._replace(parent=before.parent, name=before.name)
        if wanted.mode == after.mode != before.mode:
            wanted = wanted._replace(mode=before.mode)
        if wanted.mtime == after.mtime != before.mtime:
            wanted = wanted._replace(mtime=before.mtime)
    return Reversal(wanted, merges)


def _text(node: Node) -> tuple[str, str | None]:
    return node.kind, node.hash


def why_left(effect: Effect, reason: Reason) -> str:
    """The reason in words, with the old name if that is what cannot be had."""
    old, is_about_name = effect.first.old_path, reason in ("no-way-back", "in-the-way")
    return REASONS[reason] + f" ({old})" * (is_about_name and old != effect.last.path)


def companions(
    wanted: Iterable[Node], now: Mapping[str, Node], others: Mapping[str, Effect]
) -> set[str]:
    """Those of a run's other changes that go with the wanted ones: its deletion of a folder that
    one needs, and its making of a folder that one leaves. The latter goes only if it is empty."""
    moving = [(now[node.id], node) for node in wanted]
    moving = [(old, new) for old, new in moving if (old.live, old.place) != (new.live, new.place)]

    def above(nodes: Iterable[Node]) -> Iterator[Node]:
        for parent in {node.place.parent for node in nodes if node.live} & now.keys():
            yield from (each for each in lineage(now[parent], now.get) if each.id in others)

    needed = {folder.id for folder in above(new for _, new in moving) if not folder.live}
    vacated = above(old for old, _ in moving)
    return needed | {f.id for f in vacated if others[f.id].action in ("create", "restore")}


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
) -> tuple[list[Step], dict[str, Reason]]:
    """Gives the steps that lead to the wanted nodes, and by id why each of the others must stay. A
    deleted folder is not restored if a live folder has its name: that one takes its contents."""
    live = {node.id: node for node in survey.nodes.values() if node.live}
    decided = plan(journal, Survey(live, survey.children), "", guarded=False)
    placed = {step.node: step for step in decided.steps}
    steps, left = list[Step](), dict[str, Reason]()
    # A dict keeps the order of allocation, which on a large run is kinder to the CPU's caches.
    for node in itertools.filterfalse(journal.twins.__contains__, {**wanted, **placed}):
        now, entry = survey.nodes[node], journal.get(node)
        goal = wanted.get(node, now)
        if entry and node not in placed:
            if entry.target:
                left[node] = "no-way-back"
            else:
                left[node] = "not-empty" if now.is_folder else "replaced"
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
