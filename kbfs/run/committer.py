"""Sends a run's changes to one base, in order, each with the journal entries not yet sent.

If the store does not answer, the commit is in doubt: it may have landed or not. The committer keeps
the bookkeeping that would have followed. Before the next commit, it asks the store for the outcome,
and does that bookkeeping if the change did land.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from kbfs.model.change import Changeset, Outcome
from kbfs.model.errors import KbfsError, Unavailable
from kbfs.model.journal import Journal
from kbfs.run.lock import Lock
from kbfs.run.tree_cache import TreeCache
from kbfs.store.writer import Writer


class Prepared(NamedTuple):
    """A change as it is sent, and a function that turns the store's answer into its outcome."""

    change: Changeset
    complete: Callable[[Outcome], Outcome] = lambda answer: answer


class Committer:
    """The one sender of a run's changes. Call it with the base's lock held, except for
    `send_journal`, so that an `rm -r` goes on while its entries travel. The committer's own lock is
    taken after the base's."""

    def __init__(self, writer: Writer, tree_cache: TreeCache, journal: Journal) -> None:
        self._writer = writer
        self._tree_cache = tree_cache
        self._journal = journal
        self._in_doubt: Callable[[Outcome], Outcome] | None = None
        self._turn = Lock()

    async def commit(
        self,
        change: Changeset,
        *,
        drops: Iterable[str] = (),
        then: Callable[[Outcome], None] | None = None,
    ) -> Outcome:
        """Commits a change, and with it drops the journal entries of the nodes in `drops`. `then`
        is called if the change lands, even if that is learned only after an outage."""
        async with self._turn:
            await self._resolve_doubt()
            return await self._send(change, drops, then)

    async def resolve_doubt(self) -> None:
        """Learns the fate of a commit that got no answer, so the run never conflicts with it."""
        if self._in_doubt:
            async with self._turn:
                await self._resolve_doubt()

    async def send_journal(self) -> None:
        async with self._turn:
            await self._resolve_doubt()
            if self._journal.unsent:
                await self._send(Changeset(), (), None)

    async def _send(
        self, change: Changeset, drops: Iterable[str], then: Callable[[Outcome], None] | None
    ) -> Outcome:
        journal = self._journal
        dropped = {node: journal.get(node) for node in drops}
        sent = {node: journal.get(node) for node in journal.unsent}
        change.journal = sent | dict.fromkeys(dropped)
        prepared = await self._prepare(change)

        def landed(answer: Outcome) -> Outcome:
            outcome = prepared.complete(answer)
            self._tree_cache.committed(outcome)
            for node, entry in dropped.items():
                if journal.get(node) == entry:
                    journal.drop(node)
            journal.unsent -= {n for n, entry in change.journal.items() if journal.get(n) == entry}
            if then:
                then(outcome)
            return outcome

        self._in_doubt = landed
        try:
            answer = await self._writer.commit(prepared.change)
        except KbfsError as error:
            if not isinstance(error, Unavailable):
                self._in_doubt = None
            raise
        self._in_doubt = None
        return landed(answer)

    async def _prepare(self, change: Changeset) -> Prepared:
        return Prepared(change)

    async def _resolve_doubt(self) -> None:
        if self._in_doubt:
            outcome = await self._writer.last_outcome()
            landed, self._in_doubt = self._in_doubt, None
            if outcome:
                landed(outcome)
