"""The basis, refusals and retries. A "save" writes the whole file from the run's older copy."""

import errno
import os
import subprocess
import sys

import pytest

from tests.support import TEXT

OUTSIDE = TEXT + "theirs\n"
SAVE = "cp $OLD f"


@pytest.fixture
def mount(store, daemon, tmp_path):
    store.seed({"f": TEXT, "other": "other\n"})
    (tmp_path / "old").write_text("mine\n" + TEXT)
    store.env["OLD"] = str(tmp_path / "old")
    return store.mount()


def edit_outside(store, mount):
    store.put("f", OUTSIDE)
    mount.sees("f", OUTSIDE)


@pytest.mark.parametrize("first", ["cat f", "true"])
def test_a_search_does_not_move_the_basis(store, mount, first):
    mount.sh(first)
    edit_outside(store, mount)
    mount.sh("grep -r theirs .")
    mount.sh(SAVE, ok=False)
    assert store.text("f") == OUTSIDE
    assert store.kinds() == [("stale-write", "f", "open")]
    assert store.refused(store.conflicts()[0]).decode() == "mine\n" + TEXT


@pytest.mark.parametrize(
    ("edit", "result"),
    [
        ("echo x >> f", OUTSIDE + "x\n"),
        ("sed -i 's/^line 1$/first/' f", OUTSIDE.replace("line 1\n", "first\n")),
    ],
    ids=["append", "sed"],
)
def test_a_write_that_keeps_the_outside_edit_lands_but_leaves_the_basis(store, mount, edit, result):
    edit_outside(store, mount)
    mount.sh(edit)
    assert store.text("f") == mount.sh("cat f") == result
    assert store.kinds() == []
    mount.sh(SAVE, ok=False)
    assert store.text("f") == result


def test_an_append_lands_on_a_version_that_the_run_never_saw(store, mount):
    with (mount.kb / "f").open("a") as log:
        store.put("f", OUTSIDE)
        log.write("x\n")
    assert store.text("f") == mount.sh("cat f") == OUTSIDE + "x\n"
    mount.sh(SAVE, ok=False)


def test_an_append_outlives_its_document(store, mount):
    with (mount.kb / "f").open("a") as log:
        store.mv("f", "f.1")
        log.write("x\n")
    assert store.texts() == {"f": "x\n", "f.1": TEXT, "other": "other\n"}


def test_two_appenders_may_create_the_same_name(store, mount):
    other = store.mount("bob")
    with (mount.kb / "log").open("a") as first, (other.kb / "log").open("a") as second:
        first.write("ann\n")
        second.write("bob\n")
    assert store.text("log") == mount.sh("cat log") == "bob\nann\n"
    assert store.kinds() == []


def test_a_shell_built_in_fails_and_all_its_lines_are_one_conflict(store, mount):
    store.put("f", OUTSIDE)
    assert mount.sh("exec 3> f; echo x >&3 || echo failed; echo y >&3 || echo again") == (
        "failed\nagain\n"
    )
    assert store.text("f") == OUTSIDE
    (conflict,) = store.conflicts()
    assert (store.refused(conflict), conflict.partial) == (b"x\ny\n", True)


def test_python_s_repeated_offer_is_logged_once(store, mount):
    store.put("f", OUTSIDE)
    with pytest.raises(OSError, match="Stale"), (mount.kb / "f").open("w") as opened:
        opened.write("mine\n")
        opened.flush()
    (conflict,) = store.conflicts()
    assert store.refused(conflict) == b"mine\n"


@pytest.mark.parametrize(
    "write", ["head -c 3000000 /dev/zero", "echo $'a\\nb'", "printf 'line 1\\nb\\nc\\n'"]
)
def test_bytes_that_may_be_cut_short_are_flagged(store, mount, write):
    store.put("f", OUTSIDE)
    mount.sh(f"{write} > f", ok=False)
    assert [conflict.partial for conflict in store.conflicts()] == [True]


