"""Runs in containers that withhold a right, or whose root filesystem is read-only."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import wait_for

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give up these rights")

# All but the folder $0 becomes read-only.
READ_ONLY = """
mount --bind "$0" "$0"
for each in / /tmp /var/tmp; do mount --rbind $each $each; mount -o remount,bind,ro $each; done
cd /; exec env -u TMPDIR "$@"
"""


@pytest.fixture
def at(store):
    store.seed({"a": "1"})
    with tempfile.TemporaryDirectory() as folder:  # where another user can reach it
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.mark.parametrize("dropped", ["-lease,-sys_ptrace", "-lease,-sys_ptrace,-setuid"])
def test_a_half_written_file_in_a_new_folder_waits(store, at, dropped):
    prefix = ["setpriv", "--bounding-set", dropped]
    pid = store.json("mount", "ann", at, "--copy", "--uid", "1000", prefix=prefix)["pid"]
    script = "mkdir n; echo whole > n/w; exec 3> n/f; printf half >&3; echo; read; echo ' on' >&3"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    try:
        os.kill(pid, signal.SIGSTOP)  # so that it hears nothing
        with subprocess.Popen(
            ["bash", "-ec", script], cwd=at / "kb", user=1000, group=1000, **pipes
        ) as agent:
            agent.stdout.readline()
            os.kill(pid, signal.SIGCONT)
            assert "kb/n/f is not stored yet" in store.cli("status", at).out
            assert list(store.ls()) == (["a"] if "setuid" in dropped else ["a", "n/w"])
            agent.communicate(b"\n")
        wait_for(lambda: "n/f" in store.ls())
        assert "kb/n/f" not in store.cli("status", at).out
    finally:
        store.cli("unmount", at)
    assert store.texts() == {"a": "1", "n/f": "half on\n", "n/w": "whole\n"}
    assert store.ls()["n/f"].version == 1


def test_on_a_read_only_root_a_mount_says_why_not_and_a_copy_works(store, at):
    prefix = ["unshare", "--mount", "sh", "-ec", READ_ONLY, at]
    assert "set TMPDIR" in store.cli("mount", "ann", at, prefix=prefix, code=1).err
    said = store.cli("doctor", prefix=prefix, code=1).out
    assert "read-only root filesystem" in said and "runs keep no log" in said
    script = "head -c 20000000 /dev/zero > kb/large"
    store.cli("run", "ann", "--at", at, "--copy", "--", "sh", "-c", script, prefix=prefix)
    assert store.ls()["large"].size == 20_000_000


def test_no_new_privs_is_named(store, at):
    # With these bits, root is like any user: it keeps only the capabilities that it is handed.
    reads = ["--inh-caps", "+dac_override", "--ambient-caps", "+dac_override"]
    prefix = ["setpriv", "--no-new-privs", "--securebits", "+noroot", *reads]
    assert "no_new_privs" in store.cli("mount", "ann", at, prefix=prefix, code=1).err
    assert "no_new_privs" in store.cli("doctor", prefix=prefix, code=1).out
