"""The commit of bytes to a name. Every kind of save in a run ends here."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import trio

from kbfs.core import merge
from kbfs.core.change import Amendment, Blobs, Changeset, Outcome, Refusal
from kbfs.core.errors import Refused
from kbfs.core.nodes import Kind, Node
from kbfs.core.steps import Create, Step, Update, restoring
from kbfs.core.writing import CONFLICT_KINDS, Standing, Verdict, Write, plan_write
from kbfs.store import contents, guard
from kbfs.store.contents import has_bytes, upload
from kbfs.store.planning import retry_on_race
from kbfs.store.source import InMemory, Source
from kbfs.workspace.assess import Seen, Situation, assess
from kbfs.workspace.state import State

log = logging.getLogger(__name__)

# Below this size, sending a document whole costs no more than sending what was added.
_WORTH_EXTENDING = 4096


class NoLongerOwn(Exception):
    """Someone else has changed the temporary file that was about to be renamed."""


@dataclass
class Offer:
    """Bytes that a writer wants at a name."""

    seen: Seen
    source: Source
    kind: Kind
    mode: int | None
    mtime: int | None
    extends: int | None = None  # the size at which it is the seen version plus a tail
    appends: bool = False
    handle: int | None = None
    temp_file: Node | None = None  # the run's own document that is being renamed to this name
    may_merge: bool = False  # it came whole, so it may land on a newer version that it includes
    has_basis_path: bool = False  # the writer's path is the basis's, whatever others have moved


class Saved(NamedTuple):
    """The document after a save."""

    node: Node
    as_offered: bool  # false if it was appended to other bytes than the writer saw


async def save(state: State, offer: Offer) -> Saved:
    """The first attempt trusts what the run knows. The store is asked only if that fails."""
    asked = False

    async def attempt() -> Saved:
        nonlocal asked
        also = (offer.temp_file.id,) if offer.temp_file else ()
        situation = await assess(state, offer.seen, ask=asked, also=also)
        if not asked and not situation.is_clear:
            situation = await assess(state, offer.seen, ask=True, also=also)
        asked = True
        _check_still_own(state, offer.temp_file)
        verdict, step = plan_write(await _describe(state, offer, situation))
        if step is None:
            await refuse(state, offer, situation, partial=False)
        return await _commit(state, offer, situation, verdict, step)

    await state.committer.resolve_doubt()
    with state.denials.noting(place := state.view.place_of(offer.seen.node)):
        saved = await retry_on_race(attempt)
    state.denials.stored(place)
    return saved


def _check_still_own(state: State, temp_file: Node | None) -> None:
    if temp_file and temp_file.version:
        now = state.mirror.node(temp_file.id)
        if now is None or now.maker != state.writer.run or now.version != temp_file.version:
            raise NoLongerOwn


async def _describe(state: State, offer: Offer, situation: Situation) -> Write:
    """Gathers what `plan_write` needs to know."""
    stored, shown = situation.stored, offer.seen.node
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
    if await has_bytes(state.contents, stored, offer.source):
        return write._replace(same_bytes=True)
    if offer.may_merge and situation.standing is Standing.EDITED:
        has_edit = await _has_outside_edit(state, offer.source, stored)
        return write._replace(has_outside_edit=has_edit)
    return write


async def _has_outside_edit(state: State, new: Source, stored: Node) -> bool:
    basis = await state.writer.content_at(stored.id, state.basis.of(stored.id))
    if basis is None or merge.is_too_large(basis.size, stored.size, new.size):
        return False
    before, now = await state.contents.whole(basis), await state.contents.whole(stored.content)
    offered = await new.read(0, new.size)
    return await trio.to_thread.run_sync(merge.has_edit, before, now, offered)


async def _commit(
    state: State, offer: Offer, situation: Situation, verdict: Verdict, planned: Create | Update
) -> Saved:
    place, stored = situation.place, situation.stored
    change = Changeset()
    steps = {step.node: step for step in situation.settlement.steps}
    # The write and the rename that it settles are one step, as they are of one node.
    settling = steps.get(planned.node)
    step: Step
    if isinstance(planned, Create):
        step = await _creation(state, offer, planned, change.blobs)
    else:
        assert stored
        step = await _update(state, offer, stored, verdict, planned, change.blobs)
        if isinstance(settling, Update):
            step = step._replace(origin=settling.origin, target=settling.target)
    steps[step.node] = step
    settles = [entry.node for entry in situation.needed]
    if offer.temp_file and offer.temp_file.id != step.node:
        settles.append(offer.temp_file.id)
        if offer.temp_file.version:
            steps[offer.temp_file.id] = state.own_documents.last_step(offer.temp_file, step.node)
    change.steps = list(steps.values())
    is_retry = not offer.appends and (situation.is_clear or verdict is Verdict.MERGED)
    if is_retry:
        change.amendments = await state.retries.judge(place, stored, offer.source, offer.handle)
    on_basis = situation.standing is Standing.CURRENT or verdict is Verdict.CREATE

    def follows_shown(node: Node) -> bool:
        """An append is not checked, so only its outcome tells what it landed on."""
        if verdict is not Verdict.APPEND:
            return True
        return node.id == offer.seen.node.id and node.version == offer.seen.node.version + 1

    def landed(outcome: Outcome) -> None:
        node = outcome.nodes[step.node]
        if on_basis and follows_shown(node):
            state.basis.committed(node.id, outcome.revision)
        if verdict is Verdict.CREATE:
            state.basis.absent(place, outcome.revision)
        if is_retry:
            state.retries.judged(place, stored, offer.handle)

    outcome = await state.committer.commit(change, settles=settles, then=landed)
    state.contents.remember(change.blobs.chunks)
    node = outcome.nodes[step.node]
    return Saved(node, follows_shown(node) and node.size == offer.source.size)


async def _update(
    state: State, offer: Offer, stored: Node, verdict: Verdict, step: Update, blobs: Blobs
) -> Update:
    """Gives the step its content, of which it sends only what the store lacks."""
    if verdict is Verdict.SAME:
        return step
    start = offer.extends or 0
    # Where the seam is checked, an append must land on the very version that it was checked on.
    if verdict is Verdict.APPEND and state.writer.rules is None:
        step = step._replace(version=None)
    if verdict is Verdict.APPEND or (verdict is Verdict.WRITE and start >= _WORTH_EXTENDING):
        step = step._replace(append=True)
    else:
        start = 0
    known = () if start or stored.content.is_chunk else await state.contents.pieces(stored.content)
    after = state.contents.source(stored.content) if step.append else None
    content = await upload(
        state.writer, offer.source, blobs, start=start, known=set(known), after=after
    )
    return step._replace(content=content.hash, handle=offer.handle)


async def _creation(state: State, offer: Offer, step: Create, blobs: Blobs) -> Step:
    """Gives the step its content. A document of the run's own may take the name instead."""
    temp_file, shown, place = offer.temp_file, offer.seen.node, step.target
    trashed = state.own_documents.trashed.get(place)
    if temp_file and temp_file.version and not trashed:
        return Update(temp_file.id, temp_file.version, own=True, target=place)
    # An append whose document has gone starts a new one with only what was appended.
    start = (offer.extends or 0) if offer.appends and shown.version else 0
    content = await upload(state.writer, offer.source, blobs, start=start, after=InMemory(b""))
    step = step._replace(content=content.hash, handle=offer.handle)
    if trashed and state.view.is_stored(shown.id):
        # Only once: if it no longer fits, the next attempt makes a new document.
        del state.own_documents.trashed[place]
        return restoring(trashed, step, own=True)
    return step


