"""The commit of bytes to a name. Every kind of save in a run ends here."""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import trio

from kbfs.core import merge
from kbfs.core.change import Blobs, Changeset, Outcome, Refusal
from kbfs.core.content import Content
from kbfs.core.errors import Blocked, Refused
from kbfs.core.nodes import Kind, Node, Place
from kbfs.core.steps import Create, Step, Update, restoring
from kbfs.core.writing import CONFLICT_KINDS, Standing, Verdict, Write, plan_write
from kbfs.store import guard
from kbfs.store.contents import Contents, has_bytes, same_bytes, upload
from kbfs.store.source import InMemory, Source
from kbfs.store.writer import Writer
from kbfs.workspace.assess import Situation, assess
from kbfs.workspace.committer import Committer
from kbfs.workspace.denials import Denials
from kbfs.workspace.items import File
from kbfs.workspace.reconcile import retry_on_race
from kbfs.workspace.retries import Retries
from kbfs.workspace.temp_files import TempFiles
from kbfs.workspace.view import View

log = logging.getLogger(__name__)

# Below this size, sending a document whole costs no more than sending what was added.
_WORTH_EXTENDING = 4096


class NoLongerOwn(Exception):
    """Someone else has changed the document that was about to be renamed."""


@dataclass
class Offer:
    file: File  # what the run was shown at the name
    source: Source
    kind: Kind
    mode: int | None
    mtime: int | None
    extends: int | None = None  # the size at which it is the shown version plus a tail
    appends: bool = False
    handle: int | None = None
    helper: Node | None = None  # the document that is being renamed to this name
    is_copy: bool = False  # made from the basis, whatever the store shows at the name


@dataclass
class Saved:
    node: Node
    as_offered: bool  # false if it was appended to other bytes than the run was shown


