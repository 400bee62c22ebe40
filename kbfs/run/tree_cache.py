"""A run's cache of the store's tree: the folders that it has looked at, and the nodes in them.

Names are loaded on demand, one by one or a folder at a time. The change feed then keeps them
current, and its changes to other folders are skipped. Answers to queries, commits and the feed may
arrive in any order, so each node has a revision, and the later one wins.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from kbfs.model.change import Outcome
from kbfs.model.nodes import Node, Place, erased, lineage
from kbfs.planners.basis import Departure, Find
from kbfs.planners.plan import Survey
from kbfs.run.burst import Burst
from kbfs.store.reader import Also, Reader

# Past this many changes, it is cheaper to tell the store which folders matter.
_FEED_LIMIT = 2000
# A request costs about as much as this many names of a listing.
_NAMES_FOR_A_REQUEST = 100


@dataclass
class _KnownNames:
    names: dict[str, str | None] = field(default_factory=dict)  # None: known to be free
    complete: bool = False
    misses: int = 0  # how many names were asked for one by one
    calm: int = 0  # a revision up to which others had taken no document out of it during the run


class TreeCache:
    """The cached nodes and listings. Every cached node's folder has a listing, if only a partial
    one, so the feed keeps that node current."""

    def __init__(
        self, reader: Reader, on_change: Callable[[str], None], on_write: Callable[[Node], None]
    ) -> None:
        self._reader = reader
        self._on_change = on_change  # told of each folder whose names the feed changed
        self._on_write = on_write  # told of each known document that turns out to have new content
        self._nodes = {reader.base.root.id: reader.base.root}
        self._listings: defaultdict[str, _KnownNames] = defaultdict(_KnownNames)
        self._missed: dict[object, list[Node]] = {}  # what the feed brought during each query
        self.revision = reader.base.revision
        self.listing_failed = False  # a copy could not list its folder, so no plan may delete
        self.proposed: dict[str, Node] = {}  # under review, the nodes that the run has changed
        self.burst = Burst()
        self._is_quiet = True  # no outside change has been seen since the run's last commit
        self._disturbed = 0  # a revision after which others are not known to have changed anything
        self._following = 0  # calls of the feed that are under way
        self.node: Find = self._nodes.get

    def occupant(self, place: Place) -> Node | None:
        """The node at a place, as far as is known."""
        listing = self._listings.get(place.parent)
        node = listing.names.get(place.name) if listing else None
        return self._nodes[node] if node else None

    def ids(self, folder: str) -> Mapping[str, str | None]:
        """Gives the known ids in a folder, by name. None stands for a name that is free."""
        listing = self._listings.get(folder)
        return listing.names if listing else {}

    def knows(self, place: Place) -> bool:
        """Whether it is known what the store has at a name, if anything."""
        listing = self._listings.get(place.parent)
        return listing is not None and (listing.complete or place.name in listing.names)

    async def load(self, place: Place) -> None:
        """Learns what has a name. After some misses in one folder it takes the whole listing, if
        that costs no more than the misses have."""
        if self.knows(place):
            return
        listing = self._listings[place.parent]
        is_time = listing.misses.bit_count() == 1  # after 1, 2, 4, 8… so that trying stays cheap
        most = listing.misses * _NAMES_FOR_A_REQUEST * is_time
        listing.misses += 1
        with self._reading():
            rows = await self._reader.database.nodes_near(self._reader.base.id, *place, most)
            nodes, is_all = [row.node for row in rows if row.node], rows[0].is_all
            listing.names.setdefault(place.name, None)
            self.learn(nodes)
            listing.complete |= is_all

    async def load_folder(self, folder: str) -> None:
        listing = self._listings[folder]
        if not listing.complete:
            with self._reading():
                self.learn(await self._reader.listing(folder))
                listing.complete = True

    async def load_tree(self, folder: str) -> None:
        """Learns all that is below a folder in one request, unless it has been listed already."""
        if not self._listings[folder].complete:
            with self._reading():
                nodes = (await self._reader.tree(folder)).values()
                self.learn(nodes)
                for each in (folder, *(node.id for node in nodes if node.is_folder)):
                    self._listings[each].complete = True

    async def survey(
        self, nodes: Iterable[str] = (), places: Iterable[Place] = (), also: Also | None = None
    ) -> Survey:
        """Asks the store about these nodes and places, even if cached, and caches the answer."""
        places = list(places)
        wanted = {*nodes, *(node.id for node in map(self.occupant, places) if node)}
        # A node that the answer lacks has been erased if it was known when we asked. Any other
        # may have been created since.
        known = {each: self._nodes[each] for each in wanted & self._nodes.keys()}
        with self._reading():
            survey = await self._reader.survey(wanted, places, also)
            self.learn(map(erased, known.keys() - survey.nodes.keys()))
            self.learn(survey.nodes.values())
            for node in survey.nodes.values():
                # An answer is never older than its question, unless a failover has lost commits.
                old = known.get(node.id)
                if old and old is self._nodes.get(node.id) and not old.is_version(node):
                    self._put(node, old)
        if self.listing_failed:
            survey.safety = survey.safety._replace(listing_failed=True)
        return survey

    def recall(self, nodes: Iterable[str]) -> Survey:
        """A survey of these nodes and the folders above them, as far as they are known."""
        known = filter(None, map(self.node, nodes))
        return Survey({each.id: each for node in known for each in lineage(node, self.node)})

    async def departures(self, place: Place) -> Sequence[Departure]:
        """Learns whether a name is free now, and gives the documents that others took from it."""
        listing, folder = self._listings[place.parent], self.node(place.parent)

        def is_calm() -> bool:
            return self.knows(place) and listing.calm >= self._disturbed

        # The feed may bring an outside change while the store is asked.
        if is_calm() and (
            self.burst.is_on or (folder and await self.is_current(folder) and is_calm())
        ):
            return ()
        revision = self.revision
        survey = await self.survey([place.parent], [place], Also(vacated=place))
        listing.calm = revision if survey.is_calm else 0
        return survey.departures

    def skip_to(self, revision: int) -> None:
        """Starts at a later revision than the run did. Nothing may be cached yet."""
        if revision > self.revision:
            self.revision = self._disturbed = revision
            self._is_quiet = False

    async def follow(self, revision: int) -> None:
        """Catches up with the change feed, as far as `revision`."""
        if revision > self.revision:
            self._following += 1
            try:
                await self._follow(revision)
            finally:
                self._following -= 1

    async def _follow(self, revision: int) -> None:
        changed = await self._reader.changes(self.revision, revision, limit=_FEED_LIMIT)
        if len(changed) == _FEED_LIMIT:
            changed = await self._reader.changes(self.revision, revision, folders=[*self._listings])
            # A read under way may bring nodes of folders that the filter did not name.
            if self._missed:
                changed = await self._reader.changes(self.revision, revision)
        for missed in self._missed.values():
            missed.extend(changed)
        self._absorb(changed)
        if revision > self.revision:  # or else the run's own commits have got there meanwhile
            self.revision = self._disturbed = revision
            self._is_quiet = False
            self.burst.end()

    async def is_current(self, node: Node) -> bool:
        """Whether the store has this node and its folders as they are known here. It is far
        cheaper than a survey, but worth asking only while nobody else changes the base."""
        if not self._is_quiet or [*lineage(node, self.node)][-1].id != self._reader.base.root.id:
            return False
        self._is_quiet = await self._reader.revision() == self.revision
        return self._is_quiet

    def committed(self, outcome: Outcome) -> None:
        """Caches the outcome of the run's own commit. If that is the very next revision, the feed
        need not be asked for it."""
        made = [n for n in outcome.nodes.values() if n.is_folder and not n.placed]
        made = [folder for folder in made if folder.id not in self._nodes]
        self.learn(outcome.nodes.values())
        if outcome.nodes and outcome.revision == self.revision + 1:
            self.revision, self._is_quiet = outcome.revision, True
            self.burst.committed({*outcome.nodes})
            # A new folder holds only what came with it, unless the feed may be skipping more.
            for folder in () if self._following else made:
                listing = self._listings[folder.id]
                listing.complete, listing.calm = True, outcome.revision
        elif outcome.revision > self.revision:
            self.burst.end()

    def learn(self, nodes: Iterable[Node]) -> None:
        """Takes in what the store answered, unless something newer is known."""
        for node in nodes:
            old = self._nodes.get(node.id)
            if old is None or old.revision < node.revision:
                self._put(node, old)

    def _put(self, node: Node, old: Node | None) -> None:
        self._nodes[node.id] = node
        if old and old.parent and self._listings[old.parent].names.get(old.name) == node.id:
            self._listings[old.parent].names[old.name] = None
        if node.parent:
            names = self._listings[node.parent].names
            rival = self._nodes.get(names.get(node.name) or "")
            # Whoever took the name later has the later revision.
            if node.live and (rival is None or rival.revision <= node.revision):
                names[node.name] = node.id
        if old and node.hash and node.hash != old.hash:
            self._on_write(node)

    def is_busy(self, folder: str) -> bool:
        """Whether a folder has something that the run has made, or proposes to change."""
        run, ids = self._reader.run, filter(None, TreeCache.ids(self, folder).values())
        return any(node in self.proposed or self._nodes[node].maker == run for node in ids)

    def forget(self, folder: str) -> None:
        """Evicts a folder's documents. Its subfolders stay, as cached nodes below need them."""
        if listing := self._listings.get(folder):
            known = [self._nodes[node] for node in listing.names.values() if node]
            listing.names = {node.name: node.id for node in known if node.is_folder}
            listing.complete, listing.misses = False, 0
            for node in known:
                if not node.is_folder:
                    del self._nodes[node.id]

    def _absorb(self, changed: Iterable[Node]) -> None:
        """Caches those of the feed's changes that concern a cached node or folder."""
        for node in changed:
            old = self._nodes.get(node.id)
            if old is None and node.parent not in self._listings:
                continue
            self.learn([node])
            if old is None or old.placed < node.placed or old.live != node.live:
                for folder in (node.parent, old and old.parent):
                    if folder:
                        self._on_change(folder)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        """Wraps a query. While it is under way, the feed may skip changes to nodes that are not
        cached yet, and the answer may be older than those. So they are applied again after it."""
        key = object()
        self._missed[key] = []
        try:
            yield
        finally:
            self._absorb(self._missed.pop(key))
