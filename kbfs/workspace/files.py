"""Opening, writing and closing files. Call the methods that write with the base's lock held."""

import contextlib
import errno
import os
import time
from collections.abc import Iterator

from kbfs.core.change import Amendment, Changeset, Refusal
from kbfs.core.errors import Blocked, Changed, Errno, Held, KbfsError, Refused, Superseded, TooLarge
from kbfs.core.nodes import MODE_BITS
from kbfs.core.rules import CONTEXT
from kbfs.core.steps import Update
from kbfs.core.writing import may_be_cut_short
from kbfs.store import guard
from kbfs.store.contents import upload
from kbfs.store.source import InMemory
from kbfs.store.writer import Writer
from kbfs.workspace.assess import assess, glance
from kbfs.workspace.committer import Committer
from kbfs.workspace.draft import Draft
from kbfs.workspace.items import File, FileOrFolder, Folder, Handle, RefusedBytes
from kbfs.workspace.saver import Offer, Saver
from kbfs.workspace.view import View

# A first write that comes later than this after its open asks the store again.
_ANSWER_LIFE = 0.02
# Each holds up to a chunk in memory, or a descriptor.
MAX_WRITING = 1024
_NO_STORED_VERSION = -1
_SMALLEST_BUFFER = 512


def writes(flags: int) -> bool:
    return flags & os.O_ACCMODE != os.O_RDONLY or bool(flags & os.O_TRUNC)


def _is_full_buffer(offset: int, data: bytes) -> bool:
    """Which may end in the middle of a word."""
    return len(data) >= _SMALLEST_BUFFER and 0 in (len(data) % 512, (offset + len(data)) % 4096)


