"""The tree cache of a run under review: the store's tree, with the run's changes laid over it.

The run's commits go into `proposed` and not into the store, and every lookup tries that first. So a
node that the run has changed stays as the run left it, whatever others do to it, and hides a stored
node of the same name. The two sides are brought together when the proposal is approved.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from kbfs.model.change import Outcome
from kbfs.model.nodes import Node, Place, lineage
from kbfs.planners.plan import Survey
from kbfs.planners.safety import Safety
from kbfs.run.tree_cache import TreeCache
from kbfs.store.reader import Also, Reader


class Overlay(TreeCache):
    """A tree cache into which the run's commits go, in place of the store."""

    def __init__(
        self, reader: Reader, on_change: Callable[[str], None], on_write: Callable[[Node], None]
    ) -> None:
        super().__init__(reader, on_change, on_write)
        self._names: dict[str, dict[str, str]] = {}  # folder -> name -> a live node of the run's
        self.node = self._find

    def _find(self, node_id: str) -> Node | None:
        if node := self.proposed.get(node_id):
            return node
        node = self._nodes.get(node_id)
        # Someone else has since taken a name that the run has.
        is_hidden = node and node.live and node.name in self._names.get(node.parent or "", ())
        return node._replace(live=False) if node and is_hidden else node

    def occupant(self, place: Place) -> Node | None:
        if own := self._names.get(place.parent, {}).get(place.name):
            return self.proposed[own]
        node = super().occupant(place)
        return None if node and node.id in self.proposed else node

    def ids(self, folder: str) -> Mapping[str, str | None]:
        stored = super().ids(folder)
        if not self.proposed:
            return stored
        kept = {name: node for name, node in stored.items() if node not in self.proposed}
        return kept | self._names.get(folder, {})

    async def survey(
        self, nodes: Iterable[str] = (), places: Iterable[Place] = (), also: Also | None = None
    ) -> Survey:
        """Surveys the store, and lays the run's changes over the answer. A person reviews the
        deletions, so listing safety holds them only after a failed listing."""
        places = list(places)
        wanted = {*nodes, *(node.id for node in map(self.occupant, places) if node)}
        also = also.copy() if also else Also()
        also.pop("deleting", None)
        if "moving" in also:
            wanted |= {node.id for node in self.proposed.values() if node.live and node.is_folder}
        wanted |= self.recall(wanted).nodes.keys()
        stored = await super().survey(wanted, places, also)
        found = self.recall([*wanted, *stored.nodes]).nodes
        return replace(
            stored,
            nodes={each: self._unless_in_a_cycle(node) for each, node in found.items()},
            children=self._counted(stored.children),
            # The run has its own place for these, which an approval may since have given them.
            departures=[each for each in stored.departures if each.node not in self.proposed],
            safety=Safety(listing_failed=self.listing_failed),
        )

    def _unless_in_a_cycle(self, node: Node) -> Node:
        """Treats a folder as gone if it does not lead up to the root. That happens when the run
        moves one folder into another, and someone else does the reverse."""
        is_cut_off = node.is_folder and [*lineage(node, self.node)][-1].parent is not None
        return node._replace(live=False) if is_cut_off else node

    def _counted(self, stored: Mapping[str, int]) -> dict[str, int]:
        """Corrects the store's count of each folder's children for the run's changes."""
        counts = {
            folder: count + len(self._names.get(folder, ())) for folder, count in stored.items()
        }
        for node in filter(None, map(self._nodes.get, self.proposed)) if counts else ():
            if node.live and node.parent in counts:
                counts[node.parent] -= 1
        return counts

    def committed(self, outcome: Outcome) -> None:
        self.lay_over(outcome.nodes)

    def lay_over(self, nodes: Mapping[str, Node]) -> None:
        for old in filter(None, map(self.proposed.get, nodes)):
            if old.live and old.parent:
                del self._names[old.parent][old.name]
        self.proposed |= nodes
        for node in nodes.values():
            if node.live and node.parent:
                self._names.setdefault(node.parent, {})[node.name] = node.id

    def clear_overlay(self) -> list[str]:
        """Empties the overlay, and gives the nodes that were in it."""
        nodes, self.proposed, self._names = [*self.proposed], {}, {}
        return nodes
