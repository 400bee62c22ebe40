"""One base in one run: the calls of a filesystem, with the link's rights and the base's lock.

There is one lock for each base, and no call takes two. Everything that changes the base holds it,
from the first look at the view to the last answer of the store. Lookups and reads do not.
"""

import errno
import logging
from collections.abc import Callable

import trio

from kbfs.core.change import Changeset
from kbfs.core.errors import Blocked, Changed, Denied, Errno, Held, KbfsError, Refused
from kbfs.core.nodes import Place
from kbfs.core.plan import plan
from kbfs.store.cache import Cache
from kbfs.store.contents import Contents
from kbfs.store.runs import Link
from kbfs.store.writer import Writer
from kbfs.workspace.committer import Committer
from kbfs.workspace.files import Files, writes
from kbfs.workspace.items import File, FileOrFolder, Folder, Handle
from kbfs.workspace.lock import Lock
from kbfs.workspace.names import Names
from kbfs.workspace.prefetch import Prefetch
from kbfs.workspace.reconcile import retry_on_race, survey_for
from kbfs.workspace.saver import Saver
from kbfs.workspace.view import View

log = logging.getLogger(__name__)

_JOURNAL_DELAY = 0.03
_AFTER_FAILURE = 0.5


class RunBase:
    def __init__(
        self, writer: Writer, cache: Cache, on_retire: Callable[[File], None], trust_reads: bool
    ) -> None:
        self.writer = writer
        self.name = writer.base.name
        self.read_only = writer.base.read_only
        self.linked = True
        self.view = View(writer, on_retire, trust_reads)
        self.root = self.view.root
        self.unstored: dict[str, None] = {}  # paths that failed with no caller to tell
        self.notes: dict[str, str] = {}  # what the agent and the report are told, by its subject
        self.committer = Committer(writer, self.view)
        self.contents = Contents(writer, cache)
        self.prefetch = Prefetch(self.view, self.contents)
        self.saver = Saver(writer, self.view, self.committer, self.contents)
        self._files = Files(writer, self.view, self.committer, self.saver)
        self._names = Names(self.view, self.committer, self.saver, self._files)
        self.lock = Lock(self._note_journal)
        self._releasing = 0
        self._is_ending = False
        self._journaled = trio.Event()

    @property
    def max_size(self) -> int:
        return self._files.max_size

    # Reading

    def check_link(self) -> None:
        if not self.linked:
            raise Denied(f'The link to "{self.name}" was removed; ask the base\'s owner.')

    async def lookup(self, folder: Folder, name: str) -> FileOrFolder:
        self.check_link()
        return await self.view.require(Place(folder.node.id, name))

    async def names(self, folder: Folder) -> list[str]:
        self.check_link()
        names = await self.view.names(folder.node.id)
        self.prefetch.listed(folder.node.id, names)
        return names

    async def read(self, file: File, offset: int, length: int) -> bytes:
        self.check_link()
        node = file.node
        if file.draft is None and node.hash and node.size:
            if node.hash == self.prefetch.trigger:
                self.prefetch.triggered()
            if (chunk := self.contents.in_memory(node.hash)) is not None:
                return chunk[offset : offset + length]
            if offset == 0:
                await self.prefetch.missed(node)
        return await self._files.read(file, offset, length)

    async def readlink(self, file: File) -> bytes:
        self.check_link()
        target = await self._files.read(file, 0, file.size)
        if not file.scratch:  # a move may have made it point outside
            self._names.check_symlink(self.view.place_of(file), target)
        return target

    def open_plainly(self, item: FileOrFolder) -> Handle | None:
        """`open` for reading, where that has nothing to ask or to note."""
        if type(item) is not File or item.draft or item.failure or item.retired:
            return None
        if not self.linked or self.view.basis.heeds_read(item.node.id):
            return None
        handle = Handle(item, False, False)
        item.handles += (handle,)
        return handle

    async def open(self, file: File, flags: int, *, may_redirect: bool = False) -> Handle:
        if not writes(flags):
            self.check_link()
            if file.is_dirty:
                await self.await_releases()
            return await self._files.open(file, flags, may_redirect=may_redirect)
        async with self._changing():
            return await self._files.open(file, flags, may_redirect=may_redirect)

    # Writing

    async def create(self, folder: Folder, name: str, mode: int, flags: int) -> Handle:
        async with self._changing():
            return await self._names.create(Place(folder.node.id, name), mode, flags)

    async def write(self, handle: Handle, offset: int, data: bytes) -> None:
        async with self.lock:
            if self.read_only or not self.linked:
                with self._files.failing(handle.file):
                    self._check_writable()
            await self._files.write(handle, offset, data)

    async def truncate(self, file: File, size: int, handle: Handle | None = None) -> None:
        async with self._changing():
            await self._files.truncate(file, size, handle)

    async def set_attributes(self, item: FileOrFolder, mode: int | None, mtime: int | None) -> None:
        async with self._changing():
            await self._files.set_attributes(item, mode, mtime)

    async def flush(self, handle: Handle) -> None:
        if handle.writable:
            async with self.lock:
                await self._files.flush(handle)

    async def fsync(self, handle: Handle | None) -> None:
        """Without a handle, for a folder: only the journal is made durable."""
        async with self.lock:
            if handle:
                await self._files.fsync(handle)
            await self.committer.send_journal()

    async def release(self, handle: Handle) -> None:
        """Nobody hears of an error here, so it goes into the run's report."""
        if not handle.writable:
            self._files.detach(handle)
            return
        self._releasing += 1
        try:
            async with self.lock:
                await self._files.release(handle)
        except (Refused, Blocked):
            pass  # it is in the conflict log, or the status
        except KbfsError as error:
            self.unstored[ref := self._ref(handle.file)] = None
            log.warning("%r was not stored: %s", ref, error)
        finally:
            self._releasing -= 1

    async def await_releases(self) -> None:
        """A commit at release comes after `close` has returned, and what follows must see it."""
        if self._releasing:
            async with self.lock:
                pass

    async def symlink(self, folder: Folder, name: str, target: bytes) -> File:
        async with self._changing():
            return await self._names.symlink(Place(folder.node.id, name), target)

    async def mkdir(self, folder: Folder, name: str, mode: int) -> Folder:
        async with self._changing():
            return await self._names.mkdir(Place(folder.node.id, name), mode)

    async def unlink(self, folder: Folder, name: str) -> None:
        async with self._changing():
            await self._names.unlink(Place(folder.node.id, name))

    async def rmdir(self, folder: Folder, name: str) -> None:
        async with self._changing():
            await self._names.rmdir(Place(folder.node.id, name))

    async def rename(
        self, folder: Folder, name: str, new_folder: Folder, new_name: str, *, replace: bool = True
    ) -> None:
        async with self._changing():
            old, new = Place(folder.node.id, name), Place(new_folder.node.id, new_name)
            await self._names.rename(old, new, replace=replace)

    async def empty(self) -> int:
        """Deletes every document at once, restorably, and says how many there were."""
        async with self._changing():
            view = self.view
            entries = [entry.node for entry in view.journal]
            outcome = await self.committer.commit(Changeset(empty=True), settles=entries)
            for file in {*view.writing, *view.unsaved()}:
                view.orphan(file.node.id)
            await view.mirror.follow(outcome.revision)
            view.emptied()
            return outcome.documents

    # The run's own work

    async def follow(self, link: Link | None) -> None:
        self.linked = link is not None
        if link is None:
            return
        self.read_only, self._files.max_size = link.read_only, link.max_size
        self.writer.rules = link.rules
        if not self._is_ending and link.revision > self.view.mirror.revision:
            await self.view.mirror.follow(link.revision)
            # A call that holds the lock may be planning, and merges twins itself.
            if not self.lock.is_held and self.view.merge_twins():
                self._journaled.set()

    async def keep_journal(self) -> None:
        """Sends journal entries soon after they are made, many at a time."""
        while True:
            await self._journaled.wait()
            await trio.sleep(_JOURNAL_DELAY)
            self._journaled = trio.Event()
            try:
                await self.committer.send_journal()
            except Exception as error:
                if not isinstance(error, KbfsError):
                    log.exception("sending the journal of %r failed unexpectedly", self.name)
                await trio.sleep(_AFTER_FAILURE)
            self._note_journal()

    @property
    def is_being_written(self) -> bool:
        return any(handle.writable for file in self.view.writing for handle in file.handles)

    def scratch_files(self) -> list[str]:
        return [self._ref(file) for file in self.view.unsaved() if file.scratch]

    async def reconcile(self, *, all_closed: bool) -> None:
        """Ends the run on this base. If the run changed nothing, the store is not asked."""
        self._is_ending = True  # from here on it surveys what it needs
        async with self.lock:
            await self.committer.resolve_doubt()
            for file in list(self.view.writing):
                await self._files.abandon(file, was_closed=all_closed)
            for place in self.saver.retries.places():
                await self._names.drop_spare_backup(place)
            if self.view.journal or self.view.journal.unsent:
                await retry_on_race(self._reconcile_once)

    def close(self) -> None:
        for file in self.view.writing:
            if file.draft:
                file.draft.close()

    async def _reconcile_once(self) -> None:
        view = self.view
        survey = await survey_for(view.mirror.survey, view.journal)
        while view.merge_twins():
            survey = await survey_for(view.mirror.survey, view.journal)
        decided = plan(view.journal, survey, view.run)
        held = {entry.node for entry in decided.held}
        change = Changeset(
            decided.steps,
            refusals=list(decided.refusals.values()),
            amendments=self.saver.retries.deleting(decided.steps),
            reconciled=True,
            held=decided.reason,
            quiet=True,
        )
        if survey.safety.has_gap:
            view.journal.unsent |= held
        settles = [entry.node for entry in view.journal if entry.node not in held]
        try:
            await self.committer.commit(change, settles=settles)
        except Held:
            raise Changed from None  # the next survey shows why

    def _ref(self, file: File) -> str:
        return f"{self.name}/{self.view.path(self.view.place_of(file))}"

    def _check_writable(self) -> None:
        self.check_link()
        if self.read_only:
            raise Errno(errno.EROFS)

    def _changing(self) -> Lock:
        self._check_writable()
        return self.lock

    def _note_journal(self) -> None:
        if self.view.journal.unsent:
            self._journaled.set()
