"""Commits to git what has changed in a base since the last export."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import trio

from kbfs import checks
from kbfs.model.errors import KbfsError
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.sync.checkout.files import Checkout
from kbfs.sync.checkout.git import Git, GitFailed
from kbfs.sync.listing import Progress
from kbfs.sync.to_git import landing
from kbfs.sync.to_git.applying import Tree
from kbfs.sync.to_git.blobs import Blobs
from kbfs.sync.to_git.catching_up import LastSync
from kbfs.sync.to_git.committing import Committing
from kbfs.sync.to_git.replay import git_s_own
from kbfs.sync.to_git.repository import Repository
from kbfs.sync.to_git.stream import Stream


@dataclass(frozen=True)
class Committed:
    """What an export to git committed, and what it left out."""

    base: str
    revision: int  # of the base, up to which it went
    commits: int
    head: str | None  # the commit that is checked out now
    documents: int  # the files that the commits change
    skipped: dict[str, str]  # path -> why
    ignored: list[str]  # a stored .git, which git cannot have


async def export_to_git(
    database: Database,
    base: str,
    folder: checks.Folder,
    *,
    progress: Progress = lambda done, total: None,
) -> Committed:
    """Commits what has changed in a base since the last export to that folder, in order and under
    each change's author. A folder that is in no checkout becomes a repository."""
    base, folder = checks.text(base, "base"), checks.folder(folder)
    reader = await Reader.open(database, base)
    try:
        repository = await trio.to_thread.run_sync(_open, folder, reader.base.root.id)
        with landing.locked(repository):
            await trio.to_thread.run_sync(_prepare, repository)
            return await _export(reader, repository, progress)
    except GitFailed as error:
        raise KbfsError(f"The export to {folder} has stopped, as {error}; mend that.") from None
    except OSError as error:
        raise KbfsError(f"{folder} cannot be written ({error.strerror}); mend that.") from None


def _open(folder: Path, root: str) -> Repository:
    folder.mkdir(parents=True, exist_ok=True)
    if Checkout.around(folder) is None:
        Git(folder).ask("init", "--quiet")
    return Repository(folder, root)


def _prepare(repository: Repository) -> None:
    landing.prepare(repository)
    if not repository.marks and repository.own_file("shallow").exists():
        raise KbfsError(
            "The clone is shallow, and so may lack the last export; run `git fetch --unshallow`."
        )


async def _export(reader: Reader, repository: Repository, progress: Progress) -> Committed:
    # The sync is read first, so that it knows of nothing that is newer than the revision.
    exported = repository.mark.revision if repository.mark else 0
    is_current = exported <= await reader.database.synced_export(reader.base.id)
    sync = LastSync(await reader.tracked(), await reader.refused_in_sync(), is_current)
    if exported > (upto := await reader.revision()):
        raise KbfsError(
            f"Git has revision {exported} of {reader.base.name}, whose newest is {upto}, so the "
            "store was restored from a backup; export to a branch from before that, or to a new "
            "folder."
        )
    tree = Tree(await trio.to_thread.run_sync(repository.files))
    with tempfile.TemporaryFile() as spool:
        known = (file.blob for file in tree.files.values())
        blobs = await trio.to_thread.run_sync(Blobs, repository, Contents(reader), spool, known)
        stream = await trio.to_thread.run_sync(Stream, repository, spool)
        committing = Committing(reader, repository, tree, blobs, stream)
        await committing.run(sync, upto, progress)
        skipped = await trio.to_thread.run_sync(committing.left, sync)
        if stream.commits:
            await trio.to_thread.run_sync(lambda: landing.land(repository, stream.finish()))
    files = committing.replay.files.values()
    skipped |= {each.path: why for each in files if (why := blobs.why_refused(each))}
    ignored = sorted({*filter(None, map(git_s_own, files))})
    done = stream.commits, repository.head, len(stream.paths)
    return Committed(reader.base.name, upto, *done, dict(sorted(skipped.items())), ignored)
