"""The command that takes a term out of a base for good."""

import sys
from collections.abc import Sequence

import click

import kbfs
from kbfs.cli import output
from kbfs.cli.bases import FINDING_HEADERS, finding_row, note_live_runs
from kbfs.cli.common import as_unicode, with_store
from kbfs.model.phrases import count
from kbfs.text.encoding import decode


def _from_stdin() -> list[str]:
    if sys.stdin.isatty():
        return [click.prompt("Term", err=True)]
    return [*filter(None, map(str.strip, decode(sys.stdin.buffer.read()).splitlines()))]


@click.command()
@click.argument("base")
@click.option(
    "--term",
    "terms",
    metavar="TEXT",
    multiple=True,
    required=True,
    help="Repeatable. With -, each line of stdin, which keeps it out of the shell's history.",
)
@click.option("--dry-run", is_flag=True, help="Say where it is, and change nothing.")
@click.option("--yes", is_flag=True, help="Go ahead.")
@with_store
async def redact(
    store: "kbfs.AsyncStore", base: str, terms: Sequence[str], dry_run: bool, yes: bool
) -> None:
    """Take a term out of a base and its history for good. This cannot be undone.

    It is replaced by [redacted], in texts, names, conflicts, proposals, labels and reasons. Exits 3
    if something still has it, such as a PDF, and names each.
    """
    if not (yes or dry_run):
        raise click.UsageError(
            "This rewrites the base's history for good; add --yes, or --dry-run."
        )
    terms = [as_unicode(each) for each in terms if each != "-"] + (
        _from_stdin() if "-" in terms else []
    )
    done = await store.redact(base, terms, dry_run=dry_run)
    if output.wants_json():
        lists = {key: [*map(output.fields, getattr(done, key))] for key in ("found", "left")}
        output.emit(done._asdict() | lists)
    else:
        shown = done.found if dry_run else done.left
        if shown:
            output.listing(shown, FINDING_HEADERS, map(finding_row, shown), "")
        taken = count(len({*done.found} - {*done.left}), "place")
        left = f", and {'leave' if dry_run else 'left'} it in {len(done.left):,}" * bool(done.left)
        verb = "Would take" if dry_run else "Took"
        output.say(f"{verb} it out of {taken}{left}." if done.found else "Nothing was found.")
    if done.found:
        note_live_runs(done.live_runs, "redact again when they have ended")
    if done.is_denied:
        output.note(
            "The base's deny-list still has the term, which keeps it from coming back. Agents can "
            "read that list; `kbfs base set --allow` takes it off."
        )
    if done.found and not dry_run:
        output.note("Backups, exports and other machines may still have it: change any secret.")
    if done.left:
        raise click.exceptions.Exit(3)
