"""Commands for links and agents."""

from typing import Any

import click

import kbfs
from kbfs.cli import output
from kbfs.cli.common import at_option, with_store


def _access(link: "kbfs.LinkInfo") -> str:
    parts = ["read-only" if link.read_only else "read-write"]
    if link.write is not None and not link.read_only:
        folders = ", ".join(f"{path}/" for path in link.write)
        parts = [f"writes only in {folders or 'folders that are deleted now'}"]
        parts += [f"not in the deleted {path}/" for path in link.deleted]
    if link.pinned_at:
        parts.append(f"pinned to {link.snapshot or output.when(link.pinned_at)}")
    elif link.review:
        parts += ["under review"] + ["continues its proposal"] * link.continues
    parts += [f"as {link.folder}"] * (link.folder != link.base)
    if link.unpinned:
        own = link._replace(**link.unpinned._asdict(), pinned_at=None, unpinned=None)
        return f"{', '.join(parts)} (once unpinned: {_access(own._replace(folder=link.base))})"
    return ", ".join(parts)


def _may_empty(link: "kbfs.LinkInfo") -> bool:
    return link.may_empty and not link.review and link.write is None


@click.command()
@click.argument("agent")
@click.argument("base")
@click.option("--read-only/--read-write", default=None, help="Whether it can change the base.")
@click.option("--may-empty/--no-empty", default=None, help="Whether it can empty the base.")
@click.option(
    "--review/--no-review", default=None, help="Its changes wait for `kbfs proposals approve`."
)
@click.option(
    "--continue/--no-continue",
    "continues",
    default=None,
    help="Each run goes on from its waiting proposal.",
)
@click.option(
    "--write", metavar="FOLDER", multiple=True, help="It may write only here. Repeatable."
)
@click.option("--write-all", is_flag=True, help="Drop the folders that --write has named.")
@click.option("--as", "folder", metavar="NAME", help="The base's name in the agent's runs.")
@at_option("Pin it: it sees the base as it was then, read-only.")
@click.option("--unpin", is_flag=True, help="It sees the present again, on its other terms.")
@click.option("--as-before", is_flag=True, help="Take an unlink back, with the link's terms.")
@with_store
async def link(
    store: "kbfs.AsyncStore",
    agent: str,
    base: str,
    write: tuple[str, ...],
    write_all: bool,
    **terms: Any,
) -> None:
    """Give an agent a base, from its next run on. The first link creates the agent.

    A new link is read-write, and may empty the base. Linking again changes only what is given.
    """
    if bool(write) + write_all + bool(terms["read_only"]) > 1:
        raise click.UsageError("Give only one of --write, --write-all and --read-only.")
    if terms["at"] and (terms["unpin"] or terms["read_only"] is False):
        raise click.UsageError("--at makes a link read-only, so give no --unpin or --read-write.")
    made = await store.link(agent, base, write="all" if write_all else write or None, **terms)
    output.result(output.fields(made), f"Linked {agent} to {base}, {_access(made)}.")


@click.command()
@click.argument("agent")
@click.argument("base")
@with_store
async def unlink(store: "kbfs.AsyncStore", agent: str, base: str) -> None:
    """Take a base from an agent, in its live runs too."""
    await store.unlink(agent, base)
    output.result({"agent": agent, "base": base}, f"Unlinked {agent} from {base}.")


@click.group()
def agent() -> None:
    """List agents, and manage their credentials."""


@agent.command("list")
@with_store
async def agent_list(store: "kbfs.AsyncStore") -> None:
    """List every link."""
    links = await store.links()
    headers = ("AGENT", "BASE", "ACCESS", "MAY EMPTY")
    rows = ((e.agent, e.base, _access(e), "yes" if _may_empty(e) else "no") for e in links)
    if_empty = "There are no links; make one with `kbfs link AGENT BASE`."
    output.listing(links, headers, rows, if_empty)


@agent.command()
@click.argument("agent")
@click.option("--rotate", is_flag=True, help="Replace it; the old one stops working at once.")
@click.option("--revoke", is_flag=True, help="Withdraw it, from open connections too.")
@with_store
async def credential(store: "kbfs.AsyncStore", agent: str, rotate: bool, revoke: bool) -> None:
    """Print a database URL that can do only what this agent may."""
    if rotate and revoke:
        raise click.UsageError("Give --rotate or --revoke, not both.")
    if revoke:
        had = await store.revoke_credential(agent)
        text = f"Revoked the credential of {agent}." if had else f"{agent} has no credential."
        output.result({"agent": agent, "revoked": had}, text)
    else:
        url = await store.credential(agent, rotate=rotate)
        output.result({"agent": agent, "url": url}, url)


@click.command()
@click.argument("agent")
@click.option("--at", metavar="DIR", help="Where the agent will find the mount.")
@click.option("--copy", is_flag=True, help="For a run with --copy.")
@click.option("--live", is_flag=True, help="For a run with --copy --live.")
@with_store
async def prompt(
    store: "kbfs.AsyncStore", agent: str, at: str | None, copy: bool, live: bool
) -> None:
    """Print a paragraph for this agent's system prompt."""
    text = await store.prompt(agent, at, copy=copy, live=live)
    output.result({"agent": agent, "prompt": text}, text)
