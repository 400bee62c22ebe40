"""`kbfs.mount`, from plain code, threads, asyncio and trio."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import kbfs
from kbfs.frontends.fuse import mounts
from tests.support import wait_for


@pytest.fixture
def at(store, new_children, monkeypatch):
    store.seed({"a": "1", "b": "2"})
    for name in ("KBFS_DATABASE_URL", "KBFS_HOME"):
        monkeypatch.setenv(name, store.env[name])
    folder = store.mount_point()
    yield folder
    assert mounts.mounted_at(folder) is None
    assert store.sql("select id from kbfs.runs where ended_at is null") == []


def test_a_run_tells_each_notice_once_and_reports(store, at):
    with kbfs.mount("ann", str(at), label="turn 1") as run:
        assert (run.path, run.bases, run.notices()) == (at, ("kb",), "")
        assert run.env()["KBFS_MOUNT"] == str(at) and store.url not in run.env().values()
        store.put("a", "theirs")
        script = "echo mine > kb/a; mv kb/b kb/c"
        subprocess.run(["sh", "-c", script], cwd=run.path, env=run.env(), check=True)
        assert "kb/a was refused" in run.notices() and run.notices() == ""
        status = run.status()
        assert [(c.id, c.at) for c in status.conflicts] == [(c.id, c.at) for c in store.conflicts()]
        assert status.journal == [kbfs.Pending("kb", "rename", "document", "b", "c")]
        with pytest.raises(kbfs.KbfsError, match="has not ended"):
            _ = run.report
    assert (run.report.run, run.report.conflicts, run.report.renamed) == (run.id, 1, 1)
    with pytest.raises(kbfs.KbfsError, match="has ended"):
        run.notices()


def test_a_copy_is_the_same_run_on_a_folder_that_stays(store, at):
    with kbfs.mount("ann", at, copy=True) as run:
        assert mounts.mounted_at(at) is None
        store.put("a", "theirs")
        (run.path / "kb/a").write_text("mine")
        assert "kb/a was refused" in wait_for(run.notices)
        assert [each.path for each in run.status().conflicts] == ["a"]
        (run.path / "kb/b").rename(run.path / "kb/c")
    assert (run.report.conflicts, run.report.renamed) == (1, 1)
    assert ((at / "kb/a").read_text(), store.texts()) == ("theirs", {"a": "theirs", "c": "2"})
    with pytest.raises(kbfs.KbfsError, match="pass copy=True"):
        kbfs.mount("ann", at).__enter__()


def interrupt():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def test_an_interrupt_in_the_block_and_one_while_it_ends_leave_the_report(store, at, new_children):
    def interrupt_the_end():
        wait_for(lambda: "kbfs" in [each.name for each in threading.enumerate()])
        time.sleep(0.05)
        interrupt()
        os.kill(daemon, signal.SIGCONT)

    with pytest.raises(KeyboardInterrupt), ThreadPoolExecutor() as pool:  # noqa: SIM117
        with kbfs.mount("ann", at) as run:
            (run.path / "kb/a").unlink()
            (daemon,) = new_children()
            os.kill(daemon, signal.SIGSTOP)
            pool.submit(interrupt_the_end)
            raise KeyboardInterrupt
    assert (run.report.deleted, list(store.ls())) == (1, ["b"])


def test_an_interrupt_during_start_up_leaves_nothing(at, new_children):
    def interrupt_the_start():
        wait_for(new_children)
        time.sleep(0.05)
        interrupt()

    with pytest.raises(KeyboardInterrupt), ThreadPoolExecutor() as pool:
        pool.submit(interrupt_the_start)
        with kbfs.mount("ann", at):
            time.sleep(20)
    assert not new_children()


def test_threads_can_each_have_a_run(store, at):
    both = threading.Barrier(2, timeout=60)

    def turn(agent, folder):
        with kbfs.mount(agent, folder) as run:
            both.wait()
            (run.path / "kb" / agent).write_text(agent)
        return run.report.written

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(turn, ["ann", "bob"], [at, store.mount_point()])) == [1, 1]


def test_a_killed_daemon_is_told_and_hides_no_exception(store, at, new_children):
    with pytest.raises(ZeroDivisionError) as caught, kbfs.mount("ann", at) as run:
        os.kill(*new_children(), signal.SIGKILL)
        raise ZeroDivisionError
    assert "ended without an answer" in caught.value.__notes__[0]
    with pytest.raises(kbfs.KbfsError, match="ended without an answer"):
        _ = run.report
    store.cli("recover")


def test_a_mount_that_cannot_start_says_why(at):
    with pytest.raises(kbfs.Unknown, match="nobody"), kbfs.mount("nobody", at):
        pytest.fail("it was entered")
    with pytest.raises(kbfs.KbfsError, match="drop trust_reads"):
        kbfs.mount("ann", at, copy=True, trust_reads=True).__enter__()
    with pytest.raises(kbfs.Invalid, match="label"):
        kbfs.mount("ann", at, label="a\0")


def test_a_cancelled_block_is_reconciled_and_loses_no_notice(store, at, loop, new_children):
    runs = []

    async def turn():
        async with kbfs.mount("ann", at) as run:
            (run.path / "kb/a").unlink()
            # With the daemon stopped, only a loop that is not blocked can go on.
            (daemon,) = new_children()
            os.kill(daemon, signal.SIGSTOP)
            soon = time.monotonic() + 0.05
            await loop.cancel_when(lambda: time.monotonic() > soon, run.notices)
            os.kill(daemon, signal.SIGCONT)
            assert "delete a" in await run.notices()
            assert len((await run.status()).journal) == 1
            runs.append(run)
            await loop.sleep(60)

    loop.run(lambda: loop.cancel_when(lambda: runs, turn))
    assert (runs[0].report.deleted, list(store.ls())) == (1, ["b"])


def test_a_cancellation_during_start_up_leaves_nothing(at, loop, new_children):
    async def turn():
        async with kbfs.mount("ann", at):
            pytest.fail("the loop was blocked until the mount was ready")

    loop.run(lambda: loop.cancel_when(new_children, turn))
    assert not new_children()


def test_mounting_loads_nothing_heavy(at):
    script = """if True:
        import sys, kbfs, kbfs.cli.parsing
        with kbfs.mount("ann", sys.argv[1]) as run:
            run.notices(), run.status(), kbfs.connect_async
        print({"trio", "asyncio", "asyncpg", "pyfuse3", "rich"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script, at]) == b"set()\n"
