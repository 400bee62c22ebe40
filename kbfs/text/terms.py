"""Finds terms in text, whatever their case, accents and separators, but only as whole words."""

import html
import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Literal
from urllib.parse import unquote

Span = tuple[int, int]  # the start and the end of a part of a text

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
_PIECE = 8  # letters, which no hash shares with a term by chance
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]")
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
    return [word for word, _, _ in words_at(without_accents(text))]


def words_at(text: str) -> Iterator[tuple[str, int, int]]:
    """Each word of a text that has no accents, with its start and its end."""
    for match in _RUN.finditer(text):
        run = match[0]
        is_one = run.isalpha() and (run.islower() or run.isupper() or run.istitle())
        for part in [match] if is_one else _PART.finditer(text, *match.span()):
            yield part[0].casefold(), part.start(), part.end()


def traced(
    text: str, pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str]
) -> tuple[str, Callable[[Span], Span]]:
    """Like `pattern.sub`, with a function that maps a span of the result back to the text."""
    parts, starts, ends, done = [], list[int](), list[int](), 0
    for match in pattern.finditer(text):
        parts += [text[done : match.start()], new := replace(match)]
        starts += [*range(done, match.start()), *[match.start()] * len(new)]
        ends += [*range(done + 1, match.start() + 1), *[match.end()] * len(new)]
        if ends and not new:  # an accent belongs to the letter before it
            ends[-1] = match.end()
        done = match.end()
    if not parts:
        return text, lambda span: span
    starts += range(done, len(text))
    ends += range(done + 1, len(text) + 1)
    return "".join(parts) + text[done:], lambda span: (starts[span[0]], ends[span[1] - 1])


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
        long = (key for key in self._terms if len(key) >= 2 * _PIECE)
        self._pieces = {
            key[at : at + _PIECE] for key in long for at in range(len(key) - _PIECE + 1)
        }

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

    def spans(self, text: str) -> list[Span]:
        """Where `find` finds a term, in order. Spans may overlap."""
        readings = [text]
        if (other := _ESCAPE.sub(_unescaped, text)) != text:
            readings.append(other)
        found = set[Span]()
        for reading in filter(self._may_be_in, readings):
            plain, to_reading = traced(reading, _BEYOND_ASCII, lambda m: without_accents(m[0]))
            spans = [to_reading(span) for _, span in self._matches(plain)]
            found.update(
                spans if reading is text else map(traced(text, _ESCAPE, _unescaped)[1], spans)
            )
        return sorted(found)

    def _find(self, text: str) -> Iterator[tuple[str, int]]:
        if not self._may_be_in(text):
            return
        text, newlines, counted = without_accents(text), 0, 0
        for key, (_, end) in self._matches(text):
            newlines, counted = newlines + text.count("\n", counted, end), end
            yield self._terms[key], newlines

    def _may_be_in(self, text: str) -> bool:
        if len(self._terms) > _FEW:
            return True
        letters = squashed(text)
        return any(key in letters for key in self._terms)

    def _matches(self, text: str) -> Iterator[tuple[str, Span]]:
        """The key and the span of each term in a text that has no accents."""
        for pattern in _NOISE:
            text = pattern.sub(self._without_noise, text)
        begun: list[tuple[str, int]] = []
        for word, start, end in words_at(text):
            if begun or word in self._starts:
                longer = ((key + word, at) for key, at in (*begun, ("", start)))
                begun = [each for each in longer if each[0] in self._starts]
            for key, at in begun:
                if key in self._terms and (len(text[at:end].split()) == 1 or self._may_span(key)):
                    yield key, (at, end)

    def _without_noise(self, match: re.Match[str]) -> str:
        """Blanks out a hash or base64, which splits into so many words that it has every short
        term. It stays if it has a piece of a long term, which may be a key that looks like it."""
        text = match[0]
        if not text.count("/") * 16 < len(text) < 3 * len(_PART.findall(text)):
            return text
        letters = squashed(text) if self._pieces else ""
        if any(letters[at : at + _PIECE] in self._pieces for at in range(0, len(letters), 4)):
            return text
        return " 0".ljust(len(text))

    def _may_span(self, key: str) -> bool:
        """Whether a term may match across a space. A short word may not: "met a" is no Meta."""
        return len(key) >= _SHORTEST_SPLIT or len(words(self._terms[key])) > 1
