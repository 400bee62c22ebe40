"""The operations for grep, plain and ranked search, and the index, from outside a run."""

import contextlib
import functools
import re
from collections.abc import Callable, Sequence

from kbfs import checks
from kbfs.model.errors import Changed
from kbfs.model.pages import Match, Page, lines_with, page_of
from kbfs.model.tallies import Tally
from kbfs.model.texts import UnreadDocument
from kbfs.run import paths
from kbfs.search import grepping, ranking, sifting, texts
from kbfs.search.filters import Filter
from kbfs.search.globs import PathFilter
from kbfs.search.matching import Grepped, Matcher, Options
from kbfs.search.passages import MOST_HITS, Hit
from kbfs.search.sieve import sieve_for
from kbfs.search.sifting import Query
from kbfs.store import index
from kbfs.store.calls import Database
from kbfs.store.reader import Reader
from kbfs.store.source import Source
from kbfs.text.codec import as_text
from kbfs.text.sniffing import is_binary


class _Enough(Exception):
    pass


async def grep(
    database: Database,
    ref: str,
    pattern: str,
    *,
    fixed: bool = False,
    perl: bool = False,
    ignore_case: bool = False,
    words: bool = False,
    whole_lines: bool = False,
    invert: bool = False,
    only_matching: bool = False,
    before: int = 0,
    after: int = 0,
    most: int | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    exclude_folders: Sequence[str] = (),
    every_document: bool = False,
    names_only: bool = False,
    timeout: float = 20,
    found: Callable[[Grepped], None] | None = None,
) -> list[Grepped]:
    """Searches BASE[/PATH] as `grep -rnE` does, with options that stand for its own. `most` is
    its -m, and `perl` its -P. `every_document` also gives those with no match. `names_only` is
    the quicker -l: a document that matches has one empty line, numbered 0, and is never called
    binary. With `found`, results are handed to it as they come, and the list stays empty."""
    where, results = checks.ref(ref), list[Grepped]()
    options = Options(
        *(bool(fixed), bool(ignore_case), bool(words)),
        *(bool(whole_lines), bool(invert), bool(only_matching)),
        checks.number(before, "before"),
        checks.number(after, "after"),
        checks.optional_number(most, "most"),
        PathFilter(
            checks.texts(include, "include"),
            checks.texts(exclude, "exclude"),
            checks.texts(exclude_folders, "exclude_folders"),
        ),
        bool(perl),
        bool(names_only),
    )
    matcher = Matcher(checks.text(pattern, "pattern"), options, timeout)
    search = functools.partial(sifting.search, await Reader.open(database, where.base), where)
    await grepping.grep(search, matcher, found or results.append, every_document=every_document)
    return results


async def search(
    database: Database,
    ref: str,
    text: str,
    *,
    after: str | None = None,
    limit: int = checks.PAGE_SIZE,
) -> Page[Match]:
    """The documents below BASE[/FOLDER] that have `text`, in any case, and with any line
    breaks between its words. It reads until its page is full, which may be all of them."""
    from kbfs.text.terms import normalized  # its patterns would slow every command's start

    words = re.split(r"(?<=\S)\s+(?=\S)", normalized("NFC", checks.text(text, "text")))
    pattern = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
    skip, found = int(checks.page_key(after, checks.KEY_NUMBER, "0")[0]), list[Match]()
    enough = skip + checks.page_size(limit)

    async def look(path: str, source: Source) -> None:
        data, parts, seen = await texts.for_grep(source)
        for each in (seen, data):
            content = "" if is_binary(each) else normalized("NFC", as_text(each))
            if text and (lines := list(lines_with(pattern, content))):
                found.append(Match(path, lines, parts))
                break
        if len(found) > enough:
            raise _Enough

    with contextlib.suppress(_Enough):
        sieve = sieve_for(max(words, key=len), fixed=True, ignore_case=True)
        reader = await Reader.open(database, (where := checks.ref(ref)).base)
        await sifting.search(reader, where, Query(sieve, False), look)
    return page_of(found[skip:], limit, lambda _: str(enough))


async def rank(
    database: Database,
    ref: str,
    query: str,
    *,
    limit: int = 10,
    offset: int = 0,
    among: Sequence[Tally] = (),
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    where: Sequence[str] = (),
) -> list[Hit]:
    """The documents below BASE[/FOLDER] that best match some words and "quoted phrases", by
    BM25, the best first. Each comes with its best passage. To compare the hits of several
    bases, give each call the `tally` of all those bases as `among`.

    `include` and `exclude` are globs for names, or for paths in the base. `where` has conditions on
    front matter, such as "status=draft" or "date>=2026-03". All three apply before the limit."""
    place, query = checks.ref(ref), checks.text(query, "query")
    only = Filter(
        checks.texts(include, "include"),
        checks.texts(exclude, "exclude"),
        checks.texts(where, "where"),
    )
    limit = checks.number(limit, "limit", MOST_HITS, least=1)
    offset = checks.number(offset, "offset")
    if not all(isinstance(each, Tally) for each in among):
        raise checks.wrong_type("among", "a list of Tally", among)
    area = await paths.area(await Reader.open(database, place.base), place)
    return await ranking.rank(area, query, limit, offset, among, only)


async def tally(database: Database, base: str, query: str) -> Tally:
    """How common the words of a query are in a base."""
    where = checks.ref(base)
    area = await paths.area(await Reader.open(database, where.base), where)
    return await ranking.tally(area, checks.text(query, "query"))


async def unread(database: Database, ref: str) -> list[UnreadDocument]:
    """The documents at or below BASE[/PATH] whose text a search does not see, each with its cause,
    or with None if it has not been read yet."""
    where = checks.ref(ref)
    return await texts.unread(await Reader.open(database, where.base), where)


async def build_index(
    database: Database,
    base: str,
    *,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> int:
    """Gives a base an index, or brings its index up to date, and says how many documents were
    waiting. From then on, whoever writes to the base keeps it up."""
    reader = await Reader.open(database, checks.text(base, "base"))
    await database.start_index(reader.base.id)
    total = await database.unindexed(reader.base.id)
    progress(0, total)
    await index.build(reader, total, progress)
    if (await database.base(reader.base.name)).steps_until_index is None:
        raise Changed(
            f"The index of {base} was dropped while it was being built; build it again if it is "
            "still wanted."
        )
    return total


async def drop_index(database: Database, base: str) -> None:
    """Removes a base's index, and it gets none by itself until `build_index`. Searches give the
    same answers without it."""
    await database.drop_index((await database.base(checks.text(base, "base"))).id)


async def unindexed(database: Database, base: str) -> int:
    """How many documents a search must scan: all of them, if the base has no index."""
    return await database.unindexed((await database.base(checks.text(base, "base"))).id)
