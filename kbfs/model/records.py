"""What the store reports: conflicts, holds, versions and runs."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from kbfs.model.change import ConflictKind, HoldReason, Kept
from kbfs.model.nodes import Content, Kind, Node

Side = Literal["basis", "stored", "refused"]  # of a conflict


@dataclass(frozen=True)
class Conflict:
    """The record of a refused change."""

    id: int
    base: str
    path: str
    kind: ConflictKind
    state: str
    run: str
    agent: str
    target: str | None
    basis_version: int | None
    stored_version: int | None
    winner: str | None
    winner_run: str | None
    size: int | None
    partial: bool
    at: datetime
    resolved_by: str | None  # a run
    node: str | None
    refused: Content | None
    stored: Content | None
    basis: Content | None
    overwrote: bool = False  # its save landed, and took back an outside change; also once closed
    decider: str | None = None  # who resolved it
    kept: Kept | None = None
    # The document, and its version, that the decision left:
    kept_id: str | None = None
    kept_version: int | None = None

    @property
    def ref(self) -> str:
        return f"{self.base}/{self.path}"

    @property
    def is_open(self) -> bool:
        return self.state in ("open", "overwrote")

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["node"], fields["refused"], fields["stored"], fields["basis"]
        return fields | {"at": self.at.isoformat()}


@dataclass(frozen=True)
class Hold:
    """Journal entries that wait for the owner to confirm or dismiss them."""

    id: int
    base: str
    run: str
    agent: str
    reason: HoldReason
    state: str
    deletions: int
    entries: int
    at: datetime
    decided_by: str | None  # a run

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"at": self.at.isoformat()}


@dataclass(frozen=True)
class Proposal:
    """What a run under review has changed in one base, and how its owner decided."""

    id: int
    base: str
    run: str
    agent: str
    # It is open, approved or rejected; resumed, if its run was wrongly taken for dead; or
    # continued, if a later run has gone on from it.
    state: str
    interrupted: bool  # its run was cut off, so it may be incomplete
    changes: int
    at: datetime
    decided_by: str | None  # a run
    decider: str | None  # a person
    reason: str | None
    left_out: int  # the changes that an approval passed over, or that became conflicts
    left_paths: list[str]  # the first 20 of those
    clashed: int = 0  # of those, how many became conflicts
    continued_in: int | None = None  # the proposal that has taken its place
    earlier_runs: list[str] = field(default_factory=list)  # whose proposals it has taken in

    @property
    def has_landed(self) -> bool:
        """Whether any of it was applied. Nothing is if all that was approved clashed."""
        return self.state == "approved" and not 0 < self.left_out >= self.changes

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"at": self.at.isoformat()}


@dataclass(frozen=True)
class StoredVersion:
    """One version of a document, with its content."""

    version: int
    content: Content
    author: str
    run: str
    at: datetime
    handle: int | None


class Authored(NamedTuple):
    """One version of a document, with who answers for it and how it was made."""

    version: int
    content: Content
    revision: int
    handle: int | None
    run: str
    at: datetime
    author: str | None  # None if the conflict or hold that named them is pruned
    approver: str | None  # who decided the proposal, conflict or hold by which it landed
    restores: bool
    undoes: str | None  # a run
    winner: int | None  # the version that had won the conflict which this one resolves


@dataclass(frozen=True)
class RunInfo:
    """Who started a run, when, and on which bases. It does not say what the run changed."""

    id: str
    agent: str  # or the user who ran a command
    state: str
    mode: str
    label: str | None
    bases: dict[str, int]  # with the revision of each at the start
    started_at: datetime
    ended_at: datetime | None

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "bases": list(self.bases),
            "started_at": self.started_at.isoformat(),
            "ended_at": self.ended_at and self.ended_at.isoformat(),
        }


class TrashNode(NamedTuple):
    """A node in the trash, or one around it. Its path follows the folders that it was in."""

    path: str
    node: Node
    author: str | None
    at: datetime | None


class Document(NamedTuple):
    """Bytes, with the version to pass as `expect` when writing an edit of them."""

    id: str
    path: str
    version: int
    data: bytes

    @property
    def text(self) -> str:
        """The bytes as UTF-8, with their line endings and any BOM as they are."""
        return self.data.decode()


class Pending(NamedTuple):
    """An entry of a journal, which waits for its run's end or in a hold."""

    base: str
    action: Literal["create", "delete", "rename"]
    kind: Kind
    path: str
    target: str | None = None


class Status(NamedTuple):
    """How a live run stands."""

    conflicts: list[Conflict]
    holds: list[Hold]
    journal: list[Pending]
    text: str  # all of it, in words for the agent
