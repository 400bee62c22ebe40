"""What a failover relies on, each shown on one server. `make cluster` runs real ones."""

import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import kbfs
from kbfs.model.change import Changeset
from kbfs.model.errors import Unavailable
from kbfs.store import runs
from kbfs.store.postgres.backend import Postgres
from tests.cluster import Cluster
from tests.faults.test_connection import WAITING, holding
from tests.support import TEXT, call, wait_for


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


@contextlib.contextmanager
def no_standby(cluster):
    """Commits wait for a synchronous standby that is not there. Gives threads to wait in."""

    def require(name):
        cluster.admin(f"alter system set synchronous_standby_names = '{name}'")
        cluster.admin("select pg_reload_conf()")

    def is_required():
        write = threads.submit(cluster.admin, "comment on database blank is 'a write'")
        wait_for(lambda: write.done() or waiting(cluster))
        return not write.done()

    with ThreadPoolExecutor() as threads:
        require("absent")
        try:
            wait_for(is_required)  # the setting takes a moment to reach every process
            end_the_wait(cluster)
            yield threads
        finally:
            require("")


def waiting(cluster):
    return cluster.admin("select pid from pg_stat_activity where wait_event = 'SyncRep'")


def end_the_wait(cluster):
    """That leaves the commit visible, though only this server has it."""
    ((pid,),) = wait_for(lambda: waiting(cluster))
    cluster.admin(f"select pg_cancel_backend({pid})")
    wait_for(lambda: not waiting(cluster))


@contextlib.contextmanager
def impatient_writer(store):
    store.seed({})
    with contextlib.closing(Postgres(store.url)) as database:
        _, (writer,) = call(runs.start, database, "mount", agent="ann")
        database.pool.timeout = 1.5
        yield writer


def test_a_commit_that_no_standby_has_is_neither_shown_nor_acknowledged(cluster, store):
    def sequence():
        return store.sql("select sequence from kbfs.run_bases")[0][0]

    repeat = """select kbfs_api.commit($1, $2, '{"sequence": 1, "after": 0}', '')"""
    with impatient_writer(store) as writer, no_standby(cluster) as threads:
        with pytest.raises(Unavailable):
            call(writer.commit, Changeset())
        assert waiting(cluster) and sequence() == 0
        end_the_wait(cluster)
        wait_for(lambda: sequence() == 1)
        for again in (repeat, "select kbfs_api.outcome($1, $2, 1)"):
            answer = threads.submit(store.sql, again, writer.run, writer.base.id)
            end_the_wait(cluster)  # there is one, so the record alone was no answer
            assert "revision" in answer.result()[0][0]


def test_a_commit_that_was_given_up_stops_waiting_for_a_lock(store):
    with impatient_writer(store) as writer, holding(store, "select from kbfs.run_bases for update"):
        with pytest.raises(Unavailable):
            call(writer.commit, Changeset())
        wait_for(lambda: not store.sql(f"select {WAITING}"))


@contextlib.contextmanager
def losing_commits(cluster, store):
    """What is committed in this block is lost, as by a failover to a standby that lags."""
    data, standby = cluster.server.data, cluster.server.data.with_name("standby")
    cluster.server.stop()
    subprocess.run(["cp", "-a", data, standby], check=True)
    cluster.server.start()
    yield
    cluster.server.stop("immediate")
    data.rename(data.with_name("lost"))
    standby.rename(data)
    cluster.server.start()


@pytest.mark.parametrize("lost", ["its own save", "a version that it has read"])
def test_a_version_number_that_is_used_again_fools_no_mount(cluster, store, lost):
    store.seed({"f": TEXT})
    mount = store.mount("ann", "--trust-reads")
    with losing_commits(cluster, store):
        if lost == "its own save":
            mount.sh("echo lost >> f")
        else:
            store.put("f", f"{TEXT}lost\n")
        mount.sees("f", f"{TEXT}lost\n")
    assert store.put("f", f"{TEXT}theirs\n").version == 2
    with pytest.raises(OSError, match="Stale"):
        (mount.kb / "f").write_text(f"mine\n{TEXT}lost\n")
    assert (mount.kb / "f").read_text() == store.text("f") == f"{TEXT}theirs\n"
    (mount.kb / "f").write_text(f"mine\n{TEXT}theirs\n")
    assert store.text("f") == f"mine\n{TEXT}theirs\n"


def test_nor_does_it_fool_a_tool_or_a_deletion(cluster, store):
    names = ["written", "edited", "deleted"]
    store.seed(dict.fromkeys([*names, "other"], "old\n"))
    with kbfs.tools("ann", database_url=store.url) as run:
        with losing_commits(cluster, store):
            for name in names:
                store.put(name, "old\nlost\n")
                run.read(f"kb/{name}")
        for name in names:
            store.put(name, "old\ntheirs\n")
        assert run.call("write", {"path": "kb/written", "content": "mine\n"}).is_error
        run.edit("kb/edited", "old", "mine")
        run.call("delete", {"path": "kb/deleted"})
    assert [store.text(name) for name in names] == [
        f"{x}\ntheirs\n" for x in ("old", "mine", "old")
    ]


def test_a_cursor_whose_numbers_were_lost_misses_no_event(cluster, store):
    def read(after):
        items, cursor = store.api(kbfs.AsyncStore.events, after=after)
        return [each.base for each in items], cursor, [each.id for each in items]

    store.seed({}, "read", agents=[])
    _, cursor, _ = read(None)
    store.seed({}, "unread", agents=[])
    with losing_commits(cluster, store):
        for name in ("lost 1", "lost 2"):
            store.seed({}, name, agents=[])
        bases, cursor, (unread, *_) = read(cursor)
        assert bases == ["unread", "lost 1", "lost 2"]
    for name in "abc":
        store.seed({}, name, agents=[])
    read(None)  # another reader is the first to number them
    bases, _, (again, *_) = read(cursor)
    assert bases == ["unread", "a", "b", "c"] and again == unread
