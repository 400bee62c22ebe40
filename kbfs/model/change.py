"""One atomic change to a base: what every way in hands to the store."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kbfs.model.content import Content
from kbfs.model.journal import JournalEntry
from kbfs.model.nodes import Node
from kbfs.model.proposals import Proposed
from kbfs.model.steps import Step
from kbfs.model.tracked import Tracked

ConflictKind = Literal[
    "stale-write", "already-exists", "deleted", "stale-delete", "stale-rename", "unfinished"
]
HoldReason = Literal["interrupted", "would-empty", "max-delete"]


class Refusal(NamedTuple):
    """A conflict to be logged. The store adds the versions and the winner."""

    kind: ConflictKind
    path: str
    node: str | None = None
    basis: int | None = None
    cause: str | None = None  # the node whose outside change got in the way
    target: str | None = None
    content: str | None = None
    partial: bool = False
    basis_version: int | None = None  # for a caller that names its basis by version
    # These two are for a save that lands, and takes back what `stored_version` brought:
    state: Literal["overwrote"] | None = None
    stored_version: int | None = None


class Amendment(NamedTuple):
    """An addition to one of the run's conflicts, or its new state."""

    conflict: int
    state: Literal["retried", "overwrote"] | None = None
    more: str | None = None  # content to add to the refused bytes
    partial: bool | None = None


@dataclass
class Blobs:
    """Content that travels with a change."""

    chunks: list[bytes] = field(default_factory=list)
    lists: list[list[str]] = field(default_factory=list)
    size: int = 0  # of the chunks


@dataclass
class Proposing:
    """What a run under review sends in place of steps and a journal."""

    changes: dict[str, Proposed | None] = field(default_factory=dict)  # None drops the change
    saved: Container[str] = ()  # nodes whose save a caller awaits; refusing one fails the commit
    tails: dict[str, str] = field(default_factory=dict)  # by node, what to append to its content
    seals: bool = False  # all that was sent so far becomes a proposal


class Decision(NamedTuple):
    """How a proposal is closed."""

    proposal: int
    state: Literal["approved", "rejected"]
    decider: str
    reason: str | None = None
    left_out: tuple[str, ...] = ()  # the nodes whose changes do not land


@dataclass
class Changeset:
    """All that one commit carries."""

    steps: list[Step] = field(default_factory=list)
    blobs: Blobs = field(default_factory=Blobs)
    refusals: list[Refusal] = field(default_factory=list)
    amendments: list[Amendment] = field(default_factory=list)
    journal: dict[str, JournalEntry | None] = field(default_factory=dict)  # None drops the entry
    empty: bool = False  # it deletes every document of the base
    reconciled: bool = False  # the run's last change; what stays in its journal is `held`
    held: HoldReason | None = None
    decides: tuple[int, Literal["confirmed", "dismissed"]] | None = None  # a hold
    resolves: int | None = None  # a conflict
    tracked: dict[str, Tracked | None] = field(default_factory=dict)  # by node; None drops it
    withdraws: set[str] = field(default_factory=set)  # nodes; see `tracking.overtaken`
    proposing: Proposing | None = None
    decision: Decision | None = None
    quiet: bool = False  # the outcome need not list the nodes

    @property
    def size(self) -> int:
        """How many nodes it names."""
        proposed = self.proposing.changes if self.proposing else ()
        return sum(map(len, (self.steps, self.journal, self.refusals, self.tracked, proposed)))

    @property
    def is_of_whole_base(self) -> bool:
        """Whether the store's work may grow with the base, or with all that the run has sent."""
        return self.empty or bool(self.proposing and (self.proposing.seals or self.reconciled))


class Outcome(NamedTuple):
    """The store's answer to a commit."""

    nodes: dict[str, Node]
    conflicts: list[int]
    # Under review: the content of each node that was saved, and the proposal if one was made.
    contents: Mapping[str, Content]
    proposal: int | None
    revision: int = 0
    documents: int = 0  # in the base before the change
