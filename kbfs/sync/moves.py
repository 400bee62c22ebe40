"""Finds out which of a folder's new paths were moved there from paths that have gone."""

import contextlib
import itertools
from collections.abc import Iterable, Mapping

from kbfs.model.nodes import Content, Node
from kbfs.model.tracked import Tracked
from kbfs.store.contents import Contents
from kbfs.store.source import read_all
from kbfs.sync.folder import Folder
from kbfs.sync.listing import Skip, opened
from kbfs.sync.tracking import continues, moved_documents, moved_folders
from kbfs.text import merge

# Texts under different names are compared each with each, so only if there are few.
_MOST_PAIRS = 2500
_LARGEST_COMPARED = 2**20
_EMPTY = Content.of(b"").hash


async def find_moves(
    contents: Contents,
    folder: Folder,
    tracked: Mapping[str, Tracked],
    changed: Iterable[str],
    gone: Mapping[str, Tracked],
    tree: Mapping[str, Node],
) -> dict[str, Tracked]:
    """Gives the old path's record for each new path that is a move. The surest evidence counts
    first: the base has made the same move; the bytes are the same; the text is mostly the same."""
    moves: dict[str, Tracked] = {}
    gone, nodes = dict(gone), {node.id: node for node in tree.values()}
    new = {
        p: folder.present[p] for p in changed if not continues(tracked.get(p), folder.present[p])
    }

    def note(found: Mapping[str, Tracked]) -> None:
        for path, was in found.items():
            moves[path] = gone.pop(was.path)
            del new[path]

    async def is_edit(was: Tracked, path: str) -> bool:
        old, found = nodes.get(was.node), folder.found[path]
        if (
            old
            and old.kind == found.kind == "document"
            and max(old.size, found.size) <= _LARGEST_COMPARED
        ):
            with (
                contextlib.suppress(OSError, Skip),
                opened(folder.root, found, found.size) as source,
            ):
                return merge.resembles(await contents.whole(old.content), await read_all(source))
        return False

    by_node = {was.node: was for was in gone.values()}
    ahead = {path: by_node.get(tree[path].id) for path in new.keys() & tree.keys()}
    note({path: was for path, was in ahead.items() if was and continues(was, new[path])})
    for path in new.keys() & tree.keys():
        if tree[path].id not in by_node:
            del new[path]  # the base has something else there, which the path is compared with
    note(moved_documents(gone, new, lambda name, content: (name, content)))
    filled = {path: now for path, now in new.items() if now.content != _EMPTY}
    note(moved_documents(gone, filled, lambda name, content: content))
    for path, was in moved_documents(gone, new, lambda name, content: name).items():
        if await is_edit(was, path):
            note({path: was})
    olds = [was for was in gone.values() if was.kind == "document"]
    news = [path for path, now in new.items() if now.kind == "document"]
    for was, path in itertools.product(olds, news) if len(olds) * len(news) <= _MOST_PAIRS else ():
        if was.path in gone and path in new and await is_edit(was, path):
            note({path: was})
    note(moved_folders(moves, gone, new))
    return moves
