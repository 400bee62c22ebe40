"""Binary documents, whose text cannot be judged."""

import contextlib
import os
import sqlite3

import pytest

from tests.support import wait_for

OLD, THEIRS = b"\0old" * 3000, b"\0new" * 3000


@pytest.fixture
def mount(store):
    store.seed({"f": OLD, "other": "other"})
    mount = store.mount()
    store.put("f", THEIRS)
    return mount


def test_a_handle_that_has_read_the_newest_version_may_write(store, mount):
    assert (mount.kb / "f").stat().st_size  # so the kernel may hold its pages
    mount.sh("cat f > /dev/null")
    with (mount.kb / "f").open("r+b", buffering=0) as file:
        assert file.read(4) == b"\0new"
        file.write(b"mine")
    assert (store.bytes("f"), store.kinds()) == (b"\0newmine" + THEIRS[8:], [])


@pytest.mark.parametrize(
    "script",
    [
        "cat f; printf x | dd of=f conv=notrunc",
        "cp f t; printf x >> t; mv t f",
        "cat f; cp other f",
    ],
)
def test_nothing_else_is_evidence(store, mount, script):
    mount.sh(script, ok=False)
    assert (store.bytes("f"), store.kinds()) == (THEIRS, [("stale-write", "f", "open")])
    mount.sh(f"cat f > /dev/null; {script}")
    assert store.kinds() == [("stale-write", "f", "overwrote")]


def test_a_handle_on_an_older_version_is_refused(store, mount):
    with pytest.raises(OSError, match="Stale"), (mount.kb / "f").open("r+b", buffering=0) as file:
        file.read()
        store.put("f", OLD)
        file.write(b"mine")
    assert store.bytes("f") == OLD


def execute(mount, sql):
    with contextlib.closing(sqlite3.connect(mount.kb / "db")) as database, database:
        return database.execute(sql).fetchall()


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
def test_two_runs_take_turns_in_one_sqlite_file(store, journal_mode):
    store.seed({"other": "other"})
    mounts = [store.mount(), store.mount("bob")]
    execute(mounts[0], f"pragma journal_mode = {journal_mode}")
    execute(mounts[0], "create table t (n)")
    for n in range(6):
        mount = mounts[1 - n % 2]
        wait_for(lambda mount=mount: sorted(os.listdir(mount.kb)) == ["db", "other"])
        execute(mount, f"insert into t values ({n})")
    for mount in mounts:
        assert execute(mount, "select n from t") == [(n,) for n in range(6)]
        assert mount.unmount().exit_code == 0
    assert store.kinds() == [] and not store.names_ever() & {"db-journal", "db-shm"}


def test_a_transaction_under_way_is_the_run_s_alone(store, mode):
    store.seed({"trading": "notes"})
    mount = store.mount()
    execute(mount, "create table t (n)")
    mount.sh("echo monday > trading-journal")
    mount.catch_up()
    with contextlib.closing(sqlite3.connect(mount.kb / "db")) as database:
        database.execute("insert into t values (1)")
        assert (mount.kb / "db-journal").exists()
        mount.catch_up()
        assert set(store.ls()) == {"db", "trading", "trading-journal"}
