"""Reads from the store what an export goes by."""

from collections.abc import AsyncGenerator, Mapping

from kbfs.history import rows
from kbfs.history.effects import NodeRow
from kbfs.store.reader import Reader
from kbfs.sync.to_git.replay import Placed, files_of

_PAGE = 2000


async def stretches(
    reader: Reader, since: int, upto: int
) -> AsyncGenerator[list[list[NodeRow]], None]:
    """The rows between two revisions, in pages of stretches. A stretch is all that one run did
    before another changed anything, and becomes one commit."""
    after, found = (since, rows.LAST_ID), list[list[NodeRow]]()
    while True:
        page = await rows.read(reader, since=since, after=after, limit=_PAGE)
        for row in (each for each in page if each.revision <= upto):
            if not found or found[-1][-1].run != row.run:
                found.append([])
            found[-1].append(row)
        if len(page) < _PAGE or page[-1].revision > upto:
            yield found
            return
        yield found[:-1]
        after, found = (page[-1].revision, page[-1].after.id), found[-1:]


async def as_git_has(reader: Reader, left: Mapping[str, int], horizon: int) -> dict[str, Placed]:
    """Each document that an export has left, as it was at the revision up to which git has it. One
    is missing if it did not exist then, or if that is pruned."""
    found: dict[str, Placed] = {}
    for revision in sorted({each for each in left.values() if each >= max(horizon, 1)}):
        then = files_of(await rows.tree_at(reader, revision))
        found |= {node: then[node] for node in left.keys() & then if left[node] == revision}
    return found
