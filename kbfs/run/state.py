"""What one run keeps about one base. The parts of this package share it, and no client sees it."""

from collections.abc import Iterable, Sequence

from kbfs.model import wording
from kbfs.model.access import is_in_scope
from kbfs.model.errors import OutOfScope, OverQuota
from kbfs.model.journal import Journal, JournalEntry
from kbfs.model.nodes import Node, Place
from kbfs.planners.basis import Basis
from kbfs.run.committer import Committer
from kbfs.run.denials import Denials
from kbfs.run.notices import Notices
from kbfs.run.open_conflicts import OpenConflicts
from kbfs.run.overlay import Overlay
from kbfs.run.own_documents import OwnDocuments
from kbfs.run.proposer import Proposer
from kbfs.run.trails import Trails
from kbfs.run.tree_cache import TreeCache
from kbfs.run.view import View
from kbfs.store.cache import Cache
from kbfs.store.contents import Contents
from kbfs.store.source import Source
from kbfs.store.writer import Writer


class Observer:
    """A workspace's callbacks. A frontend that keeps state for each node overrides them."""

    def names_changed(self, folder: str) -> None:
        """Someone else has added a name to the folder, or taken one away."""

    def move_retracted(self, node: str) -> None:
        """A refusal has dropped the node's journaled move."""

    def copied_away(self, stored: Node, copy: Node) -> None:
        """The run has written to the name that it moved `stored` from. The id stays with that name,
        and what was moved is now the new document `copy`."""

    def decided(self, node: str) -> None:
        """The run's proposed change to the node is decided, and it shows as stored again."""

    def folders_merged(self, new: str, stored: str) -> None:
        """Someone else has made the same folder, and the run uses theirs from now on."""

    def unsaved(self) -> dict[Place, Source]:
        """The documents that the client shows with other bytes than the workspace has."""
        return {}

    def kept_local(self) -> dict[str, Place]:
        """The scratch that the client has, by path. A folder stands for all that is in it."""
        return {}

    async def make_way(
        self, names: Sequence[str], path: Sequence[Node], doomed: Sequence[Node]
    ) -> bool:
        """Readies the client for a change by path, and says whether that may go ahead. `path` has
        the root and the nodes along `names`, as far as they exist. The client refuses if it has
        bytes that are not stored, either at the path's first free name or in what is `doomed`."""
        return True

    async def changed_by_path(self, nodes: Sequence[Node]) -> None:
        """A change by path may have made, written, moved or removed these, in this order."""


class State:
    """The run's knowledge of the base, its journal and basis, and its way to the store."""

    def __init__(self, writer: Writer, cache: Cache, trust_reads: bool) -> None:
        self.writer = writer
        self.observer = Observer()
        self.contents = Contents(writer, cache)
        self.tree_cache = (Overlay if writer.base.review else TreeCache)(
            writer, self._names_changed, self.note_write
        )
        self.journal = Journal()
        self.view = View(writer.run, self.tree_cache, self.journal)
        start = writer.base.revision
        self.basis = Basis(writer.run, start, self.tree_cache.node, trust_reads=trust_reads)
        self.proposer: Proposer | None = None
        if isinstance(self.tree_cache, Overlay):
            self.proposer = Proposer(
                writer, self.tree_cache, self.journal, self.view, self.contents
            )
        self.committer = self.proposer or Committer(writer, self.tree_cache, self.journal)
        self.conflicts = OpenConflicts()
        self.trails = Trails(writer, self.contents, self.basis)
        self.notices = Notices()
        self.own_documents = OwnDocuments()
        self.denials = Denials(writer, self.view)

    def check_scope(self, place: Place, folder: str | None = None) -> None:
        """Raises unless the link's scopes let the run change this name. To change a folder without
        moving it, pass it as `folder`, since it may be a scope itself."""
        scopes = self.writer.scopes
        if scopes is not None and not is_in_scope(
            scopes, self.view.folders_above(folder or place.parent)
        ):
            raise OutOfScope(
                wording.out_of_scope(self.writer.base.folder, self.view.path(place), scopes)
            )

    async def check_room(self, size: int = 0) -> None:
        """Raises if the quotas have no room for a change with this many new bytes. A program
        hears only the errno, so the status says what to do."""
        try:
            await self.writer.check_room(size)
        except OverQuota as error:
            self.notices.say("quota", error.for_shell)
            raise

    def retract(self, node: str) -> None:
        """Drops all that was journaled for a node."""
        for entry in self.journal.retract(node):
            if entry.target:
                self.observer.move_retracted(entry.node)

    def note_write(self, node: Node) -> None:
        """Makes sure that unexpected content in the store counts as an outside change. After a
        failover that lost commits, its revision may be within the basis, which is then lowered."""
        if node.id in self.tree_cache.proposed:
            return  # the run has its own version, and an approval will compare the two
        if node.written <= self.basis.of(node.id):
            self.basis.lower(node.id, node.written - 1)
            self.trails.forget(node.id)
        if (entry := self.journal.get(node.id)) and node.written <= entry.basis:
            self.journal.put(entry._replace(basis=node.written - 1))

    def merge_twins(self, among: Iterable[JournalEntry] | None = None) -> bool:
        """Merges the run's new folders with stored ones of the same name, and says if any were."""
        twins = self.journal.merge_twins(self.tree_cache.occupant, among)
        for new, stored in twins.items():
            self.observer.folders_merged(new, stored)
        return bool(twins)

    def _names_changed(self, folder: str) -> None:
        self.observer.names_changed(folder)
