"""The container's entrypoint, as PID 1 of a namespace of its own."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import is_gone, wait_for

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make these namespaces")

ENTRYPOINT = Path(__file__).parents[2] / "tools/entrypoint.sh"

# It goes on only once its orphan is reaped: a zombie stays in /proc.
AGENT = """
trap 'echo bye > kb/last; exit 5' TERM
orphan=$(sh -c 'sleep 0.05 >/dev/null & echo $!')
while [ -e /proc/$orphan ]; do sleep 0.02; done
rm kb/a
echo "${KBFS_DATABASE_URL-no} ${KBFS_TOKEN-secret}"
while sleep 0.05; do :; done
"""


@contextlib.contextmanager
def container(store, at, *command, propagation="private", prefix=(), **variables):
    """Gives the process that waits for it, its first line, and its PID 1 as seen from here."""
    unshare = ["unshare", "--pid", "--kill-child", "--mount-proc", "--propagation", propagation]
    env = store.env | {"KBFS_AGENT": "ann", "KBFS_AT": str(at)} | variables
    command = [*prefix, *unshare, ENTRYPOINT, *command]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as outer:
        try:
            line = outer.stdout.readline()
            init = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
            assert f"NSpid:\t{init}\t1\n" in Path(f"/proc/{init}/status").read_text()
            yield outer, line, init
        finally:
            outer.kill()


@pytest.mark.parametrize(
    ("mode", "is_remote"), [("mount", False), ("copy", False), ("live", False), ("mount", True)]
)
def test_it_reaps_orphans_and_reconciles_on_sigterm(store, tmp_path, mode, is_remote):
    store.seed({"a": "1", "b": "2"})
    if is_remote:
        store.go_remote(agent="ann")
        del store.env["KBFS_DATABASE_URL"]
    options = {"KBFS_MODE": mode, "KBFS_LABEL": "turn 1"}
    with container(store, tmp_path / "k b", "bash", "-c", AGENT, **options) as (outer, line, init):
        os.kill(init, signal.SIGTERM)
        assert (line, outer.wait(30)) == ("no secret\n", 5)
    assert (store.texts(), store.holds()) == ({"b": "2", "last": "bye\n"}, [])
    recorded = store.sql("select mode from kbfs.runs where label = 'turn 1'")
    assert recorded == [("mount" if mode == "mount" else "copy",)]


def test_a_sidecar_s_mount_reaches_the_pod_and_its_restart_clears_a_dead_one(store, tmp_path):
    store.seed({"a": "1", "b": "2", "c": "3"})
    volume = tmp_path / "volume"
    volume.mkdir()
    share = 'mount -t tmpfs none "$0"; mount --make-shared "$0"; echo; exec cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-ec", share, volume], **pipes) as pod:
        pod.stdout.readline()
        inside = ["nsenter", "--mount", "--target", str(pod.pid)]
        options = {"propagation": "unchanged", "prefix": inside, "KBFS_UID": "1000"}
        with container(store, volume / "mnt", **options) as (_, _, init):
            os.kill(init, signal.SIGKILL)
            wait_for(lambda: is_gone(init))
        with container(store, volume / "mnt", **options) as (outer, _, init):
            as_agent = "setpriv --reuid 1000 --regid 1000 --clear-groups rm a"
            subprocess.run(
                [*inside, "sh", "-ec", f'cd "$0"/mnt/kb; {as_agent}', volume], check=True
            )
            os.kill(init, signal.SIGTERM)
            assert outer.wait(30) == 0
        assert subprocess.check_output([*inside, "ls", "-A", volume / "mnt"]) == b""
    assert list(store.ls()) == ["b", "c"]


def test_it_needs_a_store_and_a_known_mode(store):
    usual = {"KBFS_AGENT": "ann", "KBFS_AT": str(store.mount_point()), "KBFS_URL": ""}
    for name, changed in (
        ("KBFS_DATABASE_URL", {"KBFS_DATABASE_URL": ""}),
        ("KBFS_TOKEN", {"KBFS_URL": "http://127.0.0.1:1", "KBFS_TOKEN": ""}),
        ("KBFS_AGENT", {"KBFS_AGENT": ""}),
        ("KBFS_MODE", {"KBFS_MODE": "fuse"}),
    ):
        env = store.env | usual | changed
        done = subprocess.run([ENTRYPOINT], env=env, capture_output=True, text=True, check=False)
        assert done.returncode != 0 and name in done.stderr
