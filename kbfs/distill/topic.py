"""What a line is about: its words, and the names from code in it."""

import functools
import re
from typing import NamedTuple

from kbfs.distill import lexicon
from kbfs.distill.usage import spellings, stem
from kbfs.distill.wordlists import LIFE, SOFTWARE

_SOFTWARE, _LIFE = frozenset(map(stem, SOFTWARE)), frozenset(map(stem, LIFE))
_COMMONEST = 1e-3  # in everyday language; commoner words tell nothing
_BRAND = 2e-7  # YouTube and PostgreSQL look like identifiers, but everyday language has them
_LONGEST_READ = 2000  # characters of a line
# Addresses, mentions, hashes, and what redaction leaves.
_NO_TOPIC = re.compile(
    r"\b(?:https?://|www\.)\S+|(?<!\w)@[\w-]+|\b(?=[a-f]*\d)[0-9a-f]{7,}\b"
    r"|\[(?:phone|email|path|secret)\]"
)
_RUN = re.compile(r"[^\W\d_]+|[,;(\u2013\u2014]|[.:)] ")
_DOTTED = re.compile(r"(?<![\w-])[\w-]{2,}+(?:\.[\w-]++)++")
_IDENTIFIER = re.compile(r"[^\W\d]+")
_COMPOUND = re.compile(r"[^\W_]_+[^\W_]|[a-z][A-Z]|[A-Z]{2}[a-z]{2}")


class Word(NamedTuple):
    spelling: str
    stem: str
    frequency: float  # in everyday language
    is_portuguese: bool

    @property
    def tells(self) -> bool:
        return len(self.stem) > 1 and self.frequency < _COMMONEST

    @property
    def is_generic(self) -> bool:
        """Whether any software project could have it."""
        return self.stem in _SOFTWARE

    @property
    def is_of_life(self) -> bool:
        return self.stem in _LIFE


_PAUSE = Word("", "", 1, is_portuguese=False)  # the words on its two sides are no pair


class Name(NamedTuple):
    """An identifier of several words, such as `RouteCache`, or what may be a file's name."""

    spelling: str
    is_generic: bool  # as main.py and get_user are


class Topic(NamedTuple):
    text: str
    words: list[Word]
    identifiers: list[Name]
    dotted: list[Name]


def topic_of(text: str) -> Topic:
    read = _NO_TOPIC.sub(" ", text[:_LONGEST_READ])
    compounds = filter(_COMPOUND.search, _IDENTIFIER.findall(read))
    identifiers = [each for each in compounds if lexicon.frequency(each.lower()) < _BRAND]
    return Topic(text, _words(read), _names(identifiers), _names(_DOTTED.findall(read)))


def _names(found: list[str]) -> list[Name]:
    return [
        Name(each, all(word.is_generic or not word.tells for word in _words(each)))
        for each in dict.fromkeys(found)
    ]


def _words(text: str) -> list[Word]:
    return [word for run in _RUN.findall(text) for word in _words_of_run(run) or [_PAUSE]]


@functools.lru_cache(2**16)
def _words_of_run(run: str) -> tuple[Word, ...]:
    found, parts = [], [run] if run.lower() in SOFTWARE else spellings(run)  # GitHub is one word
    for part in parts:
        # The frequencies are of words with their accents.
        spelling = (run if len(parts) == 1 else part).lower()
        frequency = max(lexicon.frequency(spelling), lexicon.frequency(spelling.rstrip("s")))
        english, portuguese = (lexicon.frequencies(x).get(spelling, 0) for x in ("en", "pt"))
        found.append(Word(spelling, stem(part), frequency, portuguese > 10 * english))
    return tuple(found)
