"""Empties a copy of all that the store does not have, before a run starts in it.

What an earlier run left unsaved becomes a conflict. It is never committed: its basis ended with
that run.
"""

from collections.abc import Mapping

from kbfs.copy import snapshot
from kbfs.copy.census import Census
from kbfs.copy.disk import Disk
from kbfs.copy.ledger import Item, Ledger
from kbfs.copy.listing import Listing
from kbfs.copy.snapshot import LeftOut, Snapshot
from kbfs.copy.tracker import Tracker
from kbfs.copy.watcher import Name, Watcher
from kbfs.core.change import Refusal
from kbfs.core.content import Content
from kbfs.core.errors import KbfsError
from kbfs.core.journal import Journal
from kbfs.core.nodes import Node
from kbfs.core.verdict import may_be_cut_short
from kbfs.run.base import RunBase
from kbfs.store import logs


class Leftovers:
    def __init__(self, disk: Disk, ledger: Ledger, top: Item) -> None:
        self._disk = disk
        self._ledger = ledger
        self._top = top
        self._files: list[Name] = []

    async def find(self, census: Census, watcher: Watcher | None) -> None:
        """Afterwards the ledger doubts all that is not as it was left."""
        ledger, tracker = self._ledger, Tracker(self._ledger, Journal())
        listing = Listing(self._disk, ledger, tracker, watcher, census=census)
        await listing.of_all(self._top)
        for names, reason in listing.failed.items():
            raise KbfsError(
                f"{self._disk.path.joinpath(*names)} may have unsaved changes, and {reason}; "
                "mend that, or give another folder."
            )
        for names in (*listing.scratch, *listing.unnameable):
            self._disk.keep(names)
        self._files = list(listing.to_read)
        items = (ledger.child(*name) for name in self._files)
        ledger.put_all([item._replace(doubted=True) for item in items if item])

    def set_aside(self) -> None:
        """For a base that the run does not have."""
        for key, name in self._files:
            self._disk.keep((*self._ledger.names(self._ledger.get(key)), name))

    async def secure(self, base: RunBase, stored: Mapping[str, Node]) -> None:
        if not self._files:
            return
        names = {name for _, name in self._files}
        namesakes: dict[tuple[str, int], set[Content]] = {}
        for node in stored.values():
            if node.name in names and node.live and not node.is_folder:
                for size in (node.size, 0):  # an empty one is from a refresh that was cut off
                    content = node.content if size else Content.of(b"")
                    namesakes.setdefault((node.name, size), set()).add(content)
        conflicts = await logs.conflicts(base.writer.database, base=base.name, closed_too=True)
        logged = {(conflict.path, conflict.refused) for conflict in conflicts}
        for key, name in self._files:
            folder, item = self._ledger.get(key), self._ledger.child(key, name)
            above, path = self._ledger.names(folder), self._ledger.path(folder, name)
            try:
                with self._disk.folder(above) as descriptor:
                    async with snapshot.take(self._disk, descriptor, name, base.max_size) as file:
                        same = item and item.kind == file.kind
                        if item and same and await file.has(item.content, base.contents):
                            self._ledger.put(file.stamped(item))
                            continue
                        others = set() if item else namesakes.get((name, file.size), set())
                        is_kept = (path, file.content) in logged
                        if not is_kept and not await _is_stored(base, file, item, others):
                            await _log(base, file, item, path)
                        if not file.is_whole:
                            raise LeftOut("someone is still writing it")
                self._disk.remove((*above, name))
            except (LeftOut, OSError):
                self._disk.keep((*above, name))
            if item:
                self._ledger.put(item._replace(here=False))


async def _is_stored(
    base: RunBase, file: Snapshot, item: Item | None, others: set[Content]
) -> bool:
    """A run may have been killed between a commit and its note in the ledger."""
    if item:
        versions = await base.writer.versions(item.node)
        others = {each.content for each in versions if each.version > item.version}
    if file.content in others:
        return True
    for content in others:
        if await file.has(content, base.contents):
            return True
    return False


async def _log(base: RunBase, file: Snapshot, item: Item | None, path: str) -> None:
    if base.read_only or file.kind != "document":
        raise LeftOut("no conflict can keep it")
    partial = may_be_cut_short(file.size, piecemeal=not file.is_whole)
    refusal = Refusal("unfinished", path, partial=partial)
    if item:
        refusal = refusal._replace(node=item.node, cause=item.node, basis_version=item.version)
    await base.saver.log(refusal, file)
