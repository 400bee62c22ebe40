"""Commands that read and change documents: at once, or inside a run as that run."""

import dataclasses
import functools
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

import click

from kbfs.cli import output, upkeep
from kbfs.cli.common import (
    FOLDER,
    NUMBER,
    REF,
    at_option,
    needs_yes,
    with_documents,
    with_store,
)
from kbfs.model.names import Ref, is_within
from kbfs.model.phrases import count, printable

if TYPE_CHECKING:
    from kbfs import Committed, Exported, Imported, Synced
    from kbfs.api.in_run import RunDocuments
    from kbfs.api.store import AsyncStore

    Documents = AsyncStore | RunDocuments

_SYNCED: dict[Any, str] = {
    "create": "created",
    "write": "replaced",
    "move": "moved",
    "delete": "deleted",
    "conflict": "refused",
    "hold": "held",
}


def _tell_of_skipped(skipped: dict[str, str]) -> list[dict[str, str]]:
    """Names each file that was left out, and gives the same for JSON."""
    for path, why in skipped.items():
        output.note(f"Left out {path}: {why}.")
    return [{"path": path, "reason": why} for path, why in skipped.items()]


def finish_transfer(done: "Imported | Exported | Committed", summary: str) -> None:
    if skipped := _tell_of_skipped(done.skipped):
        summary += f", {len(skipped):,} left out"
    output.result(dataclasses.asdict(done) | {"skipped": skipped}, f"{summary}.")
    if skipped:
        raise click.exceptions.Exit(3)


def _tell_of_ignored(done: "Imported | Synced") -> None:
    for paths, why in (
        (done.ignored, "git's own files, and what it ignores, are not imported"),
        (done.scratch, "scratch is not imported; a line `!NAME` in .kbfsignore takes a name back"),
    ):
        if paths:
            output.note(f"Skipped {output.first_few(paths)}: {why}.")
    for notice in done.notices:
        output.note(notice)


def _tell_of_sync(done: "Synced") -> None:
    if done.dry_run or done.changes or done.scratch or done.notices:
        _tell_of_ignored(done)
    counts = Counter(change.action for change in done.changes)
    totals = {name: counts[action] for action, name in _SYNCED.items()}
    skipped = _tell_of_skipped(done.skipped)
    if output.wants_json():
        changes = [change._asdict() for change in done.changes]
        output.emit(vars(done) | totals | {"changes": changes, "skipped": skipped})
    else:
        for action, path, old_path in done.changes:
            if done.dry_run or action in ("conflict", "hold"):
                output.say(f"{action} {f'{old_path} to ' if old_path else ''}{path}")
        summary = ", ".join(f"{number:,} {name}" for name, number in totals.items())
        output.say(f"{done.base}: {summary}{' (a dry run)' * done.dry_run}.")
        if counts["hold"]:
            output.say("Too much has gone from the folder, so nothing was deleted.")
        for action, command in (("conflict", "conflicts"), ("hold", "holds")):
            if counts[action] and not done.dry_run:
                output.say(f"Decide with `kbfs {command}`.")
        if done.run and counts.keys() - {"conflict", "hold"}:
            output.say(f"To take this back: `kbfs undo {done.run}`.")
    if skipped or counts["conflict"] or counts["hold"]:
        raise click.exceptions.Exit(3)


@click.command("import")
@click.argument("base")
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--overwrite", is_flag=True, help="Replace documents that differ, as new versions.")
@click.option("--sync", is_flag=True, help="Apply what has changed in DIR since the last sync.")
@click.option("--dry-run", is_flag=True, help="With --sync: only list what it would do.")
@click.option("--no-git", is_flag=True, help="Ask git nothing, though DIR is in a checkout.")
@with_store
async def import_(
    store: "AsyncStore",
    base: str,
    folder: Path,
    overwrite: bool,
    sync: bool,
    dry_run: bool,
    no_git: bool,
) -> None:
    """Load a folder into a base, creating the base if needed.

    In a git checkout, it takes what git tracks or would add. It deletes nothing without --sync.
    That also moves and deletes, and leaves alone what has changed only in the base.

    Exits 3 if it left any file out, and names each; or if a sync leaves a conflict or a hold.
    """
    if dry_run and not sync:
        raise click.UsageError("--dry-run goes with --sync.")
    with output.stages() as progress:
        options: dict[str, Any] = {
            "overwrite": overwrite,
            "git": not no_git,
            "progress": functools.partial(progress, "Reading" if sync else "Importing"),
            "indexing": functools.partial(progress, "Indexing"),
        }
        if sync:
            synced = await store.sync_folder(base, folder, dry_run=dry_run, **options)
        else:
            done = await store.import_folder(base, folder, **options)
        if not dry_run:
            await upkeep.after_an_import(store, base, progress)
    if sync:
        _tell_of_sync(synced)
        return
    _tell_of_ignored(done)
    summary = (
        f"{base}: {done.created:,} new, {done.replaced:,} replaced, {done.unchanged:,} unchanged"
    )
    finish_transfer(done, summary)


