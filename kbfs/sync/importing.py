"""Loads a local folder into a base. It deletes nothing, and names whatever it leaves out."""

import functools
from dataclasses import dataclass, field
from pathlib import Path

import trio

from kbfs import checks
from kbfs.admin import bases
from kbfs.model.change import Blobs, Changeset, Create, Step, Update
from kbfs.model.errors import Blocked, Changed
from kbfs.model.nodes import Node, Place, new_ids
from kbfs.planners.writing import Verdict, Write, plan_write, standing_of
from kbfs.run.command import command
from kbfs.store import guard
from kbfs.store.calls import Database
from kbfs.store.contents import Contents, has_bytes, upload
from kbfs.store.planning import retry_on_race
from kbfs.store.reader import Reader
from kbfs.store.source import batches
from kbfs.store.together import each
from kbfs.store.writer import Writer
from kbfs.sync.folder import choose_forms
from kbfs.sync.listing import Found, Progress, Skip, listed, opened, why_skipped
from kbfs.sync.scratch import scratch_in

_TURN = 8  # after this many files, reading yields to the commit of the batch before


@dataclass(frozen=True)
class Imported:
    """What an import stored, and what it left out."""

    base: str
    created: int
    replaced: int
    unchanged: int
    ignored: list[str]  # .git, and what git ignores
    skipped: dict[str, str]  # path -> why
    scratch: list[str] = field(default_factory=list)  # generated, and so left out
    notices: list[str] = field(default_factory=list)


@dataclass
class _Batch:
    end: int
    change: Changeset = field(default_factory=lambda: Changeset(quiet=True))
    skipped: dict[str, str] = field(default_factory=dict)
    unchanged: int = 0


async def import_folder(
    database: Database,
    base: str,
    folder: checks.Folder,
    *,
    overwrite: bool = False,
    git: bool = True,
    progress: Progress = lambda done, total: None,
    indexing: Progress | None = None,
) -> Imported:
    """Loads a folder, creating the base if needed. It never deletes, and the result's
    `skipped` names each file that it left out. In a checkout, git says which files count,
    unless `git` is false."""
    base, folder = checks.text(base, "base"), checks.folder(folder)
    exists = base in [info.name for info in await database.bases()]
    before = await Reader.open(database, base) if exists else None
    is_scratch, problem = await scratch_in(folder, before, synced={})
    async with listed(folder, git=git, is_scratch=is_scratch) as listing:
        if not exists:
            await bases.create_base(database, base, exist_ok=True)
        async with command(database, base, "import", indexing) as writer:
            importer = _Importer(writer, folder, overwrite, listing.skipped)
            await importer.look()
            await choose_forms(folder, listing, writer.base.max_size, importer.stored, {})
            await retry_on_race(functools.partial(importer.load, listing.found, progress))
            progress(len(listing.found), len(listing.found))
    counts = importer.created, importer.replaced, importer.unchanged
    notices = [problem] if problem else []
    return Imported(base, *counts, listing.ignored, listing.skipped, listing.scratch, notices)


class _Importer:
    def __init__(
        self, writer: Writer, root: Path, overwrite: bool, skipped: dict[str, str]
    ) -> None:
        self._writer = writer
        self._contents = Contents(writer)
        self._root = root
        self._overwrite = overwrite
        self._skipped = skipped
        self.created = self.replaced = self.unchanged = 0
        self.stored: dict[str, Node] = {}
        self._folders: dict[str, str] = {}
        self._ids = new_ids()
        self.done = 0  # how many of those found are dealt with

    async def look(self) -> None:
        root = self._writer.base.root.id
        self.stored = await self._writer.tree(root)
        self._folders = {"": root} | {p: n.id for p, n in self.stored.items() if n.is_folder}

    async def load(self, found: list[Found], progress: Progress) -> None:
        """Reads each batch while the store takes the one before."""
        batch: _Batch | None = await self._read(found, self.done)
        while batch:
            progress(self.done, len(found))
            try:
                _, batch = await each(self._commit(batch), self._read(found, batch.end))
            except Changed:
                await self.look()
                raise

    async def _read(self, found: list[Found], start: int) -> _Batch | None:
        batch = _Batch(start)
        blobs, rest = batch.change.blobs, map(found.__getitem__, range(start, len(found)))
        for one in next(batches(rest, lambda each: each.size), []):
            batch.end += 1
            if batch.end % _TURN == 0:
                await trio.lowlevel.checkpoint()
            try:
                step = await self._step(one, blobs)
            except (OSError, Skip, Blocked) as error:
                batch.skipped[one.path] = why_skipped(error)
                continue
            if step:
                batch.change.steps.append(step)
            elif one.kind != "folder":
                batch.unchanged += 1
        return batch if batch.end > start else None

    async def _commit(self, batch: _Batch) -> None:
        if batch.change.steps:
            await self._writer.commit(batch.change)
        steps = batch.change.steps
        self.created += sum(isinstance(s, Create) and s.kind != "folder" for s in steps)
        self.replaced += sum(isinstance(step, Update) for step in steps)
        self.unchanged += batch.unchanged
        self._skipped |= batch.skipped
        self.done = batch.end

    async def _step(self, found: Found, blobs: Blobs) -> Step | None:
        folder, _, name = found.path.rpartition("/")
        stored = self.stored.get(found.path)
        if folder not in self._folders:
            raise Skip("its folder was not imported")
        if stored and stored.is_folder != (found.kind == "folder"):
            raise Skip(f"the base has a {stored.kind} of that name")
        if not stored:
            guard.check_name(self._writer.rules, name)
        place, node = Place(self._folders[folder], name), stored.id if stored else next(self._ids)
        if found.kind == "folder":
            self._folders[found.path] = node
            return None if stored else Create(node, place, "folder", found.mode, found.mtime)
        with opened(self._root, found, self._writer.base.max_size) as source:
            standing = standing_of(stored, None, force=self._overwrite)
            same = await has_bytes(self._contents, stored, source)
            attributes = found.mtime, found.mode, found.kind
            verdict, step = plan_write(
                Write(place, standing, stored, *attributes, same_bytes=same, new_id=node)
            )
            if verdict is Verdict.SAME:
                return None
            if step is None:
                raise Skip("it differs from the stored document; --overwrite replaces that")
            return step._replace(content=(await upload(self._writer, source, blobs)).hash)
