"""Between a document's bytes and an editor's text. A browser forgets the encoding and the line
endings, so they are taken from the version that was edited."""

import re

from kbfs.core import endings, merge
from kbfs.core.text import (
    BOM,
    as_utf8,
    codec_of,
    codec_to_keep,
    decode,
    errors_for,
    is_wide,
)

LARGEST = 2 * 2**20

_MARKER = re.compile(r"^(<{7} |>{7} )", re.MULTILINE)


def why_not_text(data: bytes) -> str | None:
    return None if merge.is_text(as_utf8(data)) else "it is not text"


def why_not_editable(data: bytes) -> str | None:
    """An editor must give back every byte that the person did not touch."""
    if why := why_not_text(data):
        return why
    try:
        data.decode(codec_to_keep(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return f"line {line:,} is in an unknown encoding, or in another than the rest"
    return None


def as_text(data: bytes) -> str:
    return decode(data, errors_for(data))


def for_merging(data: bytes) -> bytes:
    """The same text in UTF-8, in which lines can be compared whatever each side's encoding is."""
    return data if codec_to_keep(data) == "utf-8" else as_text(data).encode()


def sides(basis: bytes | None, theirs: bytes, mine: bytes) -> tuple[bytes, bytes, bytes]:
    return for_merging(basis or b""), for_merging(theirs), for_merging(mine)


def as_bytes(text: str, like: bytes) -> bytes:
    """A text that Windows-1252 cannot hold becomes UTF-8."""
    typed = endings.OF_A_BROWSER.sub(b"\n", text.encode(errors="replace"))
    kept = endings.keeping(typed, for_merging(like), endings.OF_A_BROWSER)
    if is_wide(like):
        return (BOM + kept.decode()).encode(codec_of(like))
    try:
        return kept.decode().encode(codec_to_keep(like))
    except UnicodeError:
        return kept


def has_become_utf8(data: bytes, like: bytes) -> bool:
    return codec_to_keep(like) != codec_to_keep(data) == "utf-8" and not data.isascii()


def count_markers(data: bytes) -> int:
    return len(_MARKER.findall(as_text(data)))
