"""`kbfs extract`, and what a search says of the documents that it could not read."""

from collections.abc import Callable

import click

import kbfs
from kbfs.cli import output
from kbfs.cli.common import with_store
from kbfs.cli.places import Where
from kbfs.frontends.daemon import client
from kbfs.model.phrases import count
from kbfs.model.texts import CAUSES, UnreadDocument, unread_notice


class Unread:
    """Gathers the documents whose text a search has not seen, over all its places."""

    def __init__(self, admits: Callable[[str], bool]) -> None:
        """`admits` tells whether the search's filters pass a path."""
        self._admits = admits
        self._found: set[UnreadDocument] = set()

    async def ask_store(self, store: "kbfs.AsyncStore", where: Where) -> None:
        self._add(where, await store.unread(str(where.ref)))

    def ask_run(self, where: Where) -> None:
        assert where.run
        found = client.ask(where.run, "unread", ref=str(where.ref))["unread"]
        self._add(where, [UnreadDocument(*each) for each in found])

    def _add(self, where: Where, found: list[UnreadDocument]) -> None:
        wanted = (each for each in found if self._admits(each.path))
        self._found |= {each._replace(path=where.prefix + each.path) for each in wanted}

    def tell(self) -> None:
        if self._found:
            output.note(unread_notice(sorted(self._found, key=lambda each: each.path)))


@click.command()
@click.argument("base")
@click.option("--again", is_flag=True, help="Also try those that could not be read before.")
@click.option("--list", "only_lists", is_flag=True, help="Read none; only name those with no text.")
@with_store
async def extract(store: "kbfs.AsyncStore", base: str, again: bool, only_lists: bool) -> None:
    """Read the text of a base's PDFs, Office files and HTML now, and name those that have none.

    `kbfs serve` and the owner's commands do this by themselves, a little at a time.
    """
    if again and only_lists:
        raise click.UsageError("Give --again or --list, not both.")
    tried = 0
    if not only_lists:
        with output.progress("Reading") as progress:
            tried = await store.extract(base, again=again, progress=progress)
    unread = await store.unread(base)
    if output.wants_json():
        output.emit({"base": base, "tried": tried, "unread": [each._asdict() for each in unread]})
        return
    for path, cause in unread:
        output.say(f"{path}: {CAUSES[cause]}")
    done = "" if only_lists else f"Tried {count(tried, 'document')}. "
    output.say(f"{done}{base} has {count(len(unread), 'document')} whose text is not searched.")
