"""Ranked search: the store scores documents by their words, and this module checks word order.

The index keeps no positions. So the store gives each candidate's BM25 score, and a bonus for each
phrase or exact term whose words it has. The candidates are read here, the most promising first, to
see which bonuses they earn, until no unread one could be among the best. Last, `passages` picks
what to show of each hit.
"""

import bisect
import contextlib
from collections.abc import AsyncGenerator, Sequence
from typing import NamedTuple

from kbfs.model.errors import Blocked, Invalid
from kbfs.model.tallies import Tally, summed
from kbfs.model.texts import place_of
from kbfs.search import texts
from kbfs.search.filters import EVERY_DOCUMENT, Filter
from kbfs.search.narrowing import narrowed, source_of
from kbfs.search.passages import MOST_HITS, Hit, Merit, Passage, Sought, best_passage
from kbfs.search.queries import LONGEST_QUERY, Exact, exact_parts
from kbfs.store import guard
from kbfs.store.area import Area
from kbfs.store.contents import Stored
from kbfs.store.messages import OwnDocument, Ranking, RankQuery, Scored
from kbfs.store.source import InMemory, Source, read_all, text_blocks
from kbfs.text import encoding
from kbfs.text.folding import folded

_OVERLAP = 2 * LONGEST_QUERY  # characters that a block shares with the one before
_FETCHED_AT_ONCE = 64


class _Scored(NamedTuple):
    """A candidate and its score. `exact` numbers the query's exact parts that it has, or, before it
    is read, that it may have."""

    row: Scored
    source: Source
    order: int  # in the store's answer
    exact: Sequence[int]
    score: float

    def key(self) -> tuple[float, int]:
        return -self.score, self.order


async def tally(area: Area, query: str) -> Tally:
    """Counts the query's words in the whole base, whichever folder the area is."""
    return (await _ask(area, query, exact_parts(query), 0, [])).tally


async def rank(
    area: Area,
    query: str,
    limit: int,
    skip: int = 0,
    among: Sequence[Tally] = (),
    only: Filter = EVERY_DOCUMENT,
) -> list[Hit]:
    """The best documents after the first `skip`, the best first. `among` has the tally of each
    base whose hits are to be compared with these, and of this one."""
    exact = exact_parts(query)
    only.check()
    if skip + limit > MOST_HITS:
        raise Invalid(
            f"A search gives its best {MOST_HITS:,} at most; add words, or name a folder."
        )

    async def best_in(folders: list[str]) -> tuple[Ranking, list[_Scored]]:
        ranking = await narrowed(
            area, only, skip + limit, lambda most: _ask(area, query, exact, most, folders, among)
        )
        if among and len(among[0].having) != len(ranking.tally.having):
            raise Invalid("These tallies are of another query; make each with this one.")
        return ranking, await _best(area, ranking.documents, exact, skip + limit)

    # It is quicker not to list a whole base's folders, and right unless a hit is in a `.git`.
    if area.is_whole_base:
        ranking, found = await best_in([])
        folders = await area.some_folders(each.row.parent for each in found)
    if not area.is_whole_base or any(each.row.parent not in folders for each in found):
        folders = await area.folders()
        ranking, found = await best_in([*folders])
    found = found[skip:]
    words: dict[bool, dict[str, list[int]]] = {False: {}, True: {}}
    for word, is_portuguese, part in ranking.words:
        words[is_portuguese].setdefault(word, []).append(part)
    hits = []
    await _fetch(area, found[:_FETCHED_AT_ONCE])
    for row, source, _, had, score in found:
        if row.parent in folders:
            hit = Hit(folders[row.parent] + row.name, round(score, 4), None, None)
            sought = Sought(words[row.is_portuguese], ranking.weights, [exact[n] for n in had])
            if best := await _best_passage(source, sought):
                hit = hit._replace(line=best.line, text=best.text, words=best.words)
                hit = hit._replace(place=place_of(texts.parts_of(source), best.line))
            hits.append(hit)
    return hits


async def _ask(
    area: Area,
    query: str,
    exact: Sequence[Exact],
    limit: int,
    folders: list[str],
    among: Sequence[Tally] = (),
) -> Ranking:
    own, data = await _own_documents(area)
    ask: RankQuery = {
        "limit": limit,
        "folders": folders,
        "query": query,
        "exact": [
            {"text": each.text, "words": each.indexed_words, "is_required": each.is_required}
            for each in exact
        ],
        "hidden": [*area.hidden],
        "places": [*area.hidden_places],
        "own": own,
    }
    if among:
        ask["among"] = summed(among)._asdict()
    return await area.reader.database.ranked(area.reader.base.id, ask, data)


