"""What a scan finds, and what a redaction or a split has done."""

from typing import NamedTuple

from kbfs.model.access import Rules

MARK = "[redacted]"  # stands where a term was
DOUBTFUL = "a longer word has its letters, maybe by chance; to take that out, give the word"


class Sought(Rules):
    """The terms of a redaction, which are looked for inside words and in all of a binary file."""

    __slots__ = ()


class Finding(NamedTuple):
    """Something stored that a base's rules would refuse."""

    path: str  # empty if it is in no document
    # "document", "history", "trash", "conflict", "proposal", or another word of the inventory
    where: str
    version: int | None
    conflict: int | None
    line: int | None  # None if it is in a name or in no document
    rule: str
    proposal: int | None = None  # if it is in one; a live run's changes have none yet
    run: str | None = None  # whose label, author, journal or conversation it is in


class Redacted(NamedTuple):
    """What a redaction took out, and what still has the term. Only a dry run's tells the term."""

    dry_run: bool
    run: str | None  # which records it
    found: list[Finding]
    left: list[Finding]  # each `rule` says why
    live_runs: list[str]  # which may have read the term, and can write it again
    is_denied: bool  # the base's deny-list has the term, and keeps it


class Split(NamedTuple):
    """What has moved to a new base, and what the owner should know of the old one."""

    base: str  # the new one
    run: str
    documents: int
    trashed: int
    versions: int
    conflicts: int
    holds: int
    proposals: int
    copies: list[str]  # the paths in the old base that have some of the same content
    scoped_agents: list[str]  # those whose links named the folder, or one in it, to write in
    live_runs: list[str]  # which may have read the folder, and can write of it again
