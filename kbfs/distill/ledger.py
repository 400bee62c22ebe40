"""The comment at the end of the block, which has a short hash of each line that was ever offered.

A line that is in the ledger and not in the block was deleted or declined by a person, and stays
out. The ledger is in the target itself, so that it goes wherever that is copied.
"""

import hashlib
import re
from collections.abc import Iterable

# It does not start as a marker does, since kbfs 0.1 would take it for a damaged one.
_ROW = re.compile(r"\s*<!-- distilled before:([0-9a-f ]*)-->\s*")


def hash_of(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:8]


def read(row: str) -> set[str] | None:
    """None if the row is no ledger."""
    return set(match[1].split()) if (match := _ROW.fullmatch(row)) else None


def row(hashes: Iterable[str]) -> str:
    return f"<!-- distilled before: {' '.join(sorted(hashes))} -->"
