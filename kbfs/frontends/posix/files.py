"""Opening, writing and closing files. Call the methods that write with the base's lock held.

Writes go into the file's `Draft`. A flush, an fsync or the last close offers the draft to the
workspace, which commits or refuses it. Shells ignore an error from `close`, so each write is also
checked as it comes: against the deny-list here, and against others' changes in `early`.

After its first failure a file commits nothing more. If it was refused, its later writes are added
to the conflict. If the database failed, its draft goes to the `Backlog`.
"""

import contextlib
import errno
import os
import time
from collections.abc import Iterator

from kbfs.frontends.posix import early
from kbfs.frontends.posix.backlog import Backlog, is_transient
from kbfs.frontends.posix.draft import Draft
from kbfs.frontends.posix.early import Piece
from kbfs.frontends.posix.items import Answer, File, FileOrFolder, Folder, Handle, RefusedBytes
from kbfs.frontends.posix.late import LateAttributes
from kbfs.frontends.posix.lifecycle import Event, Stage
from kbfs.frontends.posix.table import Table
from kbfs.model.access import CONTEXT
from kbfs.model.change import Refusal
from kbfs.model.errors import Blocked, Changed, Errno, Held, KbfsError, Refused, Superseded
from kbfs.model.names import check_size
from kbfs.model.nodes import MODE_BITS, Node
from kbfs.run import ANSWER_LIFE, Ending, Offer, Undecided, Workspace
from kbfs.store import guard
from kbfs.store.source import InMemory
from kbfs.text import merge

# Each holds up to a chunk in memory, or a descriptor.
MAX_WRITING = 1024
_SMALLEST_BUFFER = 512
# Each short write to a document that others changed is judged anew, up to this many bytes in all.
MOST_COMPARED = 16 * merge.MAX_SIZE


def writes(flags: int) -> bool:
    return flags & os.O_ACCMODE != os.O_RDONLY or bool(flags & os.O_TRUNC)


def _is_full_buffer(offset: int, data: bytes) -> bool:
    """Whether a write looks like a program's full buffer, which may end in the middle of a word."""
    return len(data) >= _SMALLEST_BUFFER and 0 in (len(data) % 512, (offset + len(data)) % 4096)


