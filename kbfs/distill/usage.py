"""How often a repository uses each word, and which words it puts side by side."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from kbfs.text.encoding import WESTERN
from kbfs.text.terms import without_accents

# Splitting text into words is slow, so only this much of it is counted. Of the rest, each distinct
# identifier counts once, which is enough to know that the repository has it.
_COUNTED_BYTES = 8 * 2**20
_LONGEST_IDENTIFIER = 60  # a longer run of letters is a hash or base64
_BREAK = "\n"
# Parts of camelCase, of ALLCAPS and of other alphabets, and the breaks between them.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\n|[^\W\d_A-Za-z]+")
_ONLY_IDENTIFIERS = bytes(
    code if chr(code).isalpha() or code > 127 or code == ord("_") else 32 for code in range(256)
)


@functools.lru_cache(2**16)
def stem(word: str) -> str:
    """Not always a word, but the same for both numbers: cache and caches give `cach`."""
    word = word.casefold()
    if len(word) > 4 and word.endswith(("ies", "oes")):
        return word[:-3] + ("y" if word.endswith("ies") else "ao")
    if len(word) > 3 and not word.endswith(("ss", "us")):
        word = word.removesuffix("s")
    return word.removesuffix("e") if len(word) > 4 else word


def spellings(text: str) -> list[str]:
    return _WORD.findall(without_accents(text))


@dataclass
class Usage:
    """The stems of some text, and its identifiers."""

    words: Counter[str] = field(default_factory=Counter)
    pairs: set[tuple[str, str]] = field(default_factory=set)
    identifiers: set[bytes] = field(default_factory=set)  # as they are spelled

    def has(self, identifier: str) -> bool:
        return identifier.encode(errors="replace") in self.identifiers

    def add(self, text: str) -> None:
        stems = [*map(stem, spellings(text))]
        self.words.update(stems)
        self.pairs.update(itertools.pairwise(stems))
        del self.words[_BREAK]


def usage_of(files: Iterable[bytes]) -> Usage:
    """The first files are counted, so they should be a fair sample."""
    usage, room, uncounted = Usage(), _COUNTED_BYTES, set[bytes]()
    for data in files:
        identifiers = usage.identifiers if room > 0 else uncounted
        identifiers.update(data.translate(_ONLY_IDENTIFIERS).split())
        if room > 0:
            usage.add(data.decode(errors=WESTERN))
            room -= len(data)
    short = (each for each in uncounted if len(each) <= _LONGEST_IDENTIFIER)
    usage.add(_BREAK.encode().join(short).decode(errors=WESTERN))
    uncounted |= usage.identifiers
    usage.identifiers = uncounted
    return usage
