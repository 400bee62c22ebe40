"""What a failover relies on, each shown on one server. `make cluster` runs real ones."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from kbfs.core.change import Changeset
from kbfs.store import runs
from tests.cluster import Cluster
from tests.support import call, wait_for


@pytest.fixture
def cluster(private_home):
    return Cluster(private_home)


def test_a_promoted_standby_gives_one_more_lease_to_each_run_that_was_live(cluster, store):
    store.seed({})
    store.do(runs.start, "mount", agent="ann", lease=1)
    store.sql("update kbfs.runs set renewed_at = now() - interval '1 hour'")
    ((silent,),) = store.sql("select id from kbfs.runs")
    live, _ = store.do(runs.start, "mount", agent="bob", lease=1)
    # After a crash it replays those commits, as a standby does with its primary's.
    cluster.server.stop("immediate")
    (cluster.server.data / "standby.signal").touch()
    cluster.server.start()
    wait_for(lambda: store.sql("select pg_postmaster_start_time() + '1 s' < now()")[0][0])
    cluster.admin("select pg_promote()")
    assert store.do(runs.recover) == [silent]
    assert wait_for(lambda: store.do(runs.recover)) == [live]


@pytest.mark.parametrize("asks", ["commit", "outcome"])
def test_a_commit_that_no_standby_has_is_not_acknowledged_when_asked_again(cluster, store, asks):
    def require_standby(name):
        cluster.admin(f"alter system set synchronous_standby_names = '{name}'")
        cluster.admin("select pg_reload_conf()")

    def waiting():
        return cluster.admin("select pid from pg_stat_activity where wait_event = 'SyncRep'")

    def is_required():
        probe = pool.submit(cluster.admin, "comment on database blank is 'a write'")
        wait_for(lambda: probe.done() or waiting())
        return not probe.done() and probe

    store.seed({})
    run, (writer,) = store.do(runs.start, "mount", agent="ann")
    again = {
        "commit": """select kbfs_api.commit($1, $2, '{"sequence": 1, "after": 0}', '')""",
        "outcome": "select kbfs_api.outcome($1, $2, 1)",
    }
    with ThreadPoolExecutor() as pool:
        require_standby("absent")
        try:
            # The setting takes a moment to reach the process that enforces it.
            probe = wait_for(is_required)
            cluster.admin(f"select pg_cancel_backend({waiting()[0][0]})")
            probe.result()
            first = pool.submit(call, writer.commit, Changeset())
            # Ending the wait leaves the commit visible, though only this server has it.
            cluster.admin(f"select pg_cancel_backend({wait_for(waiting)[0][0]})")
            wait_for(first.done)
            assert store.sql("select sequence from kbfs.run_bases") == [(1,)]
            second = pool.submit(store.sql, again[asks], run, writer.base.id)
            wait_for(lambda: second.done() or waiting())
            assert not second.done()
        finally:
            require_standby("")
        assert "revision" in second.result()[0][0]
