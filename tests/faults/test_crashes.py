"""Daemons that are killed, paused, or wrong."""

import errno
import os
import signal
import subprocess

import pytest

from tests.support import TEXT, errno_of, wait_for


@pytest.fixture(autouse=True)
def seeded(store):
    store.seed({"a": TEXT, "b": "b", "c": "c"})


def test_all_that_was_closed_is_stored_when_unmount_returns(store):
    mount = store.mount()
    mount.sh("for n in $(seq 100); do echo $n > full$n; : > blank$n; done")
    assert (mount.unmount().written, len(store.ls())) == (200, 203)


def test_a_killed_run_keeps_its_closed_writes_and_its_journal_is_held(store):
    mount = store.mount()
    mount.sh("rm b; mv c d; echo closed > new")
    descriptor = os.open(mount.kb / "a", os.O_WRONLY | os.O_TRUNC)
    os.write(descriptor, b"half")
    mount.kill()
    assert errno_of(os.close, descriptor) in (errno.ENOTCONN, errno.ECONNABORTED)
    assert "is dead" in store.cli("doctor", code=1).out
    again = store.mount(at=mount.root)
    assert store.texts() == {"a": TEXT, "b": "b", "c": "c", "new": "closed\n"}
    (hold,) = store.holds()
    assert (hold.run, hold.reason, hold.deletions, hold.entries) == (mount.run, "interrupted", 1, 2)
    assert "interrupted" in again.sh("cat a b c ../.kbfs/status")
    store.cli("holds", "confirm", str(hold.id))
    assert sorted(store.ls()) == ["a", "d", "new"]


def test_unmount_clears_a_dead_mount_and_says_what_follows(store):
    mount = store.mount()
    mount.kill()
    assert "was killed" in store.cli("unmount", mount.root, code=1).err
    assert os.listdir(mount.root) == []
    assert store.json("recover") == {"runs": [mount.run], "holds": []}


def test_a_live_run_outlasts_its_lease_and_is_never_taken_for_dead(store):
    mount = store.mount(env={"KBFS_LEASE": "4"})
    mount.sh("rm b")
    query = "select renewed_at > started_at + lease from kbfs.runs where id = $1"

    def outlasted():
        assert store.json("recover")["runs"] == []
        return store.sql(query, mount.run) == [(True,)]

    wait_for(outlasted)
    assert mount.unmount().deleted == 1


def test_a_paused_run_comes_back_to_commit_and_rename_but_its_deletions_are_held(store):
    mount = store.mount(env={"KBFS_LEASE": "1"})
    mount.sh("rm b")
    wait_for(store.journal_size)
    os.kill(mount.pid, signal.SIGSTOP)
    wait_for(lambda: store.json("recover")["runs"] == [mount.run])
    assert len(store.holds()) == 1
    os.kill(mount.pid, signal.SIGCONT)
    mount.sh("echo back > a; mv c d")
    assert mount.unmount().holds == 1
    assert store.texts() == {"a": "back\n", "b": "b", "d": "c"}
    assert [(hold.reason, hold.entries) for hold in store.holds()] == [("interrupted", 1)]


def test_a_journal_with_a_gap_is_held_whole(store):
    mount = store.mount()
    mount.sh("rm b")
    wait_for(store.journal_size)
    # As after a failover to a replica that lacked the last commit.
    store.sql("delete from kbfs.journal")
    store.sql("update kbfs.run_bases set sequence = 0 where run_id = $1", mount.run)
    mount.sh("mv c d")
    wait_for(store.journal_size)
    mount.unmount()
    assert sorted(store.ls()) == ["a", "b", "c"]
    assert [(hold.reason, hold.entries) for hold in store.holds()] == [("interrupted", 2)]


def test_a_handler_that_raises_costs_one_eio_and_a_log_line(store, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from kbfs.frontends.posix.base import MountedBase\n"
        "async def broken(*args):\n"
        "    raise FileNotFoundError(2, 'injected')\n"
        "MountedBase.mkdir = broken\n"
    )
    mount = store.mount(env={"PYTHONPATH": str(tmp_path)})
    mount.may_log_traceback = True
    assert errno_of(os.mkdir, mount.kb / "d") == errno.EIO
    assert "mkdir failed unexpectedly" in mount.log()
    mount.sh("echo fine > a")
    assert store.text("a") == "fine\n"


def test_a_mount_needs_no_folder_of_its_own(store, tmp_path):
    (tmp_path / "file").touch()
    at, home = store.mount_point(), {"KBFS_HOME": str(tmp_path / "file/home")}
    assert store.cli("run", "ann", "--at", at, "--", "cat", "kb/a", env=home).out == TEXT


def test_a_write_that_cannot_be_spooled_fails_and_stores_nothing(store):
    mount = store.mount()
    mount.may_log_traceback = True
    subprocess.run(["prlimit", "--pid", str(mount.pid), "--fsize=500000"], check=True)
    mount.sh("head -c 2M /dev/zero > a", ok=False)
    assert mount.sh("cat a") == store.text("a") == TEXT
