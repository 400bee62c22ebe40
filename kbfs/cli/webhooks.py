"""`kbfs webhook`."""

import click

import kbfs
from kbfs.cli import output
from kbfs.cli.common import with_store
from kbfs.model.phrases import count


@click.group()
def webhook() -> None:
    """Manage the URLs to which `kbfs serve` posts events."""


@webhook.command()
@click.argument("url")
@click.option("--base", metavar="B", help="Only the events of this base.")
@click.option(
    "--type", "types", metavar="T", multiple=True, help="Such as run.ended, or hold. Repeatable."
)
@with_store
async def add(store: "kbfs.AsyncStore", url: str, base: str | None, types: tuple[str, ...]) -> None:
    """Post each later event to URL. Print the secret that signs them, only this once."""
    made = await store.add_webhook(url, base=base, types=types or None)
    output.result(made.as_json(), made.secret)
    output.note(f"Added webhook {made.id}. `kbfs serve` sends its events. Keep its secret now.")


@webhook.command("list")
@with_store
async def list_webhooks(store: "kbfs.AsyncStore") -> None:
    """List the webhooks, and how their deliveries stand."""
    found = await store.webhooks()
    advice = "There are no webhooks; add one with `kbfs webhook add URL`."
    output.listing(found, ("ID", "URL", "EVENTS", "DELIVERED", "STATE"), map(_row, found), advice)


def _row(info: "kbfs.WebhookInfo") -> tuple[str | None, ...]:
    wanted = ", ".join(info.types or ["all"]) + (f" of {info.base}" if info.base else "")
    delivered = output.when(info.delivered) if info.delivered else None
    return info.id, info.url, wanted, delivered, trouble(info) or "ok"


def trouble(info: "kbfs.WebhookInfo") -> str | None:
    """What is wrong with a webhook's deliveries, if anything."""
    if info.failures:
        again = (
            f" It is tried again at {output.when(info.next_attempt)}." if info.next_attempt else ""
        )
        return f"{count(info.failures, 'attempt')} failed. {info.error}{again}"
    if info.is_late:
        return f"An event has waited {info.seconds_behind:,.0f} s; check that `kbfs serve` runs."
    return None


@webhook.command()
@click.argument("id")
@with_store
async def remove(store: "kbfs.AsyncStore", id: str) -> None:
    """End a webhook. What it has yet to get is not sent."""
    await store.remove_webhook(id)
    output.result({"id": id}, f"Removed webhook {id}.")
