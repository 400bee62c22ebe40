"""A Postgres that freezes, restarts, or sits behind PgBouncer or TLS."""

import contextlib
import errno
import os
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

import kbfs
from kbfs.run import following
from tests.cluster import Cluster
from tests.support import TEXT, errno_of, is_gone, wait_for
from tools.bench.pooler import pooler


@pytest.fixture
def cluster(private_home):
    return Cluster(private_home)


def server_processes(cluster):
    main = int((cluster.server.data / "postmaster.pid").read_text().split()[0])
    return [main, *map(int, Path(f"/proc/{main}/task/{main}/children").read_text().split())]


@contextlib.contextmanager
def frozen(cluster):
    def send(number):
        for pid in server_processes(cluster):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


@contextlib.contextmanager
def stopped(cluster):
    cluster.server.stop("immediate")
    try:
        yield
    finally:
        cluster.server.start()


@pytest.mark.parametrize("outage", [frozen, stopped])
def test_an_outage_fails_calls_in_bounded_time_and_the_mount_recovers(cluster, store, outage):
    store.seed({"cached": TEXT, "d/other": "other\n", "gone": ""})
    mount = store.mount(env={"KBFS_TIMEOUT": "2"})
    mount.sh("ls; cat cached")
    with outage(cluster):
        assert errno_of(os.listdir, mount.kb / "d") == errno.EIO
        wait_for(lambda: "cannot be followed" in mount.log())
        # If each of these waited for the timeout, the test would run out of time.
        for _ in range(100):
            assert errno_of(os.stat, mount.kb / "d/other") == errno.EIO
        assert errno_of((mount.kb / "cached").write_text, "x") == errno.EIO
        assert mount.sh("rm gone; ls; cat cached") == "cached\nd\n" + TEXT
    wait_for(lambda: "answers again" in mount.log())
    mount.sh("cat d/other; echo back > cached")
    assert store.json("recover")["runs"] == []
    assert (mount.unmount().deleted, store.text("cached")) == (1, "back\n")


def test_a_write_rides_out_a_restart(cluster, store):
    store.seed({"f": TEXT})
    mount = store.mount(env={"KBFS_TIMEOUT": "60"})
    with stopped(cluster):
        writer = subprocess.Popen(["sh", "-c", "echo x >> f"], cwd=mount.kb)
    assert (writer.wait(), store.text("f")) == (0, TEXT + "x\n")


def a_whole_run(store, url):
    mounts = [store.mount(env={"KBFS_DATABASE_URL": url}) for _ in range(3)]
    script = "for n in $(seq 20); do echo x >> log; cat log > /dev/null; done"
    writers = [subprocess.Popen(["bash", "-ec", script], cwd=mount.kb) for mount in mounts]
    assert [writer.wait() for writer in writers] == [0] * 3
    mounts[0].sh("mv log moved")
    assert [mount.unmount().exit_code for mount in mounts] == [0] * 3
    assert store.texts() == {"moved": "x\n" * 60}


def test_it_works_behind_pgbouncer_in_transaction_mode(cluster, store):
    name = cluster.new_database("template0")
    with pooler(cluster.server, cluster.url, pool_size=2) as url:
        pooled = url.replace("/postgres?", "/%s?")
        store.cli("base", "create", "migrated", "--database-url", pooled % name)
        store.seed({"log": ""})
        a_whole_run(store, pooled % store.sql("select current_database()")[0])


def test_it_works_over_tls(cluster, store, tmp_path):
    data = cluster.server.data
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    for key, certificate in ((data / "server.key", data / "server.crt"), ("key", "other.crt")):
        files = ["-keyout", key, "-out", certificate]
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    os.chown(data / "server.key", data.stat().st_uid, -1)
    (data / "pg_hba.conf").write_text(
        "local all all scram-sha-256\nhostssl all all 127.0.0.1/32 scram-sha-256\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = data / "postgresql.auto.conf"
    usual = settings.read_text()
    try:
        with stopped(cluster):
            settings.write_text(f"{usual}ssl = on\nlisten_addresses = '127.0.0.1'\nport = {port}\n")
        tls = (
            f"{store.url.partition('?')[0].replace('@', f'@127.0.0.1:{port}')}?sslmode=verify-full"
        )
        environment = {"KBFS_DATABASE_URL": f"{tls}&sslrootcert={quote(str(data / 'server.crt'))}"}
        store.cli("base", "create", "kb", env=environment)
        store.cli("link", "ann", "kb", env=environment)
        agent = {
            "KBFS_DATABASE_URL": store.json("agent", "credential", "ann", env=environment)["url"]
        }
        store.cli("run", "ann", "--at", store.mount_point(), "--", "touch", "kb/f", env=agent)
        untrusted = f"{tls}&sslrootcert={tmp_path}/other.crt"
        assert "certificate" in store.cli("ls", "kb", "--database-url", untrusted, code=1).err
    finally:
        settings.write_text(usual)
        main = server_processes(cluster)[0]
        os.kill(main, signal.SIGINT)
        wait_for(lambda: is_gone(main))
        cluster.server.start()
    assert list(store.ls()) == ["f"]


@pytest.mark.parametrize("outage", [frozen, stopped])
def test_a_run_that_only_read_does_not_wait_long_for_the_store_at_its_end(cluster, store, outage):
    store.seed({"f": TEXT})
    mount = store.mount(env={"KBFS_TIMEOUT": "1"})
    with outage(cluster):
        os.kill(mount.pid, signal.SIGTERM)
        wait_for(lambda: is_gone(mount.pid))
    assert "could not be ended" in mount.log()


def test_a_tools_run_ends_well_if_postgres_has_just_come_back(cluster, store, monkeypatch):
    store.seed({"a": "a", "b": "b"})
    monkeypatch.setenv("KBFS_TIMEOUT", "1")
    monkeypatch.setattr(following, "_AFTER_FAILURE", 600)  # so that no poll finds it first
    with kbfs.tools("ann", database_url=store.url) as run:
        run.delete("kb/a")
        with stopped(cluster):
            assert run.call("append", {"path": "kb/b", "content": "x"}).is_error
            assert run.call("read", {"path": "kb/none"}).is_error
    assert run.report.deleted == 1
