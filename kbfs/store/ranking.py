"""Ranked search. The store scores the documents, and the passages are picked here."""

import codecs
import contextlib
from typing import Any

from kbfs.core import text as texts
from kbfs.core.content import CHUNK_SIZE, Content
from kbfs.core.errors import Blocked, Invalid
from kbfs.core.nodes import Place
from kbfs.core.passages import MOST_HITS, Hit, Passage, Sought, best_passage
from kbfs.store import guard, wire
from kbfs.store.area import Area
from kbfs.store.contents import Stored
from kbfs.store.reader import WHOLE_BASE
from kbfs.store.source import BATCH_SIZE, InMemory, Source

LONGEST_QUERY = 1000  # characters
_OVERLAP = 400  # characters that a block shares with the one before, so that no passage is cut


async def rank(area: Area, query: str, limit: int, skip: int = 0) -> list[Hit]:
    """The best documents after the first `skip`, the best first."""
    if not query.strip() or len(query) > LONGEST_QUERY:
        raise Invalid(f"Give a query of 1 to {LONGEST_QUERY:,} characters: a few plain words.")
    if skip + limit > MOST_HITS:
        raise Invalid(
            f"A search gives its best {MOST_HITS:,} at most; add words, or name a folder."
        )
    folders = None if area.is_whole_base else await area.folders()
    own, data = await _own_documents(area)
    ask = {
        "query": query,
        "limit": skip + limit,
        "folders": [*(folders or ())],
        "hidden": [*area.hidden],
        "places": [*area.hidden_places],
        "own": own,
    }
    raw = await area.reader.database.json(
        "select kbfs_api.ranked($1, $2, $3)",
        *(area.reader.base.id, wire.dumps(ask), data),
        patience=WHOLE_BASE,
    )
    found = (raw["documents"] or [])[skip:]
    folders = folders or await area.some_folders(each["parent"] for each in found)
    words: dict[bool, dict[str, list[int]]] = {False: {}, True: {}}
    for each in raw["words"] or ():
        words[each["is_portuguese"]].setdefault(each["word"], []).append(each["part"])
    hits = []
    stored = [Content(each["hash"], each["size"]) for each in found if each["hash"]]
    await area.contents.fetch([content for content in stored if content.is_chunk][:64])
    for each in found:
        if each["parent"] in folders:
            source = area.own.get(Place(each["parent"], each["name"]))
            source = source or area.contents.source(Content(each["hash"], each["size"]))
            hit = Hit(folders[each["parent"]] + each["name"], round(each["score"], 4), None, None)
            sought = Sought(words[each["is_portuguese"]], raw["weights"])
            if best := await _best_passage(source, sought):
                hit = hit._replace(line=best.line, text=best.text, words=best.words)
            hits.append(hit)
    return hits


async def _own_documents(area: Area) -> tuple[list[dict[str, Any]], bytes]:
    """Names the run's documents for the store, with the start of each that it does not have."""
    own, data = list[dict[str, Any]](), bytearray()
    for place, source in area.own.items():
        if isinstance(source, Stored):
            own.append(place._asdict() | source.content._asdict())
            continue
        unsaved = await source.read(0, BATCH_SIZE)
        with contextlib.suppress(Blocked):  # the server is never sent what the base refuses
            guard.check_name(area.reader.rules, place.name)
            await guard.check_content(area.reader.rules, InMemory(unsaved))
            own.append(place._asdict() | {"start": len(data), "size": len(unsaved)})
            data += unsaved
    return own, bytes(data)


async def _best_passage(source: Source, sought: Sought) -> Passage | None:
    """It is None for a binary document. It reads on until a passage has all of the query."""
    head = await source.read(0, 2048)
    if b"\0" in head and not texts.is_wide(head):
        return None
    decoder = codecs.getincrementaldecoder(texts.codec_of(head))(texts.WESTERN)
    best, text, lines = None, "", 0
    for offset in range(0, max(source.size, 1), CHUNK_SIZE):
        lines += text.count("\n", 0, -_OVERLAP)
        block = await source.read(offset, CHUNK_SIZE)
        text = text[-_OVERLAP:] + decoder.decode(block, offset + CHUNK_SIZE >= source.size)
        passage = best_passage(text.removeprefix(texts.BOM), sought)
        if best is None or passage.weight > best.weight:
            best = passage._replace(line=lines + passage.line)
        if best.weight >= sum(sought.weights):
            break
    return best
