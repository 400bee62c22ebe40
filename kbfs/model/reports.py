"""What a run tells of itself, at a checkpoint and at its end."""

from dataclasses import dataclass, field


@dataclass
class Checkpoint:
    """What one checkpoint made of a run's journal."""

    run: str
    renamed: int = 0
    deleted: int = 0  # documents
    refused: int = 0  # each is a conflict
    waiting: int = 0  # entries that listing safety keeps in the journal
    notices: list[str] = field(default_factory=list)
    proposals: list[int] = field(default_factory=list)  # which wait for review

    @property
    def exit_code(self) -> int:
        return 3 if self.refused or self.waiting else 0


@dataclass
class Report:
    """What a run did, told when it ends."""

    run: str
    written: int = 0
    renamed: int = 0
    deleted: int = 0
    refused: int = 0  # every refusal, retried or not
    conflicts: int = 0  # those still open
    holds: int = 0
    held: int = 0  # the deletions in those holds
    truncated: list[str] = field(default_factory=list)  # documents cut to zero bytes
    discarded: list[str] = field(default_factory=list)  # editors' swap and lock files
    blocked: int = 0  # names, and documents whose last write the base's rules refused
    failed: list[str] = field(default_factory=list)  # writes that failed with no caller to tell
    notices: list[str] = field(default_factory=list)
    proposals: list[int] = field(default_factory=list)  # which wait for review
    scratch: list[str] = field(default_factory=list)  # what was kept local

    @property
    def exit_code(self) -> int:
        return 1 if self.failed else 3 if self.conflicts or self.holds or self.blocked else 0
