"""What a conversation remembers between its calls. `memory_rows.py` makes rows of it.

A class names the attributes that must outlast a call in `REMEMBERED`, each with its type. A dict or
a set is kept as a row for each item, so a call saves only the items that it has changed. Such an
item must be replaced, and never changed in place. Any other attribute is one row.

The names and the types are stored. To change one, close the conversations in a migration.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

Kinds = Mapping[str, Any]


class Part(Protocol):
    """An object of a run, with attributes that are remembered."""

    REMEMBERED: ClassVar[Kinds]
