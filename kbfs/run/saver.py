"""Commits bytes to a name. Every kind of save in a run ends here.

1. `assess` finds how the name stands, and which journal entries the write needs.
2. If others have changed the document, `Trails.judge_text` applies the save rule to the text.
3. `plan_write` gives the verdict. A refusal goes to `refuse`, which logs the conflict.
4. Otherwise one commit carries the content, the needed entries, and what the save does to the run's
   open conflicts. When it lands, the basis and the trail are brought up to date.

If the store is not as the commit expects, all four steps are made again.
"""

from functools import partial
from typing import NamedTuple

from kbfs.model.change import Blobs, Changeset, Create, Outcome, Refusal, Step, Update, restoring
from kbfs.model.nodes import Node
from kbfs.planners.writing import Standing, Verdict, Write, plan_write
from kbfs.run.assess import Ending, Offer, Situation, assess
from kbfs.run.open_conflicts import Amended, OpenConflict, amend
from kbfs.run.refusing import refuse
from kbfs.run.state import State
from kbfs.run.trails import compute
from kbfs.store.contents import has_bytes, upload
from kbfs.store.planning import retry_on_race
from kbfs.store.source import InMemory
from kbfs.text import merge, sniffing
from kbfs.text.fragments import Reach
from kbfs.text.judging import Judgement
from kbfs.text.lines import Text
from kbfs.text.remade import NO_CHANGE

_SNIFFED = 8000  # bytes, in which a NUL shows that a document is binary

# Below this size, sending a document whole costs no more than sending what was added.
_WORTH_EXTENDING = 4096


class NoLongerOwn(Exception):
    """Someone else has changed the temporary file that was about to be renamed."""


class Outdated(Exception):
    """An edit was made from a version that is no longer the stored one. Nothing was logged."""


class Undecided(Exception):
    """The text stops short, and the rest of it might bring back what others removed."""


class Saved(NamedTuple):
    """The document after a save."""

    node: Node
    as_offered: bool  # false if it was appended to other bytes than the writer saw


async def save(state: State, offer: Offer) -> Saved:
    """Saves an offer, or raises `Refused`. The first attempt trusts the tree cache; the store is
    surveyed only if that shows an obstacle, or the commit loses a race."""
    asked = False

    async def attempt() -> Saved:
        nonlocal asked
        also = (offer.temp_file.id,) if offer.temp_file else ()
        situation = await assess(state, offer.seen, ask=asked, also=also)
        if not asked and not situation.is_clear and not offer.is_edit:
            situation = await assess(state, offer.seen, ask=True, also=also)
        asked = True
        if situation.standing is not Standing.UNROOTED:
            state.check_scope(situation.place)
        _check_still_own(state, offer.temp_file)
        if offer.is_edit:
            _check_edit(state, offer, situation)
        write, judged = await _describe(state, offer, situation)
        verdict, step = plan_write(write)
        found = judged or Judgement()
        if step is None or (found.is_undecided and offer.ending is Ending.SYNCED):
            is_cut = offer.ending is not Ending.WHOLE and found.reach is Reach.STOPS_INSIDE
            await refuse(state, offer, situation, judged, partial=is_cut)
        if found.is_undecided and offer.ending is Ending.FLUSHED:
            raise Undecided
        return await _commit(state, offer, situation, verdict, step, judged)

    await state.committer.resolve_doubt()
    with state.denials.noting(place := state.view.place_of(offer.seen.node)):
        saved = await retry_on_race(attempt)
    state.denials.stored(place)
    return saved


def _check_still_own(state: State, temp_file: Node | None) -> None:
    if temp_file and temp_file.version:
        now = state.tree_cache.node(temp_file.id)
        if now is None or now.maker != state.writer.run or now.version != temp_file.version:
            raise NoLongerOwn


def _check_edit(state: State, offer: Offer, situation: Situation) -> None:
    """Raises `Outdated` if an edit was not made from the stored version."""
    seen, stored = offer.seen.node, situation.stored
    if situation.is_blocked:
        # A new attempt finds the path as it is now. But only a refusal drops an earlier entry of
        # the journal that is in the way.
        if all(entry.node in offer.new_folders for entry in situation.needed):
            raise Outdated
    elif not stored.is_version(seen) if stored else seen.version:
        raise Outdated
    elif stored:
        state.trails.passed(stored)


