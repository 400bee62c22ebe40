"""The committer of a run under review, which turns each commit into proposed changes.

A commit's steps are applied to the overlay alone. For each node that they or the journal touch, the
store gets the net change from how the run first found that node, in place of the last one sent. So
a run that dies has proposed all that it did. Sealing makes a proposal of what was sent, and later
changes are measured from there.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import ClassVar, NamedTuple

from kbfs.model.change import Changeset, Create, Outcome, Proposing, Step, Update
from kbfs.model.errors import Changed, KbfsError, Unavailable
from kbfs.model.journal import Journal, JournalEntry
from kbfs.model.memory import Kinds
from kbfs.model.nodes import Content, Node
from kbfs.model.proposals import Proposed, net_change
from kbfs.planners.applying import apply_steps
from kbfs.run.committer import Committer, Prepared
from kbfs.run.overlay import Overlay
from kbfs.run.view import View
from kbfs.store.contents import Contents
from kbfs.store.forecast import merged_content
from kbfs.store.writer import Writer


class Merge(NamedTuple):
    """What a text of the draft was merged from. The store gets it only with a change to it."""

    change: Proposed
    stored: Content


class Proposer(Committer):
    """A committer whose changes wait for a person."""

    REMEMBERED: ClassVar[Kinds] = {
        "last_proposal": int | None,
        "drafts": list[int] | None,
        "news": list[str],
        "_merges": list[Merge],
        "_bases": dict[str, int],
        "_before": dict[str, Node | None],
        "_only_appended": dict[str, bool],
        "_sent": dict[str, Proposed],
        "_nodes": dict[str, Node],
        "_entries": dict[str, JournalEntry],
    }

    def __init__(
        self, writer: Writer, overlay: Overlay, journal: Journal, view: View, contents: Contents
    ) -> None:
        super().__init__(writer, overlay, journal)
        self._overlay = overlay
        self._view = view
        self._contents = contents
        self.last_proposal: int | None = None
        # For a run that goes on from its agent's waiting proposals (`drafts.py`):
        self.drafts: list[int] | None = []  # those that the overlay shows; None if it is outdated
        self.news: list[str] = []  # what the agent is told of them
        self._merges: list[Merge] = []
        # For the nodes of earlier proposals: the revision of the stored text that the run first
        # changed. The overlay has hidden all later ones, so a later proposal has that basis too.
        self._bases: dict[str, int] = {}
        # These three start anew with each proposal:
        self._before: dict[str, Node | None] = {}  # each node that a step has changed, as it was
        self._only_appended: dict[str, bool] = {}  # by written node: were all its writes appends?
        self._sent: dict[str, Proposed] = {}  # the net changes that the store has
        self._unsure: set[str] = set()  # the nodes for which the store may have something else

    # The store has only the net changes, so a conversation remembers the overlay and the journal.

    @property
    def _nodes(self) -> dict[str, Node]:
        return self._overlay.proposed

    @_nodes.setter
    def _nodes(self, nodes: dict[str, Node]) -> None:
        self._overlay.lay_over(nodes)

    @property
    def _entries(self) -> dict[str, JournalEntry]:
        return {entry.node: entry for entry in self._journal}

    @_entries.setter
    def _entries(self, entries: dict[str, JournalEntry]) -> None:
        self._journal.take_back(entries.values())

    def send_again(self, nodes: Iterable[str]) -> None:
        """Has the next commit correct the store, whose unsealed changes are to these nodes. That
        takes back whatever was sent by a call that is not remembered."""
        self._unsure = {*nodes, *self._sent}
        self._journal.unsent |= self._unsure

    @property
    def has_unsealed(self) -> bool:
        """Whether the store has changes of the run that are in no proposal yet."""
        return bool(self._sent)

    async def seal(self, *, alone: bool = False) -> int | None:
        """Makes a proposal of all but what is still in the journal, and gives its id. With `alone`,
        it raises `Changed` if another proposal of the agent waits."""
        if not self._sent:
            return None
        outcome = await self.commit(
            Changeset(proposing=Proposing(seals=True, joins=[] if alone else None)),
            then=lambda _: self._journal.unsent.update(entry.node for entry in self._journal),
        )
        return outcome.proposal

    async def join(self, change: Changeset) -> int | None:
        """Seals by a change that has the net effect of the run and of earlier proposals."""
        return (await self.commit(change)).proposal

    def go_on_from(
        self, drafts: list[int], nodes: Mapping[str, Node], merges: list[Merge], news: list[str]
    ) -> None:
        """Shows the nodes as these proposals leave them. The run's changes count from there."""
        self._overlay.lay_over(nodes)
        self.drafts, self._merges, self.news = drafts, merges, news

    async def merge_again(self) -> None:
        """Makes the draft's merged texts in a process that has taken over the run."""
        for change, stored in self._merges:
            try:
                await merged_content(self._contents, change, stored)
            except Unavailable:
                raise
            except KbfsError:
                self.drafts = None  # that document has been erased

    def clear_overlay(self) -> list[str]:
        """Empties the overlay, and gives the nodes that were in it."""
        self._start_anew(None)
        self.drafts, self._merges, self.news, self._bases = [], [], [], {}
        return self._overlay.clear_overlay()

    async def _send(
        self, change: Changeset, drops: Iterable[str], then: Callable[[Outcome], None] | None
    ) -> Outcome:
        try:
            return await super()._send(change, drops, then)
        except Changed:
            if not await self._learn_of_recovery():
                raise
        return await super()._send(change, drops, then)

    async def _learn_of_recovery(self) -> bool:
        """Says whether the run was taken for dead, and the proposal that this made was decided or
        joined before it came back. Its changes then count from there, as after a checkpoint."""
        writer = self._writer
        made = await writer.database.proposals(
            base=writer.base.name, run=writer.run, closed_too=True
        )
        last = max((p.id for p in made if p.state not in ("open", "resumed")), default=0)
        if is_new := last > (self.last_proposal or 0):
            self._start_anew(last)
            self.drafts = None
        return is_new

    async def _prepare(self, change: Changeset) -> Prepared:
        joins = change.proposing.joins if change.proposing else None
        if joins:
            return Prepared(change, lambda answer: self._joined(joins, change, answer))
        overlay, steps = self._overlay, change.steps
        unknown = [s.node for s in steps if not isinstance(s, Create) and not overlay.node(s.node)]
        if unknown:
            await overlay.survey(unknown)
        revision = overlay.revision
        after = apply_steps(steps, overlay.node, overlay.occupant, self._writer.run, revision)
        before = {node: self._before.get(node, overlay.node(node)) for node in after}
        tails = {
            s.node: s.content for s in steps if isinstance(s, Update) and s.append and s.content
        }
        appended = self._appended(steps, after, tails)
        seals = bool(change.proposing)
        nodes = {*after, *change.journal}
        if seals or change.reconciled:
            nodes |= self._sent.keys()  # the move of a folder may have changed their paths
        changes = {}
        for node in nodes:
            entry = None if seals else change.journal.get(node, self._journal.get(node))
            now = after.get(node) or overlay.proposed.get(node)
            was = before.get(node, self._before.get(node, now))
            appends = appended.get(node, self._only_appended.get(node, False))
            net = net_change(was, now, entry, appends=appends, grows=node in tails)
            if net:
                net = self._with_paths(net._replace(basis=self._bases.get(node, net.basis)), entry)
            if net != self._sent.get(node) or node in after or node in self._unsure:
                changes[node] = net

        def complete(answer: Outcome) -> Outcome:
            for node, now in after.items():
                old = before[node]
                if content := answer.contents.get(node):
                    after[node] = now._replace(hash=content.hash, size=content.size)
                elif old and now.hash == old.hash:
                    after[node] = now._replace(size=old.size)
            self._before |= before
            self._only_appended |= appended
            self._note_sent(changes)
            self._unsure -= changes.keys()
            if seals:
                self._start_anew(answer.proposal)
                if self.drafts is not None and answer.proposal:
                    self.drafts = [*self.drafts, answer.proposal]
            return answer._replace(revision=revision + 1, nodes=after)

        if self._merges:
            self._contents.add_held(change.blobs, self._newly_named(changes, change))
        proposing = Proposing(changes, {*after}, tails, seals, joins, self.last_proposal or 0)
        return Prepared(
            _without_overwrites(replace(change, steps=[], journal={}, proposing=proposing)),
            complete,
        )

    def _joined(self, joins: list[int], change: Changeset, answer: Outcome) -> Outcome:
        self._start_anew(answer.proposal)
        is_as_shown = joins == self.drafts and not change.refusals
        self.drafts = [answer.proposal] if is_as_shown and answer.proposal else None
        self.news = []
        return answer

    def _newly_named(
        self, changes: Mapping[str, Proposed | None], change: Changeset
    ) -> Iterator[str]:
        """The contents that a commit names, but for those that the run has sent a change from."""
        yield from filter(None, (each.content for each in change.refusals))
        for node, net in changes.items():
            sent = self._sent.get(node)
            for content in filter(None, (net.content, net.was) if net else ()):
                if not sent or content != sent.was:
                    yield content.hash

    def _appended(
        self, steps: Iterable[Step], after: Mapping[str, Node], tails: Mapping[str, str]
    ) -> dict[str, bool]:
        """For each node that these steps write, whether all writes to it have been appends."""
        written = (
            step.node
            for step in steps
            if (old := self._overlay.node(step.node)) is None
            or after[step.node].version > old.version
        )
        return {node: node in tails and self._only_appended.get(node, True) for node in written}

    def _with_paths(self, change: Proposed, entry: JournalEntry | None) -> Proposed:
        if entry and entry.node not in self._overlay.proposed:
            # A copy journals what the workspace has never looked at.
            return change._replace(path=entry.path, target_path=entry.target_path)
        return with_paths(change, self._view)

    def _note_sent(self, changes: Mapping[str, Proposed | None]) -> None:
        for node, change in changes.items():
            if change is None:
                self._sent.pop(node, None)
            else:
                self._sent[node] = change

    def _start_anew(self, proposal: int | None) -> None:
        found = {node: old.written for node, old in self._before.items() if old}
        self._bases = found | self._bases
        self._before, self._only_appended, self._sent = {}, {}, {}
        self.last_proposal = proposal or self.last_proposal


def with_paths(change: Proposed, view: View) -> Proposed:
    first, *moved = map(view.path, filter(None, {change.origin: 0, change.target: 0}))
    return change._replace(path=first, target_path=moved[0] if moved else None)


def _without_overwrites(change: Changeset) -> Changeset:
    """Leaves out `overwrote` conflicts. Under review, a save that overrules someone takes nothing
    from the base yet, and the reviewer sees it in the proposal."""
    change.refusals = [each for each in change.refusals if each.state is None]
    change.amendments = [
        each._replace(state="retried") if each.state else each for each in change.amendments
    ]
    return change
