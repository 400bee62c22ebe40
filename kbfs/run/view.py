"""A base as one run sees it: the tree cache, with the run's journal laid over it.

A name shows the node that the journal has put there. Failing that, it shows the stored node, unless
the journal has moved or deleted that. The async methods load what the cache lacks; the others
answer from memory alone.
"""

from collections.abc import Iterable, Iterator

from kbfs.model.journal import Journal
from kbfs.model.nodes import Node, Place, lineage, serial
from kbfs.run.tree_cache import TreeCache

# GNU grep, find and rm take a larger folder in the order of its inode numbers. Listing it in that
# order too lets the prefetch guess right for every program.
_SORTED_BY_INODE = 10_000


class View:
    """Answers questions about names and nodes. It changes nothing, and needs no lock."""

    def __init__(self, run: str, tree_cache: TreeCache, journal: Journal) -> None:
        self.run = run
        self.journal = journal
        self._tree_cache = tree_cache

    async def lookup(self, place: Place) -> Node | None:
        """The node that has this name in the run, if any."""
        # What an overlay shows at a name does not tell that the store was asked about it.
        if not self._tree_cache.proposed and (known := self.peek(place)):
            return known
        if self.is_stored(place.parent) and self._arrival(place) is None:
            await self._tree_cache.load(place)
        return self.peek(place)

    def peek(self, place: Place) -> Node | None:
        """Like `lookup`, for a name that has been looked up or whose folder has been listed."""
        if arrival := self._arrival(place):
            return arrival
        node = self._tree_cache.occupant(place)
        return node if node and node.id not in self.journal else None

    def peek_all(self, folder: str, names: Iterable[str]) -> Iterator[tuple[str, Node | None]]:
        """`peek` for each name of a listing. It is far quicker while the journal is empty."""
        ids, find = self._tree_cache.ids(folder), self._tree_cache.node
        if self.journal:
            return ((name, self.peek(Place(folder, name))) for name in names)
        return ((name, find(ids.get(name) or "")) for name in names)

    async def names(self, folder: str) -> list[str]:
        """The names in a folder."""
        if self.is_stored(folder):
            await self._tree_cache.load_folder(folder)
        gone = self.journal.nodes()
        ids = {
            name: id for name, id in self._tree_cache.ids(folder).items() if id and id not in gone
        }
        ids |= {name: id for name, id in self.journal.arrivals(folder).items() if self.node(id)}
        if len(ids) > _SORTED_BY_INODE:
            return sorted(ids, key=lambda name: serial(ids[name]))
        return sorted(ids)

    async def tree(self, folder: str) -> dict[str, Node]:
        """Everything below a folder by its path from there, each folder before what it holds."""
        if self.is_stored(folder):
            await self._tree_cache.load_tree(folder)
        found, todo = {}, [("", folder)]
        while todo:
            prefix, folder = todo.pop()
            for name, node in self.peek_all(folder, await self.names(folder)):
                if node:
                    found[prefix + name] = node
                    todo += [(f"{prefix}{name}/", node.id)] * node.is_folder
        return dict(sorted(found.items()))

    def node(self, node_id: str) -> Node | None:
        """A node where the run has put it, or None if it is gone."""
        entry = self.journal.get(node_id)
        if entry and entry.origin is None:
            return entry.as_node()
        node = self._tree_cache.node(node_id)
        if node is None or not node.live:
            return None
        if entry is None:
            return node
        return entry.target and node._replace(parent=entry.target.parent, name=entry.target.name)

    def stored(self, node_id: str) -> Node | None:
        """A node as the store has it, whatever the run has journaled. It may be in the trash."""
        return self._tree_cache.node(node_id)

    def known_in(self, folder: str) -> list[str]:
        """The stored nodes of a folder, as far as they are known."""
        return [node for node in self._tree_cache.ids(folder).values() if node]

    def stored_at(self, place: Place) -> Node | None:
        """What the store has at a name, whatever the run has journaled."""
        return self._tree_cache.occupant(place)

    def left_behind(self, place: Place) -> Node | None:
        """What the store has at a name that this run has unlinked or moved away."""
        node = self._tree_cache.occupant(place)
        return node if node and node.id in self.journal else None

    def is_stored(self, node_id: str) -> bool:
        """False for a node that only the journal has, such as a new folder."""
        entry = self.journal.get(node_id)
        return entry is None or entry.origin is not None

    def is_own(self, node_id: str) -> bool:
        """Whether the run created this node, and nobody else has changed it."""
        node = self._tree_cache.node(node_id)
        return bool(node and node.live and node.maker == self.run)

    def folders_above(self, folder: str) -> list[str]:
        """This folder and those that hold it."""
        node = self.node(folder)
        return [each.id for each in lineage(node, self.node)] if node else [folder]

    def path(self, place: Place) -> str:
        """The path of a name within the base."""
        parent = self._last_known(place.parent)
        above = lineage(parent, self._last_known) if parent else ()
        return "/".join([*reversed([each.name for each in above if each.parent]), place.name])

    def moved_outside(self, shown: Node, now: Node) -> bool:
        """Whether someone else has moved a node since it was shown."""
        return now.placed > shown.placed and now.placed_by != self.run

    def place_of(self, shown: Node) -> Place:
        """The place of a node that a writer was shown. It follows the run's moves, not others'."""
        node = self.node(shown.id)
        if node and not self.moved_outside(shown, node):
            return node.place
        twin = self.journal.twins.get(shown.place.parent)
        return Place(twin, shown.name) if twin else shown.place

    def _last_known(self, node_id: str) -> Node | None:
        return self.node(node_id) or self._tree_cache.node(node_id)

    def _arrival(self, place: Place) -> Node | None:
        arrival = self.journal.arrivals(place.parent).get(place.name)
        return self.node(arrival) if arrival else None
