"""A search of a base as the run sees it. It opens nothing, so it moves no basis."""

from collections.abc import Callable
from typing import NamedTuple

from kbfs.model.nodes import Node
from kbfs.planners.moving import prefixes
from kbfs.run.names import moved_folders
from kbfs.run.state import State
from kbfs.store.area import Area, folders_below

_FOLDERS_A_QUERY = 100


class Wanted(NamedTuple):
    """Filters that let a search by name skip most of a base."""

    in_folder: Callable[[str], bool] = lambda prefix: True  # given a folder's path and a slash
    needle: str = ""  # a text that every wanted name contains


async def area(state: State, top: Node, path: str) -> Area:
    unsaved = state.observer.unsaved()
    # At these names, the run may show something other than what the store has.
    differing = {*unsaved, *(entry.target for entry in state.journal if entry.target)}
    differing |= {node.place for node in state.tree_cache.proposed.values() if node.live}
    changed = {*(entry.node for entry in state.journal), *state.tree_cache.proposed}
    own = dict(unsaved)
    for place in differing - unsaved.keys():
        if (node := state.view.peek(place)) and node.kind == "document":
            own[place] = state.contents.source(node.content)
    moved = moved_folders(state)
    return Area(state.writer, state.contents, top.id, path, moved, changed, differing, own)


async def named(
    state: State, top: Node, path: str, wanted: Wanted, found: Callable[[str, Node], None]
) -> None:
    folders = prefixes(
        top.id, path, await folders_below(state.writer, top.id, moved_folders(state))
    )
    ids = [folder for folder, prefix in folders.items() if wanted.in_folder(prefix)]
    for start in range(0, len(ids), _FOLDERS_A_QUERY):
        inside: dict[str, dict[str, Node]] = {f: {} for f in ids[start : start + _FOLDERS_A_QUERY]}
        proposed = state.tree_cache.proposed
        listed = await state.writer.database.nodes_named(
            state.writer.base.id, [*inside], wanted.needle
        )
        own = [n for n in proposed.values() if n.live and n.parent in inside and not n.is_folder]
        for each in [*(node for node in listed if node.id not in proposed), *own]:
            if each.id not in state.journal:
                inside[each.place.parent][each.name] = each
        for folder, nodes in inside.items():
            arrived = map(state.view.node, state.journal.arrivals(folder).values())
            nodes |= {node.name: node for node in arrived if node and not node.is_folder}
            for name in sorted(nodes):
                found(folders[folder] + name, nodes[name])
