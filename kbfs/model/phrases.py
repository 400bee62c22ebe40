"""Pieces of any message: users' text made harmless, and counts."""

import re
import unicodedata

# Control characters, the marks that reorder text, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def for_json(text: str) -> str:
    """Makes text fit for JSON, by spelling out the bytes that were not UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def printable(text: str, keep: str = "") -> str:
    """Users' text with everything that a terminal would act on spelled out."""

    def spell(match: re.Match[str]) -> str:
        char = match[0]
        if char in keep:
            return char
        if unicodedata.category(char) == "Cs":
            return f"\\x{ord(char) & 0xFF:02x}"
        return char.encode("unicode_escape").decode()

    return _UNSAFE.sub(spell, text)


def shortened(text: str, size: int) -> str:
    """Users' text made printable, with its middle left out if it has more than `size` bytes."""
    data = printable(text, keep="\t").encode()
    if len(data) > size:
        data = data[: size // 2 - 2] + "…".encode() + data[-(size // 2 - 2) :]
    return data.decode(errors="ignore")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
