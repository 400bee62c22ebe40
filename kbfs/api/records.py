"""The API's results, where the layers below have no record that fits a caller."""

from datetime import datetime
from typing import Literal, NamedTuple

from kbfs.history.effects import Action, Effect
from kbfs.model.nodes import Kind, Node
from kbfs.model.records import Conflict, Hold, RunInfo


class Item(NamedTuple):
    """A document or folder. As in every record, the path is within its base."""

    id: str
    path: str
    version: int
    size: int
    kind: Kind

    @classmethod
    def of(cls, path: str, node: Node) -> "Item":
        return cls(node.id, path, node.version, node.size, node.kind)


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


class Version(NamedTuple):
    """One version of a document."""

    version: int
    size: int
    author: str
    run: str
    at: datetime
    path: str  # at that time


class Event(NamedTuple):
    """What one revision did to one document or folder."""

    revision: int
    action: Action
    id: str
    kind: Kind
    path: str | None  # None if it was erased
    old_path: str | None
    version: int
    size: int
    author: str
    run: str
    at: datetime
    last: bool  # of its revision


class Change(NamedTuple):
    """A run's net effect on one document or folder."""

    base: str
    action: Action
    id: str
    kind: Kind
    path: str
    old_path: str | None
    version: int
    size: int
    old_size: int | None
    old_version: int  # before the run's first change to it; 0 if it made it

    @classmethod
    def of(cls, base: str, effect: Effect) -> "Change":
        before = effect.first.before
        return cls(base, **effect.as_json(), old_version=before.version if before else 0)


class RunDetails(NamedTuple):
    """All that one run did."""

    run: RunInfo
    changes: list[Change]
    conflicts: list[Conflict]
    holds: list[Hold]
    pruned: bool  # some changes may be missing


class Pending(NamedTuple):
    """An entry of a journal, which waits for its run's end or in a hold."""

    base: str
    action: Literal["create", "delete", "rename"]
    kind: Kind
    path: str
    target: str | None = None


class ConflictDiffs(NamedTuple):
    """The three comparisons of a conflict's sides, as unified diffs."""

    diff: str  # from the version that won to the refused bytes
    stored_diff: str  # from the basis to the version that won
    refused_diff: str  # from the basis to the refused bytes


class Status(NamedTuple):
    """How a live run stands."""

    conflicts: list[Conflict]
    holds: list[Hold]
    journal: list[Pending]
    text: str  # all of it, in words for the agent
