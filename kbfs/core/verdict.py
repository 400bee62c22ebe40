"""The two checks that guard every write."""

from enum import Enum, auto
from typing import NamedTuple

from kbfs.core.change import ConflictKind


class Standing(Enum):
    """How the name being written stands in the store, against the writer's basis."""

    FREE = auto()  # no document, and none expected
    CURRENT = auto()  # the document, at the basis
    EDITED = auto()  # the document, at a later version
    TAKEN = auto()  # a document where the basis is "absent"
    VACATED = auto()  # no document where the basis has one
    BLOCKED = auto()  # a folder has the name, or a rename that the write needs lost its target
    UNROOTED = auto()  # its folder is gone, or a rename that the write needs lost its source


class Verdict(Enum):
    CREATE = auto()
    WRITE = auto()  # on top of the basis, which moves
    APPEND = auto()  # on whatever is stored
    MERGED = auto()  # on a newer version whose edit it already has
    SAME = auto()  # no version and no conflict
    REFUSE = auto()


class Facts(NamedTuple):
    standing: Standing
    appends: bool = False
    same_bytes: bool = False
    has_outside_edit: bool = False


CONFLICT_KINDS: dict[Standing, ConflictKind] = {
    Standing.EDITED: "stale-write",
    Standing.TAKEN: "already-exists",
    Standing.BLOCKED: "already-exists",
    Standing.VACATED: "deleted",
    Standing.UNROOTED: "deleted",
}


def judge(facts: Facts) -> Verdict:
    standing = facts.standing
    if standing in (Standing.BLOCKED, Standing.UNROOTED):
        return Verdict.REFUSE
    if standing is Standing.FREE:
        return Verdict.CREATE
    if standing is Standing.VACATED:
        return Verdict.CREATE if facts.appends else Verdict.REFUSE
    if facts.appends:
        return Verdict.APPEND
    if facts.same_bytes:
        return Verdict.SAME
    if standing is Standing.CURRENT:
        return Verdict.WRITE
    if standing is Standing.EDITED and facts.has_outside_edit:
        return Verdict.MERGED
    return Verdict.REFUSE


def may_be_cut_short(size: int, *, piecemeal: bool) -> bool:
    """A writer stops at its first error. It probably had more if it was writing piece by piece,
    or if it stopped at a page boundary, where programs and the kernel split long writes."""
    return piecemeal or size % 4096 == 0
