"""Tells a sync which of its folder's files an export has written.

A sync compares the folder with its record of the last one. To it, an export's commit would look
like people's work, and their edit on top of that like a clash with the base. So it first moves its
record of those files on to the versions that were exported. It does that once for each export.
"""

import contextlib
from collections.abc import Collection, Mapping
from pathlib import Path

import trio

from kbfs.history import rows
from kbfs.model.nodes import CHUNK_SIZE, Content
from kbfs.model.redaction import MARK
from kbfs.model.tracked import Tracked
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.store.source import batches, blocks, text_blocks
from kbfs.sync.checkout.git import GitFailed, has_repository
from kbfs.sync.commits import Commit
from kbfs.sync.to_git.marks import Mark
from kbfs.sync.to_git.reading import as_git_has
from kbfs.sync.to_git.replay import Placed, files_of
from kbfs.sync.to_git.repository import Repository
from kbfs.sync.tracking import folder_of, lineage


async def adopt(reader: Reader, folder: Path, tracked: dict[str, Tracked]) -> Commit | None:
    """Brings `tracked` up to the exports that are new to the sync, and gives the commit that does
    the same in the store."""
    folder = folder.resolve()
    if not folder.is_dir() or not any(map(has_repository, (folder, *folder.parents))):
        return None
    seen = await reader.database.synced_export(reader.base.id)
    mark, written = await trio.to_thread.run_sync(_exports, folder, reader.base.root.id, seen)
    horizon = await rows.horizon(reader) if mark else 0
    if mark is None or not horizon <= mark.revision <= reader.base.revision:
        return None
    tree = await rows.tree_at(reader, mark.revision)
    files = {node: each for node, each in files_of(tree).items() if node not in mark.left}
    files |= await as_git_has(reader, mark.left, horizon)
    adopted = [each for each in files.values() if written.get(each.path)]
    above = {each for path, _ in adopted for each in lineage(folder_of(path))} & tree.keys()
    adopted += [Placed(path, tree[path]) for path in above if tree[path].is_folder]

    commit, contents = Commit(await reader.refused_in_sync()), Contents(reader)
    commit.change.synced_export = mark.revision
    by_node = {was.node: was for was in tracked.values()}
    records = [_newer(by_node.get(now.node), now) for now in await _records(contents, adopted)]
    for path in _vacated(folder, written, tracked):
        if tracked[path].node not in mark.left:
            commit.untrack(tracked[path])
    for now in records:
        if (other := tracked.get(now.path)) and other.node != now.node:
            commit.untrack(other)
    for now in records:
        commit.track(by_node.get(now.node), now)
        commit.change.tracked[now.node] = now
    by_node = {node: was for node, was in (by_node | commit.change.tracked).items() if was}
    tracked.clear()
    tracked |= {was.path: was for was in by_node.values()}
    return commit


def _exports(folder: Path, root: str, seen: int) -> tuple[Mark | None, dict[str, bool]]:
    """The newest mark after the revision `seen`. Also each path that those exports have changed,
    and whether the last of them left a file there."""
    with contextlib.suppress(GitFailed):  # the listing says what is wrong with the checkout
        repository = Repository(folder, root)
        new = [commit for commit, mark in repository.marks.items() if mark.revision > seen]
        if new:
            changes = repository.changes(new[::-1])
            return repository.mark, {path: bool(file) for _, path, file in changes}
    return None, {}


def _newer(was: Tracked | None, now: Tracked) -> Tracked:
    """A sync may have stored a later text while the export's commit waited on a branch."""
    return was._replace(path=now.path) if was and was.version > now.version else now


def _vacated(folder: Path, written: Mapping[str, bool], tracked: Collection[str]) -> list[str]:
    """The tracked paths whose files the exports have removed, and the folders that git has dropped
    with them. The base may keep such a folder, and a sync must not take it for deleted."""
    files = {path for path, is_there in written.items() if not is_there}
    folders = {each for path in files for each in lineage(folder_of(path))} - written.keys()
    gone = files | {each for each in folders if not (folder / each).exists()}
    return [path for path in gone if path in tracked]


async def _records(contents: Contents, adopted: list[Placed]) -> list[Tracked]:
    """What a sync would have recorded of these files. It hashes the bytes anew, as an append cuts
    them into other chunks. A text may have been redacted after git got it."""
    records = []
    for batch in batches(adopted, lambda each: each.node.size):
        await contents.fetch_small(node for _, node in batch)
        for path, node in batch:
            record = Tracked(path, node.id, node.kind, node.version, None, node.mode)
            if not node.is_folder:
                source, parts, is_redacted = contents.source(node.content), [], False
                async for part in blocks(source, CHUNK_SIZE):
                    parts.append(Content.of(part))
                async for text in text_blocks(source, "\n"):
                    is_redacted |= MARK in text
                content = Content.joining(parts or [node.content]).hash
                record = record._replace(content=content, is_redacted=is_redacted)
            records.append(record)
    return records
