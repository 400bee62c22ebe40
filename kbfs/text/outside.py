"""What others have done to one document during a run, as the texts before and after each change.

The run's own saves lie between those changes and belong to none, so they never count as someone
else's. A save is compared with every change, so the oldest are joined to keep that quick.
"""

from collections.abc import Iterable
from typing import NamedTuple

from kbfs.text.lines import Text
from kbfs.text.merge import replayed
from kbfs.text.save_rule import Finding, judge

_MOST_CHANGES = 16
_MOST_BYTES = 2 * 2**20


class OutsideChange(NamedTuple):
    """One or more consecutive versions by others. `before` or `after` is None if it cannot be
    compared: it is binary, too large, or was dropped to save memory."""

    since: int  # the revision of the version before it
    revision: int
    version: int
    before: bytes | None = None
    after: bytes | None = None

    @property
    def is_text(self) -> bool:
        return self.before is not None and self.after is not None

    @property
    def size(self) -> int:
        return len(self.before or b"") + len(self.after or b"")


class OutsideChanges(NamedTuple):
    """A version of a document, and the outside changes that led to it, oldest first."""

    text: bytes | None
    changes: tuple[OutsideChange, ...] = ()

    def with_theirs(self, change: OutsideChange, known: int) -> "OutsideChanges":
        """Adds a change by others. If that makes too many, it drops the texts of those up to the
        revision `known`, which the writer knows, and then joins the oldest."""
        if change.is_text and change.before == change.after:
            return self
        changes = [*self.changes, change]
        if not _is_small(changes):
            # Known changes matter only to a handle opened before them, which is then refused.
            let_go = [OutsideChange(*each[:3]) for each in changes if each.revision <= known]
            changes = [each for each in changes if each.revision > known]
            while len(changes) > 1 and not _is_small(changes):
                changes[:2] = [_joined(*changes[:2])]
            changes[:0] = let_go[-1:]
        return OutsideChanges(change.after, tuple(changes))

    def findings(self, new: Text | None, of: Iterable[OutsideChange]) -> dict[int, Finding]:
        """What saving `new` over this version would do to some changes, by their revisions."""
        found = {}
        stored = None if self.text is None or new is None else Text.of(self.text)
        for _, revision, _, before, after in of:
            if stored and new and before is not None and after is not None:
                found[revision] = judge(Text.of(before), Text.of(after), stored, new)
            else:
                found[revision] = Finding.TAKES_BACK
        return found


def _is_small(changes: list[OutsideChange]) -> bool:
    return len(changes) <= _MOST_CHANGES and sum(each.size for each in changes) <= _MOST_BYTES


def _joined(first: OutsideChange, second: OutsideChange) -> OutsideChange:
    """Joins two changes into one. What the run did between them is replayed onto the old text."""
    before = None
    if first.before is not None and first.after is not None and second.before is not None:
        before = replayed(first.after, second.before, first.before)
    return second._replace(since=first.since, before=before)
