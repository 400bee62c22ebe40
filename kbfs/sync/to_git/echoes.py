"""Recognises what a base has only copied from git, which must not be committed back.

An import may have come from anywhere. It came from this folder if people's commits have had that
very file there. Git has gone on from it, so what the base did to the text before is settled.
"""

import contextlib
from collections.abc import Sequence

import trio

from kbfs.history.effects import NodeRow
from kbfs.store.reader import Reader
from kbfs.sync.to_git import reading
from kbfs.sync.to_git.applying import Edit, Side
from kbfs.sync.to_git.blobs import Blobs
from kbfs.sync.to_git.replay import Change, Placed
from kbfs.sync.to_git.repository import Repository

_IMPORTS = ("import", "import --sync")  # labels


class Echoes:
    """What the imports between two revisions took from a repository."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._imports: set[str] = set()  # runs
        self._settled: dict[str, int] = {}  # by node, the last revision that copied git's file

    async def find(self, reader: Reader, blobs: Blobs, since: int, upto: int) -> None:
        if since == upto or not self._repository.head:
            return
        runs = await reader.database.runs(base=reader.base.name)
        self._imports = {run.id for run in runs if run.mode == "command" and run.label in _IMPORTS}
        last, first = dict[str, NodeRow](), dict[str, str]()
        async with contextlib.aclosing(reading.stretches(reader, since, upto)) as pages:
            async for page in pages:
                for row in (row for each in page for row in each if not row.after.is_folder):
                    first.setdefault(row.after.id, row.old_path)
                    if row.run in self._imports and row.action not in ("move", "attributes"):
                        last[row.after.id] = row
        placed = {node: Placed(row.path, row.after) for node, row in last.items() if row.after.live}
        await blobs.load(placed.values())

        def git_had(node: str) -> bool:
            side = blobs.side(placed.get(node))
            paths = {last[node].path, first[node]}  # the base may have moved it
            had = {file and file.blob for path in paths for file in self._repository.people_s(path)}
            return (side and side.file.blob) in had

        found = await trio.to_thread.run_sync(lambda: [*filter(git_had, last)])
        self._settled = {node: last[node].revision for node in found}

    def without_texts(self, stretch: Sequence[NodeRow], changes: list[Change]) -> list[Change]:
        """A stretch's changes. Of one that is settled, only the move and the mode remain."""
        found = []
        for node, old, new in changes:
            if stretch[0].revision > self._settled.get(node, 0):
                found.append(Change(node, old, new))
            elif old and new and (old.path, old.node.mode) != (new.path, new.node.mode):
                text = new.node._replace(mode=old.node.mode)
                found.append(Change(node, Placed(old.path, text), new))
            else:
                found.append(Change(node, None, None))
        return found

    def without_places(self, run: str | None, old: Side | None, new: Side | None) -> Edit:
        """A run's change, less the move or the mode that an import only copied from git."""
        if run not in self._imports or not old or not new:
            return old, new
        modes = {file.mode for file in self._repository.people_s(new.path) if file}
        mode = new.file.mode if new.file.mode in modes else old.file.mode
        return Side(new.path if modes else old.path, old.file._replace(mode=mode)), new
