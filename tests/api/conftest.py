import asyncio
import gc
import os
import threading
from pathlib import Path

import pytest
import trio

import kbfs
from tests.support import wait_for


@pytest.fixture
def api(store):
    store.seed({"a": "one\n", "d/b": "two\n"})
    with kbfs.connect(store.url, author="Ann Lee") as opened:
        yield opened


class Asyncio:
    sleep = staticmethod(asyncio.sleep)

    def run(self, main):
        return asyncio.run(main())

    async def together(self, *works):
        await asyncio.gather(*(work() for work in works))

    async def cancel_when(self, condition, work):
        task = asyncio.create_task(work())
        while not condition():
            assert not task.done(), task.result()
            await asyncio.sleep(0.002)
        while not task.done():  # again and again, as anyio does
            task.cancel()
            await asyncio.sleep(0.002)
        assert task.cancelled()


class Trio:
    sleep = staticmethod(trio.sleep)
    run = staticmethod(trio.run)

    async def together(self, *works):
        async with trio.open_nursery() as nursery:
            for work in works:
                nursery.start_soon(work)

    async def cancel_when(self, condition, work):
        async def watch():
            while not condition():
                await trio.sleep(0.002)
            scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            with trio.CancelScope() as scope:
                await work()
            assert scope.cancelled_caught


@pytest.fixture(params=[Asyncio, Trio])
def loop(request):
    return request.param()


def children():
    found = set()
    for task in Path("/proc/self/task").iterdir():
        try:
            found.update(map(int, (task / "children").read_text().split()))
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


@pytest.fixture
def new_children(store):
    """Gives the processes that this one has started since. None may be left at the end, nor any
    thread or pipe."""

    def pipes():
        links = (os.path.realpath(each) for each in Path("/proc/self/fd").iterdir())
        return {link for link in links if "pipe:" in link}

    gc.collect()
    processes, descriptors = children(), pipes()
    yield lambda: children() - processes
    assert children() <= processes and pipes() <= descriptors
    wait_for(lambda: "kbfs" not in [each.name for each in threading.enumerate()])
