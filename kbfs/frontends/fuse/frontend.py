"""A run as a FUSE mount."""

import contextlib
import logging
import os
import tempfile
import time
from collections.abc import AsyncIterator

import pyfuse3
import trio

from kbfs.frontends.fuse import loop
from kbfs.frontends.fuse.attributes import CACHE_TIMEOUT
from kbfs.frontends.fuse.mounts import SOURCE_PREFIX
from kbfs.frontends.fuse.scratch import WithScratch
from kbfs.frontends.posix import local_disk
from kbfs.model.errors import KbfsError, Remedy
from kbfs.model.reports import Checkpoint, Report
from kbfs.run import DRAIN, Frontend, LiveRun, RunStatus

log = logging.getLogger(__name__)

_EXPIRED_AFTER = (
    CACHE_TIMEOUT + 0.03
)  # the kernel counts from when it gets the answer, in ticks of 10 ms


class MountFrontend(Frontend):
    """Mounts a run, serves the kernel, and unmounts."""

    def __init__(self, run: LiveRun, path: str, uid: int, gid: int) -> None:
        super().__init__(run)
        self._path = path
        self._uid = uid
        self._operations = WithScratch(run, uid, gid)
        self._bases = self._operations.bases
        self._kernel_ended_it = False

    async def attach(self) -> None:
        flags = {"default_permissions", "subtype=kbfs", f"fsname={SOURCE_PREFIX}{self.run.id}"}
        if self._uid != os.geteuid():
            flags.add("allow_other")
        if self.run.read_only:
            flags.add("ro")
        # libfuse gives its reason only on standard error.
        with tempfile.TemporaryFile() as said:
            stderr = os.dup(2)
            os.dup2(said.fileno(), 2)
            try:
                pyfuse3.init(self._operations, self._path, flags)
            except RuntimeError:
                said.seek(0)
                reason = " ".join(said.read().decode(errors="replace").split())
                raise KbfsError(
                    f"{self._path} cannot be mounted ({reason}); a container needs `--cap-add "
                    f"SYS_ADMIN`, and other users need fuse3 and a folder of their own."
                ).advising(Remedy.USE_A_COPY) from None
            finally:
                os.dup2(stderr, 2)
                os.close(stderr)

    async def serve(self, stop: trio.Event) -> None:
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._stop_when_asked, stop)
                nursery.start_soon(trio.to_thread.run_sync, local_disk.sweep)
                for base in self._bases.values():
                    nursery.start_soon(base.keep_storing)
                await loop.serve_requests()
                nursery.cancel_scope.cancel()
        except Exception:
            log.exception("the connection to the kernel failed")
        self._operations.is_mounted = False
        pyfuse3.close(unmount=True)  # a busy mount is detached
        self._kernel_ended_it = not stop.is_set()

    async def finish(self) -> Report:
        try:
            for base in self._bases.values():
                await base.close(all_closed=self._kernel_ended_it)
            report = await self.run.finish()
        finally:
            await trio.to_thread.run_sync(self._operations.scratch.disk.close)
        report.discarded = [ref for base in self._bases.values() for ref in base.swap_files()]
        return report

    async def checkpoint(self) -> Checkpoint:
        await self.catch_up()
        return await self.run.checkpoint(lambda base: self._bases[base.name].checkpoint())

    async def catch_up(self) -> None:
        for base in self._bases.values():
            await base.await_releases()

    async def status(self, *, only_new: bool) -> RunStatus:
        await self.catch_up()
        return await self.run.status(only_new=only_new)

    async def empty(self, base: str) -> int:
        return await self._bases[base].empty()

    @contextlib.asynccontextmanager
    async def changing(self, base: str) -> AsyncIterator[None]:
        try:
            async with self._bases[base].changing_by_path():
                if not self._operations.is_mounted:  # the journal may be reconciled already
                    raise KbfsError(f"The run at {self._path} has ended.")
                yield
        finally:
            # The kernel may still trust a name that has just changed, and cannot safely be told to
            # drop it. Usually the name has expired already, while the command was starting.
            until = self._bases[base].table.outdated_at + _EXPIRED_AFTER
            await trio.sleep(max(until - time.monotonic(), 0))

    async def _stop_when_asked(self, stop: trio.Event) -> None:
        await stop.wait()
        with trio.move_on_after(DRAIN):
            while any(base.is_being_written for base in self._bases.values()):
                await trio.sleep(0.005)
        pyfuse3.terminate()
