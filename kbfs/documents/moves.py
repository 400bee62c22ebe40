"""Finds documents by where they once were. The history knows that, since an id outlasts a move."""

from collections.abc import Collection, Mapping

from kbfs import checks
from kbfs.documents import hyperlinks
from kbfs.model.nodes import Content
from kbfs.model.pages import Entry
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.text import codec

_MOST_MOVES = 4  # of a linking document
_LONGEST_TEXT = 2**20  # bytes


async def trace(database: Database, ref: str) -> Entry | None:
    """What has the path BASE/PATH, or else last had it, wherever that is now; None if that is
    deleted, or the history does not tell."""
    where = checks.ref(ref)
    reader = await Reader.open(database, where.base)
    return (await last_at(reader, {where.path: [where.path]})).get(where.path)


async def last_at(
    reader: Reader, paths: Mapping[str, list[str]], revision: int | None = None
) -> dict[str, Entry]:
    """For each target, the best of what last had its paths, by a revision or by now."""
    asked = [*{path for each in paths.values() for path in each if path}]
    names = [path.split("/") for path in asked]
    rows = await reader.database.traces(reader.base.id, names, revision) if asked else []
    at = {asked[rank - 1]: entry for rank, entry in rows}
    found = {target: hyperlinks.best(map(at.get, each)) for target, each in paths.items()}
    return {target: entry for target, entry in found.items() if entry}


async def from_former_folders(
    reader: Reader, document: Entry, targets: Collection[str]
) -> dict[str, Entry]:
    """Where a document's relative links led before it was moved. That counts only for a link that
    it had then, so a newer one never opens a document of its old folder."""
    found, contents = dict[str, Entry](), Contents(reader)
    for then in await reader.database.before_moves(reader.base.id, document.id, _MOST_MOVES):
        if then.size <= _LONGEST_TEXT and (left := set(targets) - found.keys()):
            data = await contents.whole(Content(then.content, then.size))
            had = set() if codec.why_not_text(data) else hyperlinks.targets_in(codec.as_text(data))
            paths = {each: hyperlinks.paths_to_try(then.folder, each) for each in left & had}
            found |= await last_at(reader, paths, then.revision)
    return found
