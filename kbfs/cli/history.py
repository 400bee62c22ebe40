"""Commands that read the past."""

import re
import sys
from collections import Counter

import click

import kbfs
from kbfs.cli import output
from kbfs.cli.common import NUMBER, REF, REVISION, at_option, in_store, with_store
from kbfs.model import phrases, wording
from kbfs.model.names import Ref


@click.group(invoke_without_command=True)
@click.option("--base", metavar="B", help="Only on this base.")
@click.option("--agent", metavar="A", help="Only of this agent or user.")
@click.option("--last", type=NUMBER, metavar="N", help="Only the newest N.")
@click.pass_context
def runs(context: click.Context, base: str | None, agent: str | None, last: int | None) -> None:
    """List the runs, oldest first. A command that changes a base is one too."""

    async def list_them(store: "kbfs.AsyncStore") -> None:
        found = await store.runs(base=base, agent=agent, last=last)
        headers = ("ID", "AGENT", "STATE", "STARTED", "BASES", "LABEL")
        rows = (
            (r.id, r.agent, r.state, output.when(r.started_at), ", ".join(r.bases), r.label)
            for r in found
        )
        output.listing(found, headers, rows, "No runs.")

    if context.invoked_subcommand is None:
        in_store(list_them)


@runs.command("show")
@click.argument("run_id", metavar="RUN")
@with_store
async def runs_show(store: "kbfs.AsyncStore", run_id: str) -> None:
    """Show all that a run wrote, moved, deleted or had refused, and what undo made of it."""
    run, changes, conflicts, holds, pruned = await store.run_details(run_id)
    undo = await store.undo_record(run_id)
    if output.wants_json():
        output.emit(
            run.as_json()
            | {"changes": [each._asdict() for each in changes], "pruned": pruned}
            | {"conflicts": [each.as_json() for each in conflicts]}
            | {"holds": [each.as_json() for each in holds]}
            | {"undo": [*map(output.fields, undo)]}
        )
        return
    output.say(f"Run {run.id} of {run.agent}" + (f": {run.label}" if run.label else ""))
    end = f"{run.state} {output.when(run.ended_at)}" if run.ended_at else "still running"
    output.say(f"Started {output.when(run.started_at)}, {end}.")
    if pruned:
        output.note("Some of what it did may be missing, as `kbfs gc` has pruned that time.")
    rows: list[tuple[object, ...]] = [
        (c.action, _sizes(c), _named(c, f"{c.base}/")) for c in changes
    ]
    headers: tuple[str, ...] = ("ACTION", "BYTES", "PATH")
    if undo:
        states = {(each.base, each.id): each.state for each in undo}
        headers = ("UNDO", *headers)
        rows = [(states.get((c.base, c.id)), *row) for c, row in zip(changes, rows, strict=True)]
    output.table(headers, rows, "It changed nothing.")
    if undo:
        output.say(wording.undo_notice(Counter(each.state for each in undo)))
    for each in undo:
        if each.reason:
            output.say(
                f"Undo {each.undo} of {each.author} left {each.base}/{each.path}: {each.reason}."
            )
    for conflict in conflicts:
        output.say(f"Conflict {conflict.id} ({conflict.state}): {wording.what_happened(conflict)}")
    for hold in holds:
        output.say(wording.hold_notice(hold))


def _sizes(change: "kbfs.Change") -> str | None:
    if change.kind == "folder":
        return None
    old, new = change.old_size, change.size
    return f"{old:,} -> {new:,}" if change.action == "write" else f"{new:,}"


def _named(change: "kbfs.Change | kbfs.Event", prefix: str = "") -> str:
    slash = "/" if change.kind == "folder" and change.path else ""
    was = f" (was {change.old_path}{slash})" if change.old_path else ""
    return f"{prefix}{change.id if change.path is None else change.path}{slash}{was}"


