"""Reads listings a page at a time. Each function gives up to `limit` rows after a key."""

import json
import re
import unicodedata
from datetime import UTC, datetime, timedelta
from typing import Any

from kbfs.core import journal
from kbfs.core.pages import Entry, any_case
from kbfs.store import wire
from kbfs.store.database import Database
from kbfs.store.reader import Reader

FIRST_ID = "00000000-0000-0000-0000-000000000000"
_EPOCH = datetime.fromtimestamp(0, UTC)


def _entry(text: str, prefix: str = "") -> Entry:
    node, path, kind, version, size, mtime, author = json.loads(text)
    modified = _EPOCH + timedelta(microseconds=mtime // 1000)
    return Entry(node, prefix + path, kind, version, size, modified, author)


async def entry(reader: Reader, node: str) -> Entry | None:
    ((text,),) = await reader.database.rows("select kbfs_api.entry($1, $2)", reader.base.id, node)
    return _entry(text) if text else None


async def children(
    reader: Reader, folder: str, prefix: str, *, folders: bool, after: str, limit: int
) -> list[Entry]:
    rows = await reader.database.rows(
        "select kbfs_api.browse($1, $2, $3, $4, $5)", reader.base.id, folder, folders, after, limit
    )
    return [_entry(text, prefix) for (text,) in rows]


async def named(reader: Reader, text: str, *, anywhere: bool, skip: int, limit: int) -> list[Entry]:
    """A Mac saves an accent as a character of its own."""
    forms = {unicodedata.normalize(form, text) for form in ("NFC", "NFD")}
    pattern = f"{'' if anywhere else '^'}({'|'.join(map(any_case, forms))})"
    start = "" if anywhere else re.split(r"[^ -~]", unicodedata.normalize("NFC", text))[0].lower()
    rows = await reader.database.rows(
        "select kbfs_api.find($1, $2, $3, $4, $5)",
        *(reader.base.id, start, pattern, skip, limit),
        patience=60,
    )
    return [_entry(found) for (found,) in rows]


async def trash(reader: Reader, revision: int, after: str, limit: int) -> list[Any]:
    return await reader.database.rows(
        "select * from kbfs_api.browse_trash($1, $2, $3, $4)",
        reader.base.id,
        revision,
        after,
        limit,
    )


async def held(reader: Reader, run: str, after: str, limit: int) -> list[journal.Entry]:
    rows = await reader.database.rows(
        "select kbfs_api.browse_journal($1, $2, $3, $4)", reader.base.id, run, after, limit
    )
    return [wire.entry(json.loads(text)) for (text,) in rows]


async def glimpses(database: Database, runs: list[str]) -> list[tuple[int, str | None]]:
    rows = await database.rows("select * from kbfs_api.glimpses($1)", wire.dumps(runs))
    return [(changed, path) for changed, path in rows]


async def waiting(database: Database) -> int:
    return int((await database.rows("select kbfs_api.waiting()"))[0][0])
