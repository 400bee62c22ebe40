"""Sizes, times and limits as people type them. Each parser gives None for what it cannot read."""

import re
from typing import Literal

_BYTES = {"G": 2**30, "M": 2**20, "K": 2**10, "": 1}
_SECONDS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}

LARGEST_DOCUMENT = 2**36
GIVE_A_SIZE = "give a size up to 64G, such as 1048576, 512K or 64M."
GIVE_A_LIMIT = "give a count such as 50, a share such as 20%, or off."
GIVE_A_TIME = "give a time such as 30d, 12h or 90m, or forever."


def parse_size(text: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,12}) ?([KMG]?)(?:I?B)?", text.upper())
    return int(match[1]) * _BYTES[match[2]] if match else None


def parse_max_size(text: str) -> int | None:
    size = parse_size(text)
    return size if size and size <= LARGEST_DOCUMENT else None


def parse_max_delete(text: str) -> str | None:
    if text.lower() in ("off", "none"):
        return "off"
    match = re.fullmatch(r"([0-9]{1,9})(%?)", text)
    return text if match and not (match[2] and int(match[1]) > 100) else None


def parse_retention(text: str) -> int | Literal["forever"] | None:
    if text.lower() in ("off", "none", "forever"):
        return "forever"
    match = re.fullmatch(r"([0-9]{1,5}) ?([smhdw])|0", text.lower())
    return None if not match else int(match[1]) * _SECONDS[match[2]] if match[1] else 0


def size_as_typed(size: int) -> str:
    unit = next(unit for unit in _BYTES if size % _BYTES[unit] == 0)
    return f"{size // _BYTES[unit]}{unit}"


def retention_as_typed(seconds: int | None) -> str:
    if seconds is None:
        return "forever"
    unit = next(unit for unit in "dhms" if seconds % _SECONDS[unit] == 0)
    return f"{seconds // _SECONDS[unit]}{unit}"
