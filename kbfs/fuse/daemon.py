"""Serves one run at one folder, from mount to reconciliation."""

import contextlib
import dataclasses
import json
import logging
import os
import resource
import signal
import socket
import struct
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import pyfuse3
import trio

from kbfs.core.errors import Denied, KbfsError
from kbfs.core.records import Report
from kbfs.fuse import logfile, protocol
from kbfs.fuse.mounts import SOURCE_PREFIX, Mount
from kbfs.fuse.operations import Operations
from kbfs.run.run import Run
from kbfs.store import runs
from kbfs.store.schema import open_store

log = logging.getLogger(__name__)

# How long an unmount waits for writers to close. With the rest, it fits a container's grace period.
_DRAIN = 3.0

OnReady = Callable[[dict[str, Any]], None]


async def serve(options: protocol.MountOptions, on_ready: OnReady) -> Report:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with open_store(options.url, options.timeout) as database:
            await runs.recover(database)
            run = await Run.start(
                database,
                options.agent,
                trust_reads=options.trust_reads,
                label=options.label,
                lease=options.lease,
            )
            return await _Daemon(run, options).serve(signals, on_ready)


class _Daemon:
    def __init__(self, run: Run, options: protocol.MountOptions) -> None:
        self._run = run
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
        if isinstance(self._result, KbfsError):
            raise self._result
        return self._result

    def _attach(self) -> None:
        options = self._options
        operations = Operations(self._run, options.uid, options.gid)
        self._run.on_retire = operations.on_retire
        flags = {"default_permissions", "subtype=kbfs", f"fsname={SOURCE_PREFIX}{self._run.id}"}
        if options.uid != os.geteuid():
            flags.add("allow_other")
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
                await pyfuse3.main(min_tasks=2)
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
        self._ended.set()

    async def _await_signal(self, signals: AsyncIterator[int]) -> None:
        async for number in signals:
            log.info("%s: unmounting", signal.Signals(number).name)
            self._stop.set()

    async def _await_parent(self) -> None:
        await trio.lowlevel.wait_readable(0)
        self._stop.set()

    async def _accept(self, listener: trio.SocketListener, clients: trio.Nursery) -> None:
        while True:
            clients.start_soon(self._answer, await listener.accept())

    async def _answer(self, stream: trio.SocketStream) -> None:
        with contextlib.suppress(trio.BrokenResourceError, OSError, ValueError):
            async with stream:
                peer = stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                request = json.loads(await stream.receive_some(4096))
                try:
                    answer = await self._handle(request, struct.unpack("iII", peer)[1])
                except KbfsError as error:
                    answer = protocol.failure(error)
                await stream.send_all(protocol.encode(answer))

    async def _handle(self, request: object, uid: int) -> dict[str, Any]:
        is_owner = uid in (0, os.geteuid())
        if request == {"do": "unmount"} and is_owner:
            self._stop.set()
            await self._ended.wait()
            if isinstance(self._result, KbfsError):
                raise self._result
            return dataclasses.asdict(self._result)
        if request in ({"do": "status"}, {"do": "news"}) and (is_owner or uid == self._options.uid):
            return (await self._run.status(only_new=request == {"do": "news"})).as_json()
        raise Denied("This mount belongs to another user; run the command as that user.")
