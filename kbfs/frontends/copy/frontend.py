"""A run as a copied folder.

Each base has a `CopiedBase`, and they share the disk, the ledger and the watcher. Ten times a
second, the loop in `serve` restores `.kbfs/`, saves what the watcher has heard of, and in a live
copy brings in others' changes. A request from a command first saves what is pending.
"""

import contextlib
import logging
import os
import signal
import sqlite3
import stat
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import trio

from kbfs.frontends.copy import disk as disks, marker
from kbfs.frontends.copy.base import CopiedBase
from kbfs.frontends.copy.census import Census
from kbfs.frontends.copy.control import CopyControl
from kbfs.frontends.copy.disk import Disk
from kbfs.frontends.copy.ledger import Copied, Ledger
from kbfs.frontends.copy.leftovers import Leftovers
from kbfs.frontends.copy.watcher import Watcher
from kbfs.model.errors import KbfsError
from kbfs.model.names import CONTROL_FOLDER
from kbfs.model.phrases import count
from kbfs.model.reports import Checkpoint, Report
from kbfs.run import DRAIN, Frontend, LiveRun, RunStatus

log = logging.getLogger(__name__)

_TICK = 0.1
_BETWEEN_POLLS = 0.5
_PAUSE_FOR_A_LISTING = 4  # times as long as it took, so that a large copy takes a fifth of a core
_AFTER_FAILURE = 0.5
_IN_NO_BASE = "{} was not stored: it is in no base."