def test_an_edit_between_write_and_close_fails_the_close(store, mount):
    descriptor = os.open(mount.kb / "f", os.O_WRONLY | os.O_TRUNC)
    os.write(descriptor, b"mine\n")
    store.put("f", OUTSIDE)
    for call in (os.fsync, lambda d: os.write(d, b"more"), os.close):
        with pytest.raises(OSError) as caught:
            call(descriptor)
        assert caught.value.errno == errno.ESTALE
    assert store.text("f") == mount.sh("cat f") == OUTSIDE
    assert [store.refused(conflict) for conflict in store.conflicts()] == [b"mine\n"]


def test_the_path_shows_the_stored_document_while_the_refused_handle_is_open(store, mount):
    store.put("f", OUTSIDE)
    assert mount.sh("exec 3> f; echo x >&3 || true; stat -c %s f") == f"{len(OUTSIDE)}\n"


@pytest.mark.parametrize("call", ["truncate -s 3 f", "perl -e 'truncate q(f), 3 or die'"])
def test_a_stale_truncate_fails_as_one_conflict(store, mount, call):
    store.put("f", OUTSIDE)
    mount.sh(call, ok=False)
    assert (store.text("f"), store.kinds()) == (OUTSIDE, [("stale-write", "f", "open")])


def test_a_stale_emptying_shows_only_in_the_log(store, mount):
    store.put("f", OUTSIDE)
    assert mount.sh(': > f; read first < f; echo "$first"') == "line 1\n"
    assert mount.unmount().conflicts == 1
    assert store.text("f") == OUTSIDE


def test_two_identical_edits_count_as_one(store, mount):
    store.put("f", "same\n")
    store.put("new", "same\n")
    mount.sh("echo same > f; echo same > new")
    assert (store.ls()["f"].version, store.ls()["new"].version, store.kinds()) == (2, 1, [])


def test_a_retry_needs_a_read_and_then_closes_its_conflicts(store, mount):
    store.put("f", OUTSIDE)
    mount.sh("echo mine > f", ok=False)
    mount.sh("echo mine > f", ok=False)
    mount.sh('text=$(cat f); { echo mine; /bin/echo "$text"; } > f')
    assert store.text("f") == "mine\n" + OUTSIDE
    assert store.kinds() == [("stale-write", "f", "retried")] * 2
    report = mount.unmount()
    assert (report.refused, report.conflicts, report.exit_code) == (2, 0, 0)


def test_only_the_first_read_after_a_refusal_moves_the_basis(store, mount):
    store.put("f", "second\n")
    mount.sh(SAVE, ok=False)
    mount.sh("cat f")
    edit_outside(store, mount)
    mount.sh(SAVE, ok=False)


def test_a_retry_that_drops_the_outside_line_stays_open(store, mount):
    store.put("f", OUTSIDE)
    mount.sh(SAVE, ok=False)
    mount.sh(f"cat f; {SAVE}")
    assert store.kinds() == [("stale-write", "f", "overwrote")]
    assert "took back what" in mount.sh("cat ../.kbfs/status")
    assert mount.unmount().exit_code == 3


def test_trust_reads_lets_every_read_move_the_basis(store, mount):
    trusting = store.mount("bob", "--trust-reads")
    store.put("f", "unread\n")
    trusting.sh(SAVE, ok=False)
    trusting.sh("cat f")
    edit_outside(store, trusting)
    trusting.sh(SAVE)
    assert store.text("f") == "mine\n" + TEXT


def test_both_created_it(store, mount):
    with pytest.raises(OSError, match="Stale"), (mount.kb / "new").open("w") as opened:
        opened.write("mine\n")
        opened.flush()
        store.put("new", "theirs\n")
    store.put("later", "theirs\n")
    mount.sh("echo mine > later", ok=False)
    assert store.kinds() == [("already-exists", "new", "open"), ("already-exists", "later", "open")]
    assert mount.sh("cat new later") == "theirs\ntheirs\n"


@pytest.mark.parametrize("write", ["echo x > f", "echo x > t; mv t f"])
@pytest.mark.parametrize("how", ["deleted", "moved"])
@pytest.mark.parametrize("heard", [True, False])
def test_a_write_to_a_document_that_has_gone_is_refused_once(store, mount, write, how, heard):
    mount.sh("cat f")
    store.rm("f") if how == "deleted" else store.mv("f", "g")
    if heard:
        mount.sees("f", None)
    mount.sh(write, ok=False)
    assert store.kinds() == [("deleted", "f", "open")]
    assert "f" not in store.ls()
    mount.sh(write)
    assert (store.text("f"), store.kinds()) == ("x\n", [("deleted", "f", "retried")])