class Files:
    def __init__(self, writer: Writer, view: View, committer: Committer, saver: Saver) -> None:
        self._writer = writer
        self._view = view
        self._committer = committer
        self._saver = saver
        self.max_size = writer.base.max_size

    async def open(self, file: File, flags: int, *, may_redirect: bool = False) -> Handle:
        """With `may_redirect`, raises `Superseded` where the newest version matters and the
        caller's File is not it. A plain read is served whichever version it found."""
        view = self._view
        reads = flags & os.O_ACCMODE != os.O_WRONLY and not flags & os.O_TRUNC
        catches_up = reads and view.basis.awaits_read(file.node.id)
        if not file.is_kept_local:
            if writes(flags) and not file.retired:
                await self._ask(file)
            elif catches_up and may_redirect:
                await view.mirror.survey([file.node.id], [view.place_of(file)])
            matters = writes(flags) or catches_up or file.retired
            if may_redirect and matters and not view.is_current(file):
                raise Superseded
        if file.failure:
            raise file.failure
        if reads and file.node.version and not file.is_dirty and not file.retired:
            view.basis.shown(file.node)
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
        """The first handle of a name that is being created."""
        handle = self.attach(file, flags | os.O_TRUNC)
        pending = self._draft(file).pending
        if pending and handle.append and not file.node.version and not flags & os.O_EXCL:
            pending.appends = True  # two appenders may create the same name
        return handle

    async def read(self, file: File, offset: int, length: int) -> bytes:
        if file.draft:
            return await file.draft.read(offset, length)
        return await self._saver.contents.read(file.node.content, offset, length)

    async def write(self, handle: Handle, offset: int, data: bytes) -> None:
        file = handle.file
        if file.refused:
            file.refused.offer(offset, data)
        is_checked = self._writer.rules is None or await self._block_append(handle, offset, data)
        with self.failing(file):
            self._check_size(offset + len(data))
            draft = self._draft(file)
            await draft.write(offset, data, append=handle.append)
            file.mtime = time.time_ns()
            first, handle.wrote = not handle.wrote, True
            try:
                if not is_checked:
                    await self._block_early(file, draft, offset, data)
                await self._refuse_early(file, offset, data, first=first)
            except Refused as refusal:
                at_end = offset + len(data) == draft.size
                last_offer = (offset, data) if at_end else None
                file.refused = RefusedBytes(
                    refusal.conflict or 0, draft.size, last_offer, not first
                )
                if self._writer.rules:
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
        with self.failing(file):
            self._check_size(size)
            draft = self._draft(file)
            if size == draft.size and not draft.pending:
                return
            draft.truncate(size)
            file.mtime = time.time_ns()
            handle.wrote = True
            try:
                await self._refuse_early(file, size, None, first=True)
            except Refused as refusal:
                file.refused = RefusedBytes(refusal.conflict or 0, size, (size, b""))
                raise

    async def set_attributes(self, item: FileOrFolder, mode: int | None, mtime: int | None) -> None:
        """Stores the mode or time, and makes no version."""
        view = self._view
        mode = None if mode is None else mode & MODE_BITS
        given = {k: v for k, v in (("mode", mode), ("mtime", mtime)) if v is not None}
        entry = view.journal.get(item.node.id)
        if isinstance(item, File) and (item.is_dirty or item.is_kept_local or item.failure):
            item.mode, item.mtime = given.get("mode", item.mode), given.get("mtime", item.mtime)
            return
        if entry and entry.origin is None:
            view.journal.put(entry._replace(**given))  # type: ignore[arg-type]
        else:
            step = Update(item.node.id, mode=mode, mtime=mtime)
            try:
                await self._committer.commit(Changeset([step]))
            except Changed:
                raise Errno(errno.ENOENT) from None
        item.node = item.node._replace(**given)  # type: ignore[arg-type]
        if isinstance(item, Folder) and mtime is not None:
            item.changed = 0

    async def flush(self, handle: Handle) -> None:
        """A shell flushes right after it truncates, and before it writes."""
        await self._settle(handle, commit=handle.wrote)

    async def fsync(self, handle: Handle) -> None:
        await self._settle(handle, commit=True)

    async def release(self, handle: Handle) -> None:
        try:
            if not handle.file.failure:
                await self._settle(handle, commit=handle.wrote or handle.emptied)
            await self._send_offers(handle.file)
        finally:
            self.detach(handle)

    async def abandon(self, file: File, *, was_closed: bool) -> None:
        """The run ends with this file open. `was_closed` says that only the kernel's release,
        which an unmount can swallow, may be missing."""
        draft = file.draft
        await self._send_offers(file)
        if draft and draft.pending and not file.failure and not file.is_kept_local:
            if was_closed and draft.size == 0 and not file.node.version:
                with contextlib.suppress(Refused, Blocked):
                    await self.commit(file, None)
            else:
                path, node = self._view.path(self._view.place_of(file)), file.node.id
                refusal = Refusal("unfinished", path, node, self._view.basis.of(node), partial=True)
                self._view.retract(node)
                await self._saver.log_unless_blocked(refusal, draft, self._view.place_of(file))

    async def commit(self, file: File, handle: int | None) -> None:
        draft = file.draft
        with self.failing(file):
            if draft is None or draft.pending is None or file.is_kept_local:
                return
            saved = await self._saver.save(self._offer(file, handle))
            draft.committed()
            file.departed, file.doubtful = None, False
            if saved.as_offered:
                file.mode = file.mtime = None
                file.retired = False
                self._view.rebind(file, saved.node)
            else:
                # Its handles go on seeing the old version and their own lines.
                if not file.node.version:
                    file.node = saved.node._replace(version=_NO_STORED_VERSION)
                self._view.retire(file)

    def detach(self, handle: Handle) -> None:
        file = handle.file
        file.drop(handle)
        if file.handles or file.draft is None or (file.scratch and not file.unlinked):
            return
        self._view.writing.discard(file)
        file.draft.close()
        file.draft = None

    async def _settle(self, handle: Handle, *, commit: bool) -> None:
        file = handle.file
        if not handle.writable and not commit:
            return
        await self._send_offers(file)
        if file.failure:
            raise file.failure
        if commit:
            await self.commit(file, handle.id)
            handle.wrote = handle.emptied = False

    def _draft(self, file: File) -> Draft:
        if file.draft is None:
            if len(self._view.writing) >= MAX_WRITING:
                raise Errno(errno.ENFILE)
            file.draft = Draft(self._saver.contents.source(file.node.content))
            self._view.writing.add(file)
        return file.draft

    def _offer(self, file: File, handle: int | None) -> Offer:
        draft = self._draft(file)
        pending = draft.pending
        return Offer(
            file,
            draft,
            file.node.kind,
            file.mode,
            file.mtime,
            extends=draft.committed_size if pending and pending.extends else None,
            appends=bool(pending and pending.extends and pending.appends),
            handle=handle,
        )

    def _check_size(self, size: int) -> None:
        if size > self.max_size:
            raise TooLarge(f"A document in this base holds at most {self.max_size} bytes.")

    async def _ask(self, file: File) -> None:
        await self._committer.resolve_doubt()
        try:
            file.doubtful = not (await assess(self._view, file, ask=True)).is_clear
        except Held:
            file.doubtful = True
        file.asked_at = time.monotonic()

    async def _block_append(self, handle: Handle, offset: int, data: bytes) -> bool:
        """Says whether this was an append, and is checked. One that is refused fails alone: what
        was appended before it is whole, and erases nothing."""
        file, draft = handle.file, handle.file.draft
        if not handle.append or not draft or file.failure or file.is_kept_local:
            return False
        if offset != draft.size or not draft.size or (draft.pending and not draft.pending.appends):
            return False
        with self._saver.denials.noting(self._view.place_of(file), stays=True):
            may_go_on = _is_full_buffer(offset, data)
            rules = self._writer.rules
            await guard.check_content(rules, InMemory(data), after=draft, may_go_on=may_go_on)
        return True

    async def _block_early(self, file: File, draft: Draft, offset: int, data: bytes) -> None:
        """What is written at the end. A change in the middle may be half done, and waits for the
        commit."""
        if not file.is_kept_local and offset + len(data) == draft.size:
            is_full = _is_full_buffer(offset, data)
            await guard.check_content(self._writer.rules, draft, offset, may_go_on=is_full)

    async def _refuse_early(
        self, file: File, offset: int, data: bytes | None, *, first: bool
    ) -> None:
        """Shells ignore errors from close, so a write that cannot be committed fails itself.
        `data` is None for a truncation to `offset`."""
        if file.is_kept_local:
            return
        if first and time.monotonic() - file.asked_at > _ANSWER_LIFE:
            await self._ask(file)
        if not file.doubtful and glance(self._view, file).is_clear:
            return
        situation = await assess(self._view, file, ask=True)
        offer, stored = self._offer(file, None), situation.stored
        file.doubtful = not situation.is_clear
        if situation.is_clear:
            return
        if offer.appends and not situation.is_blocked:
            return
        if stored and not situation.is_blocked:
            # It may yet turn out to be the same edit.
            if data is None and offset == stored.size:
                return
            if data and data == await self._saver.contents.read(stored.content, offset, len(data)):
                return
        partial = may_be_cut_short(offer.source.size, piecemeal=not first)
        await self._saver.refuse(offer, situation, partial=partial)

    @contextlib.contextmanager
    def failing(self, file: File) -> Iterator[None]:
        """After one failure the file commits nothing more, and its name shows what is stored."""
        if file.failure:
            raise file.failure
        try:
            yield
        except Exception as error:
            file.failure = error if isinstance(error, KbfsError) else KbfsError("A write failed.")
            if isinstance(error, Blocked):
                self._saver.denials.note(self._view.place_of(file), error)
            self._view.retire(file)
            raise

    async def _send_offers(self, file: File) -> None:
        refused = file.refused
        if refused is None or not refused.unsent:
            return
        more, refused.more, refused.unsent = bytes(refused.more), bytearray(), False
        refused.size += len(more)
        change, amendment = Changeset(), Amendment(refused.conflict, partial=True)
        try:
            content = await upload(
                self._writer, InMemory(more), change.blobs, after=InMemory(refused.tail)
            )
        except Blocked as error:
            self._saver.denials.note(self._view.place_of(file), error)
            refused.piecemeal, refused.last_offer = True, None
        else:
            refused.tail = (refused.tail + more)[-CONTEXT:]
            partial = may_be_cut_short(refused.size, piecemeal=refused.piecemeal)
            amendment = amendment._replace(more=content.hash, partial=partial)
        change.amendments = [amendment]
        await self._committer.commit(change)
