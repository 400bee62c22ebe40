"""Commands for what waits for a person: conflicts and holds."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from kbfs.cli import following, output
from kbfs.cli.common import NUMBER, hide_url, in_store, with_store
from kbfs.model import phrases, wording
from kbfs.model.errors import Clash, KbfsError, Remedy, Unknown
from kbfs.model.phrases import count
from kbfs.model.records import Conflict, Hold

if TYPE_CHECKING:
    from kbfs.api.store import AsyncStore
    from kbfs.conflicts.resolving import Keep, Resolved

_ID_RANGE = click.IntRange(0, 2**63 - 1)
_ID = click.argument("number", metavar="ID", type=_ID_RANGE)


@click.group(invoke_without_command=True)
@click.option("--base", metavar="B", help="Only in this base.")
@click.option("--run", metavar="R", help="Only of this run.")
@click.option("--all", "closed_too", is_flag=True, help="Closed ones too.")
@click.option("--follow", is_flag=True, help="Print new conflicts and holds as they come.")
@click.option("--jsonl", is_flag=True, help="With --follow: print a line of JSON for each.")
@click.option("--backlog", is_flag=True, help="With --follow: start with those that are open.")
@click.pass_context
def conflicts(
    context: click.Context,
    base: str | None,
    run: str | None,
    closed_too: bool,
    follow: bool,
    jsonl: bool,
    backlog: bool,
) -> None:
    """List the changes that were refused."""
    if (jsonl or backlog) and not follow:
        raise click.UsageError("--jsonl and --backlog go with --follow.")
    if follow and (closed_too or context.invoked_subcommand):
        raise click.UsageError("--follow goes with neither --all nor a command.")

    async def follow_them(store: "AsyncStore") -> None:
        stream = await store.alerts(base=base, run=run, backlog=backlog)
        show = partial(_show_alert, as_json=jsonl or output.wants_json())
        await following.tell(stream, "conflicts and holds", show)

    async def list_them(store: "AsyncStore") -> None:
        found = await store.conflicts(base=base, run=run, closed_too=closed_too)
        headers = ("ID", "KIND", "STATE", "AGENT", "WINNER", "AT", "DOCUMENT")
        rows = ((c.id, c.kind, c.state, c.agent, c.winner, output.when(c.at), c.ref) for c in found)
        if_empty = f"There are no {'' if closed_too else 'open '}conflicts."
        output.listing(found, headers, rows, if_empty)

    if follow:
        hide_url()
        in_store(follow_them)
    elif context.invoked_subcommand is None:
        in_store(list_them)


def _show_alert(alert: Conflict | Hold, *, as_json: bool) -> None:
    if isinstance(alert, Conflict):
        kind = "conflict"
        text = f"Conflict {alert.id} ({alert.state}): {wording.what_happened(alert)}"
    elif alert.state == "open":
        kind, text = "hold", wording.hold_notice(alert)
    else:
        kind, text = (
            "hold",
            f"Hold {alert.id} in {alert.base} has closed already, as {alert.state}.",
        )
    if as_json:
        output.emit({"type": kind} | alert.as_json())
    else:
        output.say("  ".join((output.when(alert.at), alert.run, alert.agent, text)))


@conflicts.command("show")
@_ID
@click.option("--refused", is_flag=True, help="Print the refused bytes alone.")
@with_store
async def conflicts_show(store: "AsyncStore", number: int, refused: bool) -> None:
    """Show who won, and what each side changed."""
    conflict = await store.conflict(number)
    if conflict.partial:
        output.note("The refused bytes may be cut short.")
    if refused:
        if conflict.refused is None:
            raise Unknown(f"Conflict {number} is a {conflict.kind} with no bytes; drop --refused.")
        await output.document(await store.conflict_stream(number))
        return
    diffs = await store.conflict_diffs(number)
    if output.wants_json():
        texts = {name: phrases.for_json(text) for name, text in diffs._asdict().items()}
        output.emit(conflict.as_json() | texts)
        return
    output.say(
        f"Conflict {number}, {conflict.kind}, {conflict.state}, at {output.when(conflict.at)}"
    )
    output.say(wording.what_happened(conflict))
    if not conflict.is_open:
        output.say(wording.how_closed(conflict))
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
@click.argument("number", metavar="[ID]", type=_ID_RANGE, required=False)
@click.argument("more", metavar="[ID]...", type=_ID_RANGE, nargs=-1)
@click.option("--run", metavar="R", help="All the open conflicts of this run.")
@click.option(
    "--keep", type=click.Choice(["stored", "refused", "merged"]), required=True, help="Which text."
)
@click.option("--expect", type=NUMBER, metavar="N", help="The version, if it has changed since.")
@click.option("--force", is_flag=True, help="Use refused bytes that may be cut short.")
@click.pass_context
def resolve(
    context: click.Context,
    number: int | None,
    more: tuple[int, ...],
    run: str | None,
    keep: "Keep",
    expect: int | None,
    force: bool,
) -> None:
    """Close conflicts with the stored text, the refused change, or their merge.

    If one conflict's merge is not clean, it changes nothing, prints the text with markers, and
    exits 3.

    Of several, one that fails does not stop the others. It exits 3 if some were refused, and 1 if
    any failed in another way. With --keep refused, a document gets its newest refused text.
    """
    if (number is None) == (run is None):
        raise click.UsageError("Give either the ids of conflicts, or --run.")
    if expect is not None and (more or run is not None):
        raise click.UsageError("--expect names one document's version, so it goes with one ID.")
    # `kbfs conflicts --base B resolve --run R` must not close what is in other bases.
    base = context.parent.params["base"] if context.parent else None

    async def decide(store: "AsyncStore") -> None:
        if number is None:
            found = await store.conflicts(base=base, run=run)
            if not found:
                output.note(f"Run {run} has no open conflicts{f' in {base}' if base else ''}.")
            await _resolve_several(store, [each.id for each in found], keep, force)
        elif more:
            await _resolve_several(store, [number, *more], keep, force)
        else:
            await _resolve_one(store, number, keep, expect, force)

    in_store(decide)


async def _resolve_one(
    store: "AsyncStore", number: int, keep: "Keep", expect: int | None, force: bool
) -> None:
    try:
        done = await store.resolve(number, keep, expect=expect, force=force)
    except Clash as clash:
        if output.wants_json():
            output.emit({"conflict": number, "kept": None} | _marked(clash))
        else:
            output.exactly(clash.text)
        raise
    output.result(done._asdict(), _resolved(done))


async def _resolve_several(
    store: "AsyncStore", numbers: Sequence[int], keep: "Keep", force: bool
) -> None:
    told: list[dict[str, object]] = []
    codes = []
    for number, outcome in (await store.resolve_many(numbers, keep, force=force)).items():
        if not isinstance(outcome, KbfsError):
            told.append(outcome._asdict())
            if not output.wants_json():
                output.say(_resolved(outcome))
            continue
        codes.append(outcome.exit_code)
        why = _for_several(outcome)
        facts = {"conflict": number, "kept": None, "error": why, "code": outcome.exit_code}
        told.append(facts | (_marked(outcome) if isinstance(outcome, Clash) else {}))
        output.note(f"kbfs: Conflict {number}: {why}")
    if output.wants_json():
        output.emit(told)
    elif keep != "stored" and (run := next((each["run"] for each in told if "run" in each), None)):
        output.note(f"To take all of that back: `kbfs undo {run}`.")
    if codes:
        output.note(f"kbfs: Resolved {len(told) - len(codes):,} of {count(len(told), 'conflict')}.")
        # A script that takes 3 for "a person must look" should not miss a real failure.
        raise click.exceptions.Exit(min(codes))


def _for_several(error: KbfsError) -> str:
    """Words an error whose usual advice works only with one id."""
    if isinstance(error, Clash):
        return f"{error.cause} Resolve it alone to get the text with markers."
    if error.remedy is Remedy.EXPECT:
        version = error.details["version"]
        return f"{error.cause} Look at it, then resolve it alone with `--expect {version}`."
    return error.for_shell


def _marked(clash: Clash) -> dict[str, object]:
    return {"version": clash.version, "text": clash.text.decode(errors="backslashreplace")}


def _resolved(done: "Resolved") -> str:
    now = f" The document is at version {done.version}." if done.version else ""
    return f"Resolved conflict {done.conflict} as {done.kept}.{now}"


@click.group(invoke_without_command=True)
@click.option("--base", metavar="B", help="Only in this base.")
@click.option("--run", metavar="R", help="Only of this run.")
@click.option("--all", "closed_too", is_flag=True, help="Closed ones too.")
@click.pass_context
def holds(context: click.Context, base: str | None, run: str | None, closed_too: bool) -> None:
    """List the deletions that wait for a decision."""

    async def list_them(store: "AsyncStore") -> None:
        found = await store.holds(base=base, run=run, closed_too=closed_too)
        headers = ("ID", "REASON", "STATE", "DELETIONS", "AGENT", "RUN", "BASE")
        rows = ((h.id, h.reason, h.state, h.deletions, h.agent, h.run, h.base) for h in found)
        if_empty = f"There are no {'' if closed_too else 'open '}holds."
        output.listing(found, headers, rows, if_empty)

    if context.invoked_subcommand is None:
        in_store(list_them)


@holds.command("show")
@_ID
@with_store
async def holds_show(store: "AsyncStore", number: int) -> None:
    """Show what confirming a hold would do."""
    hold, entries = await store.hold(number), await store.hold_entries(number)
    if output.wants_json():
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
@with_store
async def confirm(store: "AsyncStore", number: int) -> None:
    """Apply a hold. A document that was changed since stays, as a conflict."""
    done = await store.confirm_hold(number)
    text = f"Deleted {count(done.deleted, 'document')} and renamed {done.renamed:,}."
    if done.conflicts:
        text += f" Left {len(done.conflicts):,} that changed meanwhile; see `kbfs conflicts`."
    text += f" To take this back: `kbfs undo {done.run}`."
    output.result(done._asdict() | {"conflicts": len(done.conflicts)}, text)
    if done.conflicts:
        raise click.exceptions.Exit(3)


@holds.command()
@_ID
@with_store
async def dismiss(store: "AsyncStore", number: int) -> None:
    """Drop a hold, and keep the documents as they are."""
    hold = await store.dismiss_hold(number)
    output.result(hold.as_json(), f"Dismissed hold {number}; nothing was changed.")
