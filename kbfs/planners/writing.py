"""Decides a write. Every way in calls `plan_write`: a mount, a copy, put, import and resolve."""

from enum import Enum, auto
from typing import NamedTuple

from kbfs.model.change import ConflictKind, Create, Update
from kbfs.model.nodes import Kind, Node, Place, new_id

_USUAL_MODE = 0o644


class Standing(Enum):
    """How the name being written stands in the store, against the writer's basis."""

    FREE = auto()  # no document, and none expected
    CURRENT = auto()  # the document, at the basis
    EDITED = auto()  # the document, at a later version
    TAKEN = auto()  # a document where the basis is "absent"
    VACATED = auto()  # no document where the basis has one
    BLOCKED = auto()  # something else has the name, or a rename that it needs lost its target
    UNROOTED = auto()  # its folder is gone, or a rename that the write needs lost its source


class Verdict(Enum):
    """What becomes of a write."""

    CREATE = auto()
    WRITE = auto()  # on top of the basis, which moves
    APPEND = auto()  # on whatever is stored
    MERGED = auto()  # on a newer version, of which it takes nothing back
    SAME = auto()  # the bytes are stored already: no version and no conflict
    REFUSE = auto()


class Write(NamedTuple):
    """A write that is to be decided, with all that the decision needs to know."""

    place: Place
    standing: Standing
    stored: Node | None  # the document that the bytes would land on
    mtime: int | None  # None keeps the stored one, as it does for the mode
    mode: int | None = None
    kind: Kind = "document"
    appends: bool = False
    same_bytes: bool = False
    takes_back: bool = True  # it undoes some of what others changed since the basis
    new_id: str | None = None  # for the document, if the write makes one


class WritePlan(NamedTuple):
    """A verdict, with its step unless it is a refusal. The step still lacks its content."""

    verdict: Verdict
    step: Create | Update | None


CONFLICT_KINDS: dict[Standing, ConflictKind] = {
    Standing.EDITED: "stale-write",
    Standing.TAKEN: "already-exists",
    Standing.BLOCKED: "already-exists",
    Standing.VACATED: "deleted",
    Standing.UNROOTED: "deleted",
}


def plan_write(write: Write) -> WritePlan:
    """Decides whether a write lands, from how its name stands and what its text takes back."""
    verdict, stored = _judge(write), write.stored
    if verdict is Verdict.REFUSE:
        return WritePlan(verdict, None)
    mode = _USUAL_MODE if write.mode is None else write.mode
    if stored is None:
        node = write.new_id or new_id()
        return WritePlan(verdict, Create(node, write.place, write.kind, mode, write.mtime or 0))
    step = Update.of(stored)._replace(mode=write.mode, mtime=write.mtime)
    if stored.kind != write.kind:
        step = step._replace(kind=write.kind, mode=mode)
    return WritePlan(verdict, step)


def _judge(write: Write) -> Verdict:
    standing, stored = write.standing, write.stored
    if standing in (Standing.BLOCKED, Standing.UNROOTED):
        return Verdict.REFUSE
    if stored is None:
        return Verdict.CREATE if write.appends or standing is Standing.FREE else Verdict.REFUSE
    if write.appends:
        return Verdict.APPEND if stored.kind == "document" else Verdict.REFUSE
    if write.same_bytes and stored.kind == write.kind:
        return Verdict.SAME
    if standing is Standing.CURRENT:
        return Verdict.WRITE
    if not write.takes_back:
        return Verdict.MERGED
    return Verdict.REFUSE


def standing_of(
    stored: Node | None, expect: int | None, *, force: bool = False, node_id: str | None = None
) -> Standing:
    """How a name stands for a command, whose caller states its basis: the version that it `expect`s
    of the document `node_id`. Version 0 says that the name is free."""
    if stored is None:
        return Standing.VACATED if expect or node_id else Standing.FREE
    if node_id not in (None, stored.id):
        return Standing.BLOCKED
    if force or expect == stored.version:
        return Standing.CURRENT
    return Standing.EDITED if expect else Standing.TAKEN
