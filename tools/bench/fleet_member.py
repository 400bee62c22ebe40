"""One process of the fleet. Its runs lack only the kernel, and each has its own connection.

It takes orders as lines of JSON: first what to start, then how long to idle or to save, and last an
empty one, to end. The first gives, for each base, the agent of each of its runs and any token.
"""

import contextlib
import gc
import itertools
import json
import logging
import os
import random
import sys
import time
from pathlib import Path
from typing import Any

import trio

from kbfs.frontends.posix.base import MountedBase
from kbfs.frontends.posix.items import File
from kbfs.model.errors import KbfsError, Superseded
from kbfs.run import LiveRun
from kbfs.store.opening import open_store
from tools.bench import corpus

DOCUMENT = "notes.md"
RUNS_ON_A_BASE = 10
_LOOKS_EVERY = 0.05


class _Errors(logging.Handler):
    """Counts what the runs log as trouble."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1
        print(record.getMessage(), file=sys.stderr)


class _Run:
    def __init__(self, run: LiveRun, base: str) -> None:
        self.run = run
        self._base = MountedBase(run.bases[base], lambda file: None)

    async def _file(self) -> File:
        file = await self._base.lookup(self._base.root, DOCUMENT)
        assert isinstance(file, File)
        return file

    async def read(self) -> bytes:
        file = await self._file()
        return await self._base.read(file, 0, file.size)

    async def save(self, text: bytes) -> None:
        handle = await self._base.open(await self._file(), os.O_WRONLY | os.O_TRUNC)
        try:
            await self._base.write(handle, 0, text)
            await self._base.flush(handle)
        finally:
            await self._base.release(handle)


async def _keep_saving(
    saver: _Run, watcher: _Run | None, body: bytes, until: float, answer: dict[str, Any]
) -> None:
    """A watcher has just looked when each save is made, which is the worst case."""
    await trio.sleep(random.random())
    while (start := time.monotonic()) < until:
        text = b"%019d\n" % time.time_ns() + body
        try:
            if watcher:
                await watcher.read()
            began = time.monotonic()
            await saver.save(text)
            saved = time.monotonic()
            if watcher:
                while await watcher.read() != text:
                    await trio.sleep(_LOOKS_EVERY)
                answer["delays"].append(time.monotonic() - saved)
            answer["saves"].append(saved - began)
        except (KbfsError, Superseded) as error:
            logging.error("a save or a read failed: %r", error)
        await trio.sleep(max(0, start + 1 - time.monotonic()))


async def _order() -> Any:
    return json.loads(await trio.to_thread.run_sync(sys.stdin.readline))


async def _hold(errors: _Errors) -> None:
    order = await _order()
    body = corpus.text(0)[20:]  # the first text is slow to make
    runs: dict[str, list[_Run]] = {base: [] for base in order["bases"]}
    ca_file = order["ca_file"] and Path(order["ca_file"])
    async with contextlib.AsyncExitStack() as stores, trio.open_nursery() as alive:
        for number, base in itertools.product(range(RUNS_ON_A_BASE), runs):
            agent, token = order["bases"][base][number]
            opening = open_store(order["url"], token=token, ca_file=ca_file)
            run = await LiveRun.start(await stores.enter_async_context(opening), agent)
            alive.start_soon(run.keep_alive)
            runs[base].append(_Run(run, base))
            await runs[base][-1].read()
        gc.freeze()  # a daemon has one run to collect after, not thousands
        everyone = [each.run for on_base in runs.values() for each in on_base]
        print(json.dumps([run.id for run in everyone]), flush=True)
        while phase := await _order():
            answer: dict[str, list[float]] = {"delays": [], "saves": []}
            until = time.monotonic() + phase["seconds"]
            async with trio.open_nursery() as busy:
                for base in order["busy"] if phase["saving"] else ():
                    watcher = runs[base][1] if phase["watching"] else None
                    busy.start_soon(_keep_saving, runs[base][0], watcher, body, until, answer)
            print(json.dumps(answer), flush=True)
        for run in everyone:
            errors.count += (await run.finish()).exit_code != 0
        alive.cancel_scope.cancel()


def main() -> None:
    errors = _Errors(logging.WARNING)
    logging.getLogger().addHandler(errors)
    trio.run(_hold, errors)
    print(errors.count, flush=True)


if __name__ == "__main__":
    main()
