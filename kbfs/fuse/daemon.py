"""Serves one run at one folder, from mount to reconciliation."""

import contextlib
import dataclasses
import json
import logging
import os
import resource
import signal
import socket
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import pyfuse3
import trio

from kbfs.core.errors import KbfsError
from kbfs.core.records import Report
from kbfs.fuse import logfile, loop, protocol
from kbfs.fuse.mounts import SOURCE_PREFIX, Mount
from kbfs.fuse.operations import Operations
from kbfs.fuse.requests import Requests
from kbfs.run.run import Run
from kbfs.store import runs
from kbfs.store.cache import Cache
from kbfs.store.schema import open_store

log = logging.getLogger(__name__)

# How long an unmount waits for writers to close. With the rest, it fits a container's grace period.
_DRAIN = 3.0

OnReady = Callable[[dict[str, Any]], None]


async def serve(options: protocol.MountOptions, on_ready: OnReady) -> Report:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    cache = Cache(Path(options.cache), options.cache_size)
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with open_store(options.url, options.timeout) as database:
            await runs.recover(database)
            run = await Run.start(
                database,
                options.agent,
                trust_reads=options.trust_reads,
                label=options.label,
                lease=options.lease,
                cache=cache,
            )
            return await _Daemon(run, cache, options).serve(signals, on_ready)


class _Daemon:
    def __init__(self, run: Run, cache: Cache, options: protocol.MountOptions) -> None:
        self._run = run
        self._cache = cache
        self._options = options
        self._mount = Mount(Path(options.path), run.id)
        self._stop = trio.Event()
        self._ended = trio.Event()
        self._result: Report | KbfsError = KbfsError("The run did not end; see its log.")

    async def serve(self, signals: AsyncIterator[int], on_ready: OnReady) -> Report:
        run = self._run
        with trio.socket.socket(socket.AF_UNIX) as listener:
            await listener.bind(self._mount.address)
            listener.listen()
            try:
                self._attach()
            except KbfsError:
                await runs.finish(run.database, run.id)
                raise
            path = logfile.start(Path(self._options.logs), run.id)
            log.info("run %s of %r at %r", run.id, self._options.agent, self._options.path)
            ready = {"run": run.id, "pid": os.getpid(), "bases": list(run.bases)}
            os.chdir("/")  # the folder that it was started in must stay free to be unmounted
            on_ready(ready | {"log": path and str(path)})
            async with trio.open_nursery() as clients, trio.open_nursery() as background:
                background.start_soon(self._accept, trio.SocketListener(listener), clients)
                background.start_soon(self._await_signal, signals)
                background.start_soon(run.keep_alive)
                if self._options.tied:
                    background.start_soon(self._await_parent)
                await self._finish(all_closed=await self._serve_kernel())
                background.cancel_scope.cancel()
                clients.cancel_scope.deadline = trio.current_time() + 1
        return await self._end()

    def _attach(self) -> None:
        options = self._options
        operations = Operations(self._run, options.uid, options.gid)
        self._run.on_retire = operations.on_retire
        flags = {"default_permissions", "subtype=kbfs", f"fsname={SOURCE_PREFIX}{self._run.id}"}
        if options.uid != os.geteuid():
            flags.add("allow_other")
        if self._run.read_only:
            flags.add("ro")
        # libfuse gives its reason only on standard error.
        with tempfile.TemporaryFile() as said:
            stderr = os.dup(2)
            os.dup2(said.fileno(), 2)
            try:
                pyfuse3.init(operations, options.path, flags)
            except RuntimeError:
                said.seek(0)
                reason = " ".join(said.read().decode(errors="replace").split())
                raise KbfsError(
                    f"{options.path} cannot be mounted ({reason}); a container needs "
                    "`--cap-add SYS_ADMIN`, and other users need fuse3 and a folder of their own."
                ) from None
            finally:
                os.dup2(stderr, 2)
                os.close(stderr)

    async def _serve_kernel(self) -> bool:
        """Returns whether it was the kernel that ended the mount."""
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._stop_when_asked)
                await loop.serve_requests()
                nursery.cancel_scope.cancel()
        except Exception:
            log.exception("the connection to the kernel failed")
        self._run.on_retire = lambda file: None
        pyfuse3.close(unmount=True)  # a busy mount is detached
        return not self._stop.is_set()

    async def _stop_when_asked(self) -> None:
        await self._stop.wait()
        with trio.move_on_after(_DRAIN):
            while any(base.is_being_written for base in self._run.bases.values()):
                await trio.sleep(0.005)
        pyfuse3.terminate()

    async def _finish(self, *, all_closed: bool) -> None:
        try:
            self._result = await self._run.finish(all_closed=all_closed)
            log.info("the run ended: %s", json.dumps(dataclasses.asdict(self._result)))
        except Exception as error:
            expected = isinstance(error, KbfsError)
            log.error("the run could not be ended: %s", error, exc_info=not expected)
            cause = str(error) if expected else "see its log."
            self._result = KbfsError(
                f"The folder is unmounted, but run {self._run.id} could not be reconciled, so "
                f"`kbfs recover` or the next mount will hold its journal: {cause}"
            )
        self._cache.close()
        self._ended.set()

    async def _await_signal(self, signals: AsyncIterator[int]) -> None:
        async for number in signals:
            log.info("%s: unmounting", signal.Signals(number).name)
            self._stop.set()

    async def _await_parent(self) -> None:
        await trio.lowlevel.wait_readable(0)
        self._stop.set()

    async def _accept(self, listener: trio.SocketListener, clients: trio.Nursery) -> None:
        requests = Requests(self._run, self._options.uid, self._end)
        while True:
            clients.start_soon(requests.answer, await listener.accept())

    async def _end(self) -> Report:
        self._stop.set()
        await self._ended.wait()
        if isinstance(self._result, KbfsError):
            raise self._result
        return self._result
