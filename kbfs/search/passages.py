"""Picks the passage of a document that best shows why a ranked search found it.

It finds where the text has the query's words and phrases, and slides a window over those places to
find the one that covers most of the query. Prose wins a tie with headings and code.
"""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from kbfs.search.queries import UNSPACED, Exact
from kbfs.text.folding import folded, unfolding

MOST_HITS = 1000  # that one search can give

_SPAN = 200  # characters, from the first word that counts to the last
_MARGIN = 100  # as many before and after those, where the line goes on
_MOST_PLACES = 500  # for each word in one block of text
# Two characters that kbfs.spaced leaves together.
_ONE_WORD = re.compile(
    r"[^\0-/:-@\[-`{-\xbf\xd7\xf7\u2000-\u20ff\u2190-\u2bff\u3000-\u303f\ufe00-\ufe6f\ufeff-\uff0f"
    rf"\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65\ufffd\U0001f000-\U0001faff{UNSPACED}]{{2}}"
)
_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t\r]*\n.*?^(?:\1|\.\.\.)[ \t\r]*$", re.M | re.S)
_MARKUP = re.compile(
    r"""(?P<unseen> <!-- (?s:.*?) (?:-->|\Z) | \]\( [^)\s]* | </?[a-z][^<>\n]*>
                  | ^\[ [^]\n]+ \]:[ ]\S+ )
      | ^[ \t]* (?P<fence> ```|~~~ ) (?s:.*?) (?: ^[ \t]* (?P=fence) | \Z )
      | ^\#{1,6}[ ].* | ^.+\n(?:===|---) | https?://\S+ | ^(?:tags|keywords):.*
      | ^[ \t]* [-*+][ ] \[ [^]\n]* \] \( [^)\s]* \) [ \t\r]* $""",
    re.VERBOSE | re.MULTILINE,
)


class Hit(NamedTuple):
    """A document that a ranked search found."""

    path: str
    score: float
    line: int | None  # where the passage starts; None for a binary document, found by its name
    text: str | None  # the passage, on one line
    words: tuple[str, ...] = ()  # those of the passage that matched, as they are spelt there
    place: str | None = None  # the page, sheet, slide or section where the passage starts


class Sought(NamedTuple):
    """What a query matches in one document."""

    words: Mapping[str, Sequence[int]]  # the parts of the query that each word stands for
    weights: Sequence[float]  # of each part
    exact: Sequence[Exact] = ()


class Kind(IntEnum):
    """What a stretch of a text is to its reader."""

    UNSEEN = 0  # front matter, a comment, a tag or a link's target
    ASIDE = 1  # a heading, code, an address or a row of a table of contents
    PROSE = 2


class Merit(NamedTuple):
    """How good a passage is. An earlier field outweighs all later ones."""

    exact: int  # how many of the query's phrases and exact terms it has
    is_seen: bool
    weight: float  # of the different parts of the query that it has
    kind: Kind

    @classmethod
    def highest(cls, sought: Sought) -> "Merit":
        return cls(len(sought.exact), True, sum(sought.weights), Kind.PROSE)


class Passage(NamedTuple):
    """A few lines of a text."""

    merit: Merit
    line: int
    text: str
    words: tuple[str, ...]


class _Place(NamedTuple):
    """Where a text has something of the query."""

    start: int
    end: int
    parts: Sequence[int]  # an exact part has a number below zero


def merged(answers: Iterable[Iterable[Hit]]) -> list[Hit]:
    """The hits of several searches, each once, and the best first. Equals keep their order, so
    that pages do."""
    hits = {hit.path: hit for hits in answers for hit in hits}
    return sorted(hits.values(), key=lambda hit: -hit.score)


