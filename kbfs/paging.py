"""The arguments of a listing that comes a page at a time: its `after` and its `limit`."""

import re

from kbfs import checks
from kbfs.model.errors import Invalid

LIMIT = 50
FIRST_ID = "00000000-0000-0000-0000-000000000000"
# Patterns for the parts of a key:
NUMBER = "([0-9]{1,18})"
ID = "([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"


def key(after: str | None, pattern: str, *first: str) -> tuple[str, ...]:
    """Splits the cursor `after` into the groups of `pattern`. With no cursor, it gives `first`."""
    if after is None:
        return first
    if match := re.fullmatch(pattern, checks.text(after, "after"), re.DOTALL):
        return match.groups()
    raise Invalid("That is no page of this listing; start again from the first.")


def size(limit: int) -> int:
    return checks.number(limit, "limit", 10_000, least=1)
