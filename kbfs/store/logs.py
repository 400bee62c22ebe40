"""Finds a conflict, a hold or a proposal by its id, and compares the sides of a conflict."""

import itertools
from typing import Literal

from kbfs.core import wording
from kbfs.core.errors import Unknown
from kbfs.core.records import Conflict, Hold, Proposal
from kbfs.core.remedies import Remedy
from kbfs.store import history
from kbfs.store.contents import Contents
from kbfs.store.database import Database
from kbfs.store.reader import Reader

_SPANS = 8  # of others' versions, the newest, which a notice quotes


async def conflict(database: Database, number: int) -> Conflict:
    if found := await database.conflicts(only=number, closed_too=True):
        return found[0]
    raise Unknown(f"There is no conflict {number}.").advising(Remedy.LIST_CONFLICTS)


async def hold(database: Database, number: int) -> Hold:
    if found := await database.holds(only=number, closed_too=True):
        return found[0]
    raise Unknown(f"There is no hold {number}.").advising(Remedy.LIST_HOLDS)


async def proposal(database: Database, number: int) -> Proposal:
    if found := await database.proposals(only=number, closed_too=True):
        return found[0]
    raise Unknown(f"There is no proposal {number}.").advising(Remedy.LIST_PROPOSALS)


Side = Literal["basis", "stored", "refused"]


async def diff(
    contents: Contents, found: Conflict, old: Side = "stored", new: Side = "refused"
) -> str:
    """Compares two sides: by default, the version that won with the refused bytes."""
    if new == "refused" and found.refused is None:
        return ""

    def name(side: Side) -> str:
        version = {"basis": found.basis_version, "stored": found.stored_version}.get(side)
        which = "" if side == "refused" else f", version {version}" if version else ", absent"
        return f"{found.ref} ({side}{which})"

    sides = {"basis": found.basis, "stored": found.stored, "refused": found.refused}
    for side, version in (("basis", found.basis_version), ("stored", found.stored_version)):
        if side in (old, new) and version and sides[side] is None:
            return f"No diff: version {version} of {found.ref} is not in the history.\n"
    return await history.diff(contents.whole, sides[old], sides[new], name(old), name(new))


async def winners_diff(reader: Reader, contents: Contents, found: Conflict) -> str:
    """What others changed between a conflict's basis and the version that won. The refused run's
    own saves in that time are left out, so the hunks may be of several pairs of versions."""
    basis, stored = found.basis_version or 0, found.stored_version or 0
    if found.node is None or stored - basis < 2:
        return await diff(contents, found, "basis", "stored")
    since = [each for each in await reader.versions(found.node) if basis < each.version <= stored]
    if all(each.run != found.run for each in since):
        return await diff(contents, found, "basis", "stored")
    spans, before = [], found.basis
    for is_own, versions in itertools.groupby(since, lambda each: each.run == found.run):
        *_, last = versions
        spans += [] if is_own else [(before, last.content)]
        before = last.content
    parts = [
        await history.diff(contents.whole, *span, "basis", "stored") for span in spans[-_SPANS:]
    ]
    hunks = [part.split("\n", 2)[2] for part in parts if part.startswith("--- ")]
    return "--- basis\n+++ stored\n" + "".join(hunks) if hunks else ""


async def explained(contents: Contents, found: Conflict) -> str:
    """Says what happened, with the diff, for the agent that was refused."""
    text = f"{wording.what_happened(found)}\n{await diff(contents, found)}"
    return wording.printable(text, keep="\n\t")