def best_passage(text: str, sought: Sought, *, is_start: bool) -> Passage:
    """A text's best passage, the first of equals; or its start, if nothing matches. `is_start` says
    whether the text starts its document, and so may have front matter."""
    front = _FRONT_MATTER.match(text) if is_start else None
    body = front.end() if front and text[front.end() :].strip() else 0
    places = sorted(_places(text, sought))
    kinds = _kinds(text, body, places)
    start = end = len(text) - len(text[body:].lstrip())
    merit = Merit(0, False, 0.0, Kind.UNSEEN)
    for least in sorted({*kinds}, reverse=True):
        allowed = [place for place, kind in zip(places, kinds, strict=True) if kind >= least]
        exact, weight, window = _best_window(allowed, sought.weights)
        if (now := Merit(exact, least > Kind.UNSEEN, weight, least)) > merit:
            merit, start, end = now, window[0].start, max(place.end for place in window)
    before = text[max(start - _MARGIN, 0) : start].rpartition("\n")[2]
    after = text[end : end + _MARGIN].partition("\n")[0]
    if len(before) == _MARGIN:
        before = "…" + before.split(" ", 1)[-1]
    if len(after) == _MARGIN:
        after = after.rsplit(" ", 1)[0] + "…"
    shown = " ".join(f"{before}{text[start:end]}{after}".split())
    words = tuple(word for word in sought.words if word in shown and [*_starts(shown, word)])
    return Passage(merit, text.count("\n", 0, start) + 1, shown, words)


def _best_window(
    places: Sequence[_Place], weights: Sequence[float]
) -> tuple[int, float, Sequence[_Place]]:
    """Finds the nearby places that cover most of the query. Gives how many exact parts they have,
    the weight of their words, and those places."""
    counts: dict[int, int] = {}  # of the parts in the window
    seen = set[frozenset[int]]()
    most, best, first = (0, 0.0), places[:1], 0
    for last, place in enumerate(places):
        for part in place.parts:
            counts[part] = counts.get(part, 0) + 1
        # A word at the start is let go if it is too far back, or adds nothing.
        while first < last and (
            place.start - places[first].start > _SPAN
            or all(counts[part] > 1 for part in places[first].parts)
        ):
            for part in places[first].parts:
                counts[part] -= 1
            first += 1
        if (had := frozenset(part for part, count in counts.items() if count)) in seen:
            continue
        seen.add(had)
        now = sum(part < 0 for part in had), sum(weights[part] for part in sorted(had) if part >= 0)
        if now > most:
            most, best = now, places[first : last + 1]
    return *most, best


def _kinds(text: str, body: int, places: Sequence[_Place]) -> list[Kind]:
    """The kind of text that each place lies in. The front matter ends at `body`."""
    ends, spans = [body], [(0, Kind.UNSEEN)]
    for found in _MARKUP.finditer(text, body) if places else ():
        ends.append(found.end())
        spans.append((found.start(), Kind.UNSEEN if found["unseen"] else Kind.ASIDE))
    spans.append((len(text), Kind.PROSE))
    following = ((place, spans[bisect.bisect(ends, place.start)]) for place in places)
    return [kind if start <= place.start else Kind.PROSE for place, (start, kind) in following]


def _places(text: str, sought: Sought) -> Iterator[_Place]:
    for word, parts in sought.words.items():
        if word in text:
            yield from (_Place(at, at + len(word), parts) for at in _starts(text, word))
    plain = folded(text) if sought.exact else ""
    spans = [
        (start, end, -number)
        for number, exact in enumerate(sought.exact, 1)
        for start, end in itertools.islice(exact.spans(plain), _MOST_PLACES)
    ]
    if spans:
        unfolded = unfolding(text)
        yield from (_Place(unfolded(start), unfolded(end), [part]) for start, end, part in spans)


def _starts(text: str, word: str) -> Iterator[int]:
    """Where a text has the word, and not as part of a longer one."""
    at = -1
    for _ in range(_MOST_PLACES):
        if (at := text.find(word, at + 1)) < 0:
            return
        goes_on = _ONE_WORD.match(text, at + len(word) - 1)
        if not goes_on and not (at and _ONE_WORD.match(text, at - 1)):
            yield at
