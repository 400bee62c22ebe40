"""Lets a run under review go on from its agent's waiting proposals, which together are its draft.

The run starts with the draft in its overlay, just as approving it would land now. It then sends
only its own changes, measured from there, like any run under review. So whatever the owner decides
meanwhile, those changes bring nothing back and apply nothing twice.

To seal, it lays out the proposals that wait by then, and its own changes after them. The net change
from the base is the new proposal, which takes their place in one commit. What clashes on the way
becomes a conflict, as it would in an approval. A run that is killed joins nothing, so its proposal
waits beside the draft until the next run takes in both.
"""

import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace

from kbfs.model import wording
from kbfs.model.change import Changeset, Proposing, Refusal
from kbfs.model.errors import Changed, KbfsError, Unavailable
from kbfs.model.journal import Journal
from kbfs.model.nodes import Node, Place, lineage
from kbfs.model.proposals import Proposed, net_change
from kbfs.planners.applying import apply_steps
from kbfs.planners.plan import Survey
from kbfs.run.overlay import Overlay
from kbfs.run.proposer import Merge, with_paths
from kbfs.run.state import State
from kbfs.run.view import View
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.forecast import Forecaster
from kbfs.store.planning import retry_on_race
from kbfs.store.reader import Also, Reader
from kbfs.store.writer import Writer

log = logging.getLogger(__name__)

_UNSEALED = 0  # stands for the run's own changes among the numbers of proposals
# Later than any basis, so that each proposal finds the earlier ones to be outside changes.
_LAID = 2**62


