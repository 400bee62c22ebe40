"""Takes terms out of texts, bytes and names, and changes nothing else."""

import functools
import itertools
import re
from collections.abc import Callable, Collection, Iterator

from kbfs.model.access import CONTEXT
from kbfs.model.redaction import MARK
from kbfs.text.encoding import codec_of, is_wide
from kbfs.text.terms import Span, Terms, traced

# A text is searched in windows. Versions that differ only at their ends share all the others, and
# those are searched once.
_WINDOW = 16384
_HEAD = 8000  # bytes, in which a NUL shows that a document is binary
_LONGEST_NAME = 255
_LONGEST_LABEL = 1000
# What parts lines, names and fields stays, so that a table or a path keeps its shape.
_PARTING = re.compile(r'((?:[^\w\\%&;]*\\*[\r\n\t/,|"])++[^\w\\%&]*)')
_TAG = re.compile(r"(</?[a-zA-Z][^<>]{0,500}>)")
# A byte that is not UTF-8 is matched as Windows-1252, and written back as it was.
_AS_WESTERN = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}
_STRAY = re.compile("[\udc80-\udcff]")


class Redactor:
    """Puts the mark in the place of each of some terms."""

    def __init__(self, terms: Terms) -> None:
        self._in_window = functools.lru_cache(1024)(terms.spans)

    def text(self, text: str) -> str:
        return self._text(text)[0]

    def label(self, text: str) -> str:
        """Like `text`, but a label or a reason does not grow past its limit."""
        return self.text(text)[: max(len(text), _LONGEST_LABEL)]

    def data(self, data: bytes, *, is_html: bool = False) -> tuple[bytes, int]:
        """A text in its own encoding, with every other byte as it was, and the first line that had
        a term. What is binary is given back unchanged, as an edit would break it."""
        if is_wide(data):
            codec, errors = codec_of(data), "surrogatepass"
        elif b"\0" in data[:_HEAD]:
            return data, 0
        else:
            codec, errors = "utf-8", "surrogateescape"
        whole = len(data) - len(data) % len(" ".encode(codec))
        try:
            text, line = self._text(data[:whole].decode(codec, errors))
        except UnicodeError:
            return data, 0
        if is_html:  # a tag may stand inside a term
            text, later = self._text(text, self._between_tags)
            line = line or later
        return text.encode(codec, errors) + data[whole:], line

    def names(self, names: Collection[str]) -> dict[str, str]:
        """A new name for each one that has a term. It differs from all the others, old and new, so
        that no two nodes come to share a place at any time of the history."""
        taken, renamed, numbers = set(names), {}, dict[str, Iterator[int]]()
        for old in sorted(names):
            if (new := self.text(old)) != old:
                forms = (_numbered(new, n) for n in numbers.setdefault(new, itertools.count(1)))
                renamed[old] = next(form for form in forms if form not in taken)
                taken.add(renamed[old])
        return renamed

    def _text(self, text: str, find: Callable[[str], list[Span]] | None = None) -> tuple[str, int]:
        parts, done = [], 0
        legible = (
            text if text.isascii() else _STRAY.sub(lambda m: m[0].translate(_AS_WESTERN), text)
        )
        for start, end in self._spans(legible, find or self._in_window):
            parts += [text[done:start], _marked(text[start:end])]
            done = end
        return "".join(parts) + text[done:], parts[0].count("\n") + 1 if parts else 0

    def _spans(self, text: str, in_window: Callable[[str], list[Span]]) -> list[Span]:
        joined: list[Span] = []
        for at in range(0, len(text), _WINDOW):
            offset = max(at - CONTEXT, 0)
            for start, end in in_window(text[offset : at + _WINDOW + CONTEXT]):
                if at <= offset + start < at + _WINDOW:
                    if joined and offset + start < joined[-1][1]:
                        joined[-1] = joined[-1][0], max(joined[-1][1], offset + end)
                    else:
                        joined.append((offset + start, offset + end))
        return joined

    def _between_tags(self, window: str) -> list[Span]:
        spans = self._in_window(_TAG.sub("", window))
        return [*map(traced(window, _TAG, lambda _: "")[1], spans)] if spans else []


def _marked(term: str) -> str:
    """A mark for each piece of a term. The tags and partings between those stay."""

    def between_tags(part: str) -> str:
        if not any(map(str.isalnum, part)):
            return part
        return "".join(p if n % 2 or not p else MARK for n, p in enumerate(_PARTING.split(part)))

    return "".join(p if n % 2 else between_tags(p) for n, p in enumerate(_TAG.split(term)))


def _numbered(name: str, number: int) -> str:
    """Numbers the first mark from 2 on, and shortens a name that has grown too long."""
    name = name if number == 1 else name.replace(MARK, f"{MARK}-{number}", 1)
    if len(name.encode()) <= _LONGEST_NAME:
        return name
    return f"{MARK}-{number}-" + name.encode()[-200:].decode(errors="ignore")
