"""Converts between a document's bytes and the text that a person or a model edits.

Neither a browser nor a model keeps a document's encoding, its BOM or its line endings. So an edited
text takes all three from the version that it was made from, and the lines that were not touched
come back as the same bytes.
"""

import re
from codecs import BOM_UTF8
from collections import Counter

from kbfs.text import sniffing
from kbfs.text.alignment import hunks
from kbfs.text.encoding import BOM, as_utf8, codec_to_keep, decode, errors_for, is_wide

# A browser takes a lone CR for a line's end too. To a model it is a character like any other.
_OF_A_BROWSER = re.compile(rb"\r\n|\r|\n")
_OF_A_MODEL = re.compile(rb"\r?\n")


def as_text(data: bytes) -> str:
    """The text for showing, without its BOM."""
    return decode(data, errors_for(data))


def for_merging(data: bytes) -> bytes:
    """The same text in UTF-8, in which lines can be compared whatever each side's encoding is."""
    return data if codec_to_keep(data) == "utf-8" else as_text(data).encode()


def encoded(text: str, like: bytes, ending_of: re.Pattern[bytes] | None = _OF_A_MODEL) -> bytes:
    """Encodes an edited text as `like` is encoded, with its BOM and its line endings. If
    `ending_of` is None, the text keeps its own endings. Raises `UnicodeEncodeError` for a character
    that the encoding lacks."""
    old, new = for_merging(like), text.encode(errors="surrogateescape")
    if ending_of:
        new = _with_endings(new, old.removeprefix(BOM_UTF8), ending_of)
    mark = BOM if is_wide(like) or like.startswith(BOM_UTF8) else ""
    whole = mark + new.decode(errors="surrogateescape")
    return whole.encode(codec_to_keep(like), "surrogateescape")


def from_a_browser(text: str, like: bytes) -> bytes:
    """Encodes what a text area has sent. A text that Windows-1252 cannot hold becomes UTF-8."""
    typed = _OF_A_BROWSER.sub(b"\n", text.encode(errors="replace")).decode()
    try:
        return encoded(typed, like, _OF_A_BROWSER)
    except UnicodeEncodeError:
        return encoded(typed, for_merging(like), _OF_A_BROWSER)


def has_become_utf8(data: bytes, like: bytes) -> bool:
    return codec_to_keep(like) != codec_to_keep(data) == "utf-8" and not data.isascii()


def why_not_text(data: bytes) -> str | None:
    return None if sniffing.is_text(as_utf8(data)) else "it is not text"


def why_not_editable(data: bytes) -> str | None:
    """Why a browser could not give back every byte that the person did not touch."""
    if why := why_not_text(data):
        return why
    try:
        data.decode(codec_to_keep(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return f"line {line:,} is in an unknown encoding, or in another than the rest"
    return None


def _with_endings(text: bytes, like: bytes, ending_of: re.Pattern[bytes]) -> bytes:
    """Gives a text, whose lines end in LF, the line endings of `like`. A line that is unchanged or
    edited keeps its ending, and a new one gets the commonest."""
    if b"\r" not in like:
        return text
    old, endings, new = ending_of.split(like), ending_of.findall(like), text.split(b"\n")
    usual = Counter(endings).most_common(1)[0][0] if endings else b"\n"
    if len(set(endings)) < 2:
        return usual.join(new)
    kept, done = [], 0
    endings.append(usual)
    for start, end, lines in hunks(old, new):
        kept += endings[done:start] + (endings[start:end] + [usual] * len(lines))[: len(lines)]
        done = end
    kept += endings[done:]
    kept[-1] = b""
    parts: list[bytes] = []
    for line, ending in zip(new, kept, strict=True):
        # A lone CR and then an empty line's LF would read as one ending.
        joins = not line and ending == b"\n" and parts and parts[-1].endswith(b"\r")
        parts.append(line + (b"\r\n" if joins else ending))
    return b"".join(parts)
