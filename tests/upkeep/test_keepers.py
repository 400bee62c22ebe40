"""One keeper at a time has a job, whatever becomes of it; and a failure stays in its base."""

import signal

import pytest
import trio

from kbfs.upkeep import keeper
from kbfs.upkeep.keeper import Job, Keeper
from tests.faults.pooled import url_by
from tests.faults.test_connection import holding
from tests.support import call, wait_for


def job_of(work):
    async def due(keeper):
        return [1, 2]

    return Job("trial", "Trying", due, work, pause=60)


@pytest.fixture(autouse=True)
def bases(store):
    store.seed({"f": "1"})
    store.seed({"f": "1"}, "other")


def test_of_several_keepers_one_has_each_turn(store):
    turns = []

    async def work(turn):
        turns.append(turn.base)
        await turn.step(1, 1)

    async def all_at_once():
        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(Keeper(store.database, is_server=True).do, job_of(work))

    call(all_at_once)
    assert sorted(turns) == [1, 2]


def test_a_failure_stops_no_other_base_and_is_named_until_it_is_mended(store, api, caplog):
    broken = {1}

    async def work(turn):
        assert turn.base not in broken

    server = Keeper(store.database, is_server=True)
    assert call(server.do, job_of(work)) == {1: "It raised AssertionError.", 2: None}
    assert call(server.do, job_of(work)) == {}
    assert [(lag.base, lag.cause, lag.is_stuck) for lag in api.lags()] == [("kb", "failed", True)]
    broken.clear()
    assert call(Keeper(store.database).do, job_of(work), 1) == {1: None}
    assert api.lags() == []


def test_a_keeper_that_has_lost_its_claim_stops(store, monkeypatch):
    monkeypatch.setenv("KBFS_LEASE", "1")

    async def work(turn):
        await store.database.pool.rows("update kbfs.upkeep set claim = 'another'")
        await trio.sleep_forever()

    call(Keeper(store.database).do, job_of(work), 1)
    assert store.sql("select claim, done_at from kbfs.upkeep") == [("another", None)]


def test_a_command_gives_up_a_step_that_is_too_long(store, api, monkeypatch):
    monkeypatch.setattr(keeper, "_GRACE", 0)

    async def work(turn):
        await trio.sleep_forever()

    async def command():
        return await Keeper(store.database, deadline=trio.current_time() + 1).do(job_of(work), 1)

    assert "longer than a command may wait" in call(command)[1]
    assert call(command) == {} and "`kbfs upkeep`" in api.lags()[0].sentence


def test_the_owner_s_command_recovers_a_run_whose_lease_is_over(store, api):
    mount = store.mount()
    mount.kill()
    store.sql("update kbfs.runs set lease = '0' where id = $1", mount.run)
    assert {lag.cause for lag in api.lags()} == {"lapsed"}
    store.cli("put", "kb/g", stdin="2")
    assert api.run_info(mount.run).state == "interrupted"


@pytest.mark.long
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "hangs"])
def test_a_replica_takes_over_behind_pgbouncer(cluster, store, api, fate):
    def claim():
        return store.sql("select claim from kbfs.upkeep where job = 'index' and claim is not null")

    store.seed({f"{n}": "text" for n in range(1000)})
    store.sql("delete from kbfs.index_choices")
    with url_by("pooled", cluster, store) as url:
        env = {"KBFS_DATABASE_URL": url, "KBFS_LEASE": "2"}
        with holding(store, "lock table kbfs.index_words"):
            first = store.serve(env=env)
            first_claim = wait_for(claim)
            store.serve(env=env)
            assert claim() == first_claim
            assert api.upkeep(unless_served=True) == api.upkeep() == []
            first.process.send_signal(fate)
            wait_for(lambda: claim() not in ([], first_claim))
        wait_for(lambda: api.unindexed("kb") == 0 and not claim())
        assert api.lags() == []
        store.close()
