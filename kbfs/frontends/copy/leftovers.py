"""Empties a copy of all that the store does not have, before a run starts in it.

`find` lists the files that differ from the ledger. `secure` then removes each, once the store is
sure to have its bytes: as a version, a proposal or a conflict, or else as a new `unfinished`
conflict. It never commits one, since the file's basis ended with the earlier run. What no conflict
can hold is moved to `.kbfs/kept/`. Scratch stays, as long as a rule names it.
"""

from collections.abc import Iterator, Mapping

from kbfs.frontends.copy import snapshot
from kbfs.frontends.copy.census import Census
from kbfs.frontends.copy.disk import Disk
from kbfs.frontends.copy.ledger import Ledger, OnDisk
from kbfs.frontends.copy.listing import Listing
from kbfs.frontends.copy.snapshot import LeftOut, Snapshot
from kbfs.frontends.copy.tracker import Tracker
from kbfs.frontends.copy.watcher import Name, Watcher
from kbfs.model.change import Refusal
from kbfs.model.errors import Blocked, KbfsError, OverQuota
from kbfs.model.nodes import Content, Node, kind_of
from kbfs.run import Workspace
from kbfs.store import guard
from kbfs.text.scratch import ScratchRules


class Leftovers:
    """The files of one base's folder that are not as the ledger left them."""

    def __init__(
        self, disk: Disk, ledger: Ledger, top: OnDisk, rules: ScratchRules | None = None
    ) -> None:
        """`rules` are those of the run that is starting, if it has this base."""
        self.scratch: set[Name] = set()
        self._disk = disk
        self._ledger = ledger
        self._top = top
        self._rules = rules
        self._files: list[Name] = []
        self._namesakes: dict[tuple[str, int], set[Content]] = {}  # stored, by name and size
        self._logged: set[tuple[str, Content | None]] = set()

    async def find(self, census: Census, watcher: Watcher | None) -> None:
        """Lists the folder, and marks each row of the ledger that no longer matches as doubted."""
        ledger, tracker = self._ledger, Tracker(self._ledger)
        listing = Listing(self._disk, ledger, tracker, watcher, self._rules_then(), census=census)
        await listing.of_all(self._top)
        for names, reason in listing.failed.items():
            raise KbfsError(
                f"{self._disk.path.joinpath(*names)} may have unsaved changes, and {reason}; "
                "mend that, or give another folder."
            )
        if unstorable := [
            *listing.swap_files,
            *listing.unnameable,
            *self._no_longer_scratch(listing),
        ]:
            for names in unstorable:
                self._disk.keep(names)
            # The ledger must learn that these have gone, or the run would take that for a deletion.
            return await self.find(census, watcher)
        self._files, self.scratch = list(listing.to_read), listing.scratch
        items = (ledger.child(*name) for name in self._files)
        ledger.put_all([item._replace(doubted=True) for item in items if item])
        return None

    def _rules_then(self) -> ScratchRules:
        """The earlier run's rules. A later one must not make scratch of a file that it left
        unsaved."""
        data = self._ledger.scratch_rules(self._top.id)
        return ScratchRules.parse(data) if data is not None else self._rules or ScratchRules()

    def _no_longer_scratch(self, listing: Listing) -> Iterator[tuple[str, ...]]:
        for key, name in listing.scratch:
            names = (*self._ledger.names(self._ledger.get(key)), name)
            found, path = self._disk.look(names), "/".join(names[1:])
            if self._rules and found and not self._rules.is_scratch(path, kind_of(found.st_mode)):
                yield names

    def set_scratch_aside(self) -> None:
        """Moves scratch to the kept folder, for a run that has another user or other rights."""
        while self.scratch:
            key, name = self.scratch.pop()
            self._disk.keep((*self._ledger.names(self._ledger.get(key)), name))

    def set_aside(self) -> None:
        """Moves the files to the kept folder, for a base that this run does not have."""
        for key, name in self._files:
            self._disk.keep((*self._ledger.names(self._ledger.get(key)), name))

    async def secure(self, workspace: Workspace, stored: Mapping[str, Node]) -> None:
        if not self._files:
            return
        names = {name for _, name in self._files}
        for node in stored.values():
            if node.name in names and node.live and not node.is_folder:
                self._namesakes.setdefault((node.name, node.size), set()).add(node.content)
                # An empty file of that name was left by a refresh that was cut off.
                self._namesakes[node.name, 0] = {Content.of(b"")}
        conflicts = await workspace.reader.database.conflicts(
            base=workspace.base.name, closed_too=True
        )
        self._logged = {(conflict.path, conflict.refused) for conflict in conflicts}
        if workspace.base.review:  # a run that was killed has proposed what it had saved
            for _, change, *_ in await workspace.reader.database.proposed(workspace.reader.base.id):
                self._logged.add((change.target_path or change.path, change.content))
        unknown = {}
        for name in self._files:
            if content := await self._secure(workspace, name, asks_first=True):
                unknown[name] = content
        # The ledger lags behind a run that was killed, and the store may have moved on since.
        once = await workspace.reader.ever_had(
            (name, content) for (_, name), content in unknown.items()
        )
        for called, content in once:
            self._namesakes.setdefault((called, content.size), set()).add(content)
        for name in unknown:
            await self._secure(workspace, name, asks_first=False)

    async def _secure(
        self, workspace: Workspace, name: Name, *, asks_first: bool
    ) -> Content | None:
        """Logs one file as a conflict unless the store has it, and removes it. With `asks_first`, a
        file that is not in the ledger is left, and its content is returned for a look in the
        history."""
        folder, item = self._ledger.get(name[0]), self._ledger.child(*name)
        names, path = (*self._ledger.names(folder), name[1]), self._ledger.path(folder, name[1])
        try:
            async with snapshot.take(self._disk, names, workspace.max_size) as file:
                if item and await file.matches(item, workspace.contents):
                    self._ledger.put(item.stamped(file.found))
                    return None
                is_kept = (path, file.content) in self._logged
                if not is_kept and not await self._is_stored(workspace, name[1], file, item):
                    if asks_first and not item:
                        return file.content
                    await _log(workspace, file, item, path)
                if not file.is_whole:
                    raise LeftOut("someone is still writing it")
            self._disk.remove(names)
        except (LeftOut, Blocked, OverQuota, OSError):
            self._disk.keep(names)
        if item:
            self._ledger.put(item._replace(here=False))
        return None

    async def _is_stored(
        self, workspace: Workspace, name: str, file: Snapshot, item: OnDisk | None
    ) -> bool:
        others = self._namesakes.get((name, file.size), set())
        if item:
            versions = await workspace.reader.versions(item.node)
            others = {each.content for each in versions if each.version > item.version} | (
                others if file.size else set()
            )
        if file.content in others:
            return True
        for content in others:
            if await file.has(content, workspace.contents):
                return True
        return False


async def _log(workspace: Workspace, file: Snapshot, item: OnDisk | None, path: str) -> None:
    if workspace.read_only or file.kind != "document":
        raise LeftOut("no conflict can keep it")
    for name in [] if item else path.split("/"):
        guard.check_name(workspace.rules, name)
    # Nothing shows whether its writer had finished, but a cut-off file tends to end on a page.
    partial = not file.is_whole or file.size % 4096 == 0
    refusal = Refusal("unfinished", path, partial=partial)
    if item:
        refusal = refusal._replace(node=item.node, cause=item.node, basis_version=item.version)
    await workspace.log_conflict(refusal, file)
