"""Turns bytes into text. This is the one place that knows of encodings.

The standard library's JSON reader tells UTF-8, UTF-16 and UTF-32 apart by their first four bytes.
A statistical detector is no better here: charset-normalizer reads some valid UTF-8 as
Windows-1252, and a misread name would pass a deny-list unseen.
"""

import codecs
import itertools
import json
import re
import unicodedata

BOM = "\ufeff"
# An error handler by which each byte that is not UTF-8 is read as Windows-1252.
WESTERN = "kbfs.windows-1252"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(WESTERN, _as_windows_1252)


def codec_of(head: bytes) -> str:
    """The codec of a text that starts with `head`. It names the byte order and reads a BOM as a
    character, so it also serves to decode from the middle, and to encode the text back."""
    codec = json.detect_encoding(head).removesuffix("-sig")
    return codec + ("-le" if head[0] == 0xFF else "-be") if codec[-2:] in ("16", "32") else codec


def is_wide(head: bytes) -> bool:
    """Whether a BOM says that this is UTF-16 or UTF-32, which would otherwise pass for binary."""
    return json.detect_encoding(head) in ("utf-16", "utf-32")


def codec_to_keep(data: bytes) -> str:
    """The codec in which a document is to stay when it is edited."""
    if is_wide(data):
        return codec_of(data)
    has_only_stray_bytes = not data.isascii() and data.decode(errors="ignore").isascii()
    return "cp1252" if has_only_stray_bytes else "utf-8"


def decode(data: bytes, errors: str = WESTERN) -> str:
    """The text without its BOM."""
    return data.decode(json.detect_encoding(data), errors)


def as_utf8(data: bytes) -> bytes:
    """Turns UTF-16 and UTF-32 into UTF-8, and leaves all other bytes as they are."""
    try:
        return decode(data, "strict").encode() if is_wide(data) else data
    except UnicodeError:
        return data


def errors_for(head: bytes) -> str:
    """The error handler with which to decode, for showing, a text that starts with `head`."""
    return "replace" if is_wide(head) else WESTERN


def in_utf8(data: bytes) -> bytes:
    """Any text as valid UTF-8, without its BOM."""
    return data if data.isascii() else decode(data, errors_for(data)).encode()


def composed(text: str) -> str:
    """Joins each accent to its letter."""
    if unicodedata.is_normalized("NFC", text):
        return text
    # Sorting a long run of accents is quadratic, so the text is cut inside any such run.
    cuts = [0, *(run.end() for run in re.finditer(r"[^\w\0-\x7f]{30}", text)), len(text)]
    return "".join(unicodedata.normalize("NFC", text[a:b]) for a, b in itertools.pairwise(cuts))


def plain(text: str) -> str:
    """A text as a model sees it: with no BOM, and each line ended by a line feed alone."""
    return text.removeprefix(BOM).replace("\r\n", "\n")
