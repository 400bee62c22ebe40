"""Applies to a base what has changed in a folder since the last sync.

1. `folder` lists and hashes the files, and `tracking` compares them with the last sync's record.
   That first takes in what `export --git` has written since (`to_git/adopting.py`).
2. `places` plans the moves, the new folders and the deletions. The first two are committed.
3. `texts` plans the new and edited files, which are committed in batches.
4. The deletions are committed or held. If their names are needed, they go with step 2 instead.

Each commit also updates the record. So after a race or a crash, another attempt does what is left.
"""

import contextlib
import sys
from collections.abc import Mapping
from functools import partial

from kbfs import checks
from kbfs.admin import bases
from kbfs.model.tracked import Tracked
from kbfs.run.command import command
from kbfs.store.calls import Database
from kbfs.store.planning import retry_on_race
from kbfs.store.reader import Reader
from kbfs.store.source import batches
from kbfs.sync.commits import Synced, SyncedChange
from kbfs.sync.folder import Folder, choose_forms, leave_out_erased, listed_source, read_source
from kbfs.sync.listing import Progress, asking_git
from kbfs.sync.places import plan_places
from kbfs.sync.scratch import scratch_in
from kbfs.sync.texts import Texts
from kbfs.sync.to_git.adopting import adopt, repository_of
from kbfs.sync.to_git.withholding import leave_out_purged, leave_out_unfinished
from kbfs.sync.tracking import compare, offered_again


async def sync_folder(
    database: Database,
    base: str,
    folder: checks.Folder,
    *,
    dry_run: bool = False,
    overwrite: bool = False,
    git: bool = True,
    progress: Progress = lambda done, total: None,
    indexing: Progress | None = None,
) -> Synced:
    """Applies what has changed in a folder since the last sync: edits, new files, moves and
    deletions. What has changed on both sides becomes a conflict, or with `overwrite` gets the
    folder's text."""
    base, root = checks.text(base, "base"), checks.folder(folder)
    exists = base in [info.name for info in await database.bases()]
    before = await Reader.open(database, base) if exists else None
    tracked = await before.tracked() if before else {}
    repository = await repository_of(root, before.base.root.id) if before and git else None
    with asking_git(root):
        adoption = await adopt(before, repository, tracked) if before and repository else None
    synced = {path: was.kind for path, was in tracked.items() if not was.is_gone}
    is_scratch, problem = await scratch_in(root, before, synced)
    async with contextlib.AsyncExitStack() as stack:
        listing = await stack.enter_async_context(
            listed_source(root, tracked, git=git, is_scratch=is_scratch)
        )
        result = Synced(base, dry_run, skipped=listing.skipped, ignored=listing.ignored)
        result.scratch, result.notices = listing.scratch, [problem] if problem else []
        if not exists and dry_run:
            present = (await read_source(root, listing, sys.maxsize, progress)).present
            files = (path for path, now in present.items() if now.kind != "folder")
            result.changes += [SyncedChange("create", path) for path in files]
            return result
        if not exists:
            await bases.create_base(database, base, exist_ok=True)
        reader = await Reader.open(database, base)
        if listing.other_forms or listing.lacking_filters:
            stored = await reader.tree(reader.base.root.id)
            await choose_forms(root, listing, reader.base.max_size, stored, tracked)
        source = await read_source(root, listing, reader.base.max_size, progress)
        if overwrite:
            tracked = offered_again(tracked, source.present, await reader.refused_in_sync())
        else:
            leave_out_erased(source, tracked)
        if repository:
            with asking_git(root):
                await leave_out_unfinished(repository, source)
                if not overwrite:
                    await leave_out_purged(reader, repository, source, tracked)
        changed, gone = compare(tracked, source.present, listing.skipped)
        if not listing.is_whole and gone and not changed:
            await plan_places(reader, source, tracked, overwrite=False)  # to report what stays
        has_work = changed or (gone and listing.is_whole)
        if not (has_work or adoption):
            return result
        if not dry_run:
            # The store knows a sync by this label.
            reader = await stack.enter_async_context(
                command(database, base, "import --sync", indexing)
            )
            result.run = reader.run if has_work else None
        if adoption:
            await adoption.make(reader, result)
        if has_work:
            attempt = partial(_attempt, reader, source, tracked, result, overwrite=overwrite)
            await retry_on_race(attempt)
    return result


async def _attempt(
    reader: Reader,
    folder: Folder,
    at_start: Mapping[str, Tracked],
    result: Synced,
    *,
    overwrite: bool,
) -> None:
    places = await plan_places(reader, folder, at_start, overwrite=overwrite)
    await places.first.make(reader, result)
    texts = Texts(reader, folder, places, overwrite=overwrite)
    for batch in batches(places.documents, lambda path: folder.found[path].size):
        await (await texts.plan(batch)).make(reader, result)
    for commit in places.last:
        await commit.make(reader, result)
