"""Commands for what waits for a person: conflicts and holds."""

from typing import TYPE_CHECKING

import click

from kbfs.cli import output
from kbfs.cli.common import NUMBER, in_store, shared_options, wants_json, with_store
from kbfs.core import wording
from kbfs.core.errors import Clash, Unknown
from kbfs.core.wording import count

if TYPE_CHECKING:
    from kbfs.api.decisions import Keep
    from kbfs.api.store import AsyncStore

_ID = click.argument("number", metavar="ID", type=click.IntRange(0, 2**63 - 1))


@click.group(invoke_without_command=True)
@click.option("--base", metavar="B", help="Only in this base.")
@click.option("--run", metavar="R", help="Only of this run.")
@click.option("--all", "closed_too", is_flag=True, help="Closed ones too.")
@shared_options
@click.pass_context
def conflicts(context: click.Context, base: str | None, run: str | None, closed_too: bool) -> None:
    """List the changes that were refused."""

    async def list_them(store: "AsyncStore") -> None:
        found = await store.conflicts(base=base, run=run, closed_too=closed_too)
        if wants_json():
            output.emit([each.as_json() for each in found])
        else:
            output.table(
                ("ID", "KIND", "STATE", "AGENT", "WINNER", "AT", "DOCUMENT"),
                (
                    (c.id, c.kind, c.state, c.agent, c.winner, output.when(c.at), c.ref)
                    for c in found
                ),
                f"There are no {'' if closed_too else 'open '}conflicts.",
            )

    if context.invoked_subcommand is None:
        in_store(list_them)


@conflicts.command("show")
@_ID
@click.option("--refused", is_flag=True, help="Print the refused bytes alone.")
@shared_options
@with_store
async def conflicts_show(store: "AsyncStore", number: int, refused: bool) -> None:
    """Show who won, and what each side changed."""
    conflict = await store.conflict(number)
    if conflict.partial:
        output.note("The refused bytes may be cut short.")
    if refused:
        if conflict.refused is None:
            raise Unknown(f"Conflict {number} is a {conflict.kind} with no bytes; drop --refused.")
        await output.document(await store.conflict_stream(number), as_json=wants_json())
        return
    diffs = await store.conflict_diffs(number)
    if wants_json():
        texts = {name: output.as_unicode(text) for name, text in diffs._asdict().items()}
        output.emit(conflict.as_json() | texts)
        return
    output.say(
        f"Conflict {number}, {conflict.kind}, {conflict.state}, at {output.when(conflict.at)}"
    )
    output.say(wording.what_happened(conflict))
    basis = f"version {conflict.basis_version}" if conflict.basis_version else "no version"
    output.say(f"Refused: {conflict.agent} in run {conflict.run}, working from {basis}.")
    if conflict.winner:
        stored = f", with version {conflict.stored_version}" if conflict.stored_version else ""
        output.say(f"Winner: {conflict.winner} in run {conflict.winner_run}{stored}.")
    for title, text in (
        ("What the winner changed", diffs.stored_diff),
        ("What the refused write changed", diffs.refused_diff),
        ("What keeping the refused bytes would change", diffs.diff),
    ):
        if text:
            output.say_lines(f"\n{title}:\n{text}")
    if conflict.is_open:
        output.say_lines(f"\nClose it with `kbfs conflicts resolve {number} --keep SIDE`.\n")


@conflicts.command()
@_ID
@click.option(
    "--keep", type=click.Choice(["stored", "refused", "merged"]), required=True, help="Which text."
)
@click.option("--expect", type=NUMBER, metavar="N", help="The version, if it has changed since.")
@click.option("--force", is_flag=True, help="Use refused bytes that may be cut short.")
@shared_options
@with_store
async def resolve(
    store: "AsyncStore", number: int, keep: "Keep", expect: int | None, force: bool
) -> None:
    """Close a conflict with the stored text, the refused change, or their merge.

    If the merge is not clean, it changes nothing, prints the text with markers, and exits 3.
    """
    try:
        done = await store.resolve(number, keep, expect=expect, force=force)
    except Clash as clash:
        if wants_json():
            text = clash.text.decode(errors="backslashreplace")
            output.emit({"conflict": number, "kept": None, "version": clash.version, "text": text})
        else:
            output.exactly(clash.text)
        raise
    now = f" The document is at version {done.version}." if done.version else ""
    output.result(wants_json(), done._asdict(), f"Resolved conflict {number} as {keep}.{now}")


@click.group(invoke_without_command=True)
@click.option("--base", metavar="B", help="Only in this base.")
@click.option("--all", "closed_too", is_flag=True, help="Closed ones too.")
@shared_options
@click.pass_context
def holds(context: click.Context, base: str | None, closed_too: bool) -> None:
    """List the deletions that wait for a decision."""

    async def list_them(store: "AsyncStore") -> None:
        found = await store.holds(base=base, closed_too=closed_too)
        if wants_json():
            output.emit([each.as_json() for each in found])
        else:
            output.table(
                ("ID", "REASON", "STATE", "DELETIONS", "AGENT", "RUN", "BASE"),
                ((h.id, h.reason, h.state, h.deletions, h.agent, h.run, h.base) for h in found),
                f"There are no {'' if closed_too else 'open '}holds.",
            )

    if context.invoked_subcommand is None:
        in_store(list_them)


@holds.command("show")
@_ID
@shared_options
@with_store
async def holds_show(store: "AsyncStore", number: int) -> None:
    """Show what confirming a hold would do."""
    hold, entries = await store.hold(number), await store.hold_entries(number)
    if wants_json():
        journal = [
            {k: v for k, v in entry._asdict().items() if k != "base" and v is not None}
            for entry in entries
        ]
        output.emit(hold.as_json() | {"journal": journal})
        return
    output.say(wording.describe_hold(hold))
    for _, action, kind, path, target in entries:
        slash = "/" if kind == "folder" else ""
        output.say(f"  {action} {path}{slash}" + (f" to {target}{slash}" if target else ""))
    output.say(wording.how_to_decide(hold))


@holds.command()
@_ID
@shared_options
@with_store
async def confirm(store: "AsyncStore", number: int) -> None:
    """Apply a hold. A document that was changed since stays, as a conflict."""
    done = await store.confirm_hold(number)
    text = f"Deleted {count(done.deleted, 'document')} and renamed {done.renamed:,}."
    if done.conflicts:
        text += f" Left {len(done.conflicts):,} that changed meanwhile; see `kbfs conflicts`."
    text += f" To take this back: `kbfs undo {done.run}`."
    output.result(wants_json(), done._asdict() | {"conflicts": len(done.conflicts)}, text)
    if done.conflicts:
        raise click.exceptions.Exit(3)


@holds.command()
@_ID
@shared_options
@with_store
async def dismiss(store: "AsyncStore", number: int) -> None:
    """Drop a hold, and keep the documents as they are."""
    hold = await store.dismiss_hold(number)
    output.result(wants_json(), hold.as_json(), f"Dismissed hold {number}; nothing was changed.")


COMMANDS = (conflicts, holds)
