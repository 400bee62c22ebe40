"""Logs the conflict of a write that is refused, and remembers what would close it."""

import logging
from collections.abc import Sequence
from typing import NoReturn

from kbfs.model.change import Amendment, Changeset, Refusal
from kbfs.model.errors import Refused
from kbfs.planners.writing import CONFLICT_KINDS, Standing
from kbfs.run.assess import Offer, Situation
from kbfs.run.open_conflicts import OpenConflict
from kbfs.run.state import State
from kbfs.run.trails import compute
from kbfs.store import contents, guard
from kbfs.store.source import Source
from kbfs.text import merge, sniffing
from kbfs.text.judging import Judgement
from kbfs.text.lines import Text
from kbfs.text.remade import NO_CHANGE, UNKNOWN, OwnChange, own_change

log = logging.getLogger(__name__)


async def refuse(
    state: State, offer: Offer, situation: Situation, judged: Judgement | None, *, partial: bool
) -> NoReturn:
    """Logs a write's conflict, retracts what was journaled for its document so that the name shows
    what is stored, and raises `Refused`. `partial` says that the bytes may not be whole."""
    await guard.check_content(state.writer.rules, offer.source)  # before anything is retracted
    place, shown = situation.place, offer.seen.node
    kind = CONFLICT_KINDS.get(situation.standing, "already-exists")
    if situation.standing is Standing.TAKEN and shown.version:
        if situation.stored is None or situation.stored.id != shown.id:
            kind = "deleted"
        elif offer.has_basis_path:
            kind = "stale-write"  # its folder was moved
    rival = state.tree_cache.occupant(place) if situation.is_blocked else situation.stored
    subject = rival.id if rival else situation.cause
    basis = state.basis.of(subject) if subject and kind != "already-exists" else None
    if rival and judged and judged.refused and rival.id == shown.id:
        # The text was made from the version before the first change that it lacks.
        earlier = judged.refused[0].since
        if situation.standing is not Standing.TAKEN or earlier > state.trails.placed(rival.id):
            kind, basis = "stale-write", earlier
    refusal = Refusal(
        kind, state.view.path(place), subject, basis, situation.cause, partial=partial
    )
    entry = state.journal.get(shown.id)
    if subject == shown.id and entry and entry.origin and entry.target:
        refusal = refusal._replace(target=refusal.path)  # the rename is dropped with the write
    if offer.is_exact and kind == "stale-write":
        refusal = refusal._replace(basis_version=shown.version)
    change = await _own_change(state, offer.source, subject, judged, partial=partial)
    # The renames that the store has overtaken are conflicts of their own.
    overtaken = situation.needed_plan.refusals
    others = [each for node, each in overtaken.items() if node != shown.id]
    for node in (shown.id, *overtaken, *([rival.id] if rival else [])):
        state.retract(node)
    if rival:
        state.basis.refused(rival.id)
    if kind == "deleted":
        left = state.tree_cache.node(shown.id) if shown.version else None
        departed = offer.seen.departed
        state.basis.absent(place, max(left.placed if left else 0, departed.left if departed else 0))
    conflict = await log_conflict(state, refusal, offer.source, others)
    won = max(rival.revision, state.trails.placed(rival.id)) if rival else 0
    state.conflicts.add(place, OpenConflict(conflict, change, won))
    if offer.temp_file:
        state.own_documents.in_conflict[offer.temp_file.id] = offer.temp_file.version
    raise Refused(f"The write was refused and kept as conflict {conflict} ({kind}).", conflict)


async def _own_change(
    state: State, refused: Source, node: str | None, judged: Judgement | None, *, partial: bool
) -> OwnChange:
    """Works out which change the refused bytes were to make, so that a retry can be recognised."""
    if merge.is_too_large(refused.size) or not sniffing.is_text(
        data := await refused.read(0, refused.size)
    ):
        # Such bytes cannot be compared. With no document in the way, a new one is their retry.
        return UNKNOWN if judged else NO_CHANGE
    known = await state.trails.texts(node) if node else []
    stored = judged.outside.text if judged and judged.outside else None
    sides = Text.of(data), known or [[]], Text.of(stored or b"").lines
    size = len(data) * (1 + len(known))
    return await compute(size, lambda: own_change(*sides, partial=partial))


async def log_conflict(
    state: State, refusal: Refusal, offered: Source | None = None, others: Sequence[Refusal] = ()
) -> int:
    commit = state.committer.commit
    conflict = await contents.log_conflict(state.writer, commit, refusal, offered, others)
    log.info("conflict %d: %s of %r", conflict, refusal.kind, refusal.path)
    return conflict


async def extend_conflict(state: State, conflict: int, more: Source, after: Source) -> None:
    """Adds to a conflict what its writer wrote after the refusal, and marks the bytes partial."""
    change = Changeset()
    content = await contents.upload(state.writer, more, change.blobs, after=after)
    change.amendments = [Amendment(conflict, more=content.hash, partial=True)]
    await state.committer.commit(change)
