"""Searching a base: by the best matches for some words, by exact text, or by name."""

import re

from starlette.responses import Response

from kbfs import Entry, Hit, Page
from kbfs.model.pages import page_of
from kbfs.model.texts import unread_notice
from kbfs.search.passages import MOST_HITS
from kbfs.web.visit import Visit

# Up to this many documents, looking inside every name is as quick as an index.
_SMALL_BASE = 5000
_HITS = 20  # on a page
_NAMES_ABOVE_HITS = 5


async def search(visit: Visit) -> Response:
    store, words, after = visit.store, visit.text("q").strip(), visit.optional("after")
    info, within = await store.base(visit.base), visit.text("in") or ("names" if words else "words")
    anywhere = within == "all-names" or info.documents <= _SMALL_BASE
    found: object = None
    names = list[Entry]()
    if words and within == "words":
        found = await _ranked(visit, words)
        if not after and re.search(r"\w[./]\w", words):  # it may well be a path
            names, _ = await store.find(visit.base, words, anywhere=False, limit=_NAMES_ABOVE_HITS)
    elif words and within == "text":
        found = await store.search(visit.base, words, after=after)
    elif words:
        found = await store.find(visit.base, words, anywhere=anywhere, after=after)
    in_texts = words and within in ("words", "text")
    return await visit.page(
        "search",
        words=words,
        within=within,
        anywhere=anywhere,
        found=found,
        names=names,
        unread=unread_notice(await store.unread(visit.base)) if in_texts else "",
        marked=_marked,
    )


async def _ranked(visit: Visit, words: str) -> Page[Hit]:
    start = min(visit.number("after") or 0, MOST_HITS - _HITS)
    limit = min(_HITS + 1, MOST_HITS - start)
    hits = await visit.store.rank(visit.base, words, limit=limit, offset=start)
    return page_of(hits, _HITS, lambda _: str(start + _HITS))


def _marked(hit: Hit) -> list[str]:
    """The passage in parts, of which every second one matched."""
    longest_first = sorted(map(re.escape, hit.words), key=len, reverse=True)
    return re.split(f"({'|'.join(longest_first) or '(?!)'})", hit.text or "")
