"""Searching a base. One box finds names and text, and can be narrowed to an exact text or names."""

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
    info, within = await store.base(visit.base), visit.text("in") or "words"
    anywhere = within == "all-names" or info.documents <= _SMALL_BASE
    found: object = None
    names, shown = Page[Entry]([], None), within
    if words and within == "words":
        found = hits = await _ranked(visit, words)
        if not after:
            anywhere |= not hits.items  # it is worth the wait if there is nothing else to show
            names = await store.find(visit.base, words, anywhere=anywhere, limit=_NAMES_ABOVE_HITS)
        if not after and not hits.items:  # it may be a part of a word
            found, shown = await store.search(visit.base, words), "text"
    elif words and within == "text":
        found = await store.search(visit.base, words, after=after)
    elif words:
        found = await store.find(visit.base, words, anywhere=anywhere, after=after)
    in_texts = words and within in ("words", "text")
    return await visit.page(
        "search",
        words=words,
        within=within,
        shown=shown,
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