async def _describe(
    state: State, offer: Offer, situation: Situation
) -> tuple[Write, Judgement | None]:
    """Gathers what `plan_write` needs to know. The text is judged only if others have changed
    the document during the run."""
    stored, shown = situation.stored, offer.seen.node
    attributes = offer.mtime, offer.mode, offer.kind
    write = Write(situation.place, situation.standing, stored, *attributes, offer.appends)
    if stored is None:
        mode = shown.mode if offer.mode is None else offer.mode
        mtime = shown.mtime if offer.mtime is None else offer.mtime
        new_id = None if shown.version else shown.id
        return write._replace(mode=mode, mtime=mtime, new_id=new_id), None
    if offer.appends or situation.is_blocked:
        return write._replace(mode=offer.mode if shown.version else None), None
    same = await has_bytes(state.contents, stored, offer.source) and stored.kind == offer.kind
    if offer.is_edit:
        return write._replace(same_bytes=same, takes_back=False), None
    if same or not needs_judging(state, situation):
        return write._replace(same_bytes=same), None
    if await has_evidence(state, offer, stored):
        return write._replace(takes_back=False), None
    judged = await judge_text(state, offer, situation)
    standing = Standing.EDITED if judged.refused and situation.is_clear else situation.standing
    takes_back = offer.is_exact or bool(judged.refused) or offer.kind != "document"
    return write._replace(standing=standing, takes_back=takes_back), judged


def needs_judging(state: State, situation: Situation) -> bool:
    """Whether others have made changes there that the writer is not known to have been shown."""
    stored = situation.stored
    return not situation.is_clear or (stored is not None and state.trails.is_warned(stored.id))


async def judge_text(state: State, offer: Offer, situation: Situation) -> Judgement:
    """What the offered text would take back from the stored document."""
    stored = situation.stored
    assert stored
    is_retry = state.conflicts.has_refusal(situation.place) and not state.basis.awaits_read(
        stored.id
    )
    seen = offer.seen.node
    return await state.trails.judge_text(
        stored, seen, offer.source, offer.handle, is_retry=is_retry
    )


async def has_evidence(state: State, offer: Offer, stored: Node) -> bool:
    """Whether a handle has read the newest version of a binary document, and now writes it."""
    if not offer.has_read or not stored.is_version(offer.seen.node):
        return False
    return not sniffing.is_text(await state.contents.read(stored.content, 0, _SNIFFED))


async def _amend_conflicts(
    state: State, offer: Offer, situation: Situation, judged: Judgement | None
) -> Amended:
    """What the save does to the run's conflicts at its name."""
    conflicts, stored = state.conflicts.at(situation.place), situation.stored
    if judged is None:
        judged, start = Judgement(), offer.extends or 0
        if conflicts and not merge.is_too_large(offer.source.size, stored.size if stored else 0):
            head = await state.contents.whole(stored.content) if stored and offer.appends else b""
            tail = await offer.source.read(start * offer.appends, offer.source.size)
            judged = Judgement(text=Text.of(head + tail))
    elif judged.overruled and conflicts:  # the owner may have closed one that would tell of it
        still_open = await state.writer.database.conflicts(run=state.writer.run)
        conflicts = [each for each in conflicts if each.conflict in {c.id for c in still_open}]
    has_read = offer.appends or offer.is_edit or not (stored and state.basis.awaits_read(stored.id))
    size = offer.source.size + (stored.size if stored else 0) if conflicts else 0
    return await compute(size, partial(amend, conflicts, judged, has_read=has_read))


