"""`kbfs member`."""

import click

import kbfs
from kbfs.cli import output
from kbfs.cli.common import as_unicode, with_store
from kbfs.model.access import ROLES, Role

_USER = click.argument("user", callback=lambda context, parameter, text: as_unicode(text))


@click.group()
def member() -> None:
    """Say who may use a base on the page, behind a proxy that knows their names."""


@member.command("add")
@_USER
@click.argument("base")
@click.option(
    "--role",
    type=click.Choice(ROLES),
    required=True,
    help="A viewer reads, an editor also changes documents, and an owner also decides.",
)
@with_store
async def member_add(store: "kbfs.AsyncStore", user: str, base: str, role: Role) -> None:
    """Give a person a role in a base, or change it. USER is exactly as the proxy sends it."""
    added = await store.add_member(user, base, role)
    text = f"{added.user} is {'a' if role == 'viewer' else 'an'} {role} of {base}."
    output.result(added._asdict(), text)


@member.command("remove")
@_USER
@click.argument("base")
@with_store
async def member_remove(store: "kbfs.AsyncStore", user: str, base: str) -> None:
    """Take a base from a person, at once."""
    await store.remove_member(user, base)
    output.result({"user": user, "base": base}, f"Removed {user} from {base}.")


@member.command("list")
@click.argument("base", required=False)
@with_store
async def member_list(store: "kbfs.AsyncStore", base: str | None) -> None:
    """List the members of a base, or of all."""
    members = await store.members(base=base)
    advice = "There are no members; add one with `kbfs member add USER BASE --role ROLE`."
    output.listing(members, ("USER", "BASE", "ROLE"), members, advice)
