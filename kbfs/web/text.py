"""Between a document's bytes and an editor's text. A browser forgets line endings, so they are
taken from the version that was edited."""

import re
from codecs import BOM_UTF8

from kbfs.core import endings, merge
from kbfs.core.text import codec_of, decode, is_wide

LARGEST = 2 * 2**20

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
    return endings.keeping(text.encode(errors="replace"), like)


def count_markers(data: bytes) -> int:
    return len(_MARKER.findall(data.removeprefix(BOM_UTF8)))
