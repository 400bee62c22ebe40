"""Simulates a commit: which nodes the store would have after some steps. A run under review applies
its steps this way, and an approval is previewed this way."""

from collections.abc import Callable, Sequence

from kbfs.model.change import Create, Delete, Erase, Restore, Step, Update
from kbfs.model.errors import Changed
from kbfs.model.nodes import Node, Place, erased
from kbfs.planners.basis import Find


def after_step(step: Step, old: Node | None) -> Node:
    """A node with the step's place, content and attributes. Its size is left to the caller, as is
    the content of an append."""
    if isinstance(step, Create):
        return Node(step.node, *step.target, step.kind, 0, 0, step.content, step.mode, step.mtime)
    assert old
    if isinstance(step, Delete | Erase):
        return old._replace(live=False)
    update = step.update if isinstance(step, Restore) else step
    parent, name = update.target or (old.parent, old.name)
    return old._replace(
        live=True,
        parent=parent,
        name=name,
        kind=update.kind or old.kind,
        hash=old.hash if update.append else update.content or old.hash,
        mode=old.mode if update.mode is None else update.mode,
        mtime=old.mtime if update.mtime is None else update.mtime,
    )


def apply_steps(
    steps: Sequence[Step],
    find: Find,
    occupant: Callable[[Place], Node | None],
    run: str,
    revision: int,
) -> dict[str, Node]:
    """The nodes that a run's steps leave in a base that stands at `revision`. Like a commit, it
    raises `Changed` if a step does not find what it expects."""
    after = {}
    for step in steps:
        old = find(step.node)
        if not _fits(step, old, run):
            raise Changed
        node = after_step(step, old)
        appends = isinstance(step, Update) and step.append
        if node.hash and (appends or old is None or (old.kind, old.hash) != (node.kind, node.hash)):
            # A write must count as later than all that the run has heard of.
            node = node._replace(version=node.version + 1, written=revision + 1)
        if old is None or (old.live, old.place) != (node.live, node.place):
            is_new_folder = old is None and node.is_folder
            node = node._replace(placed=0 if is_new_folder else revision, placed_by=run)
        maker = run if old is None or old.maker == run else None
        after[node.id] = (
            erased(node.id)
            if isinstance(step, Erase)
            else node._replace(maker=maker, revision=revision + 1)
        )
    for node in after.values():
        if node.live and node.parent:
            folder, rival = after.get(node.parent) or find(node.parent), occupant(node.place)
            if (folder and not folder.live) or (rival and rival.id not in after):
                raise Changed
    return after


def _fits(step: Step, old: Node | None, run: str) -> bool:
    if isinstance(step, Create):
        return old is None
    if old is None or old.live == isinstance(step, Restore):
        return False
    checked = step.update if isinstance(step, Restore) else step
    if checked.version not in (None, old.version):
        return False
    if isinstance(checked, Erase):
        return old.maker == run
    if checked.was not in (None, old.hash):
        return False
    return checked.origin in (None, old.place) and (not checked.own or old.maker == run)
