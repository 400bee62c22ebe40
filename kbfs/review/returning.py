"""Restores the documents that a run had moved out of other bases, into a proposal that is dropped.

A move between bases is a copy and a deletion, and only the copy waits for review. Nothing records
that the two belong together, so they are paired by name or by text. A document whose bytes reached
the base, but which has no pair, was renamed and rewritten there. A wrong guess only restores a
document that its owner can delete again.
"""

import contextlib
import logging
from collections.abc import AsyncIterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from kbfs.history.effects import Effect
from kbfs.history.restore import restore
from kbfs.history.rows import effects_of
from kbfs.model.errors import Blocked, Errno, Refused, Unknown
from kbfs.model.nodes import CHUNK_SIZE, Content, Node
from kbfs.model.proposals import Proposed
from kbfs.model.records import Proposal
from kbfs.store import lookups
from kbfs.store.calls import Database, seen_from
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.text import merge

log = logging.getLogger(__name__)

_MOST_COMPARED = 10_000  # pairs of texts; past this, every deletion is taken for a move


async def return_moved(
    reader: Reader, proposal: Proposal, dropped: Sequence[Proposed], kept: Sequence[Proposed] = ()
) -> None:
    """Restores, in other bases, the documents that were moved into the `dropped` changes of a
    proposal. The `kept` changes are those that will land in the base of `reader`."""
    if not any(each.content for each in dropped):
        return
    ours = Contents(reader)
    # Whoever decides may have no role in the other base, and only takes the agent's deletion back.
    with seen_from(None):
        deletions = [
            each
            for run in (proposal.run, *proposal.earlier_runs)
            async for each in _deletions(reader.database, run, proposal.base)
        ]
        are_too_many = len(deletions) * (len(dropped) + len(kept)) > _MOST_COMPARED
        for other, effect in deletions:
            gone = _Deleted(effect.last.after, Contents(other))
            if (
                are_too_many
                or await gone.is_among(dropped, ours)
                or (await gone.has_reached(reader) and not await gone.is_among(kept, ours))
            ):
                await _restore(other, effect)


class _Deleted(NamedTuple):
    """A document that the run has deleted, and the contents of its base."""

    node: Node
    contents: Contents

    async def is_among(self, changes: Sequence[Proposed], theirs: Contents) -> bool:
        """Whether some change has this document's name, its bytes, or a text much like it."""
        arrivals = [(c.target.name, c.content) for c in changes if c.target and c.content]
        if any(name == self.node.name or each == self.node.content for name, each in arrivals):
            return True
        for _, each in arrivals:
            if not merge.is_too_large(self.node.size, each.size) and merge.resembles(
                await self.contents.whole(self.node.content), await theirs.whole(each)
            ):
                return True
        return False

    async def has_reached(self, reader: Reader) -> bool:
        """Whether its first chunk was ever sent to that base, which keeps even replaced ones."""
        first = await self.contents.read(self.node.content, 0, CHUNK_SIZE)
        return bool(await reader.chunks([Content.of(first).hash]))


async def _deletions(
    database: Database, of_run: str, base: str
) -> AsyncIterator[tuple[Reader, Effect]]:
    """The documents of other bases that the run has sent to the trash, and that are still there."""
    try:
        run = await lookups.run(database, of_run)
    except Unknown:
        return  # gc has pruned it, so it left nothing in any trash
    approved = await database.proposals(run=run.id, closed_too=True)
    for name in run.bases.keys() - {base}:
        other = await Reader.open(database, name)
        landed = [p.decided_by for p in approved if p.base == name and p.decided_by]
        for each in (run, *[await lookups.run(database, by) for by in landed]):
            effects = await effects_of(other, each, whole=False)
            deleted = [e for e in effects if e.action == "delete"]
            now = (await other.survey([e.last.after.id for e in deleted])).nodes if deleted else {}
            for effect in deleted:
                node = now.get(effect.last.after.id)
                if node and not node.live and not node.is_folder:
                    yield other, effect


async def _restore(reader: Reader, effect: Effect) -> None:
    """Restores a document to its path, or beside that if the name has been taken."""
    path, node = PurePosixPath(reader.base.name, effect.last.path), effect.last.after.id
    for name in (path, path.with_stem(f"{path.stem} ({node[:8]})")):
        with contextlib.suppress(Refused, Errno, Blocked):
            await restore(reader.database, str(name), id=node)
            log.warning("%s is restored, as the run had moved it into this proposal.", name)
            return
    log.warning("%s was moved into this proposal, and is now only in the trash.", path)