async def _commit(
    state: State,
    offer: Offer,
    situation: Situation,
    verdict: Verdict,
    planned: Create | Update,
    judged: Judgement | None,
) -> Saved:
    place, stored, shown = situation.place, situation.stored, offer.seen.node
    change = Changeset()
    steps = {step.node: step for step in situation.needed_plan.steps}
    # The write and the rename that it needs are one step, as they are of one node.
    rename = steps.get(planned.node)
    step: Step
    if isinstance(planned, Create):
        step = await _creation(state, offer, planned, change.blobs)
    else:
        assert stored
        step = await _update(state, offer, stored, verdict, planned, change.blobs)
        if isinstance(rename, Update):
            step = step._replace(origin=rename.origin, target=rename.target)
    steps[step.node] = step
    drops = [entry.node for entry in situation.needed]
    if offer.temp_file and offer.temp_file.id != step.node:
        drops.append(offer.temp_file.id)
        if offer.temp_file.version:
            steps[offer.temp_file.id] = state.own_documents.last_step(offer.temp_file, step.node)
    change.steps = list(steps.values())
    amendments, left, unlogged = await _amend_conflicts(state, offer, situation, judged)
    change.amendments = amendments + state.conflicts.deleting(change.steps)
    if stored and unlogged:
        earlier, version = unlogged[0].since, unlogged[-1].version
        lost = Refusal("stale-write", state.view.path(place), stored.id, earlier, stored.id)
        kept = step.content if isinstance(step, Update) and not step.append else None
        change.refusals = [lost._replace(content=kept, state="overwrote", stored_version=version)]
    on_basis = situation.standing is Standing.CURRENT or verdict is Verdict.CREATE

    def follows_shown(node: Node) -> bool:
        """An append is not checked, so only its outcome tells what it landed on."""
        is_next = node.id == shown.id and node.version == shown.version + 1
        return verdict is not Verdict.APPEND or is_next

    def landed(outcome: Outcome) -> None:
        node, offer.landed = outcome.nodes[step.node], True
        if verdict is Verdict.APPEND and not (on_basis and follows_shown(node)):
            if added := offer.source.size - (offer.extends or 0):
                state.trails.wrote(node, offer.handle, appended_to=node.size - added)
        elif verdict is Verdict.SAME:
            state.trails.matched(node, offer.handle)
        else:
            state.trails.wrote(node, offer.handle)
        if on_basis and follows_shown(node):
            state.basis.committed(node.id, outcome.revision)
        if verdict is Verdict.CREATE:
            state.basis.absent(place, outcome.revision)
        new = []
        if judged:
            state.trails.landed(node.id, judged)
            new = [
                OpenConflict(c, NO_CHANGE).having_lost(unlogged, judged) for c in outcome.conflicts
            ]
        state.notices.overwrites.update(outcome.conflicts)
        if new or state.conflicts.at(place):
            state.conflicts.set(place, left + new)

    outcome = await state.committer.commit(change, drops=drops, then=landed)
    state.contents.remember(change.blobs.chunks)
    node = outcome.nodes[step.node]
    return Saved(node, follows_shown(node) and node.size == offer.source.size)


async def _update(
    state: State, offer: Offer, stored: Node, verdict: Verdict, step: Update, blobs: Blobs
) -> Update:
    """Gives an update its content, and sends only the part that the store lacks."""
    if verdict is Verdict.SAME:
        return step
    start = offer.extends or 0
    # An append may land on any version, unless it is an edit or the base has rules. Those are
    # checked across the join of old and new text, which holds for only one version.
    if verdict is Verdict.APPEND and state.writer.rules is None and not offer.is_edit:
        step = step._replace(version=None, was=None)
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
    """Gives a creation its content. Where it can, it moves the run's temporary file to the name
    instead, or restores the run's own document that last had the name."""
    temp_file, shown, place = offer.temp_file, offer.seen.node, step.target
    trashed = state.own_documents.trashed.get(place)
    if temp_file and temp_file.version and not trashed:
        moved = Update(temp_file.id, temp_file.version, own=True, target=place)
        return moved._replace(mode=offer.mode, mtime=offer.mtime)
    # An append whose document has gone starts a new one with only what was appended.
    start = (offer.extends or 0) if offer.appends and shown.version else 0
    content = await upload(state.writer, offer.source, blobs, start=start, after=InMemory(b""))
    step = step._replace(content=content.hash, handle=offer.handle)
    if trashed and state.view.is_stored(shown.id):
        # Only once: if it no longer fits, the next attempt makes a new document.
        del state.own_documents.trashed[place]
        return restoring(trashed, step, own=True)
    return step
