"""Keeps from a sync the files that look like people's work, but are an export's leftovers."""

import itertools
from collections.abc import Collection, Mapping

import trio

from kbfs.model.tracked import Tracked
from kbfs.store.reader import Reader
from kbfs.sync.folder import Folder
from kbfs.sync.listing import Missing, Skip
from kbfs.sync.to_git import landing
from kbfs.sync.to_git.repository import Repository
from kbfs.sync.tracking import lineage


async def leave_out_unfinished(repository: Repository, folder: Folder) -> None:
    """Leaves out what an export has not finished writing. Such a file may be missing or short."""
    for path in await trio.to_thread.run_sync(landing.under_way, repository):
        folder.listing.skip(path, Missing("an export has not finished writing it; export again"))
        folder.present.pop(path, None)


async def leave_out_purged(
    reader: Reader, repository: Repository, folder: Folder, tracked: Mapping[str, Tracked]
) -> None:
    """Leaves out what was exported, and then purged before any sync saw it. The store has no digest
    of that. It is known by an export having written a file that the base no longer accounts for."""
    new = {path for path, now in folder.present.items() if now.content and path not in tracked}
    if not new or not repository.marks:
        return
    runs = await reader.database.runs(base=reader.base.name)
    purges = [r.bases[reader.base.name] for r in runs if (r.mode, r.label) == ("command", "purge")]
    if not purges:
        return
    exported = await trio.to_thread.run_sync(_exported, repository, new, max(purges))
    stored = await reader.tree(reader.base.root.id) if exported else {}
    purged = set()
    for path in exported:
        if path not in stored or stored[path].hash != folder.present[path].content:
            # The folders above it may have been purged with it.
            above = (each for each in lineage(path) if each not in stored and each not in tracked)
            purged.add(min(above, key=len, default=path))
    for path in sorted(purged):
        folder.listing.skip(path, Skip("it was purged in the base; delete it, or add --overwrite"))
    for path in [path for path in folder.present if not purged.isdisjoint(lineage(path))]:
        del folder.present[path]


def _exported(repository: Repository, paths: Collection[str], upto: int) -> set[str]:
    """Those that an export up to that revision has written, and that nobody has made anew."""

    def is_still_export_s(path: str) -> bool:
        since_made = itertools.takewhile(lambda each: each.file, repository.past.get(path, ()))
        return any(each.is_export for each in since_made)

    commits = [commit for commit, mark in repository.marks.items() if mark.revision <= upto]
    written = {path for _, path, file in repository.changes(commits) if file and path in paths}
    return {*filter(is_still_export_s, written)}