@click.command()
@click.argument("base")
@click.argument("folder", metavar="DIR", type=FOLDER)
@at_option("As it stood then.")
@click.option("--git", is_flag=True, help="Commit what has changed since the last such export.")
@with_store
async def export(store: "AsyncStore", base: str, folder: Path, at: str | None, git: bool) -> None:
    """Write a base to a new or empty folder, byte for byte.

    With --git, DIR is any folder of a checkout, or becomes a repository. Each change is committed
    in order, under its author. Uncommitted work and others' commits stay.

    Exits 3 if it left any document out, and names each.
    """
    if git:
        if at is not None:
            raise click.UsageError("--git exports up to the present, so it takes no --at.")
        await _export_to_git(store, base, folder)
        return
    with output.progress("Exporting") as progress:
        done = await store.export_folder(base, folder, at=at, progress=progress)
    finish_transfer(done, f"Wrote {count(done.documents, 'document')} to {folder}")


async def _export_to_git(store: "AsyncStore", base: str, folder: Path) -> None:
    with output.progress("Exporting") as progress:
        done = await store.export_to_git(base, folder, progress=progress)
    if done.ignored:
        output.note(f"Skipped {output.first_few(done.ignored)}: git keeps that name for itself.")
    summary = f"Made {count(done.commits, 'commit')} to {count(done.documents, 'file')} in {folder}"
    finish_transfer(done, summary if done.commits else f"Nothing to commit in {folder}")


@click.command()
@click.argument("ref", metavar="BASE[/FOLDER]", type=REF)
@with_documents
async def ls(store: "Documents", ref: Ref) -> None:
    """List every document below a base or folder."""
    found = await store.documents(str(ref))
    headers = ("VERSION", "SIZE", "PATH")
    rows = ((each.version, each.size, each.path) for each in found)
    output.listing(found, headers, rows, f"{ref} has no documents.")


@click.command()
@click.argument("ref", type=REF)
@click.option("--version", type=NUMBER, metavar="N", help="An earlier version.")
@click.option("--text", is_flag=True, help="The text of a PDF, an Office file or HTML.")
@with_documents
async def cat(store: "Documents", ref: Ref, version: int | None, text: bool) -> None:
    """Print a document's exact bytes, or with --text what a search sees of it."""
    if not text:
        await output.document(await store.stream(str(ref), version=version))
        return
    found = await store.text(str(ref), version=version)
    if output.wants_json():
        output.emit(found._asdict() | {"parts": [part._asdict() for part in found.parts]})
    else:
        shown = printable(found.text, keep="\t\n") if sys.stdout.isatty() else found.text
        sys.stdout.buffer.write(shown.encode())


@click.command()
@click.argument("ref", type=REF)
@click.option("--expect", type=NUMBER, metavar="N", help="The version that you edited; 0 for none.")
@click.option("--force", is_flag=True, help="Replace whichever version is stored.")
@click.option("--id", "node_id", type=click.UUID, help="Refuse if another document has the name.")
@with_documents
async def put(
    store: "Documents", ref: Ref, expect: int | None, force: bool, node_id: UUID | None
) -> None:
    """Store stdin as a document. Replacing one needs --expect or --force."""
    if force and expect is not None:
        raise click.UsageError("Give --expect or --force, not both.")
    wanted = str(node_id) if node_id else None
    node = await store.write(ref.as_given, sys.stdin.buffer, expect=expect, force=force, id=wanted)
    text = f"{ref} is at version {node.version}."
    output.result({"id": node.id, "version": node.version}, text)


@click.command()
@click.argument("ref", type=REF)
@click.option("-r", "--recursive", is_flag=True, help="Delete a folder with all that is in it.")
@with_documents
async def rm(store: "Documents", ref: Ref, recursive: bool) -> None:
    """Delete a document or folder at once. Its history is kept."""
    deleted = await store.remove(ref.as_given, recursive=recursive)
    output.result({"deleted": deleted}, f"Deleted {count(deleted, 'document')}.")
    if recursive or not deleted:  # or else it was a document, and no scope
        await _note_lost_scopes(store, ref)


@click.command()
@click.argument("ref", metavar="REF", type=REF)
@click.argument("new", metavar="REF", type=REF)
@click.option("--force", is_flag=True, help="Replace a document at the target.")
@with_documents
async def mv(store: "Documents", ref: Ref, new: Ref, force: bool) -> None:
    """Move a document or folder at once, within its base."""
    moved = await store.move(ref.as_given, new.as_given, force=force)
    text = f"Moved {ref} to {new.base}/{moved.path}."
    output.result({"id": moved.id, "path": moved.path}, text)


@click.command()
@click.argument("base")
@needs_yes("deletes every document of the base")
@with_documents
async def empty(store: "Documents", base: str) -> None:
    """Delete every document of a base, keeping their history, and close its holds."""
    deleted = await store.empty(base)
    text = f"Deleted {count(deleted, 'document')} from {base}."
    output.result({"base": base, "deleted": deleted}, text)
    await _note_lost_scopes(store, Ref(base, ()))


async def _note_lost_scopes(store: "Documents", gone: Ref) -> None:
    """A scope is a folder and not its name, which whoever deletes the folder may not expect."""
    if not hasattr(store, "links"):  # inside a run, which sees no other agent's links
        return
    for link in await store.links():
        lost = [f"{link.base}/{path}" for path in link.deleted if is_within(path, gone.path)]
        if lost and link.base == gone.base and not link.read_only:
            output.note(
                f"{link.agent} can no longer write in {', '.join(lost)}, even if that is made "
                "anew. Restore it, or name the new folder in `kbfs link --write`."
            )
