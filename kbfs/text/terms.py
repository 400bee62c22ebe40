"""Finds terms in text, whatever their case, accents and separators, but only as whole words."""

import html
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator
from typing import Literal
from urllib.parse import unquote

# Scripts that put no space between words, where any character may begin one.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_ACCENT = re.compile("[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f]")
_PLAIN = str.maketrans("øØđĐłŁħĦıðÐ", "oOdDlLhHidD")  # these have no accent to take off
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_RUN = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_PART = re.compile(r"\d+|[A-Z]+(?![^\dA-Z])|[A-Z]?[^\dA-Z]+")
_NOT_A_LETTER = re.compile(r"[\W_]+")
_ASCII_SEPARATORS = bytes(code for code in range(128) if not chr(code).isalnum())
_NOISE = re.compile(r"[A-Za-z0-9+/]{64,}"), re.compile(r"[A-Za-z0-9]{20,}")
_ESCAPE = re.compile(r"\\u(?!000[aA])[0-9a-fA-F]{4}|\\[nrt]|(?:%[0-9a-fA-F]{2})++|&#?\w{2,8};")
# A comma within a number, or before a company's legal form, belongs to its term.
_BETWEEN_TERMS = re.compile(
    r"[;|\t\uff0c\uff1b\u3001]| / "
    r"|,(?!(?<=\d,)\d{3}\b| *(?:inc|llc|llp|ltd|ltda|plc|gmbh|jr|sr)\.? *(?:$|[,;]))",
    re.IGNORECASE,
)
_SHORTEST_SPLIT = 6
_FEW = 32
# Sorting a long run of accents is quadratic, and no language has one.
_PILE = re.compile(r"([^\w\x00-\x7f]{30})[^\w\x00-\x7f]+")


def normalized(form: Literal["NFC", "NFKD"], text: str) -> str:
    return unicodedata.normalize(form, _PILE.sub(r"\1", text))


def without_accents(text: str) -> str:
    if text.isascii():
        return text
    return _ACCENT.sub("", normalized("NFKD", _INVISIBLE.sub("", text))).translate(_PLAIN)


def squashed(text: str) -> str:
    """Keeps only a text's letters and digits, so that two spellings of a term agree."""
    text = without_accents(text)
    if text.isascii():
        return text.encode().translate(None, _ASCII_SEPARATORS).lower().decode()
    return _NOT_A_LETTER.sub("", text).casefold()


def separated(typed: Iterable[str], whole: Container[str] = ()) -> list[str]:
    """Splits what a person typed into terms, since "Globex, Initech" would match neither name. A
    text in `whole` stays as it is, as does one with no term in it, for the caller to refuse."""
    terms = []
    for text in typed:
        parts = [] if text in whole else [*filter(squashed, _BETWEEN_TERMS.split(text))]
        terms += [term.strip() for term in parts or [text]]
    return terms


def words(text: str) -> list[str]:
    """Splits text into words, in lower case and without accents. `AcmeClient2` is three."""
    found = []
    for run in _RUN.findall(without_accents(text)):
        is_one = run.isalpha() and (run.islower() or run.isupper() or run.istitle())
        found += [run.casefold()] if is_one else [part.casefold() for part in _PART.findall(run)]
    return found


def _without_noise(match: re.Match[str]) -> str:
    """Blanks out a hash or base64, which splits into so many words that it has every short term."""
    text = match[0]
    is_noise = text.count("/") * 16 < len(text) < 3 * len(_PART.findall(text))
    return " 0 " if is_noise else text


def _unescaped(match: re.Match[str]) -> str:
    text = match[0]
    if text[0] == "\\":
        return chr(int(text[2:], 16)) if text[1] == "u" else " "
    return (unquote(text) if text[0] == "%" else html.unescape(text)).replace("\n", " ")


class Terms:
    """A set of terms to look for. Its time is linear in the text, however many terms there are."""

    def __init__(self, terms: Iterable[str]) -> None:
        self._terms = {key: term for term in terms if (key := squashed(term))}
        self._starts = {key[:end] for key in self._terms for end in range(1, len(key) + 1)}

    def __bool__(self) -> bool:
        return bool(self._terms)

    def first(self, text: str) -> str | None:
        return next((term for term, _ in self.find(text)), None)

    def find(self, text: str) -> Iterator[tuple[str, int]]:
        """Each term as it was given, with the number of newlines before its last word. Text with
        the escapes of JSON, URLs or HTML is read both ways."""
        if not self._terms:
            return
        found = set()
        for each in self._find(text):
            found.add(each)
            yield each
        if (
            any(mark in text for mark in "\\%&")
            and (other := _ESCAPE.sub(_unescaped, text)) != text
        ):
            yield from (each for each in self._find(other) if each not in found)

    def _find(self, text: str) -> Iterator[tuple[str, int]]:
        if len(self._terms) <= _FEW:
            letters = squashed(text)
            if not any(key in letters for key in self._terms):
                return
        begun: list[str] = []
        for pattern in _NOISE:
            text = pattern.sub(_without_noise, text)
        for number, line in enumerate(text.split("\n")):
            for chunk in line.split():
                length = 0
                for word in words(chunk):
                    length += len(word)
                    begun = [start for old in (*begun, "") if (start := old + word) in self._starts]
                    for key in begun:
                        if key in self._terms and (len(key) <= length or self._may_span(key)):
                            yield self._terms[key], number

    def _may_span(self, key: str) -> bool:
        """Whether a term may match across a space. A short word may not: "met a" is no Meta."""
        return len(key) >= _SHORTEST_SPLIT or len(words(self._terms[key])) > 1
