"""`kbfs run`, and the other ways in which a run starts and ends."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from kbfs.frontends.fuse import mounts
from tests.support import KBFS, is_gone, wait_for

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture
def at(store):
    store.seed({"a": "1", "b": "2"})
    return store.mount_point()


def start(store, *args):
    return subprocess.Popen([KBFS, *args], env=store.env, stdout=subprocess.PIPE)


@pytest.mark.parametrize(
    ("script", "code"),
    [("rm kb/a", 0), ("rm kb/a; exit 7", 7), ("rm kb/a kb/b", 3), ("rm kb/a; kill -9 $$", 137)],
)
def test_run_exits_with_the_command_s_code_or_else_unmount_s(store, at, script, code):
    done = store.cli("run", "ann", "--at", at, "--", "sh", "-c", f"ls; {script}", code=code)
    assert done.out == "kb\n"
    assert ("a" in store.ls(), mounts.mounted_at(at)) == (code == 3, None)


def test_run_with_json_keeps_stdout_for_the_report(store, at):
    assert store.json("run", "ann", "--at", at, "--", "sh", "-c", "ls; rm kb/a")["deleted"] == 1


def test_run_unmounts_when_its_command_cannot_start(store, at):
    assert "cannot be run" in store.cli("run", "ann", "--at", at, "--", "nope", code=127).err
    assert mounts.mounted_at(at) is None


def test_run_forwards_a_signal_and_reconciles(store, at):
    script = "trap 'echo bye > kb/last; exit 5' TERM; rm kb/a; echo; while sleep 0.05; do :; done"
    with start(store, "run", "ann", "--at", at, "--", "bash", "-c", script) as run:
        run.stdout.readline()
        run.terminate()
    assert (run.returncode, store.texts()) == (5, {"b": "2", "last": "bye\n"})


def test_the_mount_does_not_outlive_a_killed_run_command(store, at):
    script = "rm kb/a; echo $$; exec sleep 60"
    with start(store, "run", "ann", "--at", at, "--", "bash", "-c", script) as run:
        child = int(run.stdout.readline())
        run.kill()
    os.kill(child, signal.SIGKILL)
    wait_for(lambda: list(store.ls()) == ["b"])
    assert mounts.mounted_at(at) is None


def test_the_password_is_in_no_argument_log_or_environment(store, at):
    password = store.url.split(":")[2].partition("@")[0]
    script = """env; echo private > kb/a
        for p in $PPID $(cat /proc/$PPID/task/*/children); do cat /proc/$p/cmdline; done"""
    done = store.cli(
        "--database-url",
        store.url,
        "run",
        "ann",
        "--at",
        at,
        "--",
        "sh",
        "-c",
        script,
        env={"PGPASSWORD": password},
        fork=False,  # the daemon of a fork would not be its child
    )
    assert "kbfs.frontends.daemon" in done.out and password not in done.out + done.err
    (log,) = (store.folder / "home/logs").iterdir()
    assert "the run ended" in log.read_text()
    assert password not in log.read_text() and "private" not in log.read_text()
    assert log.stat().st_mode & 0o077 == log.parent.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGINT", "unmount"])
def test_a_foreground_mount_stays_until_its_run_ends(store, at, ending):
    with start(store, "mount", "ann", at, "--foreground", "--json") as mount:
        assert json.loads(mount.stdout.readline())["bases"] == ["kb"]
        (at / "kb/a").unlink()
        if ending == "unmount":
            store.cli("unmount", at)
        else:
            mount.send_signal(getattr(signal, ending))
        assert mount.stdout.read() == b""
    assert (mount.returncode, list(store.ls())) == (0, ["b"])


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGINT", "fusermount3"])
def test_a_signal_or_an_outside_unmount_ends_the_run_cleanly(store, at, ending):
    mount = store.mount(at=at)
    mount.sh("rm a; : > blank")
    if ending == "fusermount3":
        subprocess.run(["fusermount3", "-u", at], check=True)
    else:
        os.kill(mount.pid, getattr(signal, ending))
    wait_for(lambda: is_gone(mount.pid))
    assert (list(store.ls()), store.holds(), mounts.mounted_at(at)) == (["b", "blank"], [], None)


@pytest.mark.parametrize("ending", ["SIGTERM", "unmount"])
def test_a_busy_mount_is_detached_and_reconciled(store, at, ending):
    mount = store.mount(at=at)
    script = "rm a; exec 3< b 4>> b; echo; read"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["bash", "-c", script], cwd=mount.kb, **pipes) as sitter:
        sitter.stdout.readline()
        os.kill(mount.pid, signal.SIGTERM) if ending == "SIGTERM" else mount.unmount()
        wait_for(lambda: is_gone(mount.pid))
        assert (list(store.ls()), mounts.mounted_at(at)) == (["b"], None)


def test_a_live_mount_is_not_mounted_over(store, at):
    mount = store.mount(at=at)
    assert "mounted already" in store.cli("mount", "bob", at, code=1).err
    assert mount.sh("cat a") == "1"


@as_root
def test_root_can_serve_an_agent_under_another_uid(store, at):
    folder = Path(tempfile.mkdtemp())  # pytest's own folders are closed to other users
    folder.chmod(0o755)
    try:
        script = "cd kb; cp -p a c; chmod 600 c; df . > /dev/null; id -u; stat -c '%u %g' c"
        script += "; test $HOME = /"
        ids = ("--uid", "12345", "--gid", "54321")
        done = store.cli("run", "ann", "--at", folder, *ids, "--", "sh", "-ec", script)
        assert (done.out, store.ls()["c"].mode) == ("12345\n12345 54321\n", 0o600)
        mount = store.mount("ann", *ids, at=folder)
        stranger = subprocess.run(
            ["cat", mount.kb / "a"],
            user=2,
            group=2,
            extra_groups=[],
            capture_output=True,
            check=False,
        )
        assert b"Permission denied" in stranger.stderr
        mount.unmount()
    finally:
        folder.rmdir()


@as_root
@pytest.mark.parametrize(
    ("prefix", "words"),
    [
        (
            ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /dev; exec "$@"', "-"],
            "--device /dev/fuse",
        ),
        (["setpriv", "--bounding-set", "-sys_admin"], "--cap-add SYS_ADMIN"),
    ],
    ids=["no device", "no right"],
)
def test_a_machine_that_cannot_mount_is_told_why(store, at, prefix, words):
    assert words in store.cli("mount", "ann", at, prefix=prefix, code=1).err
    assert words in store.cli("doctor", prefix=prefix, code=1).out
    assert store.sql("select count(*) from kbfs.runs where mode = 'mount'") == [(0,)]


def test_without_pyfuse3_only_mounting_fails(store, at, tmp_path):
    (tmp_path / "pyfuse3.py").write_text("raise ImportError('libfuse3.so.3 is missing')")
    environment = {"PYTHONPATH": str(tmp_path)}
    assert "pip install pyfuse3" in store.cli("mount", "ann", at, env=environment, code=1).err
    assert store.cli("cat", "kb/a", env=environment).out == "1"
