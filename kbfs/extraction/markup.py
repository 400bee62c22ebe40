"""HTML's text, on the lines of its source.

Agents grep and edit HTML by its real lines, so line 7 of the text is what line 7 of the source
shows. That is why this uses the standard library's parser, which tells where each text stands.
"""

import contextlib
import html
import re
from html.parser import HTMLParser
from typing import IO

from kbfs.extraction.results import MOST_TEXT, Result, Unreadable, cleaned
from kbfs.model.texts import BLOCK_END
from kbfs.text import encoding

_UNSEEN = {"script", "style", "template"}
_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font"),
    *("i", "ins", "kbd", "mark", "nobr", "q", "s", "samp", "small", "span", "strike", "strong"),
    *("sub", "sup", "time", "tt", "u", "var", "wbr"),
}
_CHARSET = re.compile(rb"<meta[^>]+charset=[\"']?([\w-]+)", re.IGNORECASE)
_SPACES = re.compile(r"[^\S\v]+")
_BLOCK_ENDS = re.compile(r" ?\v[ \v]*")


class _Parser(HTMLParser):
    def __init__(self, lines: int) -> None:
        super().__init__()
        self.lines: list[list[str]] = [[] for _ in range(lines)]
        self.preformatted: set[int] = set()
        self._open = dict.fromkeys([*_UNSEEN, "pre"], 0)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._meet(tag, 1)
        if tag == "img" and (words := dict(attrs).get("alt")):
            self._add(" ".join(words.split()) + " ")

    def handle_endtag(self, tag: str) -> None:
        self._meet(tag, -1)

    def _meet(self, tag: str, step: int) -> None:
        if tag in self._open:
            self._open[tag] = max(self._open[tag] + step, 0)
        if tag not in _INLINE:
            self._add(" " if tag in ("td", "th", "img") else BLOCK_END)

    def handle_data(self, data: str) -> None:
        self._add(data)

    def _add(self, text: str) -> None:
        if not any(self._open[tag] for tag in _UNSEEN):
            for index, piece in enumerate(text.split("\n"), self.getpos()[0] - 1):
                plain = html.unescape(piece.replace("\0", "&"))
                self.lines[index].append(plain.replace("\n", " "))
                if self._open["pre"]:
                    self.preformatted.add(index)


def read(file: IO[bytes]) -> Result:
    if len(data := file.read(MOST_TEXT + 1)) > MOST_TEXT:
        raise Unreadable("too large")
    if b"\0" in data:
        raise Unreadable("broken")
    parser = _Parser(data.count(b"\n") + 1)
    # References are hidden from the parser, since one for a line feed must not move the lines.
    parser.feed(_decoded(data).replace("&", "\0"))
    parser.close()
    lines = []
    for index, pieces in enumerate(parser.lines):
        line = "".join(pieces)
        if index not in parser.preformatted:
            line = _BLOCK_ENDS.sub(BLOCK_END, _SPACES.sub(" ", line)).strip()
        lines.append(cleaned(line.strip(BLOCK_END)))
    return Result("\n".join(lines).encode(), is_markup=True)


def _decoded(data: bytes) -> str:
    """Many pages that name another encoding are in UTF-8, so that is tried first."""
    named = _CHARSET.search(data[:2048])
    for codec in ["utf-8-sig", *([named[1].decode()] if named else [])]:
        with contextlib.suppress(UnicodeError, LookupError):
            text = data.decode(codec)
            # As in browsers, Latin-1 stands for Windows-1252.
            if text.count("\n") == data.count(b"\n") and not re.search("[\x80-\x9f]", text):
                return text
    return encoding.decode(data)
