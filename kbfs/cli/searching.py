"""`kbfs search` and `kbfs index`."""

import functools
from collections.abc import Callable

import click

import kbfs
from kbfs.cli import output, upkeep
from kbfs.cli.common import F, as_unicode, in_store, with_store
from kbfs.cli.places import Where, locate
from kbfs.cli.unread import Unread
from kbfs.frontends.daemon import client
from kbfs.model.phrases import count
from kbfs.model.tallies import Tally
from kbfs.model.texts import placed
from kbfs.search.filters import Filter
from kbfs.search.passages import MOST_HITS, Hit, merged


def _filter(flag: str, metavar: str, help: str) -> Callable[[F], F]:
    return click.option(
        flag,
        metavar=metavar,
        multiple=True,
        callback=lambda context, parameter, texts: [*map(as_unicode, texts)],
        help=f"{help} Repeatable.",
    )


@click.command()
@click.argument("query", callback=lambda context, parameter, text: as_unicode(text))
@click.argument("arguments", nargs=-1, metavar="[BASE[/FOLDER]]...")
@click.option(
    *("-n", "--limit"),
    type=click.IntRange(1, MOST_HITS),
    default=10,
    metavar="N",
    help="How many documents. Default: 10.",
)
@_filter("--include", "GLOB", "Only documents that match, such as *.md or guides/**.")
@_filter("--exclude", "GLOB", "Leave out the documents and folders that match.")
@_filter("--where", "CONDITION", "Only with this front matter: tags=ops, 'date>=2026-03'.")
def search(query: str, arguments: tuple[str, ...], limit: int, **filters: list[str]) -> int:
    """Find the documents that best match some plain words. Prints path:line:passage.

    Give the words as one argument. A phrase in double quotes inside it must be in the document.
    Case, accents and the endings of English and Portuguese words do not matter. Inside a run, it
    sees what the run sees, and with no place searches the current folder. Exits 1 if nothing
    matches.
    """
    only = Filter(**filters)
    only.check()
    places = [*dict.fromkeys(locate(arguments))]
    bases = {where.ref.base: where for where in places}
    among: list[Tally] = []
    answers: list[list[Hit]] = []
    unread = Unread(only.admits_path)

    def found(where: Where, hits: list[Hit]) -> None:
        answers.append([hit._replace(path=where.prefix + hit.path) for hit in hits])

    async def tally(where: Where, store: "kbfs.AsyncStore") -> None:
        among.append(await store.tally(where.ref.base, query))

    async def directly(where: Where, store: "kbfs.AsyncStore") -> None:
        await upkeep.before_a_search(store, where.ref.base)
        hits = await store.rank(str(where.ref), query, limit=limit, among=among, **only._asdict())
        found(where, hits)
        await unread.ask_store(store, where)

    for where in bases.values() if len(bases) > 1 else ():
        if where.run:
            answer = client.ask(where.run, "tally", ref=str(where.ref), query=query)
            among.append(Tally(*answer["tally"]))
        else:
            in_store(functools.partial(tally, where))
    for where in places:
        if where.run:
            asked = {"query": query, "limit": limit, "among": among, "only": only}
            answer = client.ask(where.run, "rank", None, ref=str(where.ref), **asked)
            found(where, [Hit(*each) for each in answer["hits"]])
            unread.ask_run(where)
        else:
            in_store(functools.partial(directly, where))
    hits = merged(answers)[:limit]
    if output.wants_json():
        output.emit([*map(_as_json, hits)])
    for hit in () if output.wants_json() else hits:
        text = placed(hit.place, hit.text)
        output.say(f"{hit.path}:{hit.line}:{text}" if hit.line else f"{hit.path} (binary)")
    unread.tell()
    return 0 if hits else 1


def _as_json(hit: Hit) -> dict[str, object]:
    place = {"place": hit.place} if hit.place else {}
    return {"path": hit.path, "score": hit.score, "line": hit.line, "text": hit.text, **place}


@click.command()
@click.argument("base")
@click.option("--drop", is_flag=True, help="Remove the index, and build none by itself.")
@with_store
async def index(store: "kbfs.AsyncStore", base: str, drop: bool) -> None:
    """Build a base's text index now, or do without one.

    A large base gets its index by itself, unless you have dropped it. This is safe to interrupt,
    and to run beside live runs. Searches give the same answers with an index and without one.
    """
    if drop:
        await store.drop_index(base)
        text = f"{base} has no index now, and gets none until `kbfs index {base}`."
        output.result({"base": base, "indexed": 0}, text)
        return
    with output.progress("Indexing") as progress:
        indexed = await store.build_index(base, progress=progress)
    text = f"Indexed {count(indexed, 'document')}; the index of {base} is up to date."
    output.result({"base": base, "indexed": indexed}, text)
