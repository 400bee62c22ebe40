"""Diffs of stored content, and of the sides of a conflict."""

import itertools
from collections.abc import Awaitable, Callable

from kbfs.model import phrases, wording
from kbfs.model.nodes import Content
from kbfs.model.records import Conflict, Side
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.text import diffs, merge

_SPANS = 8  # a notice quotes at most this many spans of others' versions, the newest

Read = Callable[[Content], Awaitable[bytes]]


async def diff(
    read: Read, old: Content | None, new: Content | None, old_name: str, new_name: str
) -> str:
    """Compares two contents. None stands for no document."""
    before, after = old or Content.of(b""), new or Content.of(b"")
    if before == after:
        return ""
    if merge.is_too_large(before.size, after.size):
        return diffs.summary(before.size, after.size, old_name, new_name, "too large")
    return diffs.unified(await read(before), await read(after), old_name, new_name)


async def of_conflict(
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
    return await diff(contents.whole, sides[old], sides[new], name(old), name(new))


async def winners_diff(reader: Reader, contents: Contents, found: Conflict) -> str:
    """What others changed between a conflict's basis and the version that won. The refused run's
    own saves in that time are left out, so the hunks may be of several pairs of versions."""
    basis, stored = found.basis_version or 0, found.stored_version or 0
    if found.node is None or stored - basis < 2:
        return await of_conflict(contents, found, "basis", "stored")
    since = [each for each in await reader.versions(found.node) if basis < each.version <= stored]
    if all(each.run != found.run for each in since):
        return await of_conflict(contents, found, "basis", "stored")
    spans, before = [], found.basis
    for is_own, versions in itertools.groupby(since, lambda each: each.run == found.run):
        *_, last = versions
        spans += [] if is_own else [(before, last.content)]
        before = last.content
    parts = [await diff(contents.whole, *span, "basis", "stored") for span in spans[-_SPANS:]]
    hunks = [part.split("\n", 2)[2] for part in parts if part.startswith("--- ")]
    return "--- basis\n+++ stored\n" + "".join(hunks) if hunks else ""


async def explained(contents: Contents, found: Conflict) -> str:
    """Says what happened, with the diff, for the agent that was refused."""
    text = f"{wording.what_happened(found)}\n{await of_conflict(contents, found)}"
    return phrases.printable(text, keep="\n\t")
