"""Connections that break at the worst moment."""

import contextlib
import errno
import os
import subprocess
import uuid

import pytest

from kbfs.model.errors import Unavailable
from kbfs.store.postgres.pool import Pool
from tests.support import TEXT, call, errno_of, is_gone, wait_for

WAITING = "from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"


@pytest.fixture
def mount(store, proxy):
    store.seed({"f": TEXT, "other": "other\n"} | {f"d/{n}": "" for n in range(300)})
    return store.mount(env={"KBFS_DATABASE_URL": proxy.url, "KBFS_TIMEOUT": "2"})


def come_back(proxy, mount):
    proxy.down = False
    wait_for(lambda: "cannot" not in mount.sh("cat ../.kbfs/status || echo cannot"))


def test_a_listing_that_fails_halfway_is_eio_and_deletes_nothing(store, proxy, mount):
    folder = store.ls()["d/0"].parent
    proxy.cut_answer_to(uuid.UUID(folder).bytes, keep=10_000, stay_down=True)
    assert errno_of(os.listdir, mount.kb / "d") == errno.EIO
    assert errno_of(os.stat, mount.kb / "d/7") == errno.EIO
    assert errno_of(os.rmdir, mount.kb / "d") == errno.EIO
    mount.sh("rm -rf d", ok=False)
    come_back(proxy, mount)
    assert (mount.kb / "d/7").exists() and len(os.listdir(mount.kb / "d")) == 300
    assert (mount.unmount().deleted, len(store.ls()), proxy.cuts) == (0, 302, 1)


@pytest.mark.parametrize(
    ("script", "result"),
    [("echo x >> f", TEXT + "x\n"), ("echo x > f", "x\n"), ("sed -i '1!d' f", "line 1\n")],
    ids=["append", "replace", "rename"],
)
def test_a_commit_whose_answer_is_lost_lands_once(store, proxy, mount, script, result):
    proxy.cut_answer_to(b'"action":"change"')
    mount.sh(script)
    assert (store.text("f"), store.ls()["f"].version, proxy.cuts) == (result, 2, 1)
    mount.sh("echo again > f")
    assert store.kinds() == []


def test_a_commit_left_in_doubt_by_an_outage_is_resolved_by_its_id(store, proxy, mount):
    proxy.cut_answer_to(b'"action":"change"', stay_down=True)
    mount.sh("mv f g")
    assert errno_of((mount.kb / "g").write_text, "first\n") == errno.EIO
    come_back(proxy, mount)
    mount.sees("g", "first\n")
    mount.sh("echo second > g")
    report = mount.unmount()
    assert (report.refused, report.renamed, store.ls()["g"].version) == (0, 1, 3)


def test_a_document_survives_an_outage_between_its_unlink_and_its_write(
    store, proxy, mount, tmp_path
):
    (tmp_path / "f").write_text("from the archive\n")
    mount.sh(f"tar cf {tmp_path}/f.tar -C {tmp_path} f; ls")
    proxy.down = True
    assert "Input/output error" in mount.sh(f"tar xf {tmp_path}/f.tar", ok=False)
    come_back(proxy, mount)
    assert (mount.unmount().deleted, store.text("f")) == (0, TEXT)


def test_a_reconciliation_whose_answer_is_lost_is_safe_to_repeat(store, proxy, mount):
    mount.sh("mv f t; mv other f; mv t other; rm -r d")
    proxy.cut_answer_to(b'"reconciled"')
    report = mount.unmount()
    assert (report.renamed, report.deleted, report.conflicts, proxy.cuts) == (2, 300, 0, 1)
    assert store.texts() == {"f": "other\n", "other": TEXT}


def test_with_the_store_away_unmount_says_so_and_the_journal_is_held_later(store, proxy, mount):
    mount.sh("rm f")
    wait_for(store.journal_size)
    proxy.down = True
    assert "cannot be reached" in store.cli("unmount", mount.root, code=1).err
    assert os.listdir(mount.root) == []
    wait_for(lambda: is_gone(mount.pid))
    assert store.json("recover")["runs"] == [mount.run]
    assert [(hold.reason, hold.deletions) for hold in store.holds()] == [("interrupted", 1)]


@contextlib.contextmanager
def holding(store, statement, then="rollback"):
    """Keeps the locks that a statement takes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["psql", store.url, "-XqAt"], **pipes) as psql:
        psql.stdin.write(f"begin; {statement}; select 'held';\n".encode())
        psql.stdin.flush()
        wait_for(lambda: psql.stdout.readline() == b"held\n")
        yield
        psql.stdin.write(f"{then};\n".encode())


def someone_waits(store):
    return store.sql(f"select {WAITING}")


def test_one_slow_query_stalls_no_other_caller(store):
    store.seed({"f": TEXT, "d/other": "other\n"})
    store.seed({}, "second")
    mount = store.mount(env={"KBFS_TIMEOUT": "120"})
    with holding(store, "select from kbfs.bases where name = 'kb' for no key update"):
        writer = subprocess.Popen(["cp", "/etc/passwd", "f"], cwd=mount.kb)
        wait_for(lambda: someone_waits(store))
        assert mount.sh("ls d; cat d/other; echo x > ../second/x") == "other\nother\n"
        assert writer.poll() is None
    assert writer.wait() == 0


def test_a_crash_in_the_middle_of_reconciliation_leaves_all_or_none(store):
    files = {"a": "a", "b": "b", "c": "c"}
    store.seed(files)
    mount = store.mount()
    mount.sh("rm a; mv b n")
    wait_for(lambda: store.journal_size() == 2)
    # The journal is cleared last, so the nodes have been changed when the commit waits here.
    with holding(store, "select from kbfs.journal for update"):
        os.kill(mount.pid, 15)
        wait_for(lambda: someone_waits(store))
        mount.kill()
        store.sql(f"select pg_terminate_backend(pid, 5000) {WAITING}")
    store.cli("recover")
    assert store.texts() == files
    store.cli("holds", "confirm", str(store.holds()[0].id))
    assert store.texts() == {"n": "b", "c": "c"}


def test_a_long_statement_gets_its_time_only_if_it_asked_for_it(store):
    with contextlib.closing(Pool(store.url, timeout=1)) as pool:
        assert call(pool.rows, "select pg_sleep(2.5)", patience=60)
        with pytest.raises(Unavailable):
            call(pool.rows, "select pg_sleep(60)")
