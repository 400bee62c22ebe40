"""What a run under review proposes: the net change to each node."""

from typing import NamedTuple

from kbfs.model.journal import JournalEntry
from kbfs.model.nodes import Content, Kind, Node, Place


class Proposed(NamedTuple):
    """The change to one node, since the run's start or its last proposal."""

    node: str
    kind: Kind
    origin: Place | None  # None: it is new
    target: Place | None  # None: it is deleted
    basis: int
    path: str = ""  # where it was, or for a new node where it is
    target_path: str | None = None
    # Each of these is None if it stays as it is:
    content: Content | None = None
    mode: int | None = None
    mtime: int | None = None
    was: Content | None = None  # what `content` was made from, or what is deleted
    appends: bool = False  # `content` was made by appending alone

    def as_entry(self) -> JournalEntry:
        """The creation, move or deletion in this change, as a journal entry for the planner."""
        content, size = self.content or (None, 0)
        return JournalEntry(
            self.node,
            self.kind,
            self.origin,
            self.target,
            self.basis,
            self.path,
            self.target_path,
            mode=self.mode or 0,
            mtime=self.mtime or 0,
            content=content,
            size=size,
        )


def net_change(
    before: Node | None, now: Node | None, entry: JournalEntry | None, *, appends: bool, grows: bool
) -> Proposed | None:
    """The net change to a node, without its paths, or None if only its time differs. `before` and
    `now` are None if the run has only journaled it, and `before` also if the run has made it.
    `grows` says that an append is on its way, which `now` does not show yet."""
    if now is None:
        if entry is None:
            return None
        if entry.origin:
            return Proposed(entry.node, entry.kind, entry.origin, entry.target, entry.basis)
        now = entry.as_node()
    origin = before.place if before and before.live else None
    target = entry.target if entry else now.place if now.live else None
    if before is None or origin is None:
        content = None if now.is_folder else now.content
        new = Proposed(now.id, now.kind, None, target, 0, "", None, content, now.mode, now.mtime)
        return new if target else None
    change = Proposed(now.id, before.kind, origin, target, before.written)
    if target is None:
        return change._replace(was=None if before.is_folder else before.content)
    if (now.kind, now.hash) != (before.kind, before.hash) or grows:
        change = change._replace(
            kind=now.kind, content=now.content, mtime=now.mtime, was=before.content, appends=appends
        )
    if now.mode != before.mode:
        change = change._replace(mode=now.mode)
    is_change = origin != target or change.content or change.mode is not None
    return change if is_change and before.parent else None
