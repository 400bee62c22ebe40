"""`kbfs snapshot`."""

import click

import kbfs
from kbfs.cli import output
from kbfs.cli.common import as_unicode, at_option, with_store

_NAME = click.argument("name", callback=lambda context, parameter, text: as_unicode(text))


@click.group()
def snapshot() -> None:
    """Name a base as it stands, to keep that, compare with it, or pin a link to it."""


@snapshot.command("create")
@click.argument("base")
@_NAME
@at_option("As it stood then, and not now.")
@with_store
async def snapshot_create(store: "kbfs.AsyncStore", base: str, name: str, at: str | None) -> None:
    """Name a revision of a base. It copies nothing, and gc keeps all that it shows."""
    made = await store.create_snapshot(base, name, at=at)
    text = f"Snapshot {name} is {base} as of {output.when(made.at)}, revision {made.revision}."
    output.result(output.fields(made), text)


@snapshot.command("list")
@click.argument("base")
@with_store
async def snapshot_list(store: "kbfs.AsyncStore", base: str) -> None:
    """List a base's snapshots, with the agents that are pinned to each."""
    found = await store.snapshots(base)
    headers = ("NAME", "REVISION", "AS OF", "BY", "PINNED")
    rows = ((s.name, s.revision, output.when(s.at), s.author, ", ".join(s.agents)) for s in found)
    advice = f"{base} has no snapshots; make one with `kbfs snapshot create BASE NAME`."
    output.listing(found, headers, rows, advice)


@snapshot.command("delete")
@click.argument("base")
@_NAME
@with_store
async def snapshot_delete(store: "kbfs.AsyncStore", base: str, name: str) -> None:
    """Delete a snapshot that nothing uses. gc may then prune what it showed."""
    await store.delete_snapshot(base, name)
    output.result({"base": base, "name": name}, f"Deleted snapshot {name} of {base}.")
