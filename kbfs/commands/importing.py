"""Loads a local folder into a base. It deletes nothing, and names whatever it leaves out."""

import contextlib
import functools
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import trio

from kbfs.commands.command import command
from kbfs.commands.local import LocalFile
from kbfs.core.change import Blobs, Changeset
from kbfs.core.errors import Blocked, Changed, Errno, KbfsError
from kbfs.core.names import TOO_DEEP, check_name, is_too_deep, stays_inside
from kbfs.core.nodes import MODE_BITS, Kind, Node, Place, clamp_time, new_ids
from kbfs.core.steps import Create, Step, Update
from kbfs.core.writing import Verdict, Write, plan_write, standing_of
from kbfs.store import catalog, guard
from kbfs.store.contents import Contents, has_bytes, upload
from kbfs.store.database import Database
from kbfs.store.planning import retry_on_race
from kbfs.store.source import InMemory, Source, batches
from kbfs.store.together import each
from kbfs.store.writer import Writer

_TURN = 8  # documents read between two chances for the last batch to travel
_KINDS: dict[int, Kind] = {
    stat.S_IFDIR: "folder",
    stat.S_IFREG: "document",
    stat.S_IFLNK: "symlink",
}

Progress = Callable[[int, int], None]  # done, total


@dataclass(frozen=True)
class Imported:
    """What an import stored, and what it left out."""

    base: str
    created: int
    replaced: int
    unchanged: int
    ignored: list[str]  # .git
    skipped: dict[str, str]  # path -> why


@dataclass
class _Tally:
    created: int = 0
    replaced: int = 0
    unchanged: int = 0
    ignored: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


class _Found(NamedTuple):
    path: str
    kind: Kind
    mode: int
    mtime: int
    size: int


@dataclass
class _Batch:
    end: int
    change: Changeset = field(default_factory=lambda: Changeset(quiet=True))
    skipped: dict[str, str] = field(default_factory=dict)
    unchanged: int = 0


class _Skip(Exception):
    pass


async def import_folder(
    database: Database,
    base: str,
    folder: Path,
    *,
    overwrite: bool = False,
    progress: Progress = lambda done, total: None,
) -> Imported:
    result = _Tally()
    try:
        found = await trio.to_thread.run_sync(lambda: list(_scan(folder, "", result)))
    except OSError as error:
        raise KbfsError(f"{folder} cannot be read ({error.strerror}); give a folder.") from None
    if base not in [info.name for info in await catalog.bases(database)]:
        await catalog.create_base(database, base, exist_ok=True)
    async with command(database, base, "import") as writer:
        importer = _Importer(writer, folder, overwrite, result)
        await importer.look()
        await retry_on_race(functools.partial(importer.load, found, progress))
    progress(len(found), len(found))
    return Imported(base, **vars(result))


def _scan(root: Path, prefix: str, result: _Tally) -> Iterator[_Found]:
    """Each folder comes before what it holds."""
    with os.scandir(root / prefix) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        path = prefix + entry.name
        if entry.name == ".git":
            result.ignored.append(path)
            continue
        try:
            check_name(entry.name)
            info = entry.stat(follow_symlinks=False)
            kind = _KINDS.get(stat.S_IFMT(info.st_mode))
            if kind is None:
                raise _Skip("it is a device, a FIFO or a socket")
            if kind == "folder" and is_too_deep(path.count("/") + 1):
                raise _Skip(TOO_DEEP)
            below = list(_scan(root, f"{path}/", result)) if kind == "folder" else []
        except Errno:
            shown = os.fsencode(path).decode(errors="backslashreplace")
            result.skipped[shown] = "its name is not valid UTF-8"
        except (OSError, _Skip) as error:
            result.skipped[path] = _why(error)
        else:
            mode, mtime = info.st_mode & MODE_BITS, clamp_time(info.st_mtime_ns)
            yield _Found(path, kind, mode, mtime, info.st_size)
            yield from below


