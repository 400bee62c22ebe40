"""Commands for bases and their settings."""

from collections.abc import Callable
from typing import Any

import click

import kbfs
from kbfs.cli import output
from kbfs.cli.common import REF, as_terms, needs_yes, with_store
from kbfs.model import quantities
from kbfs.model.names import Ref
from kbfs.model.phrases import count
from kbfs.model.quantities import retention_as_typed as _span


@click.group()
def base() -> None:
    """Create, list, configure, split and delete bases."""


@base.command("create")
@click.argument("name")
@with_store
async def base_create(store: "kbfs.AsyncStore", name: str) -> None:
    """Create an empty base."""
    await store.create_base(name)
    output.result({"name": name, "documents": 0}, f"Created {name}.")


@base.command("list")
@with_store
async def base_list(store: "kbfs.AsyncStore") -> None:
    """List the bases."""
    bases = await store.bases()
    headers = ("NAME", "DOCUMENTS", "MAX SIZE", "MAX DELETE", "RETENTION", "USED", "QUOTA")
    rows = (
        (b.name, b.documents, b.max_size, b.max_delete, _span(b.retention), b.used, b.quota)
        for b in bases
    )
    if_empty = "There are no bases; make one with `kbfs import BASE DIR`."
    output.listing(bases, headers, rows, if_empty)


def _parsed_by(parse: Callable[[str], object], advice: str) -> Callable[..., object]:
    def callback(_: click.Context, __: click.Parameter, text: str | None) -> object:
        if text is not None and parse(text) is None:
            raise click.BadParameter(advice)
        return None if text is None else parse(text)

    return callback


_size = _parsed_by(quantities.parse_max_size, quantities.GIVE_A_SIZE)
_quota = _parsed_by(quantities.parse_quota, quantities.GIVE_A_QUOTA)
_guard = _parsed_by(quantities.parse_max_delete, quantities.GIVE_A_LIMIT)
_retention = _parsed_by(quantities.parse_retention, quantities.GIVE_A_TIME)
_DENY = click.option(
    "--deny",
    metavar="TERM",
    multiple=True,
    callback=as_terms,
    help="Refuse names and text with it. Repeatable.",
)


@base.command("set")
@click.argument("name")
@click.option(
    "--max-delete", metavar="N|N%|off", callback=_guard, help="Hold a run that deletes more."
)
@click.option(
    "--max-size", metavar="SIZE", callback=_size, help="The largest document, such as 64M."
)
@click.option(
    "--quota", metavar="SIZE|off", callback=_quota, help="The most it stores, history included."
)
@click.option(
    "--run-quota", metavar="SIZE|off", callback=_quota, help="The most that one agent's run adds."
)
@click.option(
    "--retention",
    metavar="TIME|forever",
    callback=_retention,
    help='What `gc` keeps, such as 30d or "6 months".',
)
@_DENY
@click.option(
    "--allow",
    metavar="TERM",
    multiple=True,
    callback=as_terms,
    help="Take a term off the deny-list.",
)
@click.option(
    "--block-secrets/--no-block-secrets", default=None, help="Refuse keys, tokens and passwords."
)
@with_store
async def base_set(store: "kbfs.AsyncStore", name: str, **settings: Any) -> None:
    """Change a base's limits, and what it refuses to store."""
    if all(value in (None, ()) for value in settings.values()):
        raise click.UsageError(
            "Give --max-delete, --max-size, --quota, --run-quota, --retention, --deny, --allow or "
            "--block-secrets."
        )
    before, seconds = (await store.base(name)).retention, settings["retention"]
    is_shortened = isinstance(seconds, int) and quantities.is_shorter(seconds, before)
    doomed = await store.prunable(name, seconds) if is_shortened else None
    now = await store.configure_base(name, **settings)
    text = (
        f"{name}: max-delete {now.max_delete or 'off'}, max-size {now.max_size:,} bytes, "
        f"retention {_span(now.retention)}."
    )
    if settings["quota"] or settings["run_quota"]:
        quota, of_run = (
            f"{size:,} bytes" if size else "off" for size in (now.quota, now.run_quota)
        )
        text += f" It uses {now.used:,} bytes; quota {quota}, run-quota {of_run}."
    if refused := [f'"{term}"' for term in now.deny] + ["secrets"] * now.block_secrets:
        text += f" It refuses {', '.join(refused)}; `kbfs base scan` finds what it has already."
    output.result(now._asdict(), text)
    if doomed is not None:
        from kbfs.model.wording import what_it_erases

        output.note(what_it_erases(seconds, doomed))
        output.note(
            "gc runs by itself, but erases nothing here for a week unless you run `kbfs gc`. "
            f'Until it runs, `--retention "{_span(before)}"` takes this back.'
        )


FINDING_HEADERS = ("WHERE", "VERSION", "LINE", "FOUND", "PATH")


def finding_row(found: "kbfs.Finding") -> tuple[object, ...]:
    where = f"{found.where} {found.conflict or found.proposal or found.run or ''}".strip()
    line = found.line or ("name" if found.path else None)
    return where, found.version, line, found.rule, found.path or None


def note_live_runs(runs: list[str], advice: str) -> None:
    if runs:
        named = ", ".join(runs)
        output.note(f"These live runs may have read it, and can write it again: {named}; {advice}.")


@base.command("scan")
@click.argument("name")
@_DENY
@click.option("--block-secrets", is_flag=True, help="Look for keys, tokens and passwords.")
@with_store
async def base_scan(store: "kbfs.AsyncStore", name: str, **rules: Any) -> None:
    """List what a base has stored that its rules would refuse, in history, conflicts, proposals,
    labels and reasons too.

    With --deny or --block-secrets, it looks for those instead. Exits 3 if it finds any. Like
    the deny-list, it finds whole words; `kbfs redact --dry-run` also looks inside words.
    """
    found = await store.scan(name, **rules)
    output.listing(found, FINDING_HEADERS, map(finding_row, found), "Nothing was found.")
    if found:
        output.note(
            "`kbfs redact` takes a term out everywhere, and `kbfs purge` erases a document."
        )
        raise click.exceptions.Exit(3)


@base.command("split")
@click.argument("folder", metavar="BASE/FOLDER", type=REF)
@click.argument("name", metavar="NEW")
@with_store
async def base_split(store: "kbfs.AsyncStore", folder: Ref, name: str) -> None:
    """Move a folder to a new base with its history, and leave nothing of it in the old one.

    The new base has the same settings, and no links or members. Exits 3 if documents that stay have
    some of the same content, and names them.
    """
    done = await store.split_base(str(folder), name)
    for path in done.copies:
        output.note(f"Some of the same content is still in {folder.base}/{path} or its history.")
    for agent in done.scoped_agents:
        output.note(
            f"{agent} could write in that folder; `kbfs link {agent} {name}` gives it back."
        )
    note_live_runs(
        done.live_runs, f"look at `kbfs conflicts --base {folder.base}` when they have ended"
    )
    moved = f"{count(done.documents, 'document')} and {count(done.versions, 'version')}"
    output.result(done._asdict(), f"Moved {moved} to {name}, which has no links or members yet.")
    if done.copies:
        raise click.exceptions.Exit(3)


@base.command("delete")
@click.argument("name")
@needs_yes("erases the base and all its history for good")
@with_store
async def base_delete(store: "kbfs.AsyncStore", name: str) -> None:
    """Erase a base and its history. This cannot be undone."""
    await store.delete_base(name)
    output.result({"name": name}, f"Deleted {name}.")
