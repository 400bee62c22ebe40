"""The interface through which mounts, copies, tools and commands work on one base in a run."""

import contextlib
import errno
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn, Self

import trio

from kbfs.model.access import Access, Rules, paths_of
from kbfs.model.change import Changeset, Refusal, Update
from kbfs.model.errors import Denied, KbfsError
from kbfs.model.memory import Part
from kbfs.model.names import IGNORE_FILE
from kbfs.model.nodes import Node, Place
from kbfs.planners.plan import ANY_BASIS, Plan, step_for
from kbfs.run import assess, drafts, names, reconciling, refusing, saver, search, vouching
from kbfs.run.assess import Offer, Seen, Situation
from kbfs.run.following import Follower
from kbfs.run.lock import Lock
from kbfs.run.prefetch import Prefetch
from kbfs.run.reconciling import Reconciled
from kbfs.run.saver import Saved
from kbfs.run.search import Wanted
from kbfs.run.state import Observer, State
from kbfs.run.view import View
from kbfs.store import index
from kbfs.store.area import Area
from kbfs.store.cache import Cache
from kbfs.store.index import keep_indexing
from kbfs.store.messages import Link, Standing
from kbfs.store.planning import retry_on_race
from kbfs.store.reader import Changes, Reader
from kbfs.store.scratch import stored_rules
from kbfs.store.source import Source
from kbfs.store.writer import Writer
from kbfs.text import merge
from kbfs.text.judging import Judgement
from kbfs.text.scratch import ScratchRules

log = logging.getLogger(__name__)

_JOURNAL_DELAY = 0.03
_AFTER_FAILURE = 0.5
_QUICKLY_JUDGED = 128 * 1024  # bytes