class CopyFrontend(Frontend):
    """Fills a plain folder from the store, watches it, and saves what the agent does there."""

    def __init__(
        self, run: LiveRun, path: str, uid: int, gid: int, census: Census, live: bool
    ) -> None:
        super().__init__(run)
        self._path = Path(path)
        self._owner = uid, gid
        self._census = census
        self._is_live = live
        self._bases: dict[str, CopiedBase] = {}
        self._lock = trio.Lock()  # taken before any base's
        self._has_ended = False
        self._next_poll = 0.0
        self._told_loose: set[str] = set()

    async def attach(self) -> None:
        os.umask(0)  # every mode is given in full
        signal.signal(signal.SIGIO, signal.SIG_IGN)  # sent if a writer meets a lease
        self._disk = Disk(self._path, marker.claim(self._path), self.run.id, *self._owner)
        try:
            tempfile.gettempdir()
        except FileNotFoundError:  # as on a read-only root filesystem
            tempfile.tempdir = f"/proc/self/fd/{self._disk.root}/."
        self._control = CopyControl(self._disk, self.run, live=self._is_live)
        self._watcher = Watcher()
        with (
            self._local_errors(),
            contextlib.closing(self._census),
            contextlib.ExitStack() as on_failure,
        ):
            self._control.start()
            on_failure.callback(self._control.end)
            self._ledger = Ledger(self._path / CONTROL_FOLDER / "ledger")
            on_failure.callback(self._ledger.close)
            try:
                await self._refresh()
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT:
                    raise
                self._ledger.discard()
                self._ledger = Ledger(self._path / CONTROL_FOLDER / "ledger")
                await self._refresh()
            await self._control.show(await self.run.status())
            on_failure.pop_all()

    async def _refresh(self) -> None:
        disk, ledger = self._disk, self._ledger
        disk.clear_work()
        copies = ledger.bases()
        for copied in list(copies.values()):
            base = self.run.bases.get(copied.name)
            if base is None or base.base.root.id != copied.root:
                await self._remove(copies.pop(copied.name))
        for name in self._loose():
            disk.keep([name])
        for name, base in self.run.bases.items():
            copied = copies.get(name) or ledger.add_base(name, base.base.root.id)
            self._bases[name] = CopiedBase(base, copied, disk, ledger, self._watcher)
            await self._bases[name].refresh(self._census)
            ledger.commit()
        with disk.work() as work:
            os.utime(work)
            await disk.wait_for_clock(os.fstat(work).st_ctime_ns)
        self._watcher.take()  # discards the events of the refresh's own writes

    async def _remove(self, copied: Copied) -> None:
        """Removes the folder of a base that an earlier run had, and that this agent may not see."""
        found = disks.look(self._disk.root, copied.name)
        if found and stat.S_ISDIR(found.st_mode):
            leftovers = Leftovers(self._disk, self._ledger, self._ledger.get(copied.top))
            await leftovers.find(self._census, None)
            leftovers.set_aside()
            self._disk.remove([copied.name])
        self._ledger.drop_base(copied)

    async def serve(self, stop: trio.Event) -> None:
        trouble = False
        while not stop.is_set() and os.fstat(self._disk.root).st_nlink:
            with trio.move_on_after(_AFTER_FAILURE if trouble else _TICK):
                await stop.wait()
            try:
                async with self._lock:
                    self._control.repair()
                    if await self._empty_if_asked() or self._is_due():
                        await self._sync()
                    await self._poll()
                    for base in self._bases.values() if self._is_live else ():
                        await base.follow()
            except Exception as error:
                if not trouble:
                    expected = isinstance(error, KbfsError | OSError)
                    log.warning("the copy cannot be saved now: %s", error, exc_info=not expected)
                trouble = True
            else:
                trouble = False

    async def _poll(self) -> None:
        """Lists everything from time to time, in place of a watcher that the system has refused."""
        if not (why := self._watcher.trouble) or trio.current_time() < self._next_poll:
            return
        for base in self.run.bases.values():
            base.notices.say(
                "watcher",
                f"Not every folder can be watched ({why}), so saves are found by listing, and may "
                "be stored later. Raising fs.inotify.max_user_watches or max_user_instances helps.",
            )
        started = trio.current_time()
        await self._sync(everything=True)
        pause = (trio.current_time() - started) * _PAUSE_FOR_A_LISTING
        self._next_poll = trio.current_time() + max(pause, _BETWEEN_POLLS)

    def _is_due(self) -> bool:
        if [base for base in self._bases.values() if base.adopt_new_folder()]:
            self._watcher.requeue(set(), everything=True)
        return self._watcher.is_due()

    async def catch_up(self) -> None:
        async with self._lock:
            await self._catch_up()
            # Moves were journaled from the ledger alone, so the workspace may lack their nodes.
            for each in self.run.bases.values():
                moved = [e.node for e in each.journal if e.origin and e.target]
                if unknown := [node for node in moved if not each.stored(node)]:
                    await each.refresh(unknown, [])

    async def status(self, *, only_new: bool) -> RunStatus:
        async with self._lock:
            await self._catch_up()
            status = await self.run.status(only_new=only_new)
            for base in () if self._has_ended else self._bases.values():
                await base.tell({conflict.id for conflict in status.conflicts})
            return status

    @contextlib.asynccontextmanager
    async def changing(self, base: str) -> AsyncIterator[None]:
        async with self._lock, self.run.bases[base].lock:
            if self._has_ended:
                raise KbfsError(f"The run at {self._path} has ended.")
            with self._local_errors():
                yield

    async def empty(self, base: str) -> int:
        async with self._lock:
            await self._catch_up()
            with self._local_errors():
                return await self._bases[base].empty()

    async def checkpoint(self) -> Checkpoint:
        async with self._lock:
            if self._has_ended:
                return Checkpoint(self.run.id)
            await self._catch_up()
            with self._local_errors():
                hints = self._watcher.take()
                self._watcher.requeue(hints.names, everything=hints.everything)
                is_whole = {name: await base.list_all(hints) for name, base in self._bases.items()}
                self._keep_what_was_moved_out(self._loose())
                done = await self.run.checkpoint(
                    lambda base: self._bases[base.name].checkpoint(may_delete=is_whole[base.name])
                )
                await self._control.show(await self.run.status())
                return done

    async def finish(self) -> Report:
        async with self._lock:
            self._has_ended = True
            with self._local_errors(), contextlib.ExitStack() as stack:
                stack.callback(os.close, self._disk.root)  # the next run need not await the exit
                stack.callback(self._control.end)
                stack.callback(self._ledger.close)
                with contextlib.suppress(OSError):  # the listing says what is wrong
                    self._control.repair()
                    await self._empty_if_asked()
                await self._list_last()
                loose = self._loose()
                self._keep_what_was_moved_out(loose)
                report = await self.run.finish()
                with contextlib.suppress(sqlite3.Error):  # the next run then compares more
                    self._ledger.commit()
                return self._complete(report, loose)

    async def _list_last(self) -> None:
        deadline = trio.current_time() + DRAIN
        await self._sync(everything=not self._watcher.is_complete, shows=False)
        while trio.current_time() < deadline and (
            busy := {name for base in self._bases.values() for name in base.busy}
        ):
            await trio.sleep(_TICK)
            self._watcher.requeue(busy)
            await self._sync(shows=False)
        hints = self._watcher.take()
        for base in self._bases.values():
            await base.finish(hints)

    def _loose(self) -> list[str]:
        """Returns the names at the copy's root that belong to no base."""
        with contextlib.suppress(OSError):
            known = {CONTROL_FOLDER, "lost+found", *self.run.bases}
            return sorted(set(os.listdir(self._disk.root)) - known)
        return []

    def _keep_what_was_moved_out(self, loose: list[str]) -> None:
        bases = self._bases.values()
        if any(base.workspace.journal for base in bases):
            unstored = [
                p for b in bases for p in (*b.workspace.notices.unstored, *b.swap_files, *b.blocked)
            ]
            paths = (path.split("/") for path in (*loose, *unstored) if path not in self._bases)
            files = [found for names in paths for found in self._disk.files_at(names)]
            for base in bases:
                base.keep_what_was_moved(files)

    def _complete(self, report: Report, loose: list[str]) -> Report:
        for base in self._bases.values():
            report.discarded += base.swap_files
        report.failed += loose
        report.notices += map(_IN_NO_BASE.format, loose)
        if kept := self._disk.kept:
            folder = self._path / CONTROL_FOLDER / disks.KEPT / self.run.id
            report.notices.append(
                f"{count(len(kept), 'file')} that the store could not take, such as "
                f"{kept[0].split('/', 3)[3]}, went to {folder}."
            )
        return report

    async def _catch_up(self) -> None:
        if not self._has_ended:
            with self._local_errors():
                self._control.repair()
                await self._empty_if_asked()
                await self._sync(everything=not self._watcher.is_complete)

    async def _sync(self, *, everything: bool = False, shows: bool = True) -> None:
        self._is_due()
        hints = self._watcher.take()
        hints.everything |= everything
        try:
            for base in self._bases.values():
                await base.sync(hints)
        except BaseException:
            self._watcher.requeue(hints.names, everything=hints.everything)
            raise
        # The last report names these itself.
        has_news = self._note_loose(set() if self._has_ended else set(self._loose()))
        if shows and (hints.names or hints.everything or has_news):
            await self._control.show(await self.run.status())

    def _note_loose(self, loose: set[str]) -> bool:
        """Puts in the status what lies beside the bases, and says whether that has changed."""
        was, self._told_loose = self._told_loose, loose
        notices = next(iter(self.run.bases.values())).notices
        for name in was - loose:
            del notices.sentences[f"/{name}"]
        for name in sorted(loose - was):
            notices.say(f"/{name}", _IN_NO_BASE.format(name))
        return loose != was

    async def _empty_if_asked(self) -> bool:
        name = self._control.asked_to_empty()
        if not name:
            return False
        try:
            if name not in self._bases:
                raise KbfsError("there is no such base")
            await self._bases[name].empty()
        except KbfsError as error:
            notices = next(iter(self.run.bases.values())).notices
            notices.say(f"empty {name}", f'"{name}" was not emptied: {str(error).rstrip(".")}.')
            await self._control.show(await self.run.status())
        return True

    @contextlib.contextmanager
    def _local_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise marker.unusable(self._path, error) from None
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                raise marker.held(self._path) from None
            raise marker.unusable(self._path, OSError(str(error))) from None
