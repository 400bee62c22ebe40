"""Finds documents and folders by their names, in any case and in either form of Unicode."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

from kbfs.model.content import Content
from kbfs.model.pages import Entry, any_case
from kbfs.store.reader import Reader


def _any_form(text: str) -> str:
    """A Mac saves an accent as a character of its own."""
    forms = {unicodedata.normalize(form, text) for form in ("NFC", "NFD")}
    return f"({'|'.join(map(any_case, forms))})"


async def named(reader: Reader, text: str, *, anywhere: bool, skip: int, limit: int) -> list[Entry]:
    """A text with a slash in it is sought in the paths. What follows its last one starts a name."""
    folders, _, name = text.rpartition("/")
    anywhere &= not folders
    start = "" if anywhere else re.split(r"[^ -~]", unicodedata.normalize("NFC", name))[0].lower()
    database, base, pattern = (
        reader.database,
        reader.base.id,
        "^" * (not anywhere) + _any_form(name),
    )
    if not folders:
        return await database.entries_named(base, start, pattern, skip, limit)
    folder, path = _any_form(folders.rpartition("/")[2]) + "$", _any_form(text) + "[^/]*$"
    return await database.entries_by_path(base, start, pattern, folder, path, skip, limit)


class Stop(NamedTuple):
    """Where a walk along a path has ended."""

    entry: Entry
    symlink: Content | None  # its target, if it is one
    rest: list[str]  # the names after it


async def stops(reader: Reader, paths: Collection[str]) -> dict[str, Stop]:
    """What has each path, or else the first symlink on the way to it."""
    asked = [*paths]
    names = [path.split("/") if path else [] for path in asked]
    rows = await reader.database.stops(reader.base.id, names) if asked else []
    found = {}
    for rank, depth, content, at in rows:
        symlink = Content(content, at.size) if content and at.kind == "symlink" else None
        found[asked[rank - 1]] = Stop(at, symlink, names[rank - 1][depth:])
    return found


async def ending_in(reader: Reader, endings: Collection[str]) -> dict[str, list[Entry]]:
    """For each ending of a path, some entries that have its last two names, in any case."""
    asked, found = [*endings], dict[str, list[Entry]]()
    spellings = [
        dict(zip(("names", "folders"), map(_as_indexed, ending.split("/")[::-1]), strict=False))
        for ending in asked
    ]
    for rank, entry in await reader.database.namesakes(reader.base.id, spellings) if asked else ():
        found.setdefault(asked[rank - 1], []).append(entry)
    return found


def _as_indexed(name: str) -> list[str]:
    """The index of names lowers only ASCII. Other letters are tried in their usual cases."""
    cases = (name, name.lower(), name.capitalize(), name.title())
    forms = {unicodedata.normalize(form, each) for each in cases for form in ("NFC", "NFD")}
    return sorted({each.encode().lower().decode() for each in forms})