class Saver:
    def __init__(
        self, writer: Writer, view: View, committer: Committer, contents: Contents
    ) -> None:
        self._writer = writer
        self._view = view
        self._committer = committer
        self.contents = contents
        self.retries = Retries(writer, self.contents)
        self.temp_files = TempFiles()
        self.denials = Denials(writer, view)

    async def save(self, offer: Offer) -> Saved:
        asked = False

        async def attempt() -> Saved:
            nonlocal asked
            helper = (offer.helper.id,) if offer.helper else ()
            situation = await assess(self._view, offer.file, ask=asked, also=helper)
            if not asked and not situation.is_clear:
                situation = await assess(self._view, offer.file, ask=True, also=helper)
            asked = True
            self._check_helper(offer)
            verdict, step = plan_write(await self._describe(offer, situation))
            if step is None:
                await self.refuse(offer, situation, partial=False)
            return await self._commit(offer, situation, verdict, step)

        await self._committer.resolve_doubt()
        if self._writer.rules is None and not self.denials.notes:
            return await retry_on_race(attempt)
        with self.denials.noting(place := self._view.place_of(offer.file)):
            saved = await retry_on_race(attempt)
        self.denials.stored(place)
        return saved

    def _check_helper(self, offer: Offer) -> None:
        if offer.helper and offer.helper.version:
            now = self._view.mirror.node(offer.helper.id)
            if now is None or now.maker != self._view.run or now.version != offer.helper.version:
                raise NoLongerOwn

    async def _describe(self, offer: Offer, situation: Situation) -> Write:
        """Gathers what `plan_write` needs to know."""
        stored, shown = situation.stored, offer.file.node
        write = Write(
            situation.place,
            situation.standing,
            stored,
            offer.mtime,
            offer.mode,
            offer.kind,
            offer.appends,
        )
        if stored is None:
            return write._replace(
                mode=shown.mode if offer.mode is None else offer.mode,
                mtime=shown.mtime if offer.mtime is None else offer.mtime,
                new_id=None if shown.version else shown.id,
            )
        if offer.appends or situation.is_blocked:
            return write._replace(mode=offer.mode if shown.version else None)
        if await has_bytes(self.contents, stored, offer.source):
            return write._replace(same_bytes=True)
        if (offer.helper or offer.is_copy) and situation.standing is Standing.EDITED:
            has_edit = await self._has_outside_edit(offer.source, stored)
            return write._replace(has_outside_edit=has_edit)
        return write

    async def _has_outside_edit(self, new: Source, stored: Node) -> bool:
        basis = await self._writer.content_at(stored.id, self._view.basis.of(stored.id))
        if basis is None or merge.is_too_large(basis.size, stored.size, new.size):
            return False
        before, now = await self.contents.whole(basis), await self.contents.whole(stored.content)
        offered = await new.read(0, new.size)
        return await trio.to_thread.run_sync(merge.has_edit, before, now, offered)

    async def had(self, node: Node, content: Content) -> bool:
        """Whether one of a document's last versions has these bytes."""
        versions = await self._writer.versions(node.id) if node.version else []
        for version in versions[-3:]:
            if await same_bytes(
                self.contents.source(content), self.contents.source(version.content)
            ):
                return True
        return False

    async def _commit(
        self, offer: Offer, situation: Situation, verdict: Verdict, planned: Create | Update
    ) -> Saved:
        view, place, stored = self._view, situation.place, situation.stored
        change = Changeset()
        steps = {step.node: step for step in situation.settlement.steps}
        # The write and the rename that it settles are one step, as they are of one node.
        settling = steps.get(planned.node)
        step: Step
        if isinstance(planned, Create):
            step = await self._creation(offer, planned, change.blobs)
        else:
            assert stored
            step = await self._update(offer, stored, verdict, planned, change.blobs)
            if isinstance(settling, Update):
                step = step._replace(origin=settling.origin, target=settling.target)
        steps[step.node] = step
        settles = [entry.node for entry in situation.needed]
        if offer.helper and offer.helper.id != step.node:
            settles.append(offer.helper.id)
            if offer.helper.version:
                steps[offer.helper.id] = self.temp_files.consumed(offer.helper, step.node)
        change.steps = list(steps.values())
        is_retry = not offer.appends and (situation.is_clear or verdict is Verdict.MERGED)
        if is_retry:
            change.amendments = await self.retries.judge(place, stored, offer.source, offer.handle)
        on_basis = situation.standing is Standing.CURRENT or verdict is Verdict.CREATE

        def follows_shown(node: Node) -> bool:
            """An append is not checked, so only its outcome tells what it landed on."""
            if verdict is not Verdict.APPEND:
                return True
            return node.id == offer.file.node.id and node.version == offer.file.node.version + 1

        def landed(outcome: Outcome) -> None:
            node = outcome.nodes[step.node]
            if on_basis and follows_shown(node):
                view.basis.committed(node.id, outcome.revision)
            if verdict is Verdict.CREATE:
                view.basis.absent(place, outcome.revision)
            if is_retry:
                self.retries.judged(place, stored, offer.handle)

        outcome = await self._committer.commit(change, settles=settles, then=landed)
        self.contents.remember(change.blobs.chunks)
        node = outcome.nodes[step.node]
        return Saved(node, follows_shown(node) and node.size == offer.source.size)

    async def _update(
        self, offer: Offer, stored: Node, verdict: Verdict, step: Update, blobs: Blobs
    ) -> Update:
        """Gives the step its content, of which it sends only what the store lacks."""
        if verdict is Verdict.SAME:
            return step
        start = offer.extends or 0
        # Where the seam is checked, an append must land on the very version that it was checked on.
        if verdict is Verdict.APPEND and self._writer.rules is None:
            step = step._replace(version=None)
        if verdict is Verdict.APPEND or (verdict is Verdict.WRITE and start >= _WORTH_EXTENDING):
            step = step._replace(append=True)
        else:
            start = 0
        known = (
            () if start or stored.content.is_chunk else await self.contents.pieces(stored.content)
        )
        after = self.contents.source(stored.content) if step.append else None
        content = await upload(
            self._writer, offer.source, blobs, start=start, known=set(known), after=after
        )
        return step._replace(content=content.hash, handle=offer.handle)

    async def _creation(self, offer: Offer, step: Create, blobs: Blobs) -> Step:
        """Gives the step its content. A document of the run's own may take the name instead."""
        helper, shown, place = offer.helper, offer.file.node, step.target
        trashed = self.temp_files.trashed_at(place)
        if helper and helper.version and not trashed:
            return Update(helper.id, helper.version, own=True, target=place)
        # An append whose document has gone starts a new one with only what was appended.
        start = (offer.extends or 0) if offer.appends and shown.version else 0
        content = await upload(self._writer, offer.source, blobs, start=start, after=InMemory(b""))
        step = step._replace(content=content.hash, handle=offer.handle)
        if trashed and self._view.is_stored(shown.id):
            # Only once: if it no longer fits, the next attempt makes a new document.
            self.temp_files.forget_trashed(place)
            return restoring(trashed, step, own=True)
        return step

    async def refuse(self, offer: Offer, situation: Situation, *, partial: bool) -> NoReturn:
        """Logs the conflict, and lets the name show what is stored."""
        await guard.check_content(self._writer.rules, offer.source)  # before anything is taken back
        view, place, shown = self._view, situation.place, offer.file.node
        kind = CONFLICT_KINDS.get(situation.standing, "already-exists")
        if (
            situation.standing is Standing.TAKEN
            and shown.version
            and not self._is_at(shown, situation)
        ):
            kind = "deleted"
        elif situation.standing is Standing.TAKEN and shown.version and offer.is_copy:
            kind = "stale-write"  # its folder was moved
        rival = view.mirror.occupant(place) if situation.is_blocked else situation.stored
        subject = rival.id if rival else situation.cause
        basis = view.basis.of(subject) if subject and kind != "already-exists" else None
        refusal = Refusal(kind, view.path(place), subject, basis, situation.cause, partial=partial)
        # The renames that the store has overtaken are conflicts of their own.
        overtaken = situation.settlement.refusals
        others = [each for node, each in overtaken.items() if node != shown.id]
        for node in (shown.id, *overtaken, *([rival.id] if rival else [])):
            view.retract(node)
        if rival:
            view.basis.refused(rival.id)
        if kind == "deleted":
            left = view.mirror.node(shown.id) if shown.version else None
            departed = offer.file.departed
            view.basis.absent(
                place, max(left.placed if left else 0, departed.left if departed else 0)
            )
        conflict = await self.log(refusal, offer.source, others)
        self.retries.refused(place, conflict, basis)
        if offer.helper:
            self.temp_files.refused(offer.helper)
        raise Refused(f"{kind}: conflict {conflict}", conflict)

    @staticmethod
    def _is_at(shown: Node, situation: Situation) -> bool:
        return situation.stored is not None and situation.stored.id == shown.id

    async def log_unless_blocked(self, refusal: Refusal, offered: Source, place: Place) -> bool:
        with contextlib.suppress(Blocked), self.denials.noting(place):
            await self.log(refusal, offered)
            return True
        return False

    async def log(
        self, refusal: Refusal, offered: Source | None = None, others: Sequence[Refusal] = ()
    ) -> int:
        change = Changeset()
        if offered is not None:
            content = await upload(self._writer, offered, change.blobs)
            refusal = refusal._replace(content=content.hash)
        change.refusals = [refusal, *others]
        conflict = (await self._committer.commit(change)).conflicts[0]
        log.info("conflict %d: %s of %r", conflict, refusal.kind, refusal.path)
        return conflict
