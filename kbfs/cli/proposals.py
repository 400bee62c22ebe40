"""Commands for proposals."""

import dataclasses
from pathlib import Path
from typing import Any

import click

import kbfs
from kbfs.cli import output
from kbfs.cli.common import FOLDER, in_store, with_store
from kbfs.cli.documents import finish_transfer
from kbfs.model import phrases, wording
from kbfs.model.phrases import count

_ID = click.argument("number", metavar="ID", type=click.IntRange(0, 2**63 - 1))
_REASON = click.option("--reason", metavar="TEXT", help="The agent's later runs are told this.")
_FATES = {
    "merged": " (merged with what others have changed since)",
    "clash": " (CLASH with what others have changed since: it would become a conflict)",
    "dropped": " (dropped)",
    "conflict": " (did not land: it became a conflict)",
}


@click.group(invoke_without_command=True)
@click.option("--base", metavar="B", help="Only in this base.")
@click.option("--run", metavar="R", help="Only of this run.")
@click.option("--all", "closed_too", is_flag=True, help="Decided ones too.")
@click.pass_context
def proposals(context: click.Context, base: str | None, run: str | None, closed_too: bool) -> None:
    """List the changes that wait for review."""

    async def list_them(store: "kbfs.AsyncStore") -> None:
        found = await store.proposals(base=base, run=run, closed_too=closed_too)
        headers = ("ID", "STATE", "CHANGES", "AGENT", "AT", "BASE")
        if_empty = f"There are no {'' if closed_too else 'open '}proposals."
        output.listing(found, headers, map(_row, found), if_empty)

    if context.invoked_subcommand is None:
        in_store(list_them)


def _row(each: "kbfs.Proposal") -> tuple[object, ...]:
    state = each.state + ", nothing landed" * (each.state == "approved" and not each.has_landed)
    state += ", interrupted" * each.interrupted
    return each.id, state, each.changes, each.agent, output.when(each.at), each.base


@proposals.command("show")
@_ID
@with_store
async def show(store: "kbfs.AsyncStore", number: int) -> None:
    """Show what approving a proposal would change, as a diff."""
    details = await store.proposal_details(number)
    proposal = details.proposal
    if output.wants_json():
        changes = [vars(c) | {"diff": phrases.for_json(c.diff or "")} for c in details.changes]
        facts = {"would_empty": details.would_empty, "fingerprint": details.fingerprint}
        output.emit(proposal.as_json() | facts | {"documents": changes})
        return
    output.say(f"By {proposal.agent}, in run {proposal.run}, at {output.when(proposal.at)}")
    output.say(wording.describe_proposal(proposal))
    for change in details.changes:
        output.say(f"  {_summary(change)}")
    for change in details.changes:
        if change.diff:
            output.say_lines(f"\n{change.diff}")
    output.say_lines("\n")
    if details.would_empty:
        output.say(f"It would leave {proposal.base} empty, so approving it takes --force.")
    if proposal.state == "open":
        output.say(
            f"Decide with `kbfs proposals approve {number} --expect {details.fingerprint}` or "
            f"`kbfs proposals reject {number}`."
        )
    elif proposal.has_landed:
        output.say(f"`kbfs diff {proposal.decided_by}` has what landed.")


@proposals.command()
@_ID
@click.argument("folder", metavar="DIR", type=FOLDER)
@with_store
async def export(store: "kbfs.AsyncStore", number: int, folder: Path) -> None:
    """Write the base to a new or empty folder, as approving a proposal would leave it."""
    with output.progress("Exporting") as progress:
        done = await store.export_proposal(number, folder, progress=progress)
    finish_transfer(done, f"Wrote {count(done.documents, 'document')} to {folder}")


def _summary(change: "kbfs.ProposedChange") -> str:
    slash = "/" * (change.kind == "folder")
    origin = f"{change.old_path}{slash} to " * (change.action == "move")
    fate = _FATES.get(change.fate or change.result or "", "")
    return f"{change.action} {origin}{change.path}{slash}{fate}"


@proposals.command()
@_ID
@click.option(
    "--only", metavar="PATH", multiple=True, help="Only this document or folder. Repeatable."
)
@click.option("--expect", metavar="F", help="Refuse unless it lands as `show` printed with F.")
@click.option("--force", is_flag=True, help="Even if it leaves the base empty.")
@_REASON
@with_store
async def approve(
    store: "kbfs.AsyncStore", number: int, only: tuple[str, ...], **options: Any
) -> None:
    """Land a proposal, in one transaction that can be undone.

    With --only, the rest of it is dropped. A document that clashes with what others have changed
    since becomes a conflict, and then it exits 3.
    """
    done = await store.approve(number, only=only or None, **options)
    text = f"Applied {count(done.applied, 'change')}"
    text += f", {done.merged:,} of them merged." if done.merged else "."
    text += f" Dropped {done.left_out:,}." * bool(done.left_out)
    if done.conflicts:
        text += f" Left {len(done.conflicts):,} that clashed; see `kbfs conflicts`."
    text += f" To take this back: `kbfs undo {done.run}`." * bool(done.applied)
    output.result(dataclasses.asdict(done), text)
    if done.conflicts:
        raise click.exceptions.Exit(3)


@proposals.command()
@_ID
@_REASON
@with_store
async def reject(store: "kbfs.AsyncStore", number: int, reason: str | None) -> None:
    """Close a proposal, and change nothing."""
    done = await store.reject(number, reason)
    output.result(done.as_json(), f"Rejected proposal {number}; nothing was changed.")
