"""What a run knows of the store's tree: the parts that it has looked at, kept live by the feed."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from kbfs.core.basis import Find
from kbfs.core.change import Outcome
from kbfs.core.nodes import Node, Place, erased, lineage
from kbfs.core.plan import Survey
from kbfs.store.reader import Also
from kbfs.store.writer import Writer

# Past this many changes, it is cheaper to tell the store which folders matter.
_FEED_LIMIT = 2000


@dataclass
class _KnownNames:
    names: dict[str, str | None] = field(default_factory=dict)  # None: known to be free
    complete: bool = False


class Mirror:
    """Invariant: every known node's folder has a listing, so the feed keeps that node current."""

    def __init__(self, writer: Writer, on_change: Callable[[str], None]) -> None:
        self._writer = writer
        self._on_change = on_change  # told of each folder whose names the feed changed
        self._nodes = {writer.base.root.id: writer.base.root}
        self._listings: dict[str, _KnownNames] = {}
        self._missed: dict[object, list[Node]] = {}
        self.revision = writer.base.revision
        self.listing_failed = False  # a copy's, so that no plan may delete
        self._is_quiet = True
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

    async def load(self, place: Place) -> None:
        listing = self._listing(place.parent)
        if not listing.complete and place.name not in listing.names:
            with self._reading():
                node = await self._writer.lookup(place)
                listing.names.setdefault(place.name, None)
                self.learn([node] if node else [])

    async def load_folder(self, folder: str) -> None:
        listing = self._listing(folder)
        if not listing.complete:
            with self._reading():
                self.learn(await self._writer.listing(folder))
                listing.complete = True

    async def survey(
        self, nodes: Iterable[str] = (), places: Iterable[Place] = (), also: Also | None = None
    ) -> Survey:
        """Asks the store, whatever is known already."""
        places = list(places)
        wanted = {*nodes, *(node.id for node in map(self.occupant, places) if node)}
        # One that was unknown when we asked may have been created since; one that was known
        # and is missing from the answer has been erased.
        known = wanted & self._nodes.keys()
        with self._reading():
            survey = await self._writer.survey(wanted, places, also)
            self.learn(map(erased, known - survey.nodes.keys()))
            self.learn(survey.nodes.values())
        if self.listing_failed:
            survey.safety = survey.safety._replace(listing_failed=True)
        return survey

    async def follow(self, revision: int) -> None:
        """Catches up with the change feed."""
        if revision <= self.revision:
            return
        changed = await self._writer.changes(self.revision, revision, limit=_FEED_LIMIT)
        if len(changed) == _FEED_LIMIT:
            changed = await self._writer.changes(self.revision, revision, folders=[*self._listings])
            # A read under way may bring nodes of folders that the filter did not name.
            if self._missed:
                changed = await self._writer.changes(self.revision, revision)
        for missed in self._missed.values():
            missed.extend(changed)
        self._absorb(changed)
        self.revision = max(self.revision, revision)
        self._is_quiet = False

    async def is_current(self, node: Node) -> bool:
        """Whether the store has this node and its folders as they are known here. It is far
        cheaper than a survey, but worth asking only while nobody else changes the base."""
        if not self._is_quiet or [*lineage(node, self.node)][-1].id != self._writer.base.root.id:
            return False
        self._is_quiet = await self._writer.revision() == self.revision
        return self._is_quiet

    def committed(self, outcome: Outcome) -> None:
        """The run's own change need not come through the feed, if it is the very next."""
        self.learn(outcome.nodes.values())
        if outcome.nodes and outcome.revision == self.revision + 1:
            self.revision, self._is_quiet = outcome.revision, True

    def learn(self, nodes: Iterable[Node]) -> None:
        """Takes in what the store answered, unless something newer is known."""
        for node in nodes:
            old = self._nodes.get(node.id)
            if old and old.revision >= node.revision:
                continue
            self._nodes[node.id] = node
            if old and old.parent and self._listing(old.parent).names.get(old.name) == node.id:
                self._listing(old.parent).names[old.name] = None
            if node.parent:
                names = self._listing(node.parent).names
                rival = self._nodes.get(names.get(node.name) or "")
                # Whoever took the name later has the later revision.
                if node.live and (rival is None or rival.revision <= node.revision):
                    names[node.name] = node.id

    def _absorb(self, changed: Iterable[Node]) -> None:
        for node in changed:
            old = self._nodes.get(node.id)
            if old is None and node.parent not in self._listings:
                continue
            self.learn([node])
            if old is None or old.placed < node.placed or old.live != node.live:
                for folder in (node.parent, old and old.parent):
                    if folder:
                        self._on_change(folder)

    def _listing(self, folder: str) -> _KnownNames:
        listing = self._listings.get(folder)
        if listing is None:
            listing = self._listings[folder] = _KnownNames()
        return listing

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        """An answer can be older than changes that the feed brought, and skipped as unknown,
        while we waited for it. Those are applied again on top of it."""
        key = object()
        self._missed[key] = []
        try:
            yield
        finally:
            self._absorb(self._missed.pop(key))