class Layout:
    """The base as it would be if some proposals were approved in turn."""

    def __init__(self, reader: Reader, contents: Contents) -> None:
        self.contents = contents
        self.clashes: list[tuple[int, Refusal]] = []  # each with its proposal
        self.merges: list[Merge] = []
        self.own: list[str] = []  # the nodes of the run's unsealed changes
        self._reader = reader
        self._run = reader.run or ""
        self._overlay = Overlay(reader, lambda folder: None, lambda node: None)
        self._before: dict[str, Node | None] = {}
        self._only_appended: dict[str, bool] = {}

    async def lay(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            await self._lay(number)

    async def _lay(self, number: int) -> None:
        reader, overlay = self._reader, self._overlay
        found = await reader.database.proposed(reader.base.id, number, reader.run)
        forecaster = Forecaster(reader, number, found, self.contents)
        forecast = await forecaster.forecast(survey_of=self._survey)
        steps = [*forecast.approval.steps.values()]
        stored = forecast.survey
        after = forecast.sized(
            apply_steps(steps, stored.nodes.get, stored.occupant, self._run, _LAID)
        )
        for node in after:
            self._before.setdefault(node, stored.nodes.get(node))
        for change in forecast.chosen:
            node = change.node
            if change.content and node in after:
                self._only_appended[node] = change.appends and self._only_appended.get(node, True)
            if forecast.merged.get(node) in forecast.texts:
                self.merges.append(Merge(change, stored.nodes[node].content))
        overlay.lay_over(after)
        self.clashes += [(number, each) for each in forecast.approval.refusals.values()]
        if number == _UNSEALED:
            self.own = [each.node for each in forecast.chosen]

    async def _survey(self, nodes: Iterable[str], places: Iterable[Place], also: Also) -> Survey:
        """A proposal stays whole, though the link's scopes may have narrowed since."""
        return replace(await self._overlay.survey(nodes, places, also), scopes=None)

    def as_found(self, basis: int) -> dict[str, Node]:
        """The changed nodes, as if they had been so when a run began at `basis`."""
        return {
            id: node._replace(
                revision=basis,
                written=basis if node.written > _LAID else node.written,
                placed=basis if node.placed == _LAID else node.placed,
                maker=None,
            )
            for id, node in self._overlay.proposed.items()
        }

    @property
    def view(self) -> View:
        return View(self._run, self._overlay, Journal())

    def net_changes(self) -> dict[str, Proposed]:
        view, changes = self.view, {}
        for node, now in self._overlay.proposed.items():
            appends = self._only_appended.get(node, False)
            if net := net_change(self._before[node], now, None, appends=appends, grows=False):
                changes[node] = with_paths(net, view)
        return changes


async def waiting(writer: Writer) -> list[int]:
    return await writer.database.drafts(writer.run, writer.base.id)


async def _laid(
    reader: Reader, contents: Contents, numbers: list[int], ask: Callable[[], Awaitable[list[int]]]
) -> tuple[list[int], Layout]:
    """Lays out the proposals that `ask` gives, which are thought to be `numbers`, and gives those
    too."""

    async def attempt() -> tuple[list[int], Layout]:
        nonlocal numbers
        layout = Layout(reader, contents)
        await layout.lay(laid := numbers)
        if (numbers := await ask()) != laid:
            raise Changed  # one may have been laid over its own approval
        return numbers, layout

    return await retry_on_race(attempt)


class DraftReader(Reader):
    """Looks names up as the next run of the calling agent would find them. It needs no run."""

    def __init__(self, stored: Reader, layout: Layout) -> None:
        super().__init__(stored.database, stored.base)
        self.contents = layout.contents
        self._view = layout.view

    @classmethod
    async def open(cls, database: Database, name: str) -> "DraftReader":
        async def ask() -> list[int]:
            return [each.id for each in await database.proposals(base=name)]

        stored = await Reader.open(database, name)
        _, layout = await _laid(stored, Contents(stored), await ask(), ask)
        return cls(stored, layout)

    async def lookup(self, place: Place) -> Node | None:
        return await self._view.lookup(place)


async def lay_out(state: State, numbers: list[int]) -> tuple[list[int], Layout]:
    """Lays out the proposals that wait, which are thought to be `numbers`, and gives those too. It
    loads what the run's tree cache needs to show them, and changes nothing that the run sees."""
    writer = state.writer
    numbers, layout = await _laid(writer, state.contents, numbers, lambda: waiting(writer))
    if nodes := layout.as_found(0):
        places = [node.place for node in nodes.values()]
        await state.tree_cache.survey({*nodes, *(place.parent for place in places)}, places)
    return numbers, layout


def show(state: State, numbers: list[int], layout: Layout) -> None:
    """Puts a draft into the run's overlay, which must be empty."""
    assert state.proposer
    folder = state.writer.base.folder
    news = [wording.draft_clashes(folder, *clash) for clash in layout.clashes]
    state.proposer.go_on_from(numbers, layout.as_found(state.basis.start), layout.merges, news)


def laid_over(stored: Mapping[str, Node], draft: Mapping[str, Node]) -> dict[str, Node]:
    """All the nodes of a base under a draft. Others may have changed the base since that was laid
    out, so the draft wins a name that both have, and what is cut off from the root is dropped."""
    taken = {node.place for node in draft.values() if node.live}
    nodes = {id: node for id, node in stored.items() if node.place not in taken} | {**draft}
    live = {id: node for id, node in nodes.items() if node.live}
    return {id: node for id, node in live.items() if not [*lineage(node, live.get)][-1].parent}


async def seal(state: State) -> int | None:
    """Makes one proposal of the waiting ones and the run's changes, and gives its id. If the store
    will not take that one, the run's changes become a proposal of their own."""
    proposer, writer = state.proposer, state.writer
    assert proposer

    async def attempt() -> int | None:
        await writer.database.poll_links(writer.run)  # a run taken for dead gets its changes back
        if not (numbers := await waiting(writer)):
            return await proposer.seal(alone=True)
        await (layout := Layout(writer, Contents(writer))).lay([*numbers, _UNSEALED])
        changes = layout.net_changes()
        proposing = Proposing({**dict.fromkeys(layout.own), **changes}, {*changes}, seals=True)
        proposing.joins = numbers
        change = Changeset(proposing=proposing, refusals=[each for _, each in layout.clashes])
        layout.contents.add_held(
            change.blobs, (c.content.hash for c in changes.values() if c.content)
        )
        return await proposer.join(change)

    if not proposer.has_unsealed or state.journal:  # what listing safety holds is still to come
        return await proposer.seal()
    await proposer.send_journal()
    try:
        return await retry_on_race(attempt)
    except Unavailable:
        raise
    except KbfsError as error:
        log.warning("the waiting proposals were not joined: %s", error)
        state.notices.say("drafts", wording.not_joined(writer.base.folder, error))
        return await proposer.seal()
