"""`kbfs token`."""

from pathlib import Path
from typing import Any, Literal

import click

import kbfs
from kbfs import settings
from kbfs.cli import output
from kbfs.cli.common import FOLDER, with_store
from kbfs.frontends.daemon import client
from kbfs.model.quantities import parse_retention


def _lifetime(_: click.Context, __: click.Parameter, text: str) -> int | Literal["never"]:
    if text.lower() == "never":
        return "never"
    if isinstance(seconds := parse_retention(text), int) and seconds:
        return seconds
    raise click.BadParameter("It is no time; give one such as 90min, 1h or 30d, or never.")


@click.group()
def token() -> None:
    """Manage the tokens that reach the store through `kbfs serve`."""


@token.command()
@click.option("--agent", metavar="NAME", help="It is this agent's, with its links.")
@click.option("--user", metavar="NAME", help="It is this person's, with their roles.")
@click.option("--owner", is_flag=True, help="It may do all that the store's owner may.")
@click.option("--base", "bases", metavar="BASE", multiple=True, help="Only this. Repeatable.")
@click.option("--read-only", is_flag=True, help="It changes nothing.")
@click.option(
    "--expires", metavar="TIME", default="1d", callback=_lifetime, help="Or never. Default: 1d."
)
@with_store
async def create(store: "kbfs.AsyncStore", bases: tuple[str, ...], **options: Any) -> None:
    """Print a new token. It is shown only this once."""
    if (options["agent"] is not None) + (options["user"] is not None) + options["owner"] != 1:
        raise click.UsageError("Give one of --agent, --user and --owner.")
    made = await store.create_token(bases=bases or None, **options)
    expires = made.expires and made.expires.isoformat()
    output.result({"id": made.id, "token": made.token, "expires": expires}, made.token)


@token.command("list")
@click.option("--all", "ended_too", is_flag=True, help="Also the expired and the revoked.")
@with_store
async def list_tokens(store: "kbfs.AsyncStore", ended_too: bool) -> None:
    """List the tokens, without their secrets."""
    found = await store.tokens(ended_too=ended_too)
    advice = "There are no tokens; make one with `kbfs token create --agent NAME`."
    output.listing(found, ("ID", "FOR", "ACCESS", "EXPIRES", "STATE"), map(_row, found), advice)


def _row(info: "kbfs.TokenInfo") -> tuple[str, ...]:
    holder = f"agent {info.agent}" if info.agent else f"user {info.user}" if info.user else "owner"
    bases = "all its bases" if info.bases is None else ", ".join(info.bases) or "no base"
    expires = output.when(info.expires) if info.expires else "never"
    return info.id, holder, bases + ", read-only" * info.read_only, expires, info.state


@token.command()
@click.argument("id")
@with_store
async def revoke(store: "kbfs.AsyncStore", id: str) -> None:
    """End a token. Its live runs are cut off, and their journals are held."""
    info = await store.revoke_token(id)
    output.result(info.as_json(), f"Revoked token {info.id}.")


@token.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
def give(folder: Path) -> None:
    """Let the live run at DIR go on with the token in $KBFS_TOKEN."""
    run = client.give_token(folder, settings.token())
    output.result({"run": run}, f"Run {run} goes on with the new token.")
