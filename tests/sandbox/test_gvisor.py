"""Runs under gVisor's own kernel, which has no leases and answers some questions differently."""

import contextlib
import os
import socket
import subprocess

import pytest

from tests.support import wait_for

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="others may lack user namespaces")

RUNSC = ["runsc", "--rootless", "--ignore-cgroups", "--network=host", "do"]

# It pauses at each `read`, for the test to look at the store.
AGENT = """
cd kb
mkdir new; exec 3> new/half; printf half >&3
sed -i s/1/one/ a; mv b moved; rm c
kbfs status . | grep -c 'kb/new/half is not stored yet'; read
printf ' and the rest' >&3; exec 3>&-
if [ "$0" = --live ]; then until grep -q theirs d; do sleep 0.05; done; fi
echo mine >> d
kbfs status . >&2
"""


@pytest.fixture
def url(cluster, store):
    """The store over TCP, as the sandbox cannot reach a Unix socket."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    ends = [f"TCP-LISTEN:{port},bind=127.0.0.1,reuseaddr,fork,nodelay", "UNIX:.s.PGSQL.5432"]
    with subprocess.Popen(["socat", *ends], cwd=cluster.server.sockets) as relay:
        try:
            wait_for(listens)
            yield store.url.partition("?")[0].replace("@", f"@127.0.0.1:{port}")
        finally:
            relay.terminate()


@pytest.mark.parametrize("flag", ["--copy", "--live"])
def test_a_copy_stores_whole_files_moves_and_deletions(store, url, flag):
    store.seed({"a": "1\n", "b": "2\n", "c": "3\n", "d": "4\n"})
    run = ["kbfs", "run", "ann", "--at", store.mount_point(), "--copy", flag]
    command = [*RUNSC, *run, "--", "bash", "-ec", AGENT, flag]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=store.env | {"KBFS_DATABASE_URL": url}, **pipes) as sandbox:
        assert sandbox.stdout.readline() == b"1\n"
        assert store.text("a") == "one\n" and "new/half" not in store.ls()
        store.put("d", "theirs\n")
        sandbox.communicate(b"\n", timeout=60)
    stored = {"a": "one\n", "moved": "2\n", "new/half": "half and the rest"}
    if flag == "--live":
        assert (sandbox.returncode, store.texts()) == (0, stored | {"d": "theirs\nmine\n"})
    else:
        assert (sandbox.returncode, store.texts()) == (3, stored | {"d": "theirs\n"})
        assert [store.refused(each) for each in store.conflicts()] == [b"4\nmine\n"]


def test_a_mount_is_refused_with_the_cause_and_doctor_agrees(store, url):
    store.seed({"a": "1"})
    options = {"prefix": RUNSC, "env": {"KBFS_DATABASE_URL": url}, "code": 1}
    mounting = store.cli("mount", "ann", store.mount_point(), **options).err
    for said in (mounting, store.cli("doctor", **options).out):
        assert "this gVisor cannot serve one" in said and "--copy" in said
    assert store.sql("select count(*) from kbfs.runs where mode = 'mount'") == [(0,)]
