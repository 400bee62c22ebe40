"""Changes as the pairs of files that a patch compares."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from kbfs.history.effects import Effect
from kbfs.model.nodes import Node


class Pair(NamedTuple):
    """A file before and after a run. None stands for no file."""

    old_path: str
    old: Node | None
    new_path: str
    new: Node | None


def pairs_of(effects: Iterable[Effect]) -> dict[str, Pair]:
    """The pair for each node, by its id, without the moves and changes of mode that others made."""
    pairs = {}
    for stretches, first, last in effects:
        old, new = (node if node and node.live else None for node in (first.before, last.after))
        path = last.path
        if old and new and len(stretches) > 1:  # others may have moved it, or changed its mode
            if all(before and before.place == after.place for before, after in stretches):
                new, path = new._replace(parent=old.parent, name=old.name), first.old_path
            if all(before and before.mode == after.mode for before, after in stretches):
                new = new._replace(mode=old.mode)
        pairs[last.after.id] = Pair(first.old_path, old, path, new)
    return pairs


def pairs_between(before: Mapping[str, Node], after: Mapping[str, Node]) -> list[Pair]:
    """The pair for each node that differs between two trees, which are by path."""
    pairs = {node.id: Pair(path, node, path, None) for path, node in before.items()}
    for path, node in after.items():
        old_path, old, _, _ = pairs.get(node.id, Pair(path, None, path, None))
        pairs[node.id] = Pair(old_path, old, path, node)
    return [pair for pair in pairs.values() if pair[:2] != pair[2:]]


def moves_a_folder(pairs: Iterable[Pair]) -> bool:
    return any(p.old and p.new and p.new.is_folder and p.old.place != p.new.place for p in pairs)


def with_moved_along(
    pairs: Mapping[str, Pair], before: Mapping[str, Node], after: Mapping[str, Node]
) -> dict[str, Pair]:
    """Adds a pair for each node that moved with its folder, as the history has only the folder's
    row. `before` and `after` are the trees around the run, by path."""
    was, found = {node.id: path for path, node in before.items()}, dict(pairs)
    for path, node in after.items():
        if node.id in pairs or was.get(node.id, path) != path:
            found[node.id] = pairs.get(node.id, Pair("", node, "", node))._replace(new_path=path)
    return {node: p._replace(old_path=was.get(node, p.old_path)) for node, p in found.items()}


def for_patch(pairs: Collection[Pair]) -> list[Pair]:
    """Rewrites pairs so that `patch` can apply them. It renames no symlink, and takes a rename for
    done if the new name exists. So a move stays a rename only between names that nothing else uses;
    the rest is compared name by name."""
    files = [p for p in pairs if not any(node and node.is_folder for node in (p.old, p.new))]
    before = {p.old_path: p.old for p in files if p.old}
    after = {p.new_path: p.new for p in files if p.new}
    renames = [
        p
        for p in files
        if p.old and p.new and p.old.kind == p.new.kind == "document"
        if p.old_path not in after and p.new_path not in before
    ]
    for each in renames:
        del before[each.old_path], after[each.new_path]
    rest = []
    for path in before | after:
        old, new = before.get(path), after.get(path)
        if old and new and old.kind != new.kind:
            rest += [Pair(path, old, path, None), Pair(path, None, path, new)]
        else:
            rest.append(Pair(path, old, path, new))
    return sorted(rest + renames, key=lambda pair: pair.new_path)
