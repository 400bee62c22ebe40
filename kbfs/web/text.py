"""Between a document's bytes and an editor's text. A browser forgets line endings, so they are
taken from the version that was edited."""

import re
from codecs import BOM_UTF8
from collections import Counter

from kbfs.core import merge
from kbfs.core.text import codec_of, decode, is_wide

LARGEST = 2 * 2**20

_ENDING = re.compile(rb"\r\n|\r|\n")
_MARKER = re.compile(rb"^(<{7} |>{7} )", re.MULTILINE)


def why_not_text(data: bytes) -> str | None:
    if is_wide(data):
        return f"it is {codec_of(data)[:6].upper()} text, and the page reads only UTF-8"
    if not merge.is_text(data):
        return "it is not text"
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return f"line {line:,} is not UTF-8, so it may be in an older encoding such as Latin-1"
    return None


def as_text(data: bytes) -> str:
    return decode(data)


def as_bytes(text: str, like: bytes) -> bytes:
    """Each line that is unchanged keeps its ending, and the others get the commonest."""
    mark = BOM_UTF8 if like.startswith(BOM_UTF8) else b""
    like = like.removeprefix(mark)
    old, endings = _ENDING.split(like), _ENDING.findall(like)
    new = _ENDING.split(text.encode(errors="replace"))
    usual = Counter(endings).most_common(1)[0][0] if endings else b"\n"
    if len(set(endings)) < 2:
        return mark + usual.join(new)
    kept, done = [], 0
    endings.append(usual)
    for start, end, lines in merge.hunks(old, new):
        kept += endings[done:start] + [usual] * len(lines)
        done = end
    kept += endings[done:]
    kept[-1] = b""
    parts: list[bytes] = []
    for line, ending in zip(new, kept, strict=True):
        # A lone CR and then an empty line's LF would read as one ending.
        joins = not line and ending == b"\n" and parts and parts[-1].endswith(b"\r")
        parts.append(line + (b"\r\n" if joins else ending))
    return mark + b"".join(parts)


def has_markers(data: bytes) -> bool:
    return _MARKER.search(data.removeprefix(BOM_UTF8)) is not None
