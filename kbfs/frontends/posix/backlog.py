"""Keeps the writes that the store could not take, and stores them when it can.

A shell ignores the error from `close`, so its user may believe in a write that failed. Each one is
therefore in the status and the report until it is stored.
"""

import contextlib
import logging
from typing import NamedTuple

from kbfs.frontends.posix.draft import Draft
from kbfs.model.change import Refusal
from kbfs.model.errors import Blocked, KbfsError, Refused, Unavailable
from kbfs.model.wording import why
from kbfs.run import Ending, Offer, Workspace

log = logging.getLogger(__name__)

_MOST_WAITING = 1024  # each holds up to a chunk in memory, or a descriptor


class _Waiting(NamedTuple):
    ref: str
    offer: Offer
    draft: Draft
    is_whole: bool  # if not, it is logged as a conflict instead of being saved


def is_transient(error: KbfsError) -> bool:
    """Whether the error is a failure of the database, such as an outage, and not a refusal."""
    return type(error) in (KbfsError, Unavailable)


class Backlog(list[_Waiting]):
    """The writes that wait, oldest first. Call its methods with the base's lock held."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._lost: set[str] = set()  # where a write has failed, and its writer may not know

    def lose(self, ref: str, error: KbfsError, *, is_known: bool = False) -> None:
        """Reports a write as lost. `is_known` says that `write` itself failed, so its writer
        knows."""
        log.warning("%r was not stored: %s", ref, error)
        self._lost.update([] if is_known else [ref])
        self._workspace.notices.not_stored(ref, f"A write to {ref} was not stored: {why(error)}.")

    def saved(self, ref: str) -> None:
        """Withdraws the notice of a failed write once a later save has landed. It stays if the
        writer may not know of the failure, or if another write to that path still waits."""
        if ref not in self._lost and all(each.ref != ref for each in self):
            self._workspace.notices.stored(ref)

    def keep(
        self, ref: str, error: KbfsError, offer: Offer, draft: Draft, *, is_whole: bool
    ) -> None:
        """Takes over a draft whose commit has failed."""
        if len(self) >= _MOST_WAITING:
            draft.close()
            return self.lose(ref, error)
        offer.ending = Ending.WHOLE
        self.append(_Waiting(ref, offer, draft, is_whole))
        if ref not in self._lost:
            sentence = f"A write to {ref} was not stored, and is being tried again: {why(error)}."
            self._workspace.notices.not_stored(ref, sentence)
        return None

    async def store(self) -> None:
        """Stores the waiting writes in order, and stops if the database fails again."""
        while self:
            ref, offer, draft, is_whole = self[0]
            try:
                await self._workspace.flush_journal()  # it learns if an unanswered commit landed
                with contextlib.suppress(Refused, Blocked):  # a conflict or a denial tells of it
                    if not offer.landed:
                        await (self._workspace.save(offer) if is_whole else self._log(offer))
            except KbfsError as error:
                if is_transient(error):
                    return
                self.lose(ref, error)
            del self[0]
            draft.close()
            self.saved(ref)

    def forget(self, node: str) -> None:
        """Drops the waiting writes to a document that the run has unlinked."""
        for each in [each for each in self if each.offer.seen.node.id == node]:
            self.remove(each)
            each.draft.close()
            self.saved(each.ref)

    def give_up(self) -> None:
        while self:
            ref, _, draft, _ = self.pop()
            draft.close()
            self.lose(ref, KbfsError("The store could not take it before the run ended."))

    async def _log(self, offer: Offer) -> None:
        workspace, node = self._workspace, offer.seen.node
        path, basis = workspace.path(workspace.place_of(node)), workspace.basis_of(node.id)
        await workspace.log_conflict(
            Refusal("unfinished", path, node.id, basis, partial=True), offer.source
        )
