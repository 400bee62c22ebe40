"""One atomic change to a base: what every way in hands to the store.

Its steps say what it does to each node, with a type for each kind of step.
`version`, `was`, `origin` and `own` say what the store must have, or else the whole commit fails.
`was` is the content's hash, since a failover that loses commits uses their version numbers again.
The other fields say what it has afterwards. A field left at None is neither checked nor changed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kbfs.model.journal import JournalEntry
from kbfs.model.nodes import Content, Kind, Node, Place
from kbfs.model.proposals import Proposed
from kbfs.model.tracked import Tracked
from kbfs.model.undos import Undoing


class Create(NamedTuple):
    """Makes a new folder or document."""

    node: str
    target: Place
    kind: Kind
    mode: int
    mtime: int
    content: str | None = None
    handle: int | None = None  # the versions that one open file makes share this


class Update(NamedTuple):
    """Writes a node, moves it or sets its attributes."""

    node: str
    version: int | None = None
    origin: Place | None = None
    own: bool | None = None
    target: Place | None = None
    kind: Kind | None = None
    content: str | None = None
    append: bool | None = None
    mode: int | None = None
    mtime: int | None = None
    handle: int | None = None
    was: str | None = None

    @classmethod
    def of(cls, node: Node) -> "Update":
        """A step that expects a node just as it is, and so far changes nothing."""
        return cls(node.id, node.version, node.place if node.parent else None, was=node.hash)


class Restore(NamedTuple):
    """Takes a node out of the trash, and then updates it."""

    update: Update

    @property
    def node(self) -> str:
        return self.update.node


class Delete(NamedTuple):
    """Sends a node to the trash."""

    node: str
    version: int | None = None
    origin: Place | None = None
    own: bool | None = None
    was: str | None = None

    @classmethod
    def of(cls, node: Node) -> "Delete":
        """A step that expects a node just as it is."""
        return cls(node.id, node.version, node.place, was=node.hash)


class Erase(NamedTuple):
    """Removes one of the run's own documents without a trace."""

    node: str
    version: int | None = None
    kept_in: str | None = None  # the document whose history has the same bytes


Step = Create | Update | Restore | Delete | Erase


def restoring(trashed: Node, new: Create, *, own: bool | None = None) -> Restore:
    """The step by which a node of the trash takes the place of a new one, and keeps its history."""
    update = Update(**new._asdict())
    return Restore(
        update._replace(node=trashed.id, version=trashed.version, was=trashed.hash, own=own)
    )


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
    # The nodes that a caller waits for. A refusal of one fails the whole change.
    saved: set[str] = field(default_factory=set)
    tails: dict[str, str] = field(default_factory=dict)  # by node, what to append to its content
    seals: bool = False  # all that was sent so far becomes a proposal
    joins: list[int] | None = None  # all the agent's waiting proposals, whose place that one takes
    since: int | None = None  # the changes count from this proposal of the run; 0 is its start


# "edited" is a version that whoever decides had saved since the refusal.
Kept = Literal["stored", "refused", "merged", "edited"]


class Resolution(NamedTuple):
    """How a conflict is closed."""

    conflict: int
    kept: Kept
    node: str | None = None  # the document that has what is kept


class Decision(NamedTuple):
    """How a proposal is closed."""

    proposal: int
    state: Literal["approved", "rejected"]
    decider: str
    reason: str | None = None
    left_out: tuple[str, ...] = ()  # the nodes whose changes do not land
    clashed: tuple[str, ...] = ()  # those of them that become conflicts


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
    resolves: Resolution | None = None
    tracked: dict[str, Tracked | None] = field(default_factory=dict)  # by node; None drops it
    synced_export: int = 0  # the revision of the export that `tracked` takes in
    withdraws: set[str] = field(default_factory=set)  # nodes; see `tracking.overtaken`
    proposing: Proposing | None = None
    decision: Decision | None = None
    undo: Undoing | None = None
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
    room: int | None = None  # the bytes that the quotas still let the run add
