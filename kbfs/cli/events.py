"""`kbfs events`."""

from functools import partial

import click

import kbfs
from kbfs.cli import following, output
from kbfs.cli.common import hide_url, in_store

_PAGE = 1000
_NAMED = ("conflict", "hold", "proposal", "revision", "token", "webhook", "run", "agent", "user")


@click.command()
@click.option("--follow", is_flag=True, help="Keep printing events as they come, from now on.")
@click.option("--after", metavar="CURSOR", help="Start after the event with this cursor.")
@click.option("--backlog", is_flag=True, help="With --follow: start at the oldest event.")
@click.option("--base", metavar="B", help="Only of this base.")
@click.option(
    "--type", "types", metavar="T", multiple=True, help="Such as run.ended, or hold. Repeatable."
)
def events(
    follow: bool, after: str | None, backlog: bool, base: str | None, types: tuple[str, ...]
) -> None:
    """Print what has happened in the store, in order.

    Each line starts with its cursor. With --follow, --json prints a line for each event.
    """
    if backlog and (not follow or after is not None):
        raise click.UsageError("--backlog goes with --follow, and without --after.")

    async def follow_them(store: "kbfs.AsyncStore") -> None:
        start = "now" if after is None and not backlog else after
        stream = await store.follow_events(after=start, base=base, types=types or None)
        await following.tell(stream, "events", _show)

    async def list_them(store: "kbfs.AsyncStore") -> None:
        read = partial(store.events, limit=_PAGE, base=base, types=types or None)
        cursor, count, collected = after, 0, []
        while True:
            items, cursor = await read(after=cursor)
            count += len(items)
            for event in items:
                if output.wants_json():
                    collected.append(event.as_json())
                else:
                    _show(event)
            if len(items) < _PAGE:
                break
        if output.wants_json():
            output.emit(collected)
        elif not count:
            output.note(f"There are no events; the next will come after cursor {cursor}.")

    if follow:
        hide_url()
    in_store(follow_them if follow else list_them)


def _show(event: "kbfs.StoreEvent") -> None:
    if output.wants_json():
        output.emit(event.as_json())
        return
    where = f"{event.base}/{event.path}" if event.path else event.base
    facts = [f"{name} {value}" for name in _NAMED if (value := getattr(event, name)) is not None]
    facts += filter(None, (event.state, event.role, *(event.changed or ())))
    cells = event.cursor, output.when(event.at), event.type, event.author
    output.say(
        "  ".join((*cells, where or ", ".join(event.bases or "-"), ", ".join(facts))).rstrip()
    )
