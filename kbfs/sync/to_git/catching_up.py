"""Decides where a file of git's may simply be replaced by the base's present state.

That is for a document whose changes cannot be replayed: they clashed, or were pruned or erased. It
may be replaced only if the base has seen all that people did to it in git, and has still come to
stand otherwise, as when the owner has resolved a sync's conflict.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from kbfs.model.tracked import Tracked
from kbfs.sync.layout import is_untouched
from kbfs.sync.to_git.applying import File
from kbfs.sync.to_git.replay import Placed
from kbfs.sync.to_git.repository import Past


class LastSync(NamedTuple):
    """What the store knows of git."""

    tracked: Mapping[str, Tracked]
    refused: Collection[str]  # the nodes for which a sync has a conflict open
    is_current: bool  # it has seen every commit of the export


def is_export_s(past: Sequence[Past]) -> bool:
    """Whether nobody else has ever changed a path."""
    return all(each.is_export for each in past)


def is_ahead(sync: LastSync, placed: Placed | None, past: Sequence[Past]) -> bool:
    """Whether people have changed a file in git and nobody in the base, so that the next sync will
    bring the two together."""
    was = placed and sync.tracked.get(placed.path)
    if not placed or not was or is_export_s(past):
        return False
    return was.node == placed.node.id and is_untouched(placed.node, was)


def is_superseded(
    sync: LastSync,
    path: str,
    placed: Placed | None,
    past: Sequence[Past],
    content_of: Callable[[File], str | None],
) -> bool:
    """`placed` is what the base has at the path now."""
    if is_export_s(past):
        return True
    was = sync.tracked.get(path)
    is_open = (was and was.node in sync.refused) or (placed and placed.node.id in sync.refused)
    if is_open or is_ahead(sync, placed, past):
        return False
    for file, is_export in past:
        if file is None:
            is_seen = sync.is_current and bool(sync.tracked) and (was is None or was.is_gone)
        else:
            is_seen = was is not None and not was.is_gone and was.content == content_of(file)
        if is_seen or not is_export:
            break
    return is_seen
