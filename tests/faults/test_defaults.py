"""A database whose default isolation level or time limits are not Postgres's own."""

import contextlib
import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from kbfs import AsyncStore
from kbfs.admin import pruning
from kbfs.documents import operations
from kbfs.model.errors import KbfsError, Refused
from kbfs.store.postgres.backend import Postgres
from kbfs.store.reader import Reader
from tests.faults.pooled import url_by
from tests.faults.test_connection import WAITING, holding
from tests.support import call, wait_for

BASE_LOCK = "select from kbfs.bases where name = 'kb' for no key update"
LEVELS = ["repeatable read", "serializable"]


@pytest.fixture(params=["direct", "pooled"])
def with_default(request, cluster, store):
    """Gives a database whose sessions start with a setting. The store's own do not."""
    ((name,),) = store.sql("select current_database()")
    with contextlib.ExitStack() as stack:

        def connect(setting, value):
            cluster.admin(f"alter database {name} set {setting} = '{value}'")
            url = stack.enter_context(url_by(request.param, cluster, store))
            database = stack.enter_context(contextlib.closing(Postgres(url)))
            assert call(database.pool.rows, f"show {setting}")[0][0] == value
            return database

        yield connect
    cluster.admin(f"alter database {name} reset all")


def in_turn(store, lock, *works):
    """Each work takes its snapshot, and then waits for the lock behind the one before it."""
    with ThreadPoolExecutor() as threads, holding(store, lock):
        started = []
        for work in works:
            started.append(threads.submit(call, work))
            wait_for(lambda: len(store.sql(f"select {WAITING}")) == len(started))
    return [each.result() for each in started]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("first", ["the write", "the sweep"])
def test_a_refused_write_keeps_its_bytes_beside_gc(store, with_default, level, first):
    store.seed({"f": "stored"})
    reader = store.do(Reader.open, "kb")
    store.sql("select kbfs.put_chunk($1, 'refused')", reader.base.id)  # as yet, nothing needs it
    database = with_default("default_transaction_isolation", level)

    async def write():
        with pytest.raises(Refused):
            await operations.write(database, "kb/f", b"refused", expect=7)

    async def sweep():
        await pruning.sweep(Reader(database, reader.base))

    in_turn(store, BASE_LOCK, *((write, sweep) if first == "the write" else (sweep, write)))
    (conflict,) = store.conflicts()
    digest = hashlib.sha256(b"refused").digest()
    assert store.sql(
        "select data from kbfs.conflicts join kbfs.blobs on hash = content where hash = $1", digest
    ) == [(b"refused",)], conflict


@pytest.mark.parametrize("level", LEVELS)
def test_gc_sees_a_run_that_started_while_it_waited(store, with_default, level):
    store.seed({"f": "1"})
    store.api(AsyncStore.configure_base, "kb", retention=0)
    database = with_default("default_transaction_isolation", level)
    starts = """select kbfs_api.start_run('0123456789abcdef', 'ann', null,
                                          '{"mode": "mount", "lease": 60, "client": 999}')"""
    with ThreadPoolExecutor() as threads, holding(store, starts, then="commit"):
        store.put("f", "2")
        pruned = threads.submit(call, pruning.gc, database, "kb")
        wait_for(lambda: store.sql(f"select {WAITING}"))
    assert (pruned.result()[0].horizon, store.text("f", version=1)) == (1, "1")
    call(store.database.finish_run, "0123456789abcdef")


@pytest.mark.parametrize("level", LEVELS)
def test_writers_that_meet_all_land(store, with_default, level):
    store.seed({})
    database = with_default("default_transaction_isolation", level)

    def write(n):
        return call(operations.write, database, f"kb/{n}", b"x", force=True)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(write, range(30)))
    assert len(store.ls()) == 30


@pytest.mark.parametrize("setting", ["statement_timeout", "lock_timeout"])
def test_work_that_outlasts_the_databases_time_limit_is_done(store, with_default, setting):
    store.seed({"f": "1"})
    database = with_default(setting, "100ms")
    waited = f"select {WAITING} and now() - query_start > '300ms'"
    with ThreadPoolExecutor() as threads, holding(store, BASE_LOCK):
        written = threads.submit(call, operations.write, database, "kb/f", b"2", force=True)
        wait_for(lambda: store.sql(waited))
    assert (written.result().version, store.text("f")) == (2, "2")
    with ThreadPoolExecutor() as threads, holding(store, BASE_LOCK):
        deleted = threads.submit(call, database.delete_base, call(database.base, "kb").id, "ann")
        wait_for(lambda: store.sql(waited))
    assert (deleted.result(), call(store.database.bases)) == (None, [])
    assert call(database.pool.rows, f"show {setting}")[0][0] == "100ms", (
        "the session was left changed"
    )


def test_a_statement_that_someone_cancels_is_not_repeated(store):
    with pytest.raises(KbfsError, match=r"cancelled the work.*user request"):
        store.sql("select pg_cancel_backend(pg_backend_pid()), pg_sleep(60)")
