"""Commands for bases, links and agents."""

import re
from typing import TYPE_CHECKING, Any, Literal

import click

from kbfs import settings
from kbfs.cli import output
from kbfs.cli.common import as_terms, needs_yes, shared_options, wants_json, with_store

if TYPE_CHECKING:
    from kbfs.api.store import AsyncStore

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


@click.group()
@shared_options
def base() -> None:
    """Create, list, configure and delete bases."""


@base.command("create")
@click.argument("name")
@shared_options
@with_store
async def base_create(store: "AsyncStore", name: str) -> None:
    """Create an empty base."""
    await store.create_base(name)
    output.result(wants_json(), {"name": name, "documents": 0}, f"Created {name}.")


@base.command("list")
@shared_options
@with_store
async def base_list(store: "AsyncStore") -> None:
    """List the bases."""
    bases = await store.bases()
    if wants_json():
        output.emit([each._asdict() for each in bases])
    else:
        output.table(
            ("NAME", "DOCUMENTS", "MAX SIZE", "MAX DELETE", "RETENTION"),
            ((b.name, b.documents, b.max_size, b.max_delete, _span(b.retention)) for b in bases),
            "There are no bases; make one with `kbfs import BASE DIR`.",
        )


def _size(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    size = settings.parse_size(text) or 0
    if not 0 < size <= 2**36:
        raise click.BadParameter("give a size up to 64G, such as 1048576, 512K or 64M.")
    return size


def _guard(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    if text.lower() in ("off", "none"):
        return "off"
    match = re.fullmatch(r"([0-9]{1,9})(%?)", text)
    if not match or (match[2] and int(match[1]) > 100):
        raise click.BadParameter("give a count such as 50, a share such as 20%, or off.")
    return text


def _retention(
    _: click.Context, __: click.Parameter, text: str | None
) -> int | Literal["forever"] | None:
    if text is None:
        return None
    if text.lower() in ("off", "none", "forever"):
        return "forever"
    match = re.fullmatch(r"([0-9]{1,5}) ?([smhdw])|0", text.lower())
    if not match:
        raise click.BadParameter("give a time such as 30d, 12h or 90m, or forever.")
    return int(match[1]) * _SECONDS[match[2]] if match[1] else 0


def _span(seconds: int | None) -> str:
    if seconds is None:
        return "forever"
    unit = next(unit for unit in "dhms" if seconds % _SECONDS[unit] == 0)
    return f"{seconds // _SECONDS[unit]}{unit}"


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
    "--retention", metavar="TIME|forever", callback=_retention, help="What `gc` keeps, such as 30d."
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
@shared_options
@with_store
async def base_set(store: "AsyncStore", name: str, **settings: Any) -> None:
    """Change a base's limits, and what it refuses to store."""
    if all(value in (None, ()) for value in settings.values()):
        raise click.UsageError(
            "Give --max-delete, --max-size, --retention, --deny, --allow or --block-secrets."
        )
    now = await store.configure_base(name, **settings)
    text = (
        f"{name}: max-delete {now.max_delete or 'off'}, max-size {now.max_size:,} bytes, "
        f"retention {_span(now.retention)}."
    )
    if refused := [f'"{term}"' for term in now.deny] + ["secrets"] * now.block_secrets:
        text += f" It refuses {', '.join(refused)}; `kbfs base scan` finds what it has already."
    output.result(wants_json(), now._asdict(), text)


@base.command("scan")
@click.argument("name")
@_DENY
@click.option("--block-secrets", is_flag=True, help="Look for keys, tokens and passwords.")
@shared_options
@with_store
async def base_scan(store: "AsyncStore", name: str, **rules: Any) -> None:
    """List what a base has stored that its rules would refuse, history and conflicts included.

    With --deny or --block-secrets, it looks for those instead. Exits 3 if it finds any.
    """
    found = await store.scan(name, **rules)
    if wants_json():
        output.emit([each._asdict() for each in found])
    else:
        rows = (
            (f"{f.where} {f.conflict or ''}".strip(), f.version, f.line or "name", f.rule, f.path)
            for f in found
        )
        output.table(("WHERE", "VERSION", "LINE", "FOUND", "PATH"), rows, "Nothing was found.")
    if found:
        output.note("`kbfs purge REF --yes` erases a document with its history and conflicts.")
        raise click.exceptions.Exit(3)


@base.command("delete")
@click.argument("name")
@needs_yes("erases the base and all its history for good")
@shared_options
@with_store
async def base_delete(store: "AsyncStore", name: str) -> None:
    """Erase a base and its history. This cannot be undone."""
    await store.delete_base(name)
    output.result(wants_json(), {"name": name}, f"Deleted {name}.")


@click.command()
@click.argument("agent")
@click.argument("base")
@click.option("--read-only", is_flag=True, help="The agent cannot change the base.")
@click.option("--no-empty", is_flag=True, help="The agent cannot empty the base.")
@shared_options
@with_store
async def link(store: "AsyncStore", agent: str, base: str, read_only: bool, no_empty: bool) -> None:
    """Give an agent a base, from its next run on. The first link creates the agent."""
    made = await store.link(agent, base, read_only=read_only, may_empty=not no_empty)
    text = f"Linked {agent} to {base}, {'read-only' if read_only else 'read-write'}."
    output.result(wants_json(), made._asdict(), text)


@click.command()
@click.argument("agent")
@click.argument("base")
@shared_options
@with_store
async def unlink(store: "AsyncStore", agent: str, base: str) -> None:
    """Take a base from an agent, in its live runs too."""
    await store.unlink(agent, base)
    output.result(wants_json(), {"agent": agent, "base": base}, f"Unlinked {agent} from {base}.")


@click.group()
@shared_options
def agent() -> None:
    """List agents, and manage their credentials."""


@agent.command("list")
@shared_options
@with_store
async def agent_list(store: "AsyncStore") -> None:
    """List every link."""
    links = await store.links()
    if wants_json():
        output.emit([each._asdict() for each in links])
    else:
        output.table(
            ("AGENT", "BASE", "ACCESS", "MAY EMPTY"),
            (
                (a, b, "read-only" if read_only else "read-write", "yes" if may_empty else "no")
                for a, b, read_only, may_empty in links
            ),
            "There are no links; make one with `kbfs link AGENT BASE`.",
        )


@agent.command()
@click.argument("agent")
@click.option("--rotate", is_flag=True, help="Replace it; the old one stops working at once.")
@click.option("--revoke", is_flag=True, help="Withdraw it, from open connections too.")
@shared_options
@with_store
async def credential(store: "AsyncStore", agent: str, rotate: bool, revoke: bool) -> None:
    """Print a database URL that can do only what this agent may."""
    if rotate and revoke:
        raise click.UsageError("Give --rotate or --revoke, not both.")
    if revoke:
        had = await store.revoke_credential(agent)
        text = f"Revoked the credential of {agent}." if had else f"{agent} has no credential."
        output.result(wants_json(), {"agent": agent, "revoked": had}, text)
    else:
        url = await store.credential(agent, rotate=rotate)
        output.result(wants_json(), {"agent": agent, "url": url}, url)


@click.command()
@click.argument("agent")
@click.option("--at", metavar="DIR", help="Where the agent will find the mount.")
@click.option("--copy", is_flag=True, help="For a run with --copy.")
@click.option("--live", is_flag=True, help="For a run with --copy --live.")
@shared_options
@with_store
async def prompt(store: "AsyncStore", agent: str, at: str | None, copy: bool, live: bool) -> None:
    """Print a paragraph for this agent's system prompt."""
    text = await store.prompt(agent, at, copy=copy, live=live)
    output.result(wants_json(), {"agent": agent, "prompt": text}, text)


COMMANDS = (base, link, unlink, agent, prompt)