class Files:
    """Gathers a program's writes in a draft, and offers that to the workspace when it is closed."""

    def __init__(self, workspace: Workspace, table: Table) -> None:
        self._workspace = workspace
        self._table = table
        self.backlog = Backlog(workspace)
        self.late = LateAttributes(
            workspace, lambda file, why: self.backlog.lose(self.ref(file), why)
        )

    async def open(self, file: File, flags: int, *, may_redirect: bool = False) -> Handle:
        """Opens a file. With `may_redirect`, raises `Superseded` where the newest version matters
        and the caller's File is not it. A plain read is served whichever version it found."""
        workspace = self._workspace
        reads = flags & os.O_ACCMODE != os.O_WRONLY and not flags & os.O_TRUNC
        catches_up = reads and workspace.awaits_read(file.node.id)
        if not file.is_kept_local:
            if writes(flags) and not file.is_superseded:
                await self._ask(file)
            elif catches_up and may_redirect:
                await workspace.refresh([file.node.id], [self._table.place_of(file)])
            matters = writes(flags) or catches_up or file.is_superseded
            if may_redirect and matters and not self._table.is_current(file):
                raise Superseded
        if file.failure:
            raise file.failure
        if reads and file.node.version and not file.is_dirty and not file.is_superseded:
            workspace.saw(file.node)
        return self.attach(file, flags)

    def attach(self, file: File, flags: int) -> Handle:
        handle = Handle(file, writes(flags), bool(flags & os.O_APPEND))
        if handle.writable:
            draft = self._draft(file)
            if flags & os.O_TRUNC:
                draft.truncate(0)
                file.mtime = time.time_ns()
                handle.emptied = True
        file.handles += (handle,)
        return handle

    def start_empty(self, file: File, flags: int) -> Handle:
        """Opens the first handle of a file that is being created."""
        handle = self.attach(file, flags | os.O_TRUNC)
        pending = self._draft(file).pending
        if pending and handle.append and not file.node.version and not flags & os.O_EXCL:
            pending.appends = True  # two appenders may create the same name
        return handle

    async def write(self, handle: Handle, offset: int, data: bytes) -> None:
        file = handle.file
        if file.refused:
            file.refused.add(offset, data)
        if file.unstored and file.failure:
            file.unstored.ending = Ending.SYNCED  # what failed was not all that it had to write
            self.backlog.lose(self.ref(file), file.failure)
        rules = self._workspace.rules
        is_checked = rules is None or await self._screen_append(handle, offset, data)
        with self._failing(file):
            self._workspace.check_writable()
            check_size(offset + len(data), self._workspace.max_size)
            draft = self._draft(file)
            await draft.write(offset, data, append=handle.append)
            file.mtime = time.time_ns()
            first, handle.wrote = not handle.wrote, True
            try:
                if not is_checked:
                    await self._screen_write(file, draft, offset, data)
                await self._refuse_early(handle, Piece(offset, data, first))
            except Refused as refusal:
                at_end = offset + len(data) == draft.size
                last_write = (offset, data) if at_end else None
                file.refused = RefusedBytes(refusal.conflict or 0, last_write)
                if rules:
                    file.refused.tail = await draft.read(max(draft.size - CONTEXT, 0), CONTEXT)
                raise

    async def truncate(self, file: File, size: int, handle: Handle | None) -> None:
        if handle is None:
            others_write = file.is_dirty
            handle = await self.open(file, os.O_WRONLY)
            try:
                await self.truncate(file, size, handle)
                if not others_write:
                    await self.flush(handle)
            finally:
                self.detach(handle)
            return
        with self._failing(file):
            check_size(size, self._workspace.max_size)
            draft = self._draft(file)
            if size == draft.size and not draft.pending:
                return
            draft.truncate(size)
            file.mtime = time.time_ns()
            handle.wrote = True
            try:
                await self._refuse_early(handle, Piece(size, b"", True))
            except Refused as refusal:
                file.refused = RefusedBytes(refusal.conflict or 0, (size, b""))
                raise

    async def set_attributes(self, item: FileOrFolder, mode: int | None, mtime: int | None) -> None:
        """Stores the mode or time, and makes no version."""
        mode = None if mode is None else mode & MODE_BITS
        given = {k: v for k, v in (("mode", mode), ("mtime", mtime)) if v is not None}
        if isinstance(item, File) and (
            item.is_dirty or item.is_kept_local or item.failure or self.late.defer(item)
        ):
            item.mode, item.mtime = given.get("mode", item.mode), given.get("mtime", item.mtime)
            return
        await self.late.store()  # an older value must not land after this one
        try:
            await self._workspace.set_attributes(item.node.id, mode, mtime)
        except Changed:
            raise Errno(errno.ENOENT) from None
        item.node = item.node._replace(**given)  # type: ignore[arg-type]
        if isinstance(item, Folder) and mtime is not None:
            item.changed = 0

    async def flush(self, handle: Handle) -> None:
        """Commits if this handle has written. Emptying the file does not count, since a shell
        flushes between truncating and writing."""
        await self._flush(handle, Ending.FLUSHED, commit=handle.wrote)

    async def fsync(self, handle: Handle) -> None:
        await self._flush(handle, Ending.SYNCED, commit=True)

    async def release(self, handle: Handle) -> None:
        try:
            if not handle.file.failure:
                await self._flush(handle, Ending.WHOLE, commit=handle.wrote or handle.emptied)
            await self._extend_conflict(handle.file)
        finally:
            self.detach(handle)

    async def abandon(self, file: File, *, was_closed: bool) -> None:
        """Logs the unsaved bytes of a file that is open at the run's end as an `unfinished`
        conflict. A new, empty file that its program has closed is committed instead."""
        workspace, draft = self._workspace, file.draft
        await self._extend_conflict(file)
        if not draft or not draft.pending or file.failure or file.is_kept_local:
            return
        with contextlib.suppress(Refused, Blocked):
            if was_closed and draft.size == 0 and not file.node.version:
                await self.commit(file, None)
                return
            await workspace.flush_journal()  # a commit that got no answer may have moved the basis
            place, node = self._table.place_of(file), file.node.id
            refusal = Refusal("unfinished", workspace.path(place), node, workspace.basis_of(node))
            workspace.retract(node)
            with workspace.denials.noting(place):
                await workspace.log_conflict(refusal._replace(partial=True), draft)

    async def commit(
        self, file: File, handle: Handle | None, ending: Ending = Ending.WHOLE
    ) -> None:
        draft = file.draft
        with self._failing(file, is_known=False):
            if draft is None or draft.pending is None or file.is_kept_local:
                return
            offer = self._offer(file, handle, ending)
            try:
                saved, as_offered = await self._workspace.save(offer)
            except Undecided:
                return  # the last close decides
            except Refused as refusal:
                file.refused = RefusedBytes(refusal.conflict or 0, None)
                raise
            except KbfsError as error:
                file.unstored = offer if is_transient(error) else None
                raise
            file.departed, file.answer = None, file.answer._replace(is_blocked=False)
            if as_offered:
                self.stored(file, saved)
                return
            # It was appended to someone else's version. Its handles go on seeing what they saw and
            # their own lines, so the file stands for an earlier version than the stored one.
            draft.committed()
            if not file.node.version:
                file.node = saved._replace(version=max(saved.version - 1, 1))
            self._table.transition(file, Event.RETIRE)

    def stored(self, file: File, node: Node) -> None:
        """Notes that this version has exactly the file's bytes."""
        if file.draft:
            file.draft.committed()
        file.mode = file.mtime = None
        self._table.transition(file, Event.STORED)
        self._table.show(file, node)
        if self._workspace.notices.unstored:
            self.backlog.saved(self.ref(file))

    def detach(self, handle: Handle) -> None:
        file = handle.file
        file.drop(handle)
        # Its readers can go on from the store, if that has the same bytes.
        is_stored = file.stage is Stage.SHOWN and not file.is_dirty
        if file.stage is not Stage.SWAP and all(is_stored and not h.writable for h in file.handles):
            self.drop_draft(file)

    def drop_draft(self, file: File) -> None:
        """Ends a file's writing. The backlog takes the bytes that the store failed to take."""
        draft, offer, file.draft, file.unstored = file.draft, file.unstored, None, None
        self._table.writing.discard(file)
        if draft and offer and file.failure:
            is_whole = offer.appends or offer.ending is not Ending.SYNCED
            self.backlog.keep(self.ref(file), file.failure, offer, draft, is_whole=is_whole)
        elif draft:
            draft.close()

    def ref(self, file: File) -> str:
        return f"{self._workspace.name}/{self._workspace.path(self._table.place_of(file))}"

    async def _flush(self, handle: Handle, ending: Ending, *, commit: bool) -> None:
        file = handle.file
        if not handle.writable and not commit:
            return
        await self._extend_conflict(file)
        if file.failure:
            raise file.failure
        if commit:
            await self.commit(file, handle, ending)
            if file.is_kept_local or not file.is_dirty:
                handle.wrote = handle.emptied = False

    def _draft(self, file: File) -> Draft:
        if file.draft is None:
            if len(self._table.writing) >= MAX_WRITING:
                raise Errno(errno.ENFILE)
            file.draft = Draft(self._workspace.contents.source(file.node.content))
            self._table.writing.add(file)
        return file.draft

    def _offer(self, file: File, handle: Handle | None, ending: Ending) -> Offer:
        draft = self._draft(file)
        pending = draft.pending
        return Offer(
            file.seen,
            draft,
            file.node.kind,
            file.mode,
            file.mtime,
            extends=draft.committed_size if pending and pending.extends else None,
            appends=bool(pending and pending.extends and pending.appends),
            handle=handle.id if handle else None,
            ending=ending,
            has_read=bool(handle and handle.has_read and pending and not pending.replaces),
        )

    async def _ask(self, file: File) -> None:
        """Asks the store how the file's name stands, and remembers the answer."""
        try:
            is_blocked = (await self._workspace.assess_early(file.seen)).is_blocked
        except Held:
            is_blocked = True
        file.answer = Answer(is_blocked, time.monotonic())

    async def _screen_append(self, handle: Handle, offset: int, data: bytes) -> bool:
        """Checks an append against the deny-list, and returns False if the write is no append. A
        denied append fails alone: what was appended before it is whole, and erases nothing."""
        file, draft = handle.file, handle.file.draft
        if not handle.append or not draft or file.failure or file.is_kept_local:
            return False
        if offset != draft.size or not draft.size or (draft.pending and not draft.pending.appends):
            return False
        with self._workspace.denials.noting(self._table.place_of(file), stays=True):
            rules, may_go_on = self._workspace.rules, _is_full_buffer(offset, data)
            await guard.check_content(rules, InMemory(data), after=draft, may_go_on=may_go_on)
        return True

    async def _screen_write(self, file: File, draft: Draft, offset: int, data: bytes) -> None:
        """Checks a write at the end of the file against the deny-list. A change in the middle may
        be half done, so it is checked only at the commit."""
        if not file.is_kept_local and offset + len(data) == draft.size:
            rules, may_go_on = self._workspace.rules, _is_full_buffer(offset, data)
            with self._workspace.denials.noting(self._table.place_of(file)):
                await guard.check_content(rules, draft, offset, may_go_on=may_go_on)

    async def _refuse_early(self, handle: Handle, piece: Piece) -> None:
        """Fails a write whose file could not be committed, since shells ignore errors from
        close."""
        workspace, file = self._workspace, handle.file
        if file.is_kept_local:
            return
        await workspace.check_room(self._draft(file).new_bytes)
        if piece.is_first and time.monotonic() - file.answer.at > ANSWER_LIFE:
            await self._ask(file)
        situation = workspace.glance(file.seen)
        if file.answer.is_blocked or not (situation.is_clear or situation.stored):
            situation = await workspace.assess_early(file.seen)
            file.answer = file.answer._replace(is_blocked=situation.is_blocked)
        if not workspace.needs_judging(situation):
            return
        offer = self._offer(file, handle, Ending.FLUSHED)
        if offer.appends and not situation.is_blocked:
            return
        if handle.compared <= MOST_COMPARED:
            handle.compared += await early.check(workspace, offer, situation, piece)
        elif not situation.is_clear:
            await workspace.refuse(offer, situation, partial=True)

    @contextlib.contextmanager
    def _failing(self, file: File, *, is_known: bool = True) -> Iterator[None]:
        """Marks the file as failed if the block raises. It then repeats that error and commits
        nothing more, and its name shows what is stored."""
        if file.failure:
            raise file.failure
        try:
            yield
        except Exception as error:
            file.failure = (
                error if isinstance(error, KbfsError) else KbfsError(f"It failed ({error}).")
            )
            is_told = isinstance(error, Refused | Blocked) or file.is_kept_local
            if not is_told and not file.unstored:
                self.backlog.lose(self.ref(file), file.failure, is_known=is_known)
            self._table.transition(file, Event.FAIL)
            raise

    async def _extend_conflict(self, file: File) -> None:
        """Adds to a refused file's conflict what has been written to it since."""
        refused = file.refused
        if refused is None or not refused.unsent:
            return
        more, refused.more, refused.unsent = bytes(refused.more), bytearray(), False
        workspace, after = self._workspace, InMemory(refused.tail)
        try:
            with workspace.denials.noting(self._table.place_of(file)):
                await workspace.extend_conflict(refused.conflict, InMemory(more), after)
            refused.tail = (refused.tail + more)[-CONTEXT:]
        except Blocked:
            refused.last_write = None
            await workspace.extend_conflict(refused.conflict, InMemory(b""), after)