async def _own_documents(area: Area) -> tuple[list[OwnDocument], bytes]:
    """Names the run's documents for the store, with the bytes of each that it does not have."""
    own, data = list[OwnDocument](), bytearray()
    for place, source in area.own.items():
        document = OwnDocument(parent=place.parent, name=place.name, size=source.size)
        if isinstance(source, Stored):
            own.append(document | {"hash": source.content.hash})
            continue
        unsaved = await read_all(source)
        with contextlib.suppress(Blocked):  # the server is never sent what the base refuses
            guard.check_name(area.reader.rules, place.name)
            await guard.check_content(area.reader.rules, InMemory(unsaved))
            own.append(document | {"start": len(data), "size": len(unsaved)})
            data += unsaved
    return own, bytes(data)


async def _best(
    area: Area, rows: Sequence[Scored], exact: Sequence[Exact], limit: int
) -> list[_Scored]:
    """The best `limit` documents, in order. Candidates are read for their exact parts by the
    highest score that they could reach, until none that is left could be among the best."""

    sources = await texts.searched(area, [source_of(area, row) for row in rows])

    def scored(row: Scored, order: int, had: Sequence[int]) -> _Scored:
        score = row.score + sum(row.bonuses[str(n)] for n in had)
        return _Scored(row, sources[order], order, had, score)

    hopeful = sorted(
        (scored(row, n, [*map(int, row.bonuses)]) for n, row in enumerate(rows)), key=_Scored.key
    )
    required = {n for n, each in enumerate(exact) if each.is_required}
    best: list[_Scored] = []
    for n, each in enumerate(hopeful):
        if len(best) == limit and best[-1].key() < each.key():
            break
        if n % _FETCHED_AT_ONCE == 0:
            await _fetch(area, [e for e in hopeful[n : n + _FETCHED_AT_ONCE] if e.exact])
        if required <= {*(had := await _exact_in(each, exact))}:
            bisect.insort(best, scored(each.row, each.order, had), key=_Scored.key)
            del best[limit:]
    return best


async def _fetch(area: Area, documents: Sequence[_Scored]) -> None:
    await area.contents.fetch(texts.chunks_of(each.source for each in documents))


async def _exact_in(document: _Scored, exact: Sequence[Exact]) -> list[int]:
    """Which of the exact parts that a document may have are really in its name or its text."""

    def lacking(numbers: Sequence[int], text: str) -> list[int]:
        plain = folded(text)
        return [n for n in numbers if not any(exact[n].spans(plain))]

    if missing := lacking(document.exact, document.row.name):
        async with contextlib.aclosing(_overlapping(document.source)) as blocks:
            async for _, text in blocks:
                if not (missing := lacking(missing, text)):
                    break
    return [n for n in document.exact if n not in missing]


async def _best_passage(source: Source, sought: Sought) -> Passage | None:
    """A document's best passage, or None if it is binary. Reading stops at a perfect one."""
    best = None
    async with contextlib.aclosing(_overlapping(source)) as blocks:
        async for lines, text in blocks:
            passage = best_passage(text, sought, is_start=best is None)
            if best is None or passage.merit > best.merit:
                best = passage._replace(line=lines + passage.line)
            if best.merit >= Merit.highest(sought):
                break
    return best


async def _overlapping(source: Source) -> AsyncGenerator[tuple[int, str], None]:
    """Yields a text in blocks that cut no word, each with the number of lines before it. They
    overlap, so that each phrase and passage is whole in one. A binary document yields nothing."""
    # Binary as the index sees it (`kbfs.profile`), not as `is_binary` does: the store scores
    # the words of a PDF that has no NUL, so its phrases and its passage must be found too.
    head = await source.read(0, 2048)
    if b"\0" in head and not encoding.is_wide(head):
        return
    text, lines = "", 0
    async with contextlib.aclosing(text_blocks(source, "\n ")) as blocks:
        async for block in blocks:
            cut = max(text.rfind(each, 0, -_OVERLAP) for each in "\n ") + 1
            lines += text.count("\n", 0, cut)
            text = text[cut:] + block
            yield lines, text
