"""Reads listings a page at a time. Each function gives up to `limit` rows after a key."""

import json
import re
import unicodedata
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from kbfs.core import journal
from kbfs.core.content import Content
from kbfs.core.nodes import Kind
from kbfs.core.pages import Entry, RunSummary, Trashed, any_case
from kbfs.core.records import RunInfo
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


_ENTRY = wire.columns(_entry, "entry")


async def entry(reader: Reader, node: str) -> Entry | None:
    found = await reader.database.records(_entry, "kbfs_api.entry_of($1, $2)", reader.base.id, node)
    return found[0] if found else None


async def children(
    reader: Reader, folder: str, prefix: str, *, folders: bool, after: str, limit: int
) -> list[Entry]:
    call, args = "kbfs_api.entries_in($1, $2, $3, $4, $5)", (folder, folders, after, limit)
    found = await reader.database.records(_entry, call, reader.base.id, *args)
    return [each._replace(path=prefix + each.path) for each in found]


def _any_form(text: str) -> str:
    """A Mac saves an accent as a character of its own."""
    forms = {unicodedata.normalize(form, text) for form in ("NFC", "NFD")}
    return f"({'|'.join(map(any_case, forms))})"


async def named(reader: Reader, text: str, *, anywhere: bool, skip: int, limit: int) -> list[Entry]:
    """A text with a slash in it is sought in the paths. What follows its last one starts a name."""
    folders, _, name = text.rpartition("/")
    anywhere &= not folders
    start = "" if anywhere else re.split(r"[^ -~]", unicodedata.normalize("NFC", name))[0].lower()
    call, args = "entries_named($1, $2, $3, $4, $5)", ["^" * (not anywhere) + _any_form(name)]
    if folders:
        call = "entries_by_path($1, $2, $3, $4, $5, $6, $7)"
        args += [_any_form(folders.rpartition("/")[2]) + "$", _any_form(text) + "[^/]*$"]
    return await reader.database.records(
        _entry, f"kbfs_api.{call}", reader.base.id, start, *args, skip, limit, patience=60
    )


class Stop(NamedTuple):
    """Where a walk along a path has ended."""

    entry: Entry
    symlink: Content | None  # its target, if it is one
    rest: list[str]  # the names after it


async def stops(reader: Reader, paths: Collection[str]) -> dict[str, Stop]:
    """What has each path, or else the first symlink on the way to it."""
    asked = [*paths]
    names = [path.split("/") if path else [] for path in asked]
    sql = f"select rank, depth, content, {_ENTRY} from kbfs_api.stops($1, $2)"
    rows = await reader.database.rows(sql, reader.base.id, wire.dumps(names)) if asked else ()
    found = {}
    for rank, depth, content, *fields in rows:
        at = _entry(*fields)
        symlink = Content(content, at.size) if at.kind == "symlink" else None
        found[asked[rank - 1]] = Stop(at, symlink, names[rank - 1][depth:])
    return found


async def ending_in(reader: Reader, endings: Collection[str]) -> dict[str, list[Entry]]:
    """For each ending of a path, some entries that have its last two names, in any case."""
    asked, found = [*endings], dict[str, list[Entry]]()
    spellings = [
        dict(zip(("names", "folders"), map(_as_indexed, ending.split("/")[::-1]), strict=False))
        for ending in asked
    ]
    sql = f"select rank, {_ENTRY} from kbfs_api.namesakes($1, $2)"
    rows = await reader.database.rows(sql, reader.base.id, wire.dumps(spellings)) if asked else ()
    for rank, *fields in rows:
        found.setdefault(asked[rank - 1], []).append(_entry(*fields))
    return found


def _as_indexed(name: str) -> list[str]:
    """The index of names lowers only ASCII. Other letters are tried in their usual cases."""
    cases = (name, name.lower(), name.capitalize(), name.title())
    forms = {unicodedata.normalize(form, each) for each in cases for form in ("NFC", "NFD")}
    return sorted({each.encode().lower().decode() for each in forms})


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


async def glimpses(database: Database, runs: list[RunInfo], base: str | None) -> list[RunSummary]:
    sql = "select changed, path, base from kbfs_api.glimpses_in($1, $2)"
    rows = await database.rows(sql, wire.dumps([run.id for run in runs]), base)
    return [RunSummary(run, *row) for run, row in zip(runs, rows, strict=True)]


async def count_below(reader: Reader, folder: str, limit: int) -> int:
    sql = "select kbfs_api.count_below($1, $2, $3)"
    return int((await reader.database.rows(sql, reader.base.id, folder, limit))[0][0])


async def waiting(database: Database) -> int:
    return int((await database.rows("select kbfs_api.waiting()"))[0][0])
