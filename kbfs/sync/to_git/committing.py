"""Works out the commits of one export, from where git's last mark has left off."""

import contextlib
import functools
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

import trio

from kbfs.history import rows
from kbfs.history.effects import NodeRow
from kbfs.store.reader import Reader
from kbfs.sync.listing import Progress
from kbfs.sync.to_git import applying, catching_up, reading
from kbfs.sync.to_git.applying import Edit, Edits, Tree
from kbfs.sync.to_git.blobs import Blobs
from kbfs.sync.to_git.catching_up import LastSync
from kbfs.sync.to_git.echoes import Echoes
from kbfs.sync.to_git.marks import Mark
from kbfs.sync.to_git.replay import Change, Placed, Replay
from kbfs.sync.to_git.repository import Repository
from kbfs.sync.to_git.stream import Credit, Stream

_PRUNED = "git has changed it, and the history to merge from is pruned"


class Committing:
    """Writes an export's commits to a stream. It changes neither the store nor the checkout."""

    def __init__(
        self, reader: Reader, repository: Repository, tree: Tree, blobs: Blobs, stream: Stream
    ) -> None:
        self.reasons: dict[str, str] = {}  # by node, why it is left
        self.known: dict[str, Placed] = {}  # each that is left, as git has it
        self.replay = Replay({})
        self._reader, self._repository = reader, repository
        self._tree, self._blobs, self._stream = tree, blobs, stream
        self._left: dict[str, int] = {}
        self._horizon = 0
        self._echoes = Echoes(repository)
        self._has_gaps = False  # the history no longer tells of all that git was given

    async def run(self, sync: LastSync, upto: int, progress: Progress) -> None:
        reader, mark = self._reader, self._repository.mark or Mark(0, {})
        horizon = self._horizon = await rows.horizon(reader)
        start = at = max(mark.revision, horizon)
        self.replay = Replay(await rows.tree_at(reader, start) if start else {})
        self._left = dict(mark.left)
        self.known = await reading.as_git_has(reader, self._left, horizon)
        self._has_gaps = any(revision < horizon for revision in self._left.values())
        await self._blobs.load(self.known.values())
        if mark.revision < horizon:
            await self._start_at(horizon)
        await self._echoes.find(reader, self._blobs, start, upto)
        async with contextlib.aclosing(reading.stretches(reader, start, upto)) as pages:
            async for page in pages:
                at = await self._commit_each(page, at)
                progress(at - start, upto - start)
        await self._blobs.load(map(self.replay.files.get, self._left))
        edits = await trio.to_thread.run_sync(self._catch_up, sync, upto)
        self._stream.commit(edits, _kbfs(), Mark(upto, self._left), "Catch up with the base")

    async def _commit_each(self, stretches: list[list[NodeRow]], at: int) -> int:
        """Commits the stretches that follow the revision `at`, and gives the last one's."""
        steps = [self._echoes.without_texts(each, self.replay.advance(each)) for each in stretches]
        await self._blobs.load(side for step in steps for change in step for side in change[1:])
        for stretch, changes in zip(stretches, steps, strict=True):
            last = stretch[-1]
            edits = await trio.to_thread.run_sync(self._apply, changes, at, last.run)
            at, credit = last.revision, Credit(last.author, last.at, last.run)
            self._stream.commit(edits, credit, Mark(at, self._left))
            self._has_gaps |= any(row.action == "erase" for row in stretch)
        return at

    async def _start_at(self, horizon: int) -> None:
        """Brings git to the oldest revision that is kept, but for the files that people changed."""
        files, self._has_gaps = self.replay.files, True
        await self._blobs.load(files.values())
        sides = {node: side for node in files if (side := self._blobs.side(files[node]))}

        def replace() -> Edits:
            wanted, past = dict(sides.values()), self._repository.past
            paths = wanted.keys() | self._tree.files.keys() - {p for p, _ in files.values()}
            own = (path for path in paths if catching_up.is_export_s(past.get(path, ())))
            return applying.replace(self._tree, ((path, wanted.get(path)) for path in sorted(own)))

        edits = await trio.to_thread.run_sync(replace)
        self._left = {
            n: 0 for n, (path, file) in sides.items() if self._tree.files.get(path) != file
        }
        self.known = {}
        subject = "Take the base as it was where its history starts"
        self._stream.commit(edits, _kbfs(), Mark(horizon, self._left), subject)

    def _apply(self, changes: Iterable[Change], before: int, run: str | None = None) -> Edits:
        """Makes changes that start from the revision `before`, or from where a node was left."""
        edits: dict[str, Edit] = {}
        olds = {}
        for node, was, new in changes:
            is_behind = node in self._left and (was or new)
            if is_behind and self._left[node] < self._horizon:
                self.reasons[node] = _PRUNED
                continue
            old = self.known.get(node) if is_behind else was
            sides = self._blobs.side(old), self._blobs.side(new)
            olds[node], edits[node] = old, self._echoes.without_places(run, *sides)
        made, left = applying.apply(self._tree, edits, self._blobs.merge)
        for node, old in olds.items():
            if node in left:
                self._left.setdefault(node, before)
                self.known |= {node: old} if old else {}
                self.reasons[node] = left[node]
            else:
                self._settle(node)
        return made

    def _settle(self, node: str) -> None:
        self._left.pop(node, None)
        self.known.pop(node, None)
        self.reasons.pop(node, None)

    def _catch_up(self, sync: LastSync, upto: int) -> Edits:
        """Tries what is left once more, and then replaces the files that are superseded."""
        files = self.replay.files
        changes = [Change(node, self.known.get(node), files.get(node)) for node in self._left]
        edits = self._apply(changes, upto)
        if not self._left and not self._has_gaps:
            return edits
        now, past = {each.path: each for each in files.values()}, self._repository.past
        wanted = dict(filter(None, (self._blobs.side(files.get(node)) for node in self._left)))

        def is_ready(path: str) -> bool:
            limit = self._reader.base.max_size
            content_of = functools.partial(self._blobs.content_of, path, limit=limit)
            return self._tree.files.get(path) == wanted.get(path) or catching_up.is_superseded(
                sync, path, now.get(path), past.get(path, ()), content_of
            )

        paths = {node: _paths(self.known, files, node, now.keys()) for node in self._left}
        ready = {path for each in paths.values() if all(map(is_ready, each)) for path in each}
        if self._has_gaps:
            ready |= {*filter(is_ready, self._tree.files.keys() - now.keys())}
        edits |= applying.replace(self._tree, ((path, wanted.get(path)) for path in sorted(ready)))
        for node, each in paths.items():
            if all(self._tree.files.get(path) == wanted.get(path) for path in each):
                self._settle(node)
        return edits

    def left(self, sync: LastSync) -> dict[str, str]:
        """By path, why each document is left. One that only waits for a sync is not named."""
        found = {}
        for node, reason in self.reasons.items():
            placed = self.replay.files.get(node)
            path = (placed or self.known[node]).path
            if not catching_up.is_ahead(sync, placed, self._repository.past.get(path, ())):
                found[path] = reason
        return found


def _paths(
    known: Mapping[str, Placed], files: Mapping[str, Placed], node: str, taken: Collection[str]
) -> set[str]:
    """A document's path now, and its old one unless another has that."""
    old = {known[node].path} if node in known and known[node].path not in taken else set()
    return old | ({files[node].path} if node in files else set())


def _kbfs() -> Credit:
    return Credit("kbfs", datetime.now().astimezone())
