"""What a sync commits, and what it reports."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kbfs.model.change import Changeset, Refusal
from kbfs.model.tracked import Tracked
from kbfs.store.reader import Reader
from kbfs.store.writer import Writer
from kbfs.sync.tracking import overtaken


class SyncedChange(NamedTuple):
    """What a sync did to one document, or to a folder that it moved."""

    action: Literal["create", "write", "move", "delete", "attributes", "conflict", "hold"]
    path: str
    old_path: str | None = None


@dataclass
class Synced:
    """What a sync did, or would do."""

    base: str
    dry_run: bool
    run: str | None = None  # by which it can be undone; None if it had nothing to do
    changes: list[SyncedChange] = field(default_factory=list)
    conflicts: list[int] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # path -> why
    ignored: list[str] = field(default_factory=list)  # .git, and what git ignores
    scratch: list[str] = field(default_factory=list)  # generated, and so left out
    notices: list[str] = field(default_factory=list)


@dataclass
class Commit:
    """One commit of a sync: its steps, its updates to tracked paths, and what it reports."""

    refused: Collection[str]  # the nodes for which an earlier sync has a conflict open
    change: Changeset = field(default_factory=lambda: Changeset(quiet=True))
    told: list[SyncedChange] = field(default_factory=list)

    def track(self, was: Tracked | None, now: Tracked) -> None:
        if was and was.node != now.node:
            self.untrack(was)
        if now != was:
            self.change.tracked[now.node] = now
            self.change.withdraws |= overtaken(was, now, self.refused)

    def untrack(self, was: Tracked) -> None:
        self.change.tracked.setdefault(was.node, None)
        self.change.withdraws |= overtaken(was, None, self.refused)

    def refuse(self, refusal: Refusal) -> None:
        self.change.refusals.append(refusal)
        self.told.append(SyncedChange("conflict", refusal.path))

    async def make(self, reader: Reader, result: Synced) -> None:
        """Commits, and adds to `result`. Given a plain `Reader`, in a dry run, it only adds."""
        change = self.change
        has_news = change.steps or change.refusals or change.tracked or change.synced_export
        if isinstance(reader, Writer) and has_news:
            result.conflicts += (await reader.commit(change)).conflicts
        result.changes += self.told