@click.command()
@click.argument("ref", metavar="REF|BASE", type=REF)
@click.option("--since", type=REVISION, metavar="REVISION", help="Only what came after it.")
@click.option("--follow", is_flag=True, help="Keep printing changes as they come.")
@click.option("--jsonl", is_flag=True, help="Print a line of JSON for each change.")
@with_store
async def log(
    store: "kbfs.AsyncStore", ref: Ref, since: int | None, follow: bool, jsonl: bool
) -> None:
    """List a document's versions, or a base's changes. Oldest first."""
    if ref.names:
        if since is not None or follow or jsonl:
            raise click.UsageError("--since, --follow and --jsonl are for a whole base.")
        versions = await store.versions(str(ref))
        headers = ("VERSION", "SIZE", "AT", "RUN", "AUTHOR", "PATH")
        rows = ((v.version, v.size, output.when(v.at), v.run, v.author, v.path) for v in versions)
        output.listing(versions, headers, rows, "")
        return
    as_lines, collected = jsonl or (follow and output.wants_json()), []
    async for entry in await store.feed(ref.base, since=since, follow=follow):
        if as_lines:
            output.emit(output.fields(entry))
        elif output.wants_json():
            collected.append(output.fields(entry))
        else:
            fields = (entry.revision, output.when(entry.at), entry.run, entry.author, entry.action)
            output.say("  ".join(map(str, (*fields, _named(entry)))))
            sys.stdout.flush()
    if output.wants_json() and not as_lines:
        output.emit(collected)


@click.command()
@click.argument("ref", metavar="REF[@VERSION]", type=REF)
@click.option("--version", type=NUMBER, metavar="N", help="An earlier version, like REF@N.")
@with_store
async def blame(store: "kbfs.AsyncStore", ref: Ref, version: int | None) -> None:
    """Show who wrote each line of a document, in which run, and who approved it."""
    try:
        lines = await store.blame(str(ref), version=version)
    except kbfs.Unknown:
        # A name may itself end so, and then that document is meant.
        numbered = re.fullmatch(r"(.*[^/])@([0-9]{1,9})", str(ref), re.DOTALL)
        if not numbered or version is not None:
            raise
        lines = await store.blame(numbered[1], version=int(numbered[2]))
    if any(each.author is None for each in lines):
        output.note("The history no longer tells who wrote some lines, as after `kbfs gc`.")
    if output.wants_json():
        output.emit([*map(output.fields, lines)])
        return
    # A table would fold each line of text, and pad it to the longest.
    rows: list[tuple[str, ...]] = [("LINE", "VERSION", "RUN", "AT", "AUTHOR", "APPROVER")]
    for line, _, number, run, author, at, approver in lines:
        cells = number or "?", run or "?", output.when(at) if at else "?", author or "?"
        rows.append(tuple(map(str, (line, *cells, approver or "-"))))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, text in zip(rows, ["TEXT", *(each.text for each in lines)], strict=True):
        credit = "  ".join(map(str.ljust, row, widths))
        print(phrases.printable(f"{credit}  {text}", keep="\t"))


@click.command()
@click.argument("what", metavar="REF|RUN")
@click.argument("old", type=NUMBER, required=False)
@click.argument("new", type=NUMBER, required=False)
@click.option("--base", metavar="B", help="Of a run, only this base.")
@at_option("What has changed in a base, a folder or a document since then.")
@at_option("With --at: until then, and not until now.", "--to")
@with_store
async def diff(
    store: "kbfs.AsyncStore",
    what: str,
    old: int | None,
    new: int | None,
    base: str | None,
    at: str | None,
    to: str | None,
) -> None:
    """Compare two versions of a document, or show a run or a span of time as a patch.

    NEW is by default the newest version, and OLD the one before it. A patch is for `patch -p1`.
    """
    if (base if "/" in what else old) is not None:
        raise click.UsageError("Versions go with a document, and --base with a run.")
    if (old is not None or base is not None) if at else to:
        raise click.UsageError("--to goes with --at, and that with no versions and no --base.")
    if at:
        text = await store.diff_since(str(REF(what)), at, to)
    elif "/" in what:
        text = await store.diff(str(REF(what)), old, new)
    else:
        text = await store.diff_run(what, base=base)
    if output.wants_json():
        output.emit({"diff": phrases.for_json(text)})
    else:
        output.exactly(text.encode(errors="surrogateescape"))


@click.command()
@click.argument("ref", metavar="BASE[/FOLDER]", type=REF)
@with_store
async def trash(store: "kbfs.AsyncStore", ref: Ref) -> None:
    """List the deleted documents, which `kbfs restore` can bring back."""
    found = await store.trash(str(ref))
    headers = ("DELETED", "BY", "RUN", "SIZE", "ID", "PATH")
    rows = ((t.at and output.when(t.at), t.author, t.run, t.size, t.id, t.path) for t in found)
    output.listing(found, headers, rows, "The trash is empty.")
