"""Decides how a part of a base becomes what it once was."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kbfs.model.change import Create, Delete, Restore, Step, Update
from kbfs.model.nodes import Node, Place


class Rewind(NamedTuple):
    """The steps, by path."""

    brought: dict[str, Step]  # by the path that its node gets
    removed: dict[str, Delete]  # by the path that its node has


def plan_rewind(
    then: Mapping[str, Node],
    now: Mapping[str, Node],
    trash: Mapping[str, Node],
    top: Place | None,
    ids: Iterator[str],
    mtime: int,
) -> Rewind:
    """`then` and `now` have a node and all below it by path, each folder before what it holds.
    `top` is the place of that node, or None for the root. `trash` has deleted nodes by id.

    Histories go on where they can. A path gets the node that had it, if that is still in this part.
    Failing that, it keeps the one that it has, or gets the old one from the trash. Nothing outside
    the part is touched, so what was moved out of it comes back as a copy.
    """
    here = {node.id: node for node in now.values()}
    claimed = {node.id for node in then.values()} & here.keys()
    standing: dict[str, str] = {}  # for each old node, the one that takes its place
    brought: dict[str, Step] = {}
    for path, old in then.items():
        place = Place(standing[old.parent], old.name) if old.parent in standing else top
        node, rival = here.get(old.id), now.get(path)
        if not node and rival and rival.id not in claimed and rival.is_folder == old.is_folder:
            node = rival
        if node := node or trash.get(old.id):
            step: Step = _update(node, old, place, mtime)
            if step != Update.of(node):
                brought[path] = step
        else:
            assert place
            step = brought[path] = Create(next(ids), place, old.kind, old.mode, mtime, old.hash)
        standing[old.id] = step.node
    kept = {*standing.values()}
    return Rewind(brought, {p: Delete.of(node) for p, node in now.items() if node.id not in kept})


def _update(node: Node, old: Node, place: Place | None, mtime: int) -> Update | Restore:
    step = Update.of(node)
    if (node.kind, node.hash) != (old.kind, old.hash):
        step = step._replace(kind=old.kind, content=old.hash, mtime=mtime)
    if node.mode != old.mode:
        step = step._replace(mode=old.mode)
    if not node.live:
        return Restore(step._replace(target=place))
    return step._replace(target=place) if place and place != node.place else step
