"""Sizes, times and limits as people type them. Each parser gives None for what it cannot read."""

import re
from typing import Literal

_BYTES = {"G": 2**30, "M": 2**20, "K": 2**10, "": 1}
_DAY = 86400
_SECONDS = {"day": _DAY, "hour": 3600, "minute": 60, "second": 1}
# The longest month and year, so that nothing is erased earlier than the person meant.
_UNITS = _SECONDS | {"week": 7 * _DAY, "month": 31 * _DAY, "year": 366 * _DAY}
# There is no "m", in either case: it is a minute to some, and a month to others.
_SHORT = {unit[0]: unit for unit in _UNITS if unit[0] != "m"} | {"mo": "month", "min": "minute"}

LARGEST_DOCUMENT = 2**36
LARGEST_QUOTA = 2**53 - 1  # which JSON still carries exactly
LONGEST_RETENTION = 100_000 * _UNITS["week"]
GIVE_A_SIZE = "give a size up to 64G, such as 1048576, 512K or 64M."
GIVE_A_QUOTA = "give a size such as 500M or 20G, or off."
GIVE_A_LIMIT = "give a count such as 50, a share such as 20%, or off."
GIVE_A_TIME = "spell out a time, such as 6 months, 30 days or 90 minutes, or give forever."


def parse_size(text: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,12}) ?([KMG]?)(?:I?B)?", text.upper())
    return int(match[1]) * _BYTES[match[2]] if match else None


def parse_max_size(text: str) -> int | None:
    size = parse_size(text)
    return size if size and size <= LARGEST_DOCUMENT else None


def parse_quota(text: str) -> int | Literal["off"] | None:
    if text.lower() in ("off", "none"):
        return "off"
    size = parse_size(text)
    return size if size and size <= LARGEST_QUOTA else None


def parse_max_delete(text: str) -> str | None:
    if text.lower() in ("off", "none"):
        return "off"
    match = re.fullmatch(r"([0-9]{1,9})(%?)", text)
    return text if match and not (match[2] and int(match[1]) > 100) else None


def parse_retention(text: str) -> int | Literal["forever"] | None:
    if text.lower() in ("off", "none", "forever"):
        return "forever"
    if text == "0":
        return 0
    match = re.fullmatch(r"([0-9]{1,11}) *([a-z]+)", text.lower())
    unit = match and _UNITS.get(_SHORT.get(match[2], match[2].removesuffix("s")))
    seconds = int(match[1]) * unit if match and unit else None
    return None if seconds is None or seconds > LONGEST_RETENTION else seconds


def is_shorter(retention: int | None, than: int | None) -> bool:
    """Compares two retentions. Both are in seconds, and None is for ever."""
    return retention is not None and (than is None or retention < than)


def size_as_typed(size: int) -> str:
    unit = next(unit for unit in _BYTES if size % _BYTES[unit] == 0)
    return f"{size // _BYTES[unit]}{unit}"


def retention_as_typed(seconds: int | None) -> str:
    if seconds is None:
        return "forever"
    unit = next(unit for unit in _SECONDS if seconds % _SECONDS[unit] == 0)
    return f"{seconds // _SECONDS[unit]} {unit}{'s' * (seconds != _SECONDS[unit])}"
