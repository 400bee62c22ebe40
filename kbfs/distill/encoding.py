"""Text from bytes, however an editor saved it."""

import codecs
import re

from kbfs.core.errors import KbfsError

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, with which it begins
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
# Other code pages give other characters. Misread, a denied name would pass unseen.
_NOT_WESTERN = re.compile(
    "[^\x00-\x7fáàâãçéêíñóôõöúüÁÀÂÃÇÉÊÍÑÓÔÕÖÚÜºª°€£·\xa0\u2013\u2014\u2018\u2019\u201c\u201d•…]"
)


def sniff(data: bytes) -> tuple[bytes, str]:
    """The BOM, if there is one, and the codec of the rest."""
    for bom, codec in _BOMS.items():
        if data.startswith(bom):
            return bom, codec
    head = data[:400]
    for codec, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if high_bytes.count(0) * 2 > len(high_bytes):
            return b"", codec
    return b"", "utf-8"


def decode(data: bytes, name: str) -> str:
    """With `\\n` for every line ending."""
    bom, codec = sniff(data)
    data = data[len(bom) :]
    try:
        text = data.decode(codec)
    except UnicodeDecodeError as error:
        text = data.decode("cp1252", "replace")
        has_utf8 = not data.decode(errors="ignore").isascii()
        if bom or codec != "utf-8" or has_utf8 or _NOT_WESTERN.search(text):
            raise not_text(name, data[: error.start].decode(codec, "replace")) from None
    if "\0" in text:
        raise not_text(name, text.partition("\0")[0])
    return text.replace("\r\n", "\n").replace("\r", "\n")


def not_text(name: str, before: str) -> KbfsError:
    line = before.count("\n") + 1
    return KbfsError(f"{name}:{line} has bytes that are not text; save it as UTF-8.")
