"""What a ranked search takes word for word: its phrases, and its terms such as `PIO-1384`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kbfs.model.errors import Invalid
from kbfs.text.folding import folded

LONGEST_QUERY = 1000  # characters

_LONGEST_WORD = 80  # bytes, as in kbfs.counted
_FEW_WORDS = 3
# The scripts of kbfs.unspaced, in which a word may start anywhere. Folded Korean is in jamo.
UNSPACED = (
    "\u0e00-\u0eff\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U000323af"
)
_LETTER = rf"[^\W_{UNSPACED}]"  # or digit, of any other script
_QUOTED = re.compile('["“„]([^"“”]*)["“”]')
_TOKEN = re.compile(rf"(?:{_LETTER}|[\u0300-\u036f#-&*+\--/:=@\\^_|~])+")
_TERM = re.compile(r"(?:\*+|[/:]*)(.*?)(?:[-./:]|\*\*)*\*?")  # without a sentence's marks around it
_HAS_PARTS = re.compile(
    r"[!-/:-@[-`{-~]|[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}|[A-Za-z]{3}[0-9]|[0-9][a-z]{3}"
)
_COMPOUND = re.compile(r"[^\W\d_]+(?:[-/][^\W\d_]+)+")
_EXTENSION = re.compile(r"(?<=\w)\.[^\W\d_]\w*$")
# What may stand between two words of a phrase: spaces, line breaks and markup, but no full stop.
_GAP = r"(?:[^\w.!?]|_){1,100}?"


class Exact(NamedTuple):
    """A part of a query that a document can have as it is written, but for case and accents."""

    text: str
    is_required: bool
    pattern: re.Pattern[str]  # for a folded text

    @property
    def indexed_words(self) -> str:
        """The indexed words of any document that has this part: all but a file's extension."""
        return _EXTENSION.sub("", self.text)

    def spans(self, folded_text: str) -> Iterator[tuple[int, int]]:
        return (found.span() for found in self.pattern.finditer(folded_text))


def exact_parts(query: str) -> list[Exact]:
    """Each quoted phrase, which is required, and each term that would otherwise fall into parts."""
    if not query.strip() or len(query) > LONGEST_QUERY:
        raise Invalid(f"Give a query of 1 to {LONGEST_QUERY:,} characters: a few plain words.")
    phrases = [phrase.strip() for phrase in _QUOTED.findall(query) if phrase.strip()]
    for phrase in phrases:
        if not re.search(r"[^\W_]", phrase):
            raise Invalid(f'A search finds words, and "{phrase}" has none; use grep for that.')
    for text in (query, *phrases):
        words = re.findall(rf"{_LETTER}+|[{UNSPACED}]", text)
        if words and all(len(word.encode()) > _LONGEST_WORD for word in words):
            raise Invalid(
                f"A search finds no word of over {_LONGEST_WORD} bytes; use grep for that."
            )
    rest = _QUOTED.sub(" ", query)
    terms = [found[1] for token in _TOKEN.findall(rest) if (found := _TERM.fullmatch(token))]
    # In a sentence, "long-term" is only one way to spell two words. And "mRNA" is a word, which
    # has a weight of its own beside its parts.
    is_sentence = len(rest.split()) > _FEW_WORDS
    terms = [
        term
        for term in terms
        if _HAS_PARTS.search(term)
        and re.search(_LETTER, term)
        and not (is_sentence and (term.isalnum() or _COMPOUND.fullmatch(term)))
    ]
    texts = dict.fromkeys(terms, False) | dict.fromkeys(phrases, True)
    return [Exact(text, is_required, _pattern(text)) for text, is_required in texts.items()]


def _pattern(text: str) -> re.Pattern[str]:
    """The regex for an exact part. It matches whole terms only: `v1.2.3` is not in `v1.2.3.4`."""
    first, *others = words = folded(text).split()
    start, end = _beside(first, first[0]), _beside(words[-1], words[-1][-1])
    before = [*start, *[r"[0-9]\."] * (first[0].isdigit() and "." in first)]
    after = [*end, *[r"\.[0-9]"] * (words[-1][-1].isdigit() and "." in words[-1])]
    # The text comes first and the look behind it second, as only then is the search quick. A gap
    # is never tried again, or a phrase of dashes would take for ever over a row of them.
    return re.compile(
        re.escape(first)
        + "".join(f"(?<!{each}{re.escape(first)})" for each in before)
        + "".join(f"(?>{_GAP}{re.escape(word)})" for word in others)
        + "".join(f"(?!{each})" for each in after)
    )


def _beside(word: str, edge: str) -> list[str]:
    """The characters that would continue a word at this edge of it."""
    if re.match(_LETTER, edge):
        return [_LETTER, *["_"] * ("_" in word)]
    return [] if edge.isalnum() or edge in ".!?" else [re.escape(edge)]
