"""The conflict log and the holds."""

import itertools
import json
from datetime import datetime
from typing import Any, Literal, NamedTuple

from kbfs.core import wording
from kbfs.core.content import Content
from kbfs.core.errors import Unknown
from kbfs.core.journal import JournalEntry
from kbfs.core.pages import any_case
from kbfs.core.records import Conflict, Hold, Proposal
from kbfs.core.remedies import Remedy
from kbfs.store import history, wire
from kbfs.store.contents import Contents
from kbfs.store.database import Database
from kbfs.store.reader import WHOLE_BASE, Reader

_CONFLICT = """id, base, path, kind, state, run, agent, target, basis_version, stored_version,
    winner, winner_run, size, partial, at, resolved_by, node, content, stored_content, stored_size,
    basis_content, basis_size"""
_SPANS = 8  # of others' versions, the newest, which a notice quotes


async def conflicts(
    database: Database,
    *,
    base: str | None = None,
    run: str | None = None,
    closed_too: bool = False,
    only: int | None = None,
    before: int | None = None,
    last: int | None = None,
    agent: str = "",
    in_path: str = "",
) -> list[Conflict]:
    """Lists conflicts, oldest first. The last two filters have no index."""
    rows = await database.rows(
        f"""select {_CONFLICT} from kbfs_api.conflicts($1, $2, $3, $4, $5, $6)
            where $7 in ('', agent) and base || '/' || path ~ $8 limit $9""",
        *(only, base, run, closed_too, before, None if agent or in_path else last),
        *(agent, any_case(in_path), last),
        patience=60,
    )
    return [_conflict(row) for row in reversed(rows)]


def _conflict(row: wire.Named, **given: object) -> Conflict:
    return wire.record(
        Conflict,
        row,
        refused=row["content"] and Content(row["content"], row["size"]),
        stored=row["stored_content"] and Content(row["stored_content"], row["stored_size"]),
        basis=row["basis_content"] and Content(row["basis_content"], row["basis_size"]),
        **given,
    )


class RunLog(NamedTuple):
    """What concerns one run."""

    conflicts: list[Conflict]
    holds: list[Hold]
    proposals: list[Proposal]


async def of_run(database: Database, run: str, *, closed_too: bool) -> RunLog:
    """A run's conflicts; the open holds on its bases, whichever run left them; and its agent's
    recent proposals there."""
    return run_log(
        await database.json("select kbfs_api.run_log($1, $2)", run, closed_too, patience=60)
    )


def run_log(raw: dict[str, Any]) -> RunLog:
    def at(each: dict[str, Any]) -> datetime:
        return datetime.fromisoformat(each["at"])

    return RunLog(
        [_conflict(each, at=at(each)) for each in raw["conflicts"] or ()],
        [wire.record(Hold, each, at=at(each)) for each in raw["holds"] or ()],
        [wire.record(Proposal, each, at=at(each)) for each in raw["proposals"] or ()],
    )


async def conflict(database: Database, number: int) -> Conflict:
    if found := await conflicts(database, only=number, closed_too=True):
        return found[0]
    raise Unknown(f"There is no conflict {number}.").advising(Remedy.LIST_CONFLICTS)


async def holds(
    database: Database,
    *,
    base: str | None = None,
    run: str | None = None,
    closed_too: bool = False,
    only: int | None = None,
) -> list[Hold]:
    call = "kbfs_api.holds($1, $2, $3, $4)"
    return await database.records(Hold, call, only, base, run, closed_too)


async def hold(database: Database, number: int) -> Hold:
    if found := await holds(database, only=number, closed_too=True):
        return found[0]
    raise Unknown(f"There is no hold {number}.").advising(Remedy.LIST_HOLDS)


async def journal(reader: Reader, run: str) -> list[JournalEntry]:
    rows = await reader.database.rows(
        "select kbfs_api.journal($1, $2)", reader.base.id, run, patience=WHOLE_BASE
    )
    return sorted((wire.entry(json.loads(row[0])) for row in rows), key=lambda entry: entry.path)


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
