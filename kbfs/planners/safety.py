"""Listing safety: decides when a run's deletions wait for a person.

Deletions are held if the run's picture of the base is in doubt, if they would empty the base, or if
they are more than its limit. The store supplies the facts as `Safety`, and checks them again at the
commit.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from kbfs.model.change import HoldReason
from kbfs.model.journal import JournalEntry


class Safety(NamedTuple):
    """What the store knows of a run and its base."""

    has_survivor: bool = True  # a document stays that others did not add or change in the run
    documents: int = 0
    deleted: int = 0  # by this run already, along with its writes
    max_delete: int | None = None
    max_delete_is_percent: bool = False
    lost_lease: bool = False
    has_gap: bool = False
    listing_failed: bool = False  # a copy could not list its folder; the run sets this itself


def is_hidden(path: str) -> bool:
    return "/." in f"/{path}"


def deletes_in_sight(entries: Iterable[JournalEntry]) -> bool:
    """Whether the entries delete a document that is not hidden. If so, hidden documents do not
    count as remaining, since `rm -rf *` leaves those."""
    return any(entry.deletes_document and not is_hidden(entry.path) for entry in entries)


def places_document(entries: Collection[JournalEntry]) -> bool:
    """Whether the entries themselves leave a document that counts as remaining."""
    paths = [e.target_path or e.path for e in entries if e.target and e.kind == "document"]
    return bool(paths) and not (all(map(is_hidden, paths)) and deletes_in_sight(entries))


def for_sync(safety: Safety, tracked: int) -> Safety:
    """Sets a sync's limit: half of what it tracks, unless its base has a limit of its own."""
    if safety.max_delete is not None:
        return safety
    return safety._replace(max_delete=tracked // 2, max_delete_is_percent=False)


def hold_reason(safety: Safety, deletions: int, *, places_document: bool) -> HoldReason | None:
    if deletions == 0:
        return None
    if safety.lost_lease or safety.has_gap or safety.listing_failed:
        return "interrupted"
    if not safety.has_survivor and not places_document:
        return "would-empty"
    if safety.max_delete is not None:
        total = safety.deleted + deletions
        if safety.max_delete_is_percent:
            exceeded = total * 100 > safety.max_delete * (safety.documents + safety.deleted)
        else:
            exceeded = total > safety.max_delete
        if exceeded:
            return "max-delete"
    return None
