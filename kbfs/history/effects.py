"""What happened to a base: the rows of its history, and their net effect on each node."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple

from kbfs.model.nodes import Node

Action = Literal["create", "write", "move", "delete", "restore", "attributes", "erase"]


class NodeRow(NamedTuple):
    """What one revision did to one node."""

    revision: int
    at: datetime
    run: str
    author: str
    action: Action
    before: Node | None
    after: Node
    continues: bool  # the row before it was the same run's
    path: str = ""
    old_path: str = ""

    @property
    def moved_from(self) -> str | None:
        moved = self.before and self.before.live and self.before.place != self.after.place
        return self.old_path if moved else None


class Effect(NamedTuple):
    """What a run did to one node. Each of `stretches` has the node before and after an unbroken
    series of the run's rows. There are several if others changed the node in between."""

    stretches: list[tuple[Node | None, Node]]
    first: NodeRow
    last: NodeRow

    @property
    def action(self) -> Action:
        before, after = self.first.before, self.last.after
        wrote = any(old is None or old.version != new.version for old, new in self.stretches)
        return action_between(before, after, wrote=wrote)


def action_between(before: Node | None, after: Node, *, wrote: bool) -> Action:
    if not after.live:
        return "delete"
    if before is None or not before.live:
        return "restore" if before else "create"
    return "write" if wrote else "move" if before.place != after.place else "attributes"


def effects(rows: Iterable[NodeRow]) -> list[Effect]:
    """Folds one run's rows, in order, into an effect for each node. Erasures are left out."""
    found: dict[str, Effect] = {}
    for row in rows:
        if row.action == "erase":
            continue
        known = found.get(row.after.id)
        stretches, before = known.stretches if known else [], row.before
        if known and row.continues:
            before = stretches.pop()[0]
        stretches.append((before, row.after))
        found[row.after.id] = Effect(stretches, known.first if known else row, row)
    return list(found.values())


def by_path(root: str, nodes: Iterable[Node]) -> dict[str, Node]:
    """Arranges nodes by their paths below `root`, each folder before what it holds."""
    inside: dict[str | None, list[Node]] = {}
    for node in nodes:
        inside.setdefault(node.parent, []).append(node)
    found, todo = {}, [("", root)]
    while todo:
        prefix, folder = todo.pop()
        for node in inside.pop(folder, ()):
            found[prefix + node.name] = node
            if node.is_folder:
                todo.append((f"{prefix}{node.name}/", node.id))
    return dict(sorted(found.items()))
