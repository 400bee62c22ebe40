"""Tells a sync which of its folder's files an export has written.

A sync compares the folder with its record of the last one. To it, an export's commit would look
like people's work, and their edit on top of that like a clash with the base. So it first moves its
record of those files on to the versions that were exported. It does that once for each export.
"""

import contextlib
import os
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import trio

from kbfs.history import rows
from kbfs.model.redaction import MARK
from kbfs.model.tracked import Tracked
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.store.source import InMemory, Source, batches, text_blocks
from kbfs.sync.checkout.git import GitFailed, has_repository
from kbfs.sync.commits import Commit
from kbfs.sync.folder import hash_of
from kbfs.sync.to_git.applying import File
from kbfs.sync.to_git.blobs import name_of_blob
from kbfs.sync.to_git.marks import Mark
from kbfs.sync.to_git.reading import as_git_has
from kbfs.sync.to_git.replay import Placed, files_of
from kbfs.sync.to_git.repository import Repository
from kbfs.sync.tracking import folder_of, lineage

_Written = Mapping[str, File | None]  # by path, what the last export that changed it left there


async def repository_of(folder: Path, root: str) -> Repository | None:
    """The repository that a sync's folder is in, if git can read it."""
    folder = folder.resolve()
    if folder.is_dir() and any(map(has_repository, (folder, *folder.parents))):
        with contextlib.suppress(GitFailed):  # the listing says what is wrong with the checkout
            return await trio.to_thread.run_sync(Repository, folder, root)
    return None


async def adopt(
    reader: Reader, repository: Repository, tracked: dict[str, Tracked]
) -> Commit | None:
    """Brings `tracked` up to the exports that are new to the sync, and gives the commit that does
    the same in the store."""
    seen = await reader.database.synced_export(reader.base.id)
    mark, written = await trio.to_thread.run_sync(_exports, repository, seen)
    horizon = await rows.horizon(reader) if mark else 0
    if mark is None or not horizon <= mark.revision <= reader.base.revision:
        return None
    tree = await rows.tree_at(reader, mark.revision)
    files = {node: each for node, each in files_of(tree).items() if node not in mark.left}
    files |= await as_git_has(reader, mark.left, horizon)
    folder = repository.git.folder / repository.prefix

    def is_renamed(path: str) -> bool:
        """Whether git was given the path with a term that has been redacted since."""
        is_known = path in tracked or path in written
        return MARK in path and not is_known and not os.path.lexists(folder / path)

    adopted = [each for each in files.values() if written.get(each.path) or is_renamed(each.path)]
    above = {each for path, _ in adopted for each in lineage(folder_of(path))} & tree.keys()
    adopted += [Placed(path, tree[path]) for path in above if tree[path].is_folder]

    commit, contents = Commit(await reader.refused_in_sync()), Contents(reader)
    commit.change.synced_export = mark.revision
    by_node = {was.node: was for was in tracked.values()}
    records = await _records(contents, repository, adopted, written)
    records = [_newer(by_node.get(now.node), now) for now in records]
    records = [now._replace(is_redacted=True) if is_renamed(now.path) else now for now in records]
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


def _exports(repository: Repository, seen: int) -> tuple[Mark | None, _Written]:
    """The newest mark after the revision `seen`, and what those exports have written."""
    new = [commit for commit, mark in repository.marks.items() if mark.revision > seen]
    if not new:
        return None, {}
    return repository.mark, {path: file for _, path, file in repository.changes(new[::-1])}


def _newer(was: Tracked | None, now: Tracked) -> Tracked:
    """A sync may have stored a later text while the export's commit waited on a branch."""
    return was._replace(path=now.path) if was and was.version > now.version else now


def _vacated(folder: Path, written: _Written, tracked: Collection[str]) -> list[str]:
    """The tracked paths whose files the exports have removed, and the folders that git has dropped
    with them. The base may keep such a folder, and a sync must not take it for deleted."""
    files = {path for path, file in written.items() if not file}
    folders = {each for path in files for each in lineage(folder_of(path))} - written.keys()
    gone = files | {each for each in folders if not (folder / each).exists()}
    return [path for path in gone if path in tracked]


async def _records(
    contents: Contents, repository: Repository, adopted: list[Placed], written: _Written
) -> list[Tracked]:
    """What a sync would have recorded of these files."""
    records = []
    algorithm = await trio.to_thread.run_sync(repository.algorithm)
    for batch in batches(adopted, lambda each: each.node.size):
        await contents.fetch_small(node for _, node in batch)
        for path, node in batch:
            record = Tracked(path, node.id, node.kind, node.version, None, node.mode)
            if not node.is_folder:
                source = contents.source(node.content)
                record = record._replace(content=await hash_of(source))
                file = written.get(path)
                if file and file.blob != await name_of_blob(source, algorithm):
                    record = await _as_converted(repository, record, source, file.blob)
            records.append(record)
    return records


async def _as_converted(
    repository: Repository, record: Tracked, source: Source, blob: str
) -> Tracked:
    """The record of a document for which git was given other bytes than the base has. Git may have
    taken out its CRs, which is no edit. Or the text was redacted after git got it."""

    async def given(**options: str) -> InMemory:
        return InMemory(await trio.to_thread.run_sync(partial(repository.read, blob, **options)))

    marks = await _marks_in(source)
    if marks and marks > await _marks_in(await given(checked_out_at=record.path)):
        return record._replace(is_redacted=True)
    size = await trio.to_thread.run_sync(repository.size, blob)
    if size < source.size <= 2 * size:
        theirs = await given()
        if theirs.data == (await source.read(0, source.size)).replace(b"\r\n", b"\n"):
            return record._replace(content=await hash_of(theirs))
    return record


async def _marks_in(source: Source) -> int:
    return sum([text.count(MARK) async for text in text_blocks(source, "\n")])
