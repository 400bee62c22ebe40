"""Calls that are given up, and calls that are slow but get on."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

from kbfs.model.errors import Unavailable
from kbfs.store.postgres.pool import Pool
from tests.faults.pooled import url_by
from tests.faults.test_connection import WAITING, holding
from tests.faults.test_defaults import BASE_LOCK
from tests.support import call, wait_for


@pytest.mark.parametrize("way", ["direct", "pooled"])
def test_statements_that_time_out_leave_no_backend_waiting(cluster, store, way):
    store.seed({})
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(url_by(way, cluster, store, pool_size=40))
        pool = stack.enter_context(contextlib.closing(Pool(url, timeout=0.5)))
        stack.enter_context(holding(store, BASE_LOCK))
        threads = stack.enter_context(ThreadPoolExecutor(10))

        def give_up(_):
            for _ in range(3):
                with pytest.raises(Unavailable):
                    call(pool.probe, BASE_LOCK)

        callers, counts = [threads.submit(give_up, n) for n in range(10)], []

        def all_gave_up():
            counts.append(len(store.sql(f"select {WAITING}")))
            return all(each.done() for each in callers)

        wait_for(all_gave_up)
        assert [each.result() for each in callers] and 0 < max(counts) <= 8
        wait_for(lambda: not store.sql(f"select {WAITING}"))


def test_a_call_that_its_caller_cancels_leaves_no_backend_waiting(store):
    store.seed({})

    async def cancel_one():
        with contextlib.closing(Pool(store.url)) as pool:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(pool.rows, BASE_LOCK)
                await trio.to_thread.run_sync(wait_for, lambda: store.sql(f"select {WAITING}"))
                nursery.cancel_scope.cancel()

    with holding(store, BASE_LOCK):
        trio.run(cancel_one)
        wait_for(lambda: not store.sql(f"select {WAITING}"))


def test_a_transaction_on_a_server_that_falls_silent_fails_in_time(proxy):
    async def work(connection):
        async with connection.transaction():
            proxy.silent = True
            await connection.execute("select")

    with contextlib.closing(Pool(proxy.url, 0.5)) as pool, pytest.raises(Unavailable):
        call(pool.call, work)


def test_a_slow_link_is_no_outage_in_either_direction(store, proxy, tmp_path):
    store.seed({})
    data = random.Random(1).randbytes(900_000)
    env = {"KBFS_DATABASE_URL": proxy.url, "KBFS_TIMEOUT": "1", "KBFS_CACHE_SIZE": "0"}
    writer, reader = store.mount(env=env), store.mount("bob", env=env)
    proxy.rate = 300_000
    (writer.kb / "f").write_bytes(data)
    wait_for((reader.kb / "f").exists)
    assert (reader.kb / "f").read_bytes() == data == store.bytes("f")


@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_transfer_has_time_for_as_long_as_its_bytes_move(proxy, direction):
    sql = "select length($1::text)" if direction == "up" else "select repeat('x', $1)"
    value = "x" * 2_000_000 if direction == "up" else 2_000_000
    with contextlib.closing(Pool(proxy.url, 0.5)) as pool:
        call(pool.rows, "select")
        proxy.rate = 2_000_000
        assert call(pool.probe, sql, value)  # a probe gets no patience for its size
        proxy.silent = True
        with pytest.raises(Unavailable):
            call(pool.rows, sql, value)


def test_a_transfer_that_keeps_breaking_is_given_up(proxy):
    breaks = []

    def break_in_the_middle(request):
        passed[0] += len(request)
        if passed[0] > 800_000:
            passed[0] = 0
            breaks.append(proxy.cut_all())
        return request

    with contextlib.closing(Pool(proxy.url, 0.4)) as pool:
        call(pool.rows, "select")
        passed, proxy.rate, proxy.rewrite = [0], 2_000_000, break_in_the_middle
        with pytest.raises(Unavailable):
            call(pool.probe, "select length($1::text)", "x" * 4_000_000)
    assert 0 < len(breaks) < 8
