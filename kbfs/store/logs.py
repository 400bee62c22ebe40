"""The conflict log and the holds."""

import json

from kbfs.core import diffs
from kbfs.core.content import Content
from kbfs.core.errors import Unknown
from kbfs.core.journal import Entry
from kbfs.core.records import Conflict, Hold
from kbfs.store import wire
from kbfs.store.contents import Contents
from kbfs.store.database import Database
from kbfs.store.reader import WHOLE_BASE, Reader


async def conflicts(
    database: Database,
    *,
    base: str | None = None,
    run: str | None = None,
    closed_too: bool = False,
    only: int | None = None,
) -> list[Conflict]:
    rows = await database.rows(
        "select * from kbfs_api.conflicts($1, $2, $3, $4)", only, base, run, closed_too, patience=60
    )
    found = []
    for row in rows:
        fields = dict(row)
        refused, stored = fields.pop("content"), fields.pop("stored_content")
        stored_size = fields.pop("stored_size")
        fields["refused"] = refused and Content(refused, fields["size"])
        fields["stored"] = stored and Content(stored, stored_size)
        found.append(Conflict(**fields))
    return found


async def conflict(database: Database, number: int) -> Conflict:
    if found := await conflicts(database, only=number, closed_too=True):
        return found[0]
    raise Unknown(f"There is no conflict {number}; `kbfs conflicts --all` lists them.")


async def holds(
    database: Database,
    *,
    base: str | None = None,
    run: str | None = None,
    closed_too: bool = False,
    only: int | None = None,
) -> list[Hold]:
    rows = await database.rows(
        "select * from kbfs_api.holds($1, $2, $3, $4)", only, base, run, closed_too
    )
    return [Hold(*row) for row in rows]


async def hold(database: Database, number: int) -> Hold:
    if found := await holds(database, only=number, closed_too=True):
        return found[0]
    raise Unknown(f"There is no hold {number}; `kbfs holds` lists the open ones.")


async def journal(reader: Reader, run: str) -> list[Entry]:
    rows = await reader.database.rows(
        "select kbfs_api.journal($1, $2)", reader.base.id, run, patience=WHOLE_BASE
    )
    return sorted((wire.entry(json.loads(row[0])) for row in rows), key=lambda entry: entry.path)


async def diff(contents: Contents, found: Conflict) -> str:
    """From the version that won to the refused bytes."""
    if found.refused is None:
        return ""
    stored = found.stored or Content.of(b"")
    version = f"version {found.stored_version}" if found.stored else "absent"
    names = f"{found.ref} (stored, {version})", f"{found.ref} (refused)"
    if max(stored.size, found.refused.size) > diffs.MAX_SIZE:
        return diffs.summary(stored.size, found.refused.size, *names, "too large")
    return diffs.unified(await contents.whole(stored), await contents.whole(found.refused), *names)
