"""Finds the targets of a document's links, in a few requests however many there are."""

from collections.abc import Collection

from kbfs.documents import hyperlinks, naming
from kbfs.model.content import Content
from kbfs.model.pages import Entry
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader

_MOST_SYMLINKS = 8  # on the way to one target
_LONGEST_TARGET = 4096


async def follow(
    reader: Reader, folder: str, targets: Collection[str], *, wiki: bool
) -> dict[str, Entry]:
    """Leaves out the targets that lead nowhere."""
    paths = {
        target: hyperlinks.paths_to_try(folder, target)
        for target in targets
        if 0 < len(target) <= _LONGEST_TARGET
    }
    at = await _at(reader, {path for each in paths.values() for path in each})
    found = {target: hyperlinks.best(map(at.get, each)) for target, each in paths.items()}
    # A wiki-link means a note, even where a folder of that name is nearer.
    endings = {
        target: hyperlinks.endings_to_try(target)
        for target, entry in found.items()
        if entry is None or (wiki and entry.kind == "folder")
    }
    namesakes = await naming.ending_in(reader, {end for each in endings.values() for end in each})
    for target, each in endings.items():
        by_name = (hyperlinks.nearest(folder, end, namesakes.get(end, ())) for end in each)
        found[target] = hyperlinks.best([found[target], *by_name])
    symlinks = {entry.path for entry in found.values() if entry and entry.kind == "symlink"}
    real = await _at(reader, symlinks)
    return {target: real.get(entry.path, entry) for target, entry in found.items() if entry}


async def _at(reader: Reader, paths: Collection[str]) -> dict[str, Entry]:
    """What is at each path, with symlinks followed."""
    found, ahead, contents = {}, {path: path for path in paths}, Contents(reader)
    leads: dict[Content, str] = {}
    for _ in range(_MOST_SYMLINKS):
        stops, asked, ahead = await naming.stops(reader, set(ahead.values())), ahead, {}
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
