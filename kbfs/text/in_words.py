"""Finds terms inside longer words too, where a deny-list does not look and a redaction must.

A long term there is surely the term, as `Globex` is in `globexcorp`. A short one may be chance, as
`Ann` is in `planning`, and a redaction cannot be undone. So that is only told of.
"""

import re
from collections.abc import Iterable, Iterator

from kbfs.text.terms import Span, Terms, squashed, without_accents, words_at

_Match = tuple[str, Span]  # a term's key, and its place
_SURE_LETTERS = 6
_SURE_DIGITS = 9  # a table of numbers has most shorter ones
# A Korean syllable is compared as its letters, and one with a further consonant is another.
_SYLLABLE_ENDS = r"(?![\u11a8-\u11ff])"


class InWords(Terms):
    """Finds what `Terms` finds, and each long term inside a word."""

    def __init__(self, terms: Iterable[str]) -> None:
        super().__init__(terms)
        self._patterns = {key: _pattern(term) for key, term in self._terms.items()}

    def _matches(self, text: str) -> Iterator[_Match]:
        return iter(self._sorted_out(text)[0])

    def _sorted_out(self, text: str) -> tuple[list[_Match], list[_Match]]:
        """The sure matches and the doubtful ones, each in the order of their ends."""
        letters, expected = squashed(text), 0
        sure, others = set[_Match](), set[_Match]()
        for key, pattern in self._patterns.items():
            if count := letters.count(key):
                expected += count
                for match in pattern.finditer(text):
                    if match[1]:
                        (sure if _is_sure(key, match) else others).add((key, match.span()))
        if len(sure) != expected:  # splitting a text into words is slow
            sure.update(super()._matches(text))
        ends = {(key, end) for key, (_, end) in sure}
        doubtful = [each for each in others if (each[0], each[1][1]) not in ends]
        return sorted(sure, key=_end), sorted(doubtful, key=_end)


class Doubts(InWords):
    """Finds only the terms inside words that `InWords` passes over."""

    def _matches(self, text: str) -> Iterator[_Match]:
        return iter(self._sorted_out(text)[1])


def _pattern(term: str) -> re.Pattern[str]:
    """The first branch passes over the mark of an earlier redaction, which has `Ted` and `act`."""
    plain = without_accents(term)
    words = ({re.escape(word), re.escape(plain[a:b])} for word, a, b in words_at(plain))
    spelled = r"[\W_]*+".join(f"(?:{'|'.join(sorted(forms))})" for forms in words)
    return re.compile(rf"redacted\b|({spelled}){_SYLLABLE_ENDS}", re.IGNORECASE)


def _is_sure(key: str, match: re.Match[str]) -> bool:
    """Across a space, a term must begin a word: "several greens" has no Al Green."""
    start = match.start()
    if len(match[0].split()) > 1 and match.string[start - 1 : start].isalpha():
        return False
    return len(key) >= (_SURE_DIGITS if key.isdigit() else _SURE_LETTERS)


def _end(found: _Match) -> int:
    return found[1][1]
