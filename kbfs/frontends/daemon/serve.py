"""Serves one run at one folder, from its start to its reconciliation."""

import contextlib
import dataclasses
import importlib
import json
import logging
import os
import resource
import signal
import socket
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import trio

from kbfs import settings
from kbfs.frontends.daemon import logfile, protocol
from kbfs.frontends.daemon.requests import Requests
from kbfs.model.errors import KbfsError
from kbfs.model.reports import Report
from kbfs.run import Frontend, LiveRun
from kbfs.store.cache import Cache
from kbfs.store.opening import open_store

log = logging.getLogger(__name__)

OnReady = Callable[[dict[str, Any]], None]

# A run starts sooner without these, and a short one may never need them.
_PUT_OFF = (
    "kbfs.frontends.daemon.searches",
    "kbfs.extraction.viewing",
    "kbfs.text.gitignore",
    "kbfs.text.scanner",
)
_PUT_OFF_SECONDS = 2


async def serve(
    options: protocol.MountOptions, show: Callable[[LiveRun], Frontend], on_ready: OnReady
) -> Report:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # A copy is its own cache.
    cache = (
        Cache(Path(options.cache), options.cache_size)
        if options.cache and not options.copy
        else Cache()
    )
    token = Path(options.token_file) if options.token_file else options.token
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with open_store(options.url, options.timeout, token, settings.ca_file()) as database:
            run = await LiveRun.start(
                database,
                options.agent,
                mode="copy" if options.copy else "mount",
                trust_reads=options.trust_reads,
                label=options.label,
                lease=options.lease,
                cache=cache,
                recovers=True,
            )
            return await _Daemon(show(run), cache, options).serve(signals, on_ready)


async def _load_the_rest() -> None:
    """If kbfs is upgraded on disk during a run, a later import would mix two releases."""
    await trio.sleep(_PUT_OFF_SECONDS)
    for module in _PUT_OFF:
        with contextlib.suppress(Exception):  # only the request that needs it should fail
            importlib.import_module(module)
        await trio.lowlevel.checkpoint()


class _Daemon:
    def __init__(self, frontend: Frontend, cache: Cache, options: protocol.MountOptions) -> None:
        self._frontend = frontend
        self._run = frontend.run
        self._cache = cache
        self._options = options
        self._stop = trio.Event()
        self._attaching = trio.CancelScope()
        self._ended = trio.Event()
        self._result: Report | KbfsError = KbfsError("The run did not end; see its log.")

    async def serve(self, signals: AsyncIterator[int], on_ready: OnReady) -> Report:
        run = self._run
        path = logfile.start(Path(self._options.logs), run.id)
        log.info("run %s of %r at %r", run.id, self._options.agent, self._options.path)
        with trio.socket.socket(socket.AF_UNIX) as listener:
            await listener.bind(protocol.address(run.id))
            listener.listen()
            async with trio.open_nursery() as clients, trio.open_nursery() as background:
                background.start_soon(self._await_signal, signals)
                background.start_soon(run.keep_alive)
                if self._options.tied:
                    background.start_soon(self._await_parent)
                if await self._attach():
                    os.chdir("/")  # do not keep the starting folder's filesystem busy
                    ready = {"run": run.id, "pid": os.getpid(), "bases": list(run.bases)}
                    on_ready(ready | {"log": path and str(path)})
                    background.start_soon(self._accept, listener, clients)
                    background.start_soon(_load_the_rest)
                    await self._frontend.serve(self._stop)
                    await self._finish()
                self._cache.close()
                self._ended.set()
                background.cancel_scope.cancel()
                clients.cancel_scope.deadline = trio.current_time() + 1
        return await self._end()

    async def _attach(self) -> bool:
        try:
            with self._attaching:
                await self._run.read_scratch_rules()
                await self._frontend.attach()
                return True
            self._result = KbfsError("The run was stopped before its folder was ready.")
        except KbfsError as error:
            self._result = error
        except Exception as error:
            log.exception("the folder could not be made ready")
            # The cause goes in the answer, as there may be nowhere to keep a log.
            self._result = KbfsError(
                f"{self._options.path} could not be made ready ({error}); run `kbfs doctor`."
            )
        with contextlib.suppress(KbfsError):  # or else the next recovery ends it
            await self._run.database.finish_run(self._run.id)
        return False

    async def _finish(self) -> None:
        try:
            await self._run.database.try_again()
            self._result = await self._frontend.finish()
            logged = dataclasses.asdict(self._result)
            if any(base.rules for base in self._run.bases.values()):
                # These may have a name that the rules refused.
                logged |= dict.fromkeys(("discarded", "failed", "notices", "scratch"))
            log.info("the run ended: %s", json.dumps(logged))
        except Exception as error:
            expected = isinstance(error, KbfsError)
            log.error("the run could not be ended: %s", error, exc_info=not expected)
            cause = str(error) if expected else f"{error!r}; see its log."
            state = "keeps what was not stored" if self._options.copy else "is unmounted"
            if lost := [ref for base in self._run.bases.values() for ref in base.notices.unstored]:
                cause += f" Not stored: {', '.join(lost)}."
            self._result = KbfsError(
                f"The folder {state}, but run {self._run.id} could not be reconciled, so "
                f"`kbfs recover` or the next mount will hold its journal: {cause}"
            )

    def _ask_to_stop(self) -> None:
        self._attaching.cancel()
        self._stop.set()

    async def _await_signal(self, signals: AsyncIterator[int]) -> None:
        async for number in signals:
            log.info("%s: unmounting", signal.Signals(number).name)
            self._ask_to_stop()

    async def _await_parent(self) -> None:
        await trio.lowlevel.wait_readable(0)
        self._ask_to_stop()

    async def _accept(self, listener: trio.socket.SocketType, clients: trio.Nursery) -> None:
        """Accepts clients. trio's SocketListener cannot be used, because it first asks whether the
        socket is listening, and gVisor answers no."""
        requests = Requests(self._frontend, self._options.uid, self._end)
        while True:
            connection, _ = await listener.accept()
            clients.start_soon(requests.answer, trio.SocketStream(connection))

    async def _end(self) -> Report:
        self._stop.set()
        await self._ended.wait()
        if isinstance(self._result, KbfsError):
            raise self._result
        return self._result