def test_an_exclusive_create_is_never_a_deleted_conflict(store, mount):
    store.rm("f")
    with (mount.kb / "f").open("x") as opened:
        opened.write("x")
    assert (store.text("f"), store.kinds()) == ("x", [])


def test_a_document_moved_onto_a_name_is_not_the_run_s_basis(store, mount):
    store.mv("other", "f")
    mount.sh(SAVE, ok=False)
    assert store.texts() == {"f": "other\n"}


def test_a_folder_moved_onto_a_path_is_not_the_run_s_basis(store):
    store.seed({"docs/f": "known\n", "next/f": "never seen\n"})
    mount = store.mount()
    store.rm("docs")
    store.mv("next", "docs")
    mount.sh("echo mine > docs/f", ok=False)
    assert store.text("docs/f") == "never seen\n"
    mount.sh("cat docs/f; echo mine > docs/f")


@pytest.mark.parametrize("clear", ["rm f", "mv f f.1"])
def test_an_append_to_a_name_that_the_run_cleared_starts_afresh(store, mount, clear):
    mount.sh(f"{clear}; echo x >> f")
    mount.unmount()
    kept = {"f.1": TEXT} if "mv" in clear else {}
    assert store.texts() == {"f": "x\n", "other": "other\n"} | kept


def test_such_an_append_is_version_checked(store, mount):
    mount.sh("mv f f.1")
    store.put("f", OUTSIDE)
    mount.sh("echo x >> f", ok=False)
    assert sorted(os.listdir(mount.kb)) == ["f", "other"]
    mount.unmount()
    assert store.texts() == {"f": OUTSIDE, "other": "other\n"}


def test_an_unlink_known_to_be_stale_is_refused_once_and_can_be_retried(store, mount):
    edit_outside(store, mount)
    mount.sh("rm f", ok=False)
    assert store.kinds() == [("stale-delete", "f", "open")]
    mount.sh("cat f; rm f")
    assert mount.unmount().exit_code == 0
    assert (list(store.ls()), store.kinds()) == (["other"], [("stale-delete", "f", "retried")])


def test_a_file_still_open_at_unmount_is_unfinished(store, mount):
    script = "import sys; f = open('f', 'wb', 0); f.write(b'half'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], cwd=mount.kb, **pipes) as writer:
        writer.stdout.readline()
        assert mount.unmount().conflicts == 1
    (conflict,) = store.conflicts()
    assert (conflict.kind, conflict.partial, store.refused(conflict)) == (
        "unfinished",
        True,
        b"half",
    )
    assert store.text("f") == TEXT


REWRITER = """
import errno, sys
for n in range(100):
    while True:
        try:
            with open("shared") as f:
                text = f.read()
            with open("shared", "w") as f:
                f.write(f"{text}{sys.argv[1]} {n}\\n")
            break
        except OSError as error:
            assert error.errno == errno.ESTALE, error
"""
APPENDER = """
import sys
for n in range(100):
    with open("shared", "a") as f:
        f.write(f"{sys.argv[1]} {n}\\n")
"""


@pytest.mark.parametrize("script", [REWRITER, APPENDER], ids=["rewriting", "appending"])
@pytest.mark.long
def test_eight_runs_on_one_document_lose_no_line(store, daemon, script):
    store.seed({"shared": ""})
    mounts = [store.mount() for _ in range(8)]
    writers = [
        subprocess.Popen([sys.executable, "-c", script, str(n)], cwd=mount.kb)
        for n, mount in enumerate(mounts)
    ]
    assert [writer.wait() for writer in writers] == [0] * 8
    lines = store.text("shared").splitlines()
    assert sorted(lines) == sorted(f"{who} {n}" for who in range(8) for n in range(100))
    assert [mount.unmount().conflicts for mount in mounts] == [0] * 8
    assert script is REWRITER or store.kinds() == []
    assert store.ls()["shared"].version == 801