class Workspace(View):
    """One run's view of one base, and all that the run can do to it.

    It deals in nodes, places and whole texts, and knows nothing of handles or of a disk. The
    questions come from `View`. A caller that changes anything holds `lock`, from its first look at
    the view to the store's last answer, and never holds the locks of two bases.
    """

    def __init__(self, writer: Writer, cache: Cache, trust_reads: bool, follower: Follower) -> None:
        self._state = state = State(writer, cache, trust_reads)
        super().__init__(writer.run, state.tree_cache, state.journal)
        self.base = writer.base  # as it stood when the run began
        self.name = writer.base.folder
        self.reader: Reader = writer  # for the base's history
        self.contents = state.contents
        self.denials = state.denials
        self.notices = state.notices
        self.lock = Lock(self._note_journal)
        # A client calls `look` before it serves a request, or else the view falls behind the store.
        self.look, self.is_fresh = follower.look, follower.is_fresh
        # Each poll of the store updates these three:
        self.linked, self.read_only, self.max_size = True, self.base.read_only, self.base.max_size
        self.scratch = ScratchRules()  # fixed for the run, by `read_scratch_rules`
        self._prefetch = Prefetch(self, self.contents)
        self._journaled = trio.Event()
        self._is_ending = False

    @classmethod
    def for_command(cls, writer: Writer) -> Self:
        """A workspace for one attempt at a command. A command acts on what it finds, so nothing
        counts as stale; each step of its commit still checks the version that was found."""
        workspace = cls(writer, Cache(), False, Follower())
        workspace._state.basis.start = ANY_BASIS
        return workspace

    @property
    def rules(self) -> Rules | None:
        """What the base refuses to store, as of now."""
        return self.reader.rules

    @property
    def revision(self) -> int:
        """The newest revision of the base that the run has heard of."""
        return self._tree_cache.revision

    @property
    def access(self) -> Access:
        return Access(
            self.name,
            self.read_only,
            self.base.review,
            paths_of(self.reader.scopes),
            self.base.continues,
            self.base.pinned_at,
        )

    @property
    def observer(self) -> Observer:
        return self._state.observer

    def observe(self, observer: Observer) -> None:
        self._state.observer = observer

    def check_link(self) -> None:
        if not self.linked:
            cause = ", or its snapshot has changed" if self.base.pinned_at else " or pinned"
            removed = f'The link to "{self.name}" was removed{cause}; ask the base\'s owner.'
            raise Denied(self.notices.sentences.get("access", removed))

    def check_writable(self) -> None:
        self.check_link()
        if self.read_only:
            state = "pinned, and so read-only" if self.base.pinned_at else "read-only"
            error = Denied(f"{self.name} is {state} for this agent; ask the base's owner.")
            error.errno = errno.EROFS
            raise error

    def check_scope(self, place: Place, folder: str | None = None) -> None:
        """Raises if a name is outside the link's scopes, for a caller with nothing to save yet."""
        self._state.check_scope(place, folder)

    async def check_room(self, size: int = 0) -> None:
        """Raises `OverQuota` now, for a caller whose commit would come too late to tell."""
        await self._state.check_room(size)

    # Reading

    async def list(self, folder: str) -> list[str]:
        """The names in a folder, for a caller that may go on to read them all."""
        self._prefetch.listed(folder, found := await self.names(folder))
        return found

    async def read(self, node: Node, offset: int, length: int) -> bytes:
        """Bytes of the version that `node` stands for."""
        if node.hash and node.size:
            if (chunk := self.contents.in_memory(node.hash)) is not None:
                self._prefetch.found(node)
                return chunk[offset : offset + length]
            if offset == 0:
                await self._prefetch.missed(node)
        return await self.contents.read(node.content, offset, length)

    async def area(self, top: Node, path: str) -> Area:
        """A folder as the run sees it, for a search."""
        return await search.area(self._state, top, path)

    async def named(
        self, top: Node, path: str, wanted: Wanted, found: Callable[[str, Node], None]
    ) -> None:
        """Calls `found` with the path and node of each document or symlink below a folder that may
        be wanted. The nodes are not cached."""
        await search.named(self._state, top, path, wanted, found)

    def forget(self, folder: str) -> bool:
        """Frees the memory of a folder's documents, unless the run has work there, and says whether
        it did. They are asked for again when they are wanted. The caller must keep none of them."""
        state, ids = self._state, self.known_in(folder)
        if self.lock.is_held or self.journal.touches(folder) or self._tree_cache.is_busy(folder):
            return False
        if any(state.basis.awaits_read(node) or node in self.journal for node in ids):
            return False
        if any(place.parent == folder for place in state.conflicts.places()):
            return False
        self._tree_cache.forget(folder)
        return True

    async def refresh(self, nodes: Iterable[str], places: Iterable[Place]) -> None:
        """Asks the store about these now, without waiting for the feed."""
        await self._state.committer.resolve_doubt()
        await self._tree_cache.survey(nodes, places)

    # The basis

    def basis_of(self, node: str) -> int:
        """The revision as of which the run knows a document."""
        return self._state.basis.of(node)

    def is_stale(self, node: Node) -> bool:
        """Whether someone else has changed a document since its basis."""
        return self._state.basis.outside_change(node) is not None

    def awaits_read(self, node: str) -> bool:
        """Whether a change to the document was refused, and the run has not read it since."""
        return self._state.basis.awaits_read(node)

    def showed(self, node: Node) -> None:
        """Notes that the agent may have read this version, and so may make a save from it."""
        self._state.trails.opened(node)

    def saw(self, node: Node, *, warned: bool = False) -> None:
        """Notes that the run has opened this version for reading. That moves the basis only if
        reads are trusted, or after a refusal, such as one of which the caller has `warned` the
        agent."""
        state = self._state
        warned = warned or state.basis.awaits_read(node.id)
        state.trails.opened(node)
        state.basis.shown(node, vouched=warned)
        if warned:
            state.trails.warned(node.id)
        if state.basis.trusts_reads:
            state.trails.vouched(node.id)

    def vouch(self, node: Node) -> None:
        """Moves the basis to a version that the model was shown. Overruling it is no conflict."""
        state = self._state
        state.trails.opened(node)
        stored = state.tree_cache.node(node.id)
        if stored and stored.version > node.version:
            # The document may have come to its path after later versions, which nobody vouches for.
            state.basis.moved(node.id, node.written)
        else:
            state.basis.shown(node, vouched=True)
        state.trails.vouched(node.id)

    async def vouch_for(self, node: Node, shown: bytes | str) -> Node | None:
        """Vouches for the version of a document that has this content, and gives it."""
        if version := await vouching.version_with(self._state, node, shown):
            self.vouch(version)
        return version

    async def changes_since(
        self, after: int | None, mark: str | None, also: Iterable[str]
    ) -> Changes:
        """Gives the changes that a copy needs to catch up, and sets the basis to that revision."""
        changes = await self.reader.changes_since(None if self.has_draft else after, mark, [*also])
        self._state.basis.start = changes.revision
        if self.has_draft:
            return changes._replace(
                nodes=drafts.laid_over(changes.nodes, self._tree_cache.proposed)
            )
        return changes

    # Writing

    async def claim(self, place: Place, *, asks: bool = True) -> Seen:
        """Claims a free name for a write. If the run itself freed the name, the write continues the
        document that had it, and the pending move or deletion goes even if the write fails. With
        `asks`, the store says whether others have taken a document from there."""
        return await names.claim(self._state, place, asks=asks)

    async def save(self, offer: Offer) -> Saved:
        """Commits bytes to a name, or logs a conflict and raises `Refused`."""
        return await saver.save(self._state, offer)

    async def assess_early(self, seen: Seen) -> Situation:
        """Asks the store how a name stands, for a writer that wants to know before it saves."""
        await self._state.committer.resolve_doubt()
        return await assess.assess_early(self._state, seen)

    def glance(self, seen: Seen) -> Situation:
        """How a name stands, as far as the run knows. It does not ask, and ignores the journal."""
        return assess.glance(self._state, seen)

    def needs_judging(self, situation: Situation) -> bool:
        """Whether a text for that name may be refused."""
        return saver.needs_judging(self._state, situation)

    async def judge_text(self, offer: Offer, situation: Situation) -> Judgement:
        """What the offered text would take back from the stored document."""
        return await saver.judge_text(self._state, offer, situation)

    def is_slow_to_judge(self, seen: Seen, size: int) -> bool:
        """Whether a text of this size is worth `judge_ahead`."""
        is_long = _QUICKLY_JUDGED < max(size, seen.node.size) <= merge.MAX_SIZE
        return is_long and self.needs_judging(self.glance(seen))

    async def judge_ahead(self, seen: Seen, text: Source, handle: int | None = None) -> None:
        """Judges a text before its writer takes the lock, so that the base's other documents need
        not wait for that. The save finds the answer ready, unless something has changed."""
        if (situation := self.glance(seen)).stored:
            with contextlib.suppress(KbfsError):  # the save will meet the same error
                await self.judge_text(
                    Offer(seen, text, "document", None, None, handle=handle), situation
                )

    async def has_evidence(self, offer: Offer, situation: Situation) -> bool:
        """Whether the offer needs no judging, as its handle has read the stored binary version."""
        assert situation.stored
        return await saver.has_evidence(self._state, offer, situation.stored)

    async def is_outdated(self, offer: Offer, situation: Situation) -> bool:
        """Whether the text is an older version, and the run has not opened the stored one."""
        assert situation.stored
        return await self._state.trails.is_outdated(situation.stored, offer.source)

    async def refuse(
        self, offer: Offer, situation: Situation, judged: Judgement | None = None, *, partial: bool
    ) -> NoReturn:
        """Refuses a write that is still under way, as `save` would at its end."""
        with self.denials.noting(situation.place):
            await refusing.refuse(self._state, offer, situation, judged, partial=partial)

    async def log_conflict(self, refusal: Refusal, offered: Source) -> int:
        """Logs a conflict for bytes that will never be offered to `save`."""
        return await refusing.log_conflict(self._state, refusal, offered)

    async def extend_conflict(self, conflict: int, more: Source, after: Source) -> None:
        """Adds to a conflict's bytes. `after` is how they end so far, for the base's rules."""
        await refusing.extend_conflict(self._state, conflict, more, after)

    def refused_places(self) -> Iterable[Place]:
        return self._state.conflicts.places()

    async def set_attributes(
        self, node: str, mode: int | None, mtime: int | None, version: int | None = None
    ) -> None:
        """Stores a mode or a time, and makes no version. It raises `Changed` if the node is gone,
        or is not at `version`."""
        await names.set_attributes(self._state, Update(node, version, mode=mode, mtime=mtime))

    # Names

    async def mkdir(self, place: Place, mode: int) -> Node:
        """Journals a folder at a free name."""
        return await names.mkdir(self._state, place, mode)

    async def move(self, node: Node, old: Place, new: Place, occupant: Node | None) -> None:
        """Journals a move, and the deletion of the `occupant` that it replaces."""
        await names.move(self._state, node, old, new, occupant)

    async def remove(self, node: Node, place: Place, kept_in: str | None = None) -> None:
        """Journals a deletion, or makes it at once if the document is the run's own. `kept_in`
        names another document whose history has the same bytes."""
        await names.remove(self._state, node, place, kept_in)

    def retract(self, node: str) -> None:
        """Drops all that was journaled for a node."""
        self._state.retract(node)

    async def flush_journal(self) -> None:
        """Makes the journal durable now, and learns the fate of a commit that got no answer."""
        await self._state.committer.send_journal()

    async def commit_journal(self) -> None:
        """Ends a command by applying its whole journal, or else raises `Changed`. The store never
        has the entries themselves, so a command that fails or is killed leaves no hold."""
        if steps := [step_for(entry, self.stored(entry.node)) for entry in self.journal]:
            await self._state.writer.commit(Changeset(steps, quiet=True))

    def distrust_deletions(self) -> None:
        """Has the run's deletions held, because the caller could not list all of its folder."""
        self._tree_cache.listing_failed = True

    async def empty(self) -> int:
        """Deletes every document at once, restorably, and says how many there were."""
        entries = [entry.node for entry in self.journal]
        outcome = await self._state.committer.commit(Changeset(empty=True), drops=entries)
        await self._tree_cache.follow(outcome.revision)
        return outcome.documents

    async def checkpoint(self, *, may_delete: bool = True) -> Reconciled:
        """Reconciles the journal now, and goes on. A caller that could not list all of its folder
        says that it may not delete."""
        await self._state.committer.resolve_doubt()
        state, result = self._state, Reconciled(Plan(), [], [], {})
        if self.journal:
            result = await retry_on_race(
                lambda: reconciling.checkpoint(state, may_delete=may_delete)
            )
        if state.proposer is None:
            return result
        state.own_documents.trashed.clear()  # a later proposal cannot continue these
        sealing = drafts.seal(state) if self.base.continues else state.proposer.seal()
        return result._replace(done=[], proposal=await sealing)

    @property
    def has_draft(self) -> bool:
        """Whether the run shows changes that wait for review."""
        return bool(self._tree_cache.proposed)

    @property
    def news_of_draft(self) -> Sequence[str]:
        return self._state.proposer.news if self._state.proposer else []

    async def show_draft(self) -> bool:
        """Shows the agent's waiting proposals as they are now, unless the run has changes that are
        in none yet, and says whether anything is new. As with `show_as_decided`, a client that
        still holds texts from the overlay must not call this."""
        state, proposer = self._state, self._state.proposer
        if not (proposer and self.base.continues and self.linked):
            return False
        shown = proposer.drafts

        def may_change() -> bool:
            return proposer.drafts is shown and not (proposer.has_unsealed or self.journal)

        if not may_change() or (numbers := await drafts.waiting(state.writer)) == shown:
            return False
        numbers, layout = await drafts.lay_out(state, numbers)
        async with self.lock:
            if is_new := may_change():
                self.show_as_decided()
                drafts.show(state, numbers, layout)
        return is_new

    @property
    def awaited(self) -> int | None:
        """The run's last proposal, if the run still shows it and has changed nothing since."""
        proposer = None if self.base.continues else self._state.proposer
        if proposer and self._tree_cache.proposed and not (proposer.has_unsealed or self.journal):
            return proposer.last_proposal
        return None

    def show_as_decided(self) -> None:
        """Drops the overlay, once all the run's proposals are decided. A client that still holds
        texts from the overlay must not call this."""
        state = self._state
        assert state.proposer
        for node in state.proposer.clear_overlay():
            state.basis.forget(node)
            state.trails.forget(node)
            state.observer.decided(node)

    # What `LiveRun` calls

    def parts(self) -> dict[str, Part]:
        """What a conversation remembers of this base."""
        state = self._state
        parts: dict[str, Part] = {
            "basis": state.basis,
            "conflicts": state.conflicts,
            "denials": state.denials,
            "notices": state.notices,
            "own": state.own_documents,
            "trails": state.trails,
        }
        return parts | ({"proposer": state.proposer} if state.proposer else {})

    async def go_on(self, standing: Standing, revision: int, *, is_broken: bool) -> None:
        """Takes over from another process, once the `parts` have what that remembered. The base is
        at `revision`. If the last turn `is_broken`, it may have committed more than that."""
        state, journal = self._state, self.journal
        state.writer.go_on_from(standing.sequence)
        state.tree_cache.skip_to(revision)
        if standing.has_journal:
            journal.take_back(await state.writer.database.journal(self.base.id, self.run))
        if proposer := state.proposer:
            if (standing.proposal or 0) > (proposer.last_proposal or 0):
                # All that is remembered is in a proposal whose making is not.
                for entry in [*journal]:
                    journal.drop(entry.node)
                journal.unsent.clear()
                self.show_as_decided()
                proposer.last_proposal = standing.proposal
            if is_broken:
                proposer.send_again(standing.unsealed)
            await proposer.merge_again()
        # The view needs each node that the run has changed, and the folders around it.
        changed = state.tree_cache.proposed
        places = [p for e in journal for p in (e.origin, e.target) if p]
        places += [node.place for node in changed.values() if node.parent]
        if nodes := {*changed, *(e.node for e in journal), *(place.parent for place in places)}:
            await state.tree_cache.survey(nodes, places)

    async def read_scratch_rules(self) -> None:
        self.scratch = await stored_rules(self.reader)
        if self.scratch.problem:
            self.notices.say("scratch", f"{self.name}/{IGNORE_FILE}: {self.scratch.problem}.")

    async def follow(self, link: Link | None) -> None:
        """Applies one answer of the run's poll. `link` is None if the link has been removed."""
        self.linked = link is not None
        self.notices.sentences.pop("access", None)  # the store has taken the run's credential
        if link is None:
            return
        self.read_only, self.max_size, self.reader.rules = link.read_only, link.max_size, link.rules
        self.reader.scopes, self._state.writer.room = link.scopes, link.room
        if not self._is_ending and link.revision > self._tree_cache.revision:
            await self._tree_cache.follow(link.revision)
            # A call that holds the lock may be planning, and merges twins itself.
            if not self.lock.is_held and self._state.merge_twins():
                self._journaled.set()

    async def keep_up(self) -> None:
        """Does the background work until cancelled: it prefetches, indexes, and sends journal
        entries in batches."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._prefetch.keep_ahead)
            nursery.start_soon(keep_indexing, self._state.writer)
            while True:
                await self._journaled.wait()
                await trio.sleep(_JOURNAL_DELAY)
                self._journaled = trio.Event()
                try:
                    await self.flush_journal()
                except Exception as error:
                    if not isinstance(error, KbfsError):
                        log.exception("sending the journal of %r failed unexpectedly", self.name)
                    await trio.sleep(_AFTER_FAILURE)
                self._note_journal()

    async def end(self) -> None:
        """Reconciles the journal. If the run changed nothing, the store is not asked."""
        self._is_ending = True  # from here on it surveys what it needs
        async with self.lock:
            await self._state.committer.resolve_doubt()
            proposer = self._state.proposer
            if proposer and self.base.continues:
                if self.journal:
                    await retry_on_race(
                        lambda: reconciling.checkpoint(self._state, may_delete=True)
                    )
                if not self.journal:  # or else the run was cut off, and its proposal says so
                    await drafts.seal(self._state)
            if self.journal or self.journal.unsent or (proposer and proposer.has_unsealed):
                await retry_on_race(lambda: reconciling.reconcile(self._state))
        await index.keep_after_run(self._state.writer)

    def _note_journal(self) -> None:
        if self.journal.unsent:
            self._journaled.set()