def _why(error: Exception) -> str:
    if isinstance(error, Blocked):
        return error.reason
    return f"it cannot be read ({error.strerror})" if isinstance(error, OSError) else str(error)


class _Importer:
    def __init__(self, writer: Writer, root: Path, overwrite: bool, result: _Tally) -> None:
        self._writer = writer
        self._contents = Contents(writer)
        self._root = root
        self._overwrite = overwrite
        self._result = result
        self._stored: dict[str, Node] = {}
        self._folders: dict[str, str] = {}
        self._ids = new_ids()
        self.done = 0  # how many of those found are dealt with

    async def look(self) -> None:
        root = self._writer.base.root.id
        self._stored = await self._writer.tree(root)
        self._folders = {"": root} | {p: n.id for p, n in self._stored.items() if n.is_folder}

    async def load(self, found: list[_Found], progress: Progress) -> None:
        """Reads each batch while the store takes the one before."""
        batch: _Batch | None = await self._read(found, self.done)
        while batch:
            progress(self.done, len(found))
            try:
                _, batch = await each(self._commit(batch), self._read(found, batch.end))
            except Changed:
                await self.look()
                raise

    async def _read(self, found: list[_Found], start: int) -> _Batch | None:
        batch = _Batch(start)
        blobs, rest = batch.change.blobs, map(found.__getitem__, range(start, len(found)))
        for one in next(batches(rest, lambda each: each.size), []):
            batch.end += 1
            if batch.end % _TURN == 0:
                await trio.lowlevel.checkpoint()
            try:
                step = await self._step(one, blobs)
            except (OSError, _Skip, Blocked) as error:
                batch.skipped[one.path] = _why(error)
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
        self._result.created += sum(isinstance(s, Create) and s.kind != "folder" for s in steps)
        self._result.replaced += sum(isinstance(step, Update) for step in steps)
        self._result.unchanged += batch.unchanged
        self._result.skipped |= batch.skipped
        self.done = batch.end

    async def _step(self, found: _Found, blobs: Blobs) -> Step | None:
        folder, _, name = found.path.rpartition("/")
        stored = self._stored.get(found.path)
        if folder not in self._folders:
            raise _Skip("its folder was not imported")
        if stored and stored.is_folder != (found.kind == "folder"):
            raise _Skip(f"the base has a {stored.kind} of that name")
        if not stored:
            guard.check_name(self._writer.rules, name)
        place, node = Place(self._folders[folder], name), stored.id if stored else next(self._ids)
        if found.kind == "folder":
            self._folders[found.path] = node
            return None if stored else Create(node, place, "folder", found.mode, found.mtime)
        with self._open(found) as source:
            standing = standing_of(stored, None, force=self._overwrite)
            same = await has_bytes(self._contents, stored, source)
            attributes = found.mtime, found.mode, found.kind
            verdict, step = plan_write(
                Write(place, standing, stored, *attributes, same_bytes=same, new_id=node)
            )
            if verdict is Verdict.SAME:
                return None
            if step is None:
                raise _Skip("it differs from the stored document; --overwrite replaces that")
            return step._replace(content=(await upload(self._writer, source, blobs)).hash)

    @contextlib.contextmanager
    def _open(self, found: _Found) -> Iterator[Source]:
        path = os.fsencode(f"{self._root}/{found.path}")
        if found.kind == "symlink":
            target = os.readlink(path)
            if not stays_inside(target, found.path.count("/")):
                raise _Skip(
                    'it is a symlink that may leave the folder; make it relative, with ".." only '
                    "at its start"
                )
            yield InMemory(target)
            return
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            size, limit = os.fstat(descriptor).st_size, self._writer.base.max_size
            if size > limit:
                raise _Skip(f"it is over the base's limit of {limit:,} bytes")
            yield LocalFile(descriptor, size)
        finally:
            os.close(descriptor)
