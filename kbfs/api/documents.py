"""Reading and changing documents, at once and outside any run."""

import io
from datetime import datetime
from functools import partial
from typing import IO

import trio

from kbfs.api import checks
from kbfs.api.records import Document, Item
from kbfs.api.session import Methods, Session, Stream, operation
from kbfs.documents import operations
from kbfs.model.content import CHUNK_SIZE
from kbfs.model.errors import Invalid
from kbfs.store.local import spooled
from kbfs.store.reader import Reader
from kbfs.store.source import BATCH_SIZE, InMemory, Source, read_all
from kbfs.sync import exporting, importing, syncing
from kbfs.sync.commits import Synced
from kbfs.sync.exporting import Exported
from kbfs.sync.importing import Imported, Progress


class Documents(Methods):
    """The store's methods that read and change documents."""

    @operation
    async def documents(self, ref: str) -> list[Item]:
        """Every document at or below BASE[/PATH], however deep."""
        found = await operations.listing(self._database, checks.ref(ref))
        return [Item.of(path, node) for path, node in found.items()]

    @operation
    async def children(self, ref: str) -> list[Item]:
        """The documents and folders directly in BASE[/FOLDER], by name."""
        found = await operations.children(self._database, checks.ref(ref))
        return [Item.of(path, node) for path, node in found.items()]

    @operation
    async def read(
        self, ref: str, *, version: int | None = None, id: str | None = None
    ) -> Document:
        """The bytes of BASE/PATH together with their version, by default the newest. `id` picks
        a document of that base, whatever its path."""
        where, version = checks.ref(ref), checks.optional_number(version, "version")
        found = await operations.open_document(
            self._database, where, version, checks.optional_id(id)
        )
        return Document(found.id, where.path, found.version, await read_all(found.source))

    @operation
    async def stream(
        self, ref: str, *, version: int | None = None, id: str | None = None
    ) -> Stream[bytes]:
        """The bytes of one version in blocks, for a document too large to hold."""
        where, version = checks.ref(ref), checks.optional_number(version, "version")
        found = await operations.open_document(
            self._database, where, version, checks.optional_id(id)
        )
        return stream_of(self._session, found.source)

    @operation
    async def write(
        self,
        ref: str,
        data: bytes | bytearray | memoryview | IO[bytes],
        *,
        expect: int | None = None,
        force: bool = False,
        id: str | None = None,
    ) -> Item:
        """Stores bytes or a binary file's content, making folders as needed.

        Replacing a document takes `expect`, the version that was edited, or else `force`. If
        another version is stored, the bytes are kept as a conflict and `Refused` is raised.
        `expect=0` says that the name is free. With `id`, another document that has taken the name
        is refused too, whatever its version.
        """
        where, expect = checks.ref(ref), checks.optional_number(expect, "expect")
        if force and expect is not None:
            raise Invalid("A write is either checked or forced; give expect or force, not both.")
        is_bytes = isinstance(data, bytes | bytearray | memoryview)
        if not is_bytes and (isinstance(data, io.TextIOBase) or not hasattr(data, "read")):
            raise checks.wrong_type("data", "bytes (as from text.encode()) or a binary file", data)
        expected = operations.Expected(expect, force, checks.optional_id(id))

        async def put(source: Source) -> Item:
            return Item.of(
                where.path, await operations.put(self._database, where, source, expected)
            )

        if isinstance(data, bytes | bytearray | memoryview):
            return await put(InMemory(bytes(data)))
        # A file may be slow or endless, so it is read before the command's run starts, and not on
        # the store's thread, which serves other callers too.
        limit = (await Reader.open(self._database, where.base)).base.max_size
        read = partial(trio.to_thread.run_sync, data.read, CHUNK_SIZE, abandon_on_cancel=True)
        async with spooled(read, limit) as source:
            return await put(source)

    @operation
    async def remove(
        self, ref: str, *, recursive: bool = False, expect: int | None = None, id: str | None = None
    ) -> int:
        """Sends a document or folder to the trash, and says how many documents went. It is refused
        unless it has the version `expect` and the `id`, if those are given."""
        expect, id = checks.optional_number(expect, "expect"), checks.optional_id(id)
        return await operations.remove(
            self._database, checks.ref(ref), recursive=recursive, expect=expect, node_id=id
        )

    @operation
    async def make_folder(self, ref: str) -> Item:
        """Makes an empty folder, and those above it."""
        where = checks.ref(ref)
        return Item.of(where.path, await operations.make_folder(self._database, where))

    @operation
    async def move(self, old: str, new: str, *, force: bool = False, id: str | None = None) -> Item:
        """Moves within a base, into `new` if that is a folder or ends in a slash. `force` replaces
        a document."""
        origin, target = checks.ref(old, "old"), checks.ref(new, "new")
        node, target = await operations.move(
            self._database, origin, target, force=force, node_id=checks.optional_id(id)
        )
        return Item.of(target.path, node)

    @operation
    async def empty(self, base: str) -> int:
        """Sends every document to the trash, closes the base's holds, and says how many went."""
        return await operations.empty(self._database, checks.text(base, "base"))

    @operation
    async def import_folder(
        self,
        base: str,
        folder: checks.Folder,
        *,
        overwrite: bool = False,
        git: bool = True,
        progress: Progress = lambda done, total: None,
    ) -> Imported:
        """Loads a folder, creating the base if needed. It never deletes, and the result's
        `skipped` names each file that it left out. In a checkout, git says which files count,
        unless `git` is false."""
        base, path = checks.text(base, "base"), checks.folder(folder)
        return await importing.import_folder(
            self._database, base, path, overwrite=overwrite, git=git, progress=progress
        )

    @operation
    async def sync_folder(
        self,
        base: str,
        folder: checks.Folder,
        *,
        dry_run: bool = False,
        overwrite: bool = False,
        git: bool = True,
        progress: Progress = lambda done, total: None,
    ) -> Synced:
        """Applies what has changed in a folder since the last sync: edits, new files, moves and
        deletions. What has changed on both sides becomes a conflict, or with `overwrite` gets the
        folder's text."""
        base, path = checks.text(base, "base"), checks.folder(folder)
        return await syncing.sync_folder(
            self._database,
            base,
            path,
            dry_run=dry_run,
            overwrite=overwrite,
            git=git,
            progress=progress,
        )

    @operation
    async def export_folder(
        self,
        base: str,
        folder: checks.Folder,
        *,
        at: int | datetime | None = None,
        progress: Progress = lambda done, total: None,
    ) -> Exported:
        """Writes a base to a new or empty folder, as it is or as it was `at` a revision or time."""
        base, path = checks.text(base, "base"), checks.folder(folder)
        if not isinstance(at, datetime):
            checks.optional_number(at, "at", checks.INT8)
        return await exporting.export_base(self._database, base, path, progress, at=at)


def stream_of(session: Session, source: Source) -> Stream[bytes]:
    offset = 0

    async def more() -> list[bytes] | None:
        nonlocal offset
        if offset >= source.size:
            return None
        block = await source.read(offset, BATCH_SIZE)
        offset += BATCH_SIZE
        return [block]

    return Stream(session, more)
