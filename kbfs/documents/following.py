"""Finds the targets of a document's links, in a few requests however many there are."""

import unicodedata
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from kbfs import checks
from kbfs.documents import hyperlinks, moves
from kbfs.model.errors import Invalid
from kbfs.model.nodes import Content
from kbfs.model.pages import Entry
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader

_MOST_SYMLINKS = 8  # on the way to one target
_LONGEST_TARGET = 4096

_Named = dict[str, dict[str, Entry]]  # by ending, and then by path
_LookUp = Callable[[Reader, list[str]], Awaitable[_Named]]


async def follow(
    database: Database, ref: str, targets: Iterable[str], *, wiki: bool = False
) -> dict[str, Entry]:
    """Where the links of the document BASE/PATH lead. A target is a path or a name, with no
    heading; `wiki` says that they are wiki-links. Those that lead nowhere are left out."""
    where, wanted = checks.ref(ref), set(checks.texts(targets, "targets"))
    if len(wanted) > hyperlinks.MOST_TARGETS:
        raise Invalid(f"Those are too many links; give at most {hyperlinks.MOST_TARGETS:,}.")
    reader = await Reader.open(database, where.base)
    folder = "/".join(where.names[:-1])
    paths = {
        target: hyperlinks.paths_to_try(folder, target, wiki=wiki)
        for target in wanted
        if 0 < len(target) <= _LONGEST_TARGET
    }
    at = await _at(reader, {where.path, *(path for each in paths.values() for path in each)})
    found = {target: hyperlinks.best(map(at.get, each)) for target, each in paths.items()}

    def unsettled() -> list[str]:
        """A wiki-link means a note, even where a folder of that name is nearer."""
        return [t for t, entry in found.items() if not entry or (wiki and entry.kind == "folder")]

    def settle(more: Mapping[str, Entry | None]) -> None:
        found.update({t: hyperlinks.best([found[t], entry]) for t, entry in more.items()})

    async def seek(look_up: _LookUp, targets: list[str]) -> None:
        endings = {each: hyperlinks.endings_to_try(folder, each, wiki=wiki) for each in targets}
        named = await look_up(reader, [*{end for each in endings.values() for end in each}])
        for target, each in endings.items():
            for end in each:
                settle({target: hyperlinks.nearest(folder, end, named.get(end, {}), wiki=wiki)})

    # What a path names now comes first, as it does for an agent. The history mends only the rest.
    relative = {each for each in paths if hyperlinks.is_relative(each, wiki=wiki)}
    await seek(_ending_in, [each for each in unsettled() if each in relative])
    if where.path in at and (broken := relative.intersection(unsettled())):
        settle(await moves.from_former_folders(reader, at[where.path], broken))
    settle(await moves.last_at(reader, {each: paths[each] for each in unsettled()}))
    for look_up in (_ending_in, _once_ending_in):
        await seek(look_up, [each for each in unsettled() if each not in relative])
    symlinks = {entry.path for entry in found.values() if entry and entry.kind == "symlink"}
    real = await _at(reader, symlinks)
    return {target: real.get(entry.path, entry) for target, entry in found.items() if entry}


async def _at(reader: Reader, paths: Collection[str]) -> dict[str, Entry]:
    """What is at each path, with symlinks followed."""
    found, ahead, contents = {}, {path: path for path in paths}, Contents(reader)
    leads: dict[Content, str] = {}
    for _ in range(_MOST_SYMLINKS):
        stops, asked, ahead = await _stops(reader, set(ahead.values())), ahead, {}
        for path, walked in asked.items():
            if (stop := stops.get(walked)) is None:
                continue
            if stop.symlink is None:
                found[path] = stop.entry
                continue
            if stop.symlink not in leads:
                leads[stop.symlink] = (await contents.whole(stop.symlink)).decode(errors="replace")
            onward = "/".join([leads[stop.symlink], *stop.rest])
            if (whole := hyperlinks.joined(stop.entry.path.rpartition("/")[0], onward)) is not None:
                ahead[path] = whole
    return found


class _Stop(NamedTuple):
    """Where a walk along a path has ended."""

    entry: Entry
    symlink: Content | None  # its target, if it is one
    rest: list[str]  # the names after it


async def _stops(reader: Reader, paths: Collection[str]) -> dict[str, _Stop]:
    """Walks each path to its entry, or to the first symlink on the way. Omits missing paths."""
    asked = [*paths]
    names = [path.split("/") if path else [] for path in asked]
    rows = await reader.database.stops(reader.base.id, names) if asked else []
    found = {}
    for rank, depth, content, at in rows:
        symlink = Content(content, at.size) if content and at.kind == "symlink" else None
        found[asked[rank - 1]] = _Stop(at, symlink, names[rank - 1][depth:])
    return found


async def _ending_in(reader: Reader, endings: list[str]) -> _Named:
    """For each ending of a path, some entries that have its last two names, in any case."""
    found: _Named = {}
    spellings = [
        dict(zip(("names", "folders"), map(_as_indexed, names[::-1]), strict=False))
        for names in (ending.lstrip("/").split("/") for ending in endings)
    ]
    rows = await reader.database.namesakes(reader.base.id, spellings) if endings else []
    for rank, entry in rows:
        found.setdefault(endings[rank - 1], {})[entry.path] = entry
    return found


async def _once_ending_in(reader: Reader, endings: list[str]) -> _Named:
    """For each ending, some entries that were renamed from its last name, by their old paths."""
    found: _Named = {}
    spellings = [_as_indexed(ending.rpartition("/")[2]) for ending in endings]
    rows = await reader.database.once_named(reader.base.id, spellings) if endings else []
    for rank, path, entry in rows:
        found.setdefault(endings[rank - 1], {})[path] = entry
    return found


def _as_indexed(name: str) -> list[str]:
    """The spellings of a name to look up. The index of names lowers only ASCII, so other letters
    are tried in their usual cases and in both Unicode forms."""
    cases = (name, name.lower(), name.capitalize(), name.title())
    forms = {unicodedata.normalize(form, each) for each in cases for form in ("NFC", "NFD")}
    return sorted({each.encode().lower().decode() for each in forms})
