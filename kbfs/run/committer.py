"""Sends a run's changes to one base, in order, each with the journal entries made before it."""

from collections.abc import Callable, Iterable

from kbfs.core.change import Change, Outcome
from kbfs.core.errors import KbfsError, Unavailable
from kbfs.run.view import View
from kbfs.store.writer import Writer


class Committer:
    """Call it with the base's lock held."""

    def __init__(self, writer: Writer, view: View) -> None:
        self._writer = writer
        self._view = view
        self._in_doubt: Callable[[Outcome], None] | None = None

    async def commit(
        self,
        change: Change,
        *,
        settles: Iterable[str] = (),
        then: Callable[[Outcome], None] | None = None,
    ) -> Outcome:
        """`settles` names the entries that this change ends. `then` is the bookkeeping that must
        follow if it lands, even when that is learned only after an outage."""
        journal = self._view.journal
        await self.resolve_doubt()
        settled = {node: journal.get(node) for node in settles}
        sent = {node: journal.get(node) for node in journal.unsent}
        change.journal = sent | dict.fromkeys(settled)

        def landed(outcome: Outcome) -> None:
            self._view.mirror.learn(outcome.nodes.values())
            for node, entry in settled.items():
                if journal.get(node) == entry:
                    journal.drop(node)
            journal.unsent -= {n for n, entry in change.journal.items() if journal.get(n) == entry}
            if then:
                then(outcome)

        self._in_doubt = landed
        try:
            outcome = await self._writer.commit(change)
        except KbfsError as error:
            if not isinstance(error, Unavailable):
                self._in_doubt = None
            raise
        self._in_doubt = None
        landed(outcome)
        return outcome

    async def resolve_doubt(self) -> None:
        """Learns the fate of a commit that got no answer, so the run never conflicts with it."""
        if self._in_doubt:
            outcome = await self._writer.last_outcome()
            landed, self._in_doubt = self._in_doubt, None
            if outcome:
                landed(outcome)

    async def send_journal(self) -> None:
        await self.resolve_doubt()
        if self._view.journal.unsent:
            await self.commit(Change())
