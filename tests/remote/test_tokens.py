"""`kbfs token`, and runs whose token ends or is replaced."""

import contextlib
import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

import kbfs
from kbfs.store.postgres.private import find_binaries
from tests.support import wait_for


def test_a_token_is_shown_once_and_expires_by_default(store):
    store.seed({"a": "1"})
    made = store.json("token", "create", "--agent", "ann", "--expires", "1h")
    assert set(made) == {"id", "token", "expires"}
    plain = store.cli(
        "token", "create", "--user", "José", "--base", "kb", "--read-only"
    ).out.strip()
    store.cli("token", "create", "--owner", "--expires", "never")
    listed = store.json("token", "list")
    assert [(e["agent"], e["user"], e["bases"], e["read_only"]) for e in listed] == [
        ("ann", None, None, False),
        (None, "José", ["kb"], True),
        (None, None, None, False),
    ]
    hour, day = (datetime.fromisoformat(each["expires"]) - datetime.now(UTC) for each in listed[:2])
    assert timedelta(minutes=58) < hour < timedelta(hours=1) < timedelta(hours=23) < day
    assert listed[2]["expires"] is None
    dump = subprocess.check_output([find_binaries() / "pg_dump", store.url], text=True)
    shown = dump + store.cli("token", "list").out
    for secret in (made["token"][-48:], plain[-48:]):
        assert secret not in shown and secret.encode().hex() not in shown
    store.cli("token", "revoke", plain)
    assert len(store.json("token", "list")) == 2
    assert store.json("token", "list", "--all")[1]["state"] == "revoked"


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("create", 2, "Give one of"),
        ("create --owner --agent ann", 2, "Give one of"),
        ("create --owner --expires 30m", 2, "90min"),
        ("create --owner --expires 0", 2, "no time"),
        ("create --agent nobody", 1, "kbfs link nobody"),
        ("create --owner --base absent", 1, "no base"),
        ("revoke absent", 1, "no token"),
    ],
)
def test_bad_input(store, arguments, code, words):
    assert words in store.cli("token", *arguments.split(), code=code).err
    assert store.json("token", "list", "--all") == []


