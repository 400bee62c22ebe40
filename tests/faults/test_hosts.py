"""A URL with several servers, and servers that change their role."""

import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from kbfs.model.errors import KbfsError, Unavailable
from kbfs.store.postgres.pool import Pool
from kbfs.store.postgres.private import PrivateServer
from tests.cluster import Cluster
from tests.faults.pooled import url_by
from tests.faults.proxy import Proxy
from tests.support import call, wait_for

IS_STANDBY = "select pg_is_in_recovery()"


def through(url, *folders, query=""):
    hosts = ",".join(quote(str(folder)) for folder in folders)
    return f"{url.partition('?')[0]}?host={hosts}&port=5432&{query}"


def ask(url, sql, timeout=10):
    with contextlib.closing(Pool(url, timeout)) as pool:
        return call(pool.rows, sql)[0][0]


def test_a_silent_host_does_not_keep_the_next_from_being_tried(cluster, store, proxy, tmp_path):
    proxy.silent = True
    url = through(store.url, proxy.folder, tmp_path, cluster.server.sockets)
    # With this timeout, waiting for the first host would outlast the test.
    assert ask(url, "select 1", timeout=3600) == 1
    with pytest.raises(Unavailable, match=f"{proxy.folder}.*no answer.*{tmp_path}.*No such file"):
        ask(through(store.url, proxy.folder, tmp_path, query="connect_timeout=1"), "select", 3600)


def test_a_mount_moves_on_when_its_host_falls_silent(cluster, store, proxy):
    store.seed({"f": "old\n"})
    url = through(store.url, proxy.folder, cluster.server.sockets)
    mount = store.mount(env={"KBFS_DATABASE_URL": url})
    proxy.silent = True
    proxy.cut_all()
    mount.sh("echo new > f")
    assert (mount.unmount().exit_code, store.text("f")) == (0, "new\n")


def test_the_primary_is_found_before_and_after_a_failover(private_home, tmp_path):
    cluster = Cluster(private_home)
    first, second = cluster.server, PrivateServer(tmp_path / "standby")
    first.stop()
    subprocess.run(["cp", "-a", private_home, tmp_path / "standby"], check=True)
    (second.data / "standby.signal").touch()
    with contextlib.ExitStack() as stack:
        first.start()
        second.start()
        stack.callback(second.stop, "immediate")
        way = stack.enter_context(contextlib.closing(Proxy(first, cluster.url)))

        def both(wanted="any"):
            query = f"target_session_attrs={wanted}"
            return through(cluster.url, second.sockets, way.folder, query=query)

        for wanted in ("any", "primary", "read-write", "standby", "read-only", "prefer-standby"):
            assert ask(both(wanted), IS_STANDBY) == ("standby" in wanted or wanted == "read-only")
        run = stack.enter_context(contextlib.closing(Pool(both(), 60)))
        alone = stack.enter_context(contextlib.closing(Pool(second.url, 60)))
        call(run.rows, "select"), call(alone.rows, "select")

        way.down = True
        way.cut_all()
        assert ask(both(), IS_STANDBY), "with nothing better, a new client can still read"
        with pytest.raises(Unavailable, match="is a standby"):
            ask(both("read-write"), "select")
        with ThreadPoolExecutor() as threads:
            read = threads.submit(call, run.rows, IS_STANDBY)
            write = threads.submit(call, alone.rows, "create table written ()")
            wait_for(lambda: second.log.read_text().count("read-only transaction") > 2)
            assert ask(second.url, "select pg_promote()")
            assert read.result()[0][0] is False, "it read from a standby, which may lag"
            assert write.result() == []


@pytest.mark.parametrize("way", ["direct", "pooled"])
def test_sessions_that_began_read_only_are_left_when_the_database_is_not(cluster, store, way):
    name = store.sql("select current_database()")[0][0]
    cluster.admin(f"alter database {name} set default_transaction_read_only = on")
    with (
        url_by(way, cluster, store, pool_size=1) as url,
        contextlib.closing(Pool(url)) as pool,
    ):
        with pytest.raises(KbfsError, match="read-only"):
            call(pool.rows, "delete from kbfs.staged")
        assert call(pool.rows, "show transaction_read_only")[0][0] == "on"
        cluster.admin(f"alter database {name} reset default_transaction_read_only")
        assert call(pool.rows, "delete from kbfs.staged") == []
