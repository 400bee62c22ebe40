"""Lists conflicts, and shows their sides."""

from typing import NamedTuple, get_args

from kbfs import checks
from kbfs.conflicts.standing import document_of
from kbfs.model.errors import Unknown
from kbfs.model.names import NAME_MAX
from kbfs.model.pages import Entry, More, Page, any_case, page_of
from kbfs.model.records import Conflict, Side
from kbfs.store import comparing, lookups
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.store.source import Source, in_blocks, read_all


class ConflictDiffs(NamedTuple):
    """The three comparisons of a conflict's sides, as unified diffs."""

    diff: str  # from the version that won to the refused bytes
    stored_diff: str  # from the basis to the version that won
    refused_diff: str  # from the basis to the refused bytes


async def conflicts(
    database: Database, *, base: str | None = None, run: str | None = None, closed_too: bool = False
) -> list[Conflict]:
    """The refused changes that are still open, oldest first."""
    base, run = checks.optional_text(base, "base"), checks.optional_text(run, "run")
    await lookups.check_filters(database, base, run)
    return await database.conflicts(base=base, run=run, closed_too=closed_too)


async def browse_conflicts(
    database: Database,
    *,
    run: str | None = None,
    base: str | None = None,
    agent: str | None = None,
    in_path: str | None = None,
    closed_too: bool = False,
    after: str | None = None,
    limit: int = checks.PAGE_SIZE,
) -> Page[Conflict]:
    """The open conflicts, the newest first. `in_path` is a text in their paths, in any case."""
    found = await database.conflicts(
        run=checks.optional_text(run, "run"),
        base=checks.optional_text(base, "base"),
        agent=checks.optional_text(agent, "agent") or None,
        pattern=any_case((checks.optional_text(in_path, "in_path") or "")[:NAME_MAX]) or None,
        closed_too=closed_too,
        before=checks.serial_key(after),
        last=checks.page_size(limit) + 1,
    )
    return page_of(found[::-1], limit, lambda conflict: str(conflict.id))


async def conflict(database: Database, id: int) -> Conflict:
    """One conflict, open or closed."""
    return await lookups.conflict(database, checks.serial(id))


async def conflict_document(database: Database, id: int) -> Entry | None:
    """A conflict's document wherever that is now, or else the one that has taken its name."""
    return await document_of(database, await conflict(database, id))


async def conflict_bytes(database: Database, id: int, side: Side = "refused") -> bytes:
    """The bytes that were "refused", those "stored" instead, or the "basis" of both."""
    return await read_all(await _side(database, id, side))


async def conflict_stream(database: Database, id: int, side: Side = "refused") -> More[bytes]:
    """As `conflict_bytes`, in blocks."""
    return in_blocks(await _side(database, id, side))


async def open_side(database: Database, id: int, side: Side) -> tuple[More[bytes], int]:
    """As `conflict_stream`, together with their size."""
    source = await _side(database, id, side)
    return in_blocks(source), source.size


async def _side(database: Database, id: int, side: Side) -> Source:
    checks.choice(side, "side", get_args(Side))
    found = await conflict(database, id)
    content = {"basis": found.basis, "stored": found.stored, "refused": found.refused}[side]
    if content is None:
        raise Unknown(f"Conflict {id} ({found.kind}) has no {side} bytes; read another side.")
    return Contents(await Reader.open(database, found.base)).source(content)


async def conflict_diffs(database: Database, id: int) -> ConflictDiffs:
    """What each side changed, and how they differ."""
    found = await conflict(database, id)
    contents = Contents(await Reader.open(database, found.base))
    return ConflictDiffs(
        await comparing.of_conflict(contents, found, "stored", "refused"),
        await comparing.of_conflict(contents, found, "basis", "stored"),
        await comparing.of_conflict(contents, found, "basis", "refused"),
    )
