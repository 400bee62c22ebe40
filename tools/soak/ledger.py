"""What the writers were promised, and whether the store has kept it.

A write adds a line that is written nowhere else. It either makes a *loose* document of that line,
named after it, or adds it to a *shared* one and keeps all its earlier lines. Only loose documents
are moved and unlinked.
"""

import collections
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Found(NamedTuple):
    """What the store has in the end."""

    shared: Mapping[str, str]  # each text, by its path
    sizes: Sequence[Sequence[int]]  # of each shared document's versions, oldest first
    loose: Sequence[tuple[str, str]]  # each name with its text
    trashed: Sequence[tuple[str, int]]  # each name with its size


@dataclass
class Ledger:
    offered: dict[str, str] = field(default_factory=dict)  # each line's shared document
    lines: list[str] = field(default_factory=list)  # those that were acknowledged
    refused: set[str] = field(default_factory=set)  # those that were refused as stale
    created: dict[str, str] = field(default_factory=dict)  # acknowledged; the run that made each
    unlinked: list[tuple[str, str]] = field(default_factory=list)  # each attempt's name and run
    killed: set[str] = field(default_factory=set)  # runs
    # For each agent, the times at which its writes were acknowledged.
    stored_at: dict[str, list[float]] = field(default_factory=lambda: collections.defaultdict(list))
    busy_since: dict[str, float] = field(default_factory=dict)
    hangs: set[tuple[str, float]] = field(default_factory=set)
    errors: collections.Counter[str] = field(default_factory=collections.Counter)
    faults: collections.Counter[str] = field(default_factory=collections.Counter)

    @property
    def writes(self) -> int:
        """How many were acknowledged."""
        return len(self.lines) + len(self.created)

    def breaches(self, found: Found) -> dict[str, list[str]]:
        """The lines and documents for which each promise was broken."""
        placed = [(line, path) for path, text in found.shared.items() for line in text.splitlines()]
        in_place = {line for line, path in placed if self.offered.get(line) == path}
        copies = collections.Counter(name for name, _ in (*placed, *found.loose, *found.trashed))
        # An unlink is no excuse for a loss, since the trash must then have the document.
        whole = {name for name, text in found.loose if text == f"{name}\n"}
        whole |= {name for name, size in found.trashed if size == len(name) + 1}
        # A run's own document skips the journal. Any other deletion by a killed run is held.
        deletable = {
            name
            for name, run in self.unlinked
            if run not in self.killed or self.created.get(name, run) == run
        }
        return {
            "acknowledged writes lost": [line for line in self.lines if line not in in_place]
            + [name for name in self.created if name not in whole],
            # One stale save can drop a line and another bring it back, which the end does not show.
            "versions that did not grow": [
                path
                for path, sizes in zip(found.shared, found.sizes, strict=True)
                for before, after in itertools.pairwise(sizes)
                if after <= before
            ],
            "stored twice": [name for name, count in copies.items() if count > 1],
            "lines that nobody wrote there": [line for line, _ in placed if line not in in_place],
            "refused lines stored": sorted(self.refused & in_place),
            "deleted that no surviving run unlinked": [
                name for name, _ in found.trashed if name not in deletable
            ],
        }