async def refuse(state: State, offer: Offer, situation: Situation, *, partial: bool) -> NoReturn:
    """Logs the conflict, and lets the name show what is stored."""
    await guard.check_content(state.writer.rules, offer.source)  # before anything is taken back
    view, place, shown = state.view, situation.place, offer.seen.node
    kind = CONFLICT_KINDS.get(situation.standing, "already-exists")
    if situation.standing is Standing.TAKEN and shown.version:
        if situation.stored is None or situation.stored.id != shown.id:
            kind = "deleted"
        elif offer.has_basis_path:
            kind = "stale-write"  # its folder was moved
    rival = state.mirror.occupant(place) if situation.is_blocked else situation.stored
    subject = rival.id if rival else situation.cause
    basis = state.basis.of(subject) if subject and kind != "already-exists" else None
    refusal = Refusal(kind, view.path(place), subject, basis, situation.cause, partial=partial)
    # The renames that the store has overtaken are conflicts of their own.
    overtaken = situation.settlement.refusals
    others = [each for node, each in overtaken.items() if node != shown.id]
    for node in (shown.id, *overtaken, *([rival.id] if rival else [])):
        state.take_back(node)
    if rival:
        state.basis.refused(rival.id)
    if kind == "deleted":
        left = state.mirror.node(shown.id) if shown.version else None
        departed = offer.seen.departed
        state.basis.absent(place, max(left.placed if left else 0, departed.left if departed else 0))
    conflict = await log_conflict(state, refusal, offer.source, others)
    state.retries.refused(place, conflict, basis)
    if offer.temp_file:
        state.own_documents.in_conflict[offer.temp_file.id] = offer.temp_file.version
    raise Refused(f"{kind}: conflict {conflict}", conflict)


async def log_conflict(
    state: State, refusal: Refusal, offered: Source | None = None, others: Sequence[Refusal] = ()
) -> int:
    conflict = await contents.log_conflict(
        state.writer, state.committer.commit, refusal, offered, others
    )
    log.info("conflict %d: %s of %r", conflict, refusal.kind, refusal.path)
    return conflict


async def extend_conflict(
    state: State, conflict: int, more: Source, after: Source, *, partial: bool
) -> None:
    change = Changeset()
    content = await upload(state.writer, more, change.blobs, after=after)
    change.amendments = [Amendment(conflict, more=content.hash, partial=partial)]
    await state.committer.commit(change)
