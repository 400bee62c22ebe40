"""Picks the passage of a document that best shows why a ranked search found it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

MOST_HITS = 1000  # that a search gives

_SPAN = 200  # characters, from the first word that counts to the last
_MARGIN = 100  # as many before and after those, where the line goes on
_MOST_PLACES = 500  # for each word in one block of text
# Letters and digits of the scripts that put spaces between words.
_SPACED = re.compile("[0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u0dff]{2}")


class Hit(NamedTuple):
    """A document that a ranked search found."""

    path: str
    score: float
    line: int | None  # where the passage starts; None for a binary document, found by its name
    text: str | None  # the passage, on one line
    words: tuple[str, ...] = ()  # those of the passage that matched, as they are spelt there


class Sought(NamedTuple):
    """What a query matches."""

    words: Mapping[str, Sequence[int]]  # the parts of the query that each word stands for
    weights: Sequence[float]  # of each part


class Passage(NamedTuple):
    """A few lines of a text."""

    weight: float  # of the different parts of the query that it has
    line: int
    text: str
    words: tuple[str, ...]


def merged(answers: Iterable[Iterable[Hit]]) -> list[Hit]:
    """The hits of several searches, the best first. Equals keep their order, so that pages do."""
    return sorted((hit for hits in answers for hit in hits), key=lambda hit: -hit.score)


def best_passage(text: str, sought: Sought) -> Passage:
    """The first of the best. With none of the words in it, that is the start of the text."""
    places = sorted(place for word in sought.words if word in text for place in _places(text, word))
    parts: Counter[int] = Counter()
    weight, best, first = 0.0, places[:0], 0
    for last, (at, word) in enumerate(places):
        parts.update(sought.words[word])
        # A word at the start is let go if it is too far back, or adds nothing.
        while first < last and (
            at - places[first][0] > _SPAN
            or all(parts[part] > 1 for part in sought.words[places[first][1]])
        ):
            parts.subtract(sought.words[places[first][1]])
            first += 1
        now = sum(sought.weights[part] for part in sorted(parts) if parts[part])
        if now > weight:
            weight, best = now, places[first : last + 1]
    if best:
        start, end = best[0][0], best[-1][0] + len(best[-1][1])
    else:
        start = end = len(text) - len(text.lstrip())
    before = text[max(start - _MARGIN, 0) : start].rpartition("\n")[2]
    after = text[end : end + _MARGIN].partition("\n")[0]
    if len(before) == _MARGIN:
        before = "…" + before.split(" ", 1)[-1]
    if len(after) == _MARGIN:
        after = after.rsplit(" ", 1)[0] + "…"
    shown = " ".join(f"{before}{text[start:end]}{after}".split())
    words = tuple(word for word in sought.words if word in shown and any(_places(shown, word)))
    return Passage(weight, text.count("\n", 0, start) + 1, shown, words)


def _places(text: str, word: str) -> Iterator[tuple[int, str]]:
    """Where a text has the word, and not as part of a longer one."""
    at = -1
    for _ in range(_MOST_PLACES):
        if (at := text.find(word, at + 1)) < 0:
            return
        if not (at and _SPACED.match(text, at - 1)) and not _SPACED.match(text, at + len(word) - 1):
            yield at, word
