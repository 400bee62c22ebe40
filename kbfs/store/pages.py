"""Reads listings a page at a time. Each function gives up to `limit` rows after a key."""

import json
import re
import unicodedata
from datetime import UTC, datetime, timedelta

from kbfs.core import journal
from kbfs.core.nodes import Kind
from kbfs.core.pages import Entry, Trashed, any_case
from kbfs.store import wire
from kbfs.store.database import Database
from kbfs.store.reader import Reader

FIRST_ID = "00000000-0000-0000-0000-000000000000"
_EPOCH = datetime.fromtimestamp(0, UTC)


def _entry(
    id: str, path: str, kind: Kind, version: int, size: int, mtime: int, author: str | None
) -> Entry:
    modified = _EPOCH + timedelta(microseconds=mtime // 1000)
    return Entry(id, path, kind, version, size, modified, author)


async def entry(reader: Reader, node: str) -> Entry | None:
    found = await reader.database.records(_entry, "kbfs_api.entry_of($1, $2)", reader.base.id, node)
    return found[0] if found else None


async def children(
    reader: Reader, folder: str, prefix: str, *, folders: bool, after: str, limit: int
) -> list[Entry]:
    call, args = "kbfs_api.entries_in($1, $2, $3, $4, $5)", (folder, folders, after, limit)
    found = await reader.database.records(_entry, call, reader.base.id, *args)
    return [each._replace(path=prefix + each.path) for each in found]


async def named(reader: Reader, text: str, *, anywhere: bool, skip: int, limit: int) -> list[Entry]:
    """A Mac saves an accent as a character of its own."""
    forms = {unicodedata.normalize(form, text) for form in ("NFC", "NFD")}
    pattern = f"{'' if anywhere else '^'}({'|'.join(map(any_case, forms))})"
    start = "" if anywhere else re.split(r"[^ -~]", unicodedata.normalize("NFC", text))[0].lower()
    call, args = "kbfs_api.entries_named($1, $2, $3, $4, $5)", (start, pattern, skip, limit)
    return await reader.database.records(_entry, call, reader.base.id, *args, patience=60)


async def trash(reader: Reader, revision: int, after: str, limit: int) -> list[tuple[int, Trashed]]:
    """Each comes with the revision that deleted it."""
    sql = f"select revision, {wire.columns(Trashed)} from kbfs_api.browse_trash($1, $2, $3, $4)"
    rows = await reader.database.rows(sql, reader.base.id, revision, after, limit)
    return [(row["revision"], wire.record(Trashed, row)) for row in rows]


async def held(reader: Reader, run: str, after: str, limit: int) -> list[journal.JournalEntry]:
    rows = await reader.database.rows(
        "select kbfs_api.browse_journal($1, $2, $3, $4)", reader.base.id, run, after, limit
    )
    return [wire.entry(json.loads(text)) for (text,) in rows]


async def glimpses(database: Database, runs: list[str]) -> list[tuple[int, str | None]]:
    rows = await database.rows("select changed, path from kbfs_api.glimpses($1)", wire.dumps(runs))
    return [(changed, path) for changed, path in rows]


async def waiting(database: Database) -> int:
    return int((await database.rows("select kbfs_api.waiting()"))[0][0])
