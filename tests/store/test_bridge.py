import asyncio
import socket
import time

import pytest
import trio

from kbfs.store.postgres.bridge import Bridge


@pytest.fixture
def bridge():
    bridge = Bridge()
    yield bridge
    bridge.close(asyncio.sleep(0))


async def test_each_waiter_gets_its_own_result_and_a_cancelled_one_ends(bridge):
    ended = []

    async def sleep(seconds):
        try:
            await asyncio.sleep(seconds)
        finally:
            ended.append(seconds)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(bridge.run, sleep(3600))
        async with trio.open_nursery() as short:
            for seconds in (0.2, 0, 0.1):
                short.start_soon(bridge.run, sleep(seconds))
        nursery.cancel_scope.cancel()
    assert sorted(ended) == [0, 0.1, 0.2, 3600]


async def test_time_that_this_process_stands_still_counts_against_no_deadline(bridge):
    answered = asyncio.Event()

    async def query():
        async with asyncio.timeout(1.2):
            return await answered.wait()

    async def stand_still():
        time.sleep(1.5)
        await trio.sleep(0.05)
        answered.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(stand_still)
        assert await bridge.run(query())


async def test_closing_hangs_up_a_connection_that_nobody_closed():
    bridge = Bridge()
    with socket.create_server(("127.0.0.1", 0)) as server:
        connecting = bridge.loop.create_connection(asyncio.Protocol, *server.getsockname())
        transport, _ = await bridge.run(connecting)
        bridge.close(asyncio.sleep(0))
        assert transport.get_extra_info("socket").fileno() == -1
