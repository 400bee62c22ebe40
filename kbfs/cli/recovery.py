"""Commands that bring the past back, or take it away for good."""

import dataclasses
import uuid
from gc import disable as pause_collector

import click

import kbfs
from kbfs.cli import output
from kbfs.cli.common import NUMBER, REF, at_option, needs_yes, with_store
from kbfs.model.names import Ref
from kbfs.model.phrases import count
from kbfs.model.wording import describe_hold, hold_notice

_LISTED = 50


@click.command()
@click.argument("ref", type=REF)
@click.option("--version", type=NUMBER, metavar="N", help="Make this version the newest.")
@click.option("--expect", type=NUMBER, metavar="N", help="Refuse unless it is at this version.")
@click.option("--id", "node", type=click.UUID, help="This document of the trash; it goes to REF.")
@at_option("Make REF as it was then; what has come there since goes to the trash.")
@with_store
async def restore(
    store: "kbfs.AsyncStore",
    ref: Ref,
    version: int | None,
    expect: int | None,
    node: uuid.UUID | None,
    at: str | None,
) -> None:
    """Bring back a deleted document or folder, or an older version.

    For a folder that still exists, it brings back all that was deleted below it.
    """
    wanted = str(node) if node else None
    done = await store.restore(ref.as_given, version=version, expect=expect, id=wanted, at=at)
    for path in done.left:
        output.note(f"Left in the trash, as its name is taken: {ref.base}/{path}")
    for path in done.removed[:_LISTED]:
        output.note(f"Sent to the trash, as it was not there then: {ref.base}/{path}")
    text = f"Restored {count(len(done.restored), 'document')}."
    if done.id:
        path = done.restored[0] if done.restored else ref.path
        text = f"{ref.base}/{path} is at version {done.version}."
    if done.removed:
        text += f" {count(len(done.removed), 'later document')} went to the trash."
    if at and (done.restored or done.removed):
        text += f" To take this back: `kbfs undo {done.run}`."
    output.result(dataclasses.asdict(done), text)
    if done.left:
        raise click.exceptions.Exit(3)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--only", metavar="PATH", multiple=True, help="Only this document or folder.")
@click.option("--dry-run", is_flag=True, help="Say what it would do, and change nothing.")
@with_store
async def undo(store: "kbfs.AsyncStore", run_id: str, only: tuple[str, ...], dry_run: bool) -> None:
    """Take back what a run did, as new versions. Others' later work stays.

    --only may be repeated, and takes a moved document by either name. A later undo of the same run
    goes on with the rest, and `kbfs runs show RUN` tells how far that has come.

    Exits 3 if it had to leave any document, and names each.
    """
    pause_collector()  # it makes millions of objects, and no garbage
    done = await store.undo(run_id, only=only or None, dry_run=dry_run)
    for hold in await store.holds(run=run_id, closed_too=True):
        if hold.state == "open":
            advice = f"Undo leaves it open; `kbfs holds dismiss {hold.id}` takes it back too."
            output.note(f"{describe_hold(hold)} {advice}")
        elif hold.state == "confirmed":
            output.note(hold_notice(hold))
    if output.wants_json():
        changes, left = [*map(output.fields, done.changes)], [*map(output.fields, done.left)]
        output.emit(vars(done) | {"changes": changes, "left": left})
    else:
        shown = done.changes if dry_run else done.changes[:_LISTED]
        for change in shown:
            slash = "/" if change.kind == "folder" else ""
            output.say(f"{change.action:10}  {change.base}/{change.path}{slash}")
        if len(shown) < len(done.changes):
            output.say(f"and {len(done.changes) - len(shown):,} more")
        for each in done.left:
            output.say(f"{'left':10}  {each.base}/{each.path}: {each.reason}")
        how = f" To take this back: `kbfs undo {done.run}`." if done.run else ""
        output.say(
            f"{'Would take' if dry_run else 'Took'} back {count(len(done.changes), 'change')}, "
            f"and {'leave' if dry_run else 'left'} {len(done.left):,}.{how}"
        )
        if not done.changes and not done.left:
            output.note(f"`kbfs runs show {run_id}` tells what was taken back before.")
    if done.left:
        raise click.exceptions.Exit(3)


@click.command()
@click.option("--base", metavar="B", help="Only this base.")
@with_store
async def gc(store: "kbfs.AsyncStore", base: str | None) -> None:
    """Prune what is older than each base's retention, and free unused content.

    Set the retention with `kbfs base set --retention`; without one, everything is kept. Upkeep
    does this by itself, but waits for a week after a retention was shortened. This does not wait.
    """
    done = await store.gc(base)
    headers = ("VERSIONS", "TRASHED", "CONFLICTS", "BYTES", "BASE")
    rows = ((p.versions, p.trashed, p.conflicts, f"{p.bytes:,}", p.base) for p in done)
    output.listing(done, headers, rows, "There are no bases.")
    for each in done:
        for sentence in each.blocked:
            output.note(sentence)


@click.command()
@click.argument("ref", type=REF)
@needs_yes("erases the document or folder, its history and its conflicts for good")
@with_store
async def purge(store: "kbfs.AsyncStore", ref: Ref) -> None:
    """Erase a document or a folder for good, with its history and conflicts.

    This cannot be undone. REF may be any path that `kbfs base scan` prints, an earlier one too.
    Exits 3 if other documents or bases have some of the same content, and names them.
    """
    done = await store.purge(str(ref))
    for path in (each for each in done.paths if each != ref.path):
        output.note(f"It had moved to {ref.base}/{path}.")
    for place in (*(f"{ref.base}/{path}" for path in done.copies), *done.other_bases):
        output.note(f"Some of the same content is still in {place} or its history.")
    for number in done.other_conflicts:
        output.note(f"Conflict {number} stays: its document has left that path for another.")
    text = (
        f"Erased {count(done.versions, 'version')} and {count(done.conflicts, 'conflict')}. "
        "Backups and other machines' caches may still have it: change any secret that was in it."
    )
    output.result(done._asdict(), text)
    if done.copies or done.other_conflicts or done.other_bases:
        raise click.exceptions.Exit(3)
