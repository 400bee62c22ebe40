"""Reads a file of notes as text, or says where it is none."""

import re

from kbfs.model.errors import KbfsError
from kbfs.text import encoding

# Read as Windows-1252, other code pages give other letters. A denied name would pass unseen.
_WESTERN = set("áàâãçéêíñóôõöúüÁÀÂÃÇÉÊÍÑÓÔÕÖÚÜºª°€£·\xa0\u2013\u2014\u2018\u2019\u201c\u201d•…")


def decode(data: bytes, name: str) -> str:
    """The text, with `\\n` for every line ending."""
    read = encoding.decode(data)
    misread = set(read) - set(encoding.decode(data, "ignore")) - _WESTERN
    check_free_of({"\0", *misread}, read, name)
    return re.sub("\r\n?", "\n", read)


def check_free_of(characters: set[str], read: str, name: str) -> None:
    if found := [read.index(each) for each in characters if each in read]:
        line = read.count("\n", 0, min(found)) + 1
        raise KbfsError(f"{name}:{line} has bytes that are not text; save it as UTF-8.")
