"""Finds terms in text, whatever their case, accents and separators, but only as whole words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Literal

# Scripts that put no space between words, where any character may begin one.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_ACCENT = re.compile("[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f]")
_PLAIN = str.maketrans("øØđĐłŁħĦıðÐ", "oOdDlLhHidD")  # these have no accent to take off
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_RUN = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_PART = re.compile(r"\d+|[A-Z]+(?![^\dA-Z])|[A-Z]?[^\dA-Z]+")
_NOT_A_LETTER = re.compile(r"[\W_]+")
_ASCII_SEPARATORS = bytes(code for code in range(128) if not chr(code).isalnum())
_ENCODED = re.compile(r"[A-Za-z0-9+/]{64,}")
_FEW = 32
# Sorting a long run of accents is quadratic, and no language has one.
_PILE = re.compile(r"([^\w\x00-\x7f]{30})[^\w\x00-\x7f]+")


def normalized(form: Literal["NFC", "NFKD"], text: str) -> str:
    return unicodedata.normalize(form, _PILE.sub(r"\1", text))


def _plain(text: str) -> str:
    text = text.replace("%20", " ")
    if text.isascii():
        return text
    return _ACCENT.sub("", normalized("NFKD", _INVISIBLE.sub("", text))).translate(_PLAIN)


def squashed(text: str) -> str:
    """Its letters and digits alone. Two spellings of a term give the same."""
    text = _plain(text)
    if text.isascii():
        return text.encode().translate(None, _ASCII_SEPARATORS).lower().decode()
    return _NOT_A_LETTER.sub("", text).casefold()


def words(text: str) -> list[str]:
    """In lower case and without accents. `AcmeClient2` is three."""
    found = []
    for run in _RUN.findall(_plain(text)):
        is_one = run.isalpha() and (run.islower() or run.isupper() or run.istitle())
        found += [run.casefold()] if is_one else [part.casefold() for part in _PART.findall(run)]
    return found


def _without_encoded(match: re.Match[str]) -> str:
    """Base64 has a word's edge at every other letter, and so holds every short term."""
    text = match[0]
    is_noise = text.count("/") * 16 < len(text) < 4 * len(_PART.findall(text))
    return " 0 " if is_noise else text


class Terms:
    """Its time is linear in the text, however many terms there are."""

    def __init__(self, terms: Iterable[str]) -> None:
        self._terms = {key: term for term in terms if (key := squashed(term))}
        self._starts = {key[:end] for key in self._terms for end in range(1, len(key) + 1)}

    def __bool__(self) -> bool:
        return bool(self._terms)

    def first(self, text: str) -> str | None:
        return next((term for term, _ in self.find(text)), None)

    def find(self, text: str) -> Iterator[tuple[str, int]]:
        """Each term as it was given, with the number of newlines before its last word."""
        if len(self._terms) <= _FEW:
            letters = squashed(text) if self._terms else ""
            if not any(key in letters for key in self._terms):
                return
        begun: list[str] = []
        for number, line in enumerate(_ENCODED.sub(_without_encoded, text).split("\n")):
            for word in words(line):
                begun = [start for old in (*begun, "") if (start := old + word) in self._starts]
                yield from ((self._terms[key], number) for key in begun if key in self._terms)