def test_a_wrong_setting_is_named_and_the_token_is_not(store, server, tmp_path):
    token = store.token(owner=True)
    (tmp_path / "empty").touch()
    for wrong, words in [
        ({"KBFS_URL": "http://kb.example.invalid"}, "use https://"),
        ({"KBFS_URL": "kb.example.invalid"}, "https://HOST"),
        ({"KBFS_URL": f"https://me:{token}@kb.example.invalid"}, "token in KBFS_TOKEN"),
        ({"KBFS_URL": f"{server.url}/b/kb"}, "something else answered"),
        ({"KBFS_URL": "", "KBFS_DATABASE_URL": ""}, "set KBFS_URL too"),
        ({"KBFS_TOKEN": ""}, "set KBFS_TOKEN"),
        ({"KBFS_TOKEN": "", "KBFS_TOKEN_FILE": token}, "not its file"),
        ({"KBFS_TOKEN": token[:-1]}, "no token"),
        ({"KBFS_TOKEN": "", "KBFS_TOKEN_FILE": str(tmp_path / "absent")}, "cannot be read"),
        ({"KBFS_TOKEN": "", "KBFS_TOKEN_FILE": str(tmp_path / "empty")}, "has no token"),
        ({"KBFS_URL": "https://localhost", "KBFS_CA_FILE": str(tmp_path / "empty")}, "PEM"),
    ]:
        env = {"KBFS_URL": server.url, "KBFS_TOKEN": token} | wrong
        said = store.cli("base", "list", env=env, code=1).err
        assert words in said and token[-40:-1] not in said, said
    (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf" + token.encode() + b"\r\n")
    env = {"KBFS_URL": f"{server.url}/", "KBFS_TOKEN_FILE": str(tmp_path / "saved")}
    # Its exit code also depends on the dead mounts that tests beside this one leave.
    assert "takes the token" in store.cli("doctor", env=env, code=None).out


def test_the_agent_and_the_log_never_get_the_token(store):
    store.seed({"a": "1"})
    store.go_remote(agent="ann")
    secret = store.env["KBFS_TOKEN"][-48:]
    assert secret not in store.cli("run", "ann", "--at", store.mount_point(), "--", "env").out
    mount = store.mount()
    mount.sh("echo 2 > a")
    assert secret not in mount.log()


@pytest.fixture
def working(store, mode):
    """A run through the server, with a deletion in its journal."""
    store.seed({"a": "1\n", "b": "2\n"})
    store.go_remote(agent="ann")
    mount = store.mount()
    mount.sh("echo 3 > c; rm b")
    mount.status()
    wait_for(store.journal_size)
    return mount


def as_owner(store, *args):
    return store.json(*args, env={"KBFS_URL": ""})


def test_revoking_cuts_a_run_off_and_holds_its_journal(store, working):
    as_owner(store, "token", "revoke", store.env["KBFS_TOKEN"])
    assert [(hold.run, hold.deletions) for hold in store.holds()] == [(working.run, 1)]
    with contextlib.suppress(OSError):  # a mount may refuse even a look at the folder by now
        (working.kb / "a").write_text("late\n")
    assert "was revoked" in store.cli("unmount", working.root, code=1).err
    assert store.texts() == {"a": "1\n", "b": "2\n", "c": "3\n"}
    assert [hold.deletions for hold in store.holds()] == [1]


def test_a_run_goes_on_with_a_new_token(store, working):
    old = store.env["KBFS_TOKEN"]
    for wrong in ({"agent": "bob"}, {"agent": "ann", "read_only": True}):
        store.cli("token", "give", working.root, env={"KBFS_TOKEN": store.token(**wrong)}, code=1)
    store.cli("token", "give", working.root, env={"KBFS_TOKEN": store.token(agent="ann")})
    as_owner(store, "token", "revoke", old)
    working.sh("echo 4 > d")
    assert working.unmount().exit_code == 0
    assert store.texts() == {"a": "1\n", "c": "3\n", "d": "4\n"} and not store.holds()


def test_a_run_whose_token_has_expired_can_be_given_another(store, server):
    store.seed({"a": "1"})
    with kbfs.mount(
        "ann", store.mount_point(), database_url=server.url, token=store.token(agent="ann")
    ) as run:
        store.sql("update kbfs.tokens set expires_at = now()")
        wait_for(lambda: not os.access(run.path / "kb/a", os.F_OK))
        run.use_token(store.token(agent="ann"))
        wait_for(lambda: os.access(run.path / "kb/a", os.F_OK))
        (run.path / "kb/a").write_text("2")
    assert store.texts() == {"a": "2"}


def test_a_token_s_file_is_read_again(store, server, tmp_path):
    store.seed({"a": "1\n"})
    (file := tmp_path / "token").write_text(store.token(agent="ann"))
    with kbfs.tools("ann", database_url=server.url, token=file) as run:
        store.sql("update kbfs.tokens set expires_at = now()")
        file.write_text(store.token(agent="ann"))
        run.append("kb/a", "2\n")
    assert store.texts() == {"a": "1\n2\n"}


def test_runs_as_tools_share_a_connection_only_if_they_share_a_token(store, server):
    store.seed({"a": "1"})
    with (
        kbfs.tools("ann", database_url=server.url, token=store.token(owner=True)),
        pytest.raises(kbfs.Denied),
        kbfs.tools("ann", database_url=server.url, token=store.token(agent="bob")),
    ):
        pass


def test_a_tool_says_that_its_token_has_ended(store, server):
    store.seed({"a": "1"})
    with (
        pytest.raises(kbfs.KbfsError, match="could not be reconciled"),
        kbfs.tools("ann", database_url=server.url, token=store.token(agent="ann")) as run,
    ):
        store.sql("update kbfs.tokens set expires_at = now()")
        assert "has expired" in wait_for(
            lambda: (r := run.call("read", {"path": "kb/a"})).is_error and r.text
        )
        assert "has expired" in run.call("read", {"path": "kb/a"}).text
