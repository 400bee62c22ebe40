"""What an owner is told of the store: its bases and links, its load, and its upkeep."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple


class BaseInfo(NamedTuple):
    """A base, with its size and its settings."""

    name: str
    documents: int
    revision: int
    max_size: int
    max_delete: str | None
    retention: int | None  # in seconds
    pruned: int  # the oldest revision that is still known
    size: int  # of its documents, in bytes
    deny: tuple[str, ...]
    block_secrets: bool
    used: int = 0  # the bytes that count against its quota, history included
    quota: int | None = None
    run_quota: int | None = None  # what one run of an agent may add


class Unpinned(NamedTuple):
    """The fields of a `LinkInfo` that its pin overrides, as they will be once it is unpinned."""

    read_only: bool
    may_empty: bool
    write: tuple[str, ...] | None
    deleted: tuple[str, ...]


class LinkInfo(NamedTuple):
    """An agent's access to a base."""

    agent: str
    base: str
    read_only: bool
    may_empty: bool
    review: bool = False
    write: tuple[str, ...] | None = None  # the folders that it may write in, or None for all
    folder: str = ""  # the base's name in the agent's runs
    continues: bool = False  # its runs go on from its waiting proposals
    # If it is pinned: as of when it shows the base, by which snapshot, and at which revision.
    pinned_at: datetime | None = None
    snapshot: str | None = None
    revision: int | None = None
    deleted: tuple[str, ...] = ()  # its scopes that are in the trash, which `write` leaves out
    unpinned: Unpinned | None = None  # only if it is pinned, and not for the pinned agent


@dataclass(frozen=True)
class Metrics:
    """The store at one moment. An age is 0 while nothing of its kind is open."""

    live_runs: int  # mounts and copies
    open_conflicts: int
    oldest_conflict_seconds: float
    open_holds: int
    oldest_hold_seconds: float
    commits: dict[str, int]  # each base's revision, by its name
    open_proposals: int = 0
    oldest_proposal_seconds: float = 0
    failing_webhooks: int = 0  # whose last attempt has failed
    oldest_undelivered_seconds: float = 0  # of the events that a webhook has yet to get
    used: dict[str, int] = field(default_factory=dict)  # in bytes, by base
    quotas: dict[str, int] = field(default_factory=dict)  # of the bases that have one


class Problem(NamedTuple):
    """Something in a base that a commit should never have allowed."""

    base: str
    problem: str


class Prunable(NamedTuple):
    """What of a base is older than a retention."""

    versions: int
    trashed: int
    conflicts: int


class Purged(NamedTuple):
    """What a purge erased, and where some of the same content still is."""

    documents: int
    versions: int
    conflicts: int
    copies: list[str]  # the paths of other documents or conflicts with some of the same content
    other_conflicts: list[int]  # refused at that path, for a document that has since moved away
    other_bases: list[str]  # those with some of the same content
    paths: list[str]  # where the documents or folders were, as they may have moved since
