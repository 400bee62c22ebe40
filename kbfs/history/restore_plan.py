"""Decides what a restore takes from the trash."""

from collections.abc import Iterable, Mapping

from kbfs.model.change import Restore, Update
from kbfs.model.names import is_within
from kbfs.model.nodes import Node, Place
from kbfs.model.records import TrashNode


def choose(found: Iterable[TrashNode], top: str) -> dict[str, Node]:
    """Picks a node for each path that restoring `top` involves: the live one, or else the last
    deleted. Folders come before what they hold. If `top` itself is deleted, only what the same run
    deleted comes back."""
    ranked = sorted(found, key=lambda each: (each.path, each.node.live, each.node.revision))
    chosen = {each.path: each.node for each in ranked}
    run = None if top not in chosen or chosen[top].live else chosen[top].placed_by
    needed = {}
    for path, node, _, _ in ranked:
        if is_within(path, top) and not node.live and run in (None, node.placed_by):
            needed[path] = chosen[path] if chosen[path].live else node
    folders = {each.path: each.node for each in ranked if each.node.is_folder}
    for path in list(needed):
        while path and (path := path.rpartition("/")[0]) not in needed:
            needed[path] = chosen[path] if chosen[path].live else folders[path]
    return dict(sorted(needed.items()))


def places(chosen: Mapping[str, Node]) -> dict[str, Place]:
    """The place that each of the chosen nodes that are in the trash would return to."""
    return {
        path: Place(chosen[path.rpartition("/")[0]].id, node.name)
        for path, node in chosen.items()
        if not node.live
    }


def plan_restore(
    chosen: Mapping[str, Node], taken: Iterable[Place]
) -> tuple[dict[str, Restore], list[str]]:
    """The steps by path, and the documents that stay because something else has their place."""
    taken, steps, blocked = set(taken), {}, []
    for path, place in places(chosen).items():
        node, above = chosen[path], path.rpartition("/")[0]
        has_folder = chosen[above].is_folder and (chosen[above].live or above in steps)
        if has_folder and place not in taken:
            steps[path] = Restore(Update.of(node)._replace(target=place))
        elif not node.is_folder:
            blocked.append(path)
    return steps, blocked
