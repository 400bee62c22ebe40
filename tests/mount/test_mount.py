"""The mount's shape, and what a run may and may not do to the store."""

import errno
import itertools
import os
import subprocess
import time

import pytest

from kbfs import AsyncStore
from tests.support import TEXT, errno_of, is_gone, tree, wait_for


def test_an_edit_a_move_and_a_delete_come_back_in_export(store, tmp_path):
    store.seed({"a.md": "a\n", "b.md": "b\n", "d/c.md": "c\n"})
    mount = store.mount()
    mount.sh("echo new > a.md; mv b.md d/moved.md; rm d/c.md; mkdir empty")
    report = store.json("unmount", mount.root)
    assert report | {"written": 1, "renamed": 1, "deleted": 1, "conflicts": 0, "holds": 0} == report
    assert report["run"] == mount.run
    store.cli("export", "kb", tmp_path / "out")
    expected = {"a.md": b"new\n", "d": None, "d/moved.md": b"b\n", "empty": None}
    assert tree(tmp_path / "out") == expected
    assert list(mount.root.iterdir()) == []
    wait_for(lambda: is_gone(mount.pid))


def test_a_real_tree_shows_no_difference(store):
    source = os.path.dirname(pytest.__file__) + "/../_pytest"
    store.cli("import", "kb", source, "--no-git")  # the checkout around it ignores __pycache__
    store.seed({})
    done = subprocess.run(
        ["diff", "-rx", "__pycache__", source, store.mount().kb], capture_output=True, check=False
    )
    assert (done.returncode, done.stdout) == (0, b"")
    assert len(store.ls()) > 50


def test_the_root_has_the_bases_linked_at_the_start(store):
    store.seed({"a": "1"})
    store.seed({"b": "2"}, "other", agents=["bob"])
    mount = store.mount()
    store.api(AsyncStore.link, "ann", "other")
    store.put("marker", "")
    mount.sees("marker", "")
    assert os.listdir(mount.root) == mount.bases == ["kb"]
    assert not (mount.root / "other").exists()
    assert sorted(os.listdir(store.mount().root)) == ["kb", "other"]


def test_the_root_cannot_be_changed(store):
    store.seed({})
    mount = store.mount()
    assert errno_of(os.mkdir, mount.root / "new") == errno.EPERM
    assert errno_of((mount.root / "new").write_text, "") == errno.EPERM
    assert errno_of(os.rmdir, mount.kb) == errno.EPERM
    assert errno_of(os.rename, mount.kb, mount.root / "new") == errno.EPERM
    assert errno_of(os.chmod, mount.root, 0o777) == errno.EPERM


def test_a_read_only_link_gives_erofs(store):
    store.seed({"a": "1", "d/b": "2"}, read_only=True)
    mount, before = store.mount(), store.rows()
    kb = mount.kb
    assert (kb / "a").read_text() == "1"
    for attempt in (
        ((kb / "a").write_text, "x"),
        ((kb / "new").write_text, "x"),
        (os.unlink, kb / "a"),
        (os.rename, kb / "a", kb / "b"),
        (os.mkdir, kb / "e"),
        (os.chmod, kb / "a", 0o600),
        (os.truncate, kb / "a", 0),
        (os.symlink, "a", kb / "l"),
        ((mount.root / ".kbfs/empty").write_text, "kb"),
    ):
        assert errno_of(*attempt) == errno.EROFS, attempt
    mount.unmount()
    assert store.rows() == before


def test_a_removed_link_stops_working_and_its_journal_is_held(store):
    store.seed({"a": "1", "b": "2"})
    mount = store.mount()
    mount.sh("rm b")
    wait_for(store.journal_size)
    with (mount.kb / "a").open("r+b", buffering=0) as opened:
        store.cli("unlink", "ann", "kb")
        wait_for(lambda: os.listdir(mount.root) == [])
        assert errno_of((mount.kb / "a").read_text) == errno.EACCES
        assert errno_of(opened.write, b"x") == errno.EACCES
        assert errno_of(opened.close) == errno.EACCES
    assert mount.unmount().holds == 1
    assert store.texts() == {"a": "1", "b": "2"}


def test_a_move_between_bases_copies_and_unlinks(store):
    store.seed({"a": "1", "stays": ""})
    store.seed({}, "other")
    mount = store.mount()
    assert errno_of(os.rename, mount.kb / "a", mount.root / "other/a") == errno.EXDEV
    mount.sh("mv a ../other/")
    mount.unmount()
    assert (store.texts(), store.texts("other")) == ({"stays": ""}, {"a": "1"})


def test_reading_writes_nothing_however_long_the_run(store):
    store.seed({"a.md": TEXT, "d/b.md": TEXT})
    mount = store.mount()
    mount.sh("cat a.md; grep -r line .; find . -ls; exec 3>> a.md 4<> d/b.md")
    store.put("a.md", "newer\n")
    before = store.rows()
    mount.sees("a.md", "newer\n")
    report = mount.unmount()
    assert store.rows() == before
    assert (report.written, report.refused) == (0, 0)
    assert store.text("a.md") == "newer\n"


def test_two_runs_that_write_one_document_leave_a_winner_and_a_conflict(store):
    store.seed({"a.md": "old\n"})
    first, second = store.mount("ann"), store.mount("bob")
    first.sh("echo ann > a.md")
    assert "Stale file handle" in second.sh("echo bob > a.md", ok=False)
    assert second.sh("stat -c %s a.md; cat a.md") == "4\nann\n"
    assert store.json("unmount", second.root, code=3)["conflicts"] == 1
    store.cli("unmount", first.root)
    assert store.text("a.md") == "ann\n"
    (conflict,) = store.json("conflicts")
    facts = {"base": "kb", "path": "a.md", "kind": "stale-write", "state": "open", "agent": "bob"}
    facts |= {"run": second.run, "winner": "ann", "winner_run": first.run}
    assert conflict | facts | {"basis_version": 1, "stored_version": 2} == conflict
    assert store.cli("conflicts", "show", str(conflict["id"]), "--refused").out == "bob\n"
    assert "-ann\n+bob\n" in store.cli("conflicts", "show", str(conflict["id"])).out


def test_no_state_of_one_run_reaches_the_next(store):
    store.seed({"a": "1", "b": "2"})
    first = store.mount()
    store.put("a", "outside")
    first.sh("echo x > a", ok=False)
    first.sh("cat a; rm a b; echo swap > .a.swp")
    assert first.unmount().holds == 1
    second = store.mount(at=first.root)
    assert tree(second.kb) == {"a": b"outside", "b": b"2"}
    second.sh("echo mine > a")
    report = second.unmount()
    assert (report.written, report.deleted, report.refused, report.holds) == (1, 0, 0, 0)


def test_each_outside_version_is_read_whole(store):
    store.seed({"a": "short"})
    mount = store.mount()
    versions = ["short", "long " * 5000, "tiny"]
    for old, new in itertools.pairwise(versions):
        with (mount.kb / "a").open() as opened:
            store.put("a", new)
            seen = set()
            wait_for(lambda: seen.add((mount.kb / "a").read_text()) or new in seen)  # noqa: B023
            assert seen <= {old, new}
            assert opened.read() == old


def test_outside_creations_moves_and_deletes_show(store):
    store.seed({"d/a": "1"})
    mount = store.mount()
    assert not (mount.kb / "x.md").exists()
    store.put("x.md", "new")
    mount.sees("x.md", "new")
    mount.sees("d/a", "1")
    store.mv("d", "e")
    mount.sees("e/a", "1")
    mount.sees("d/a", None)
    store.rm("e/a")
    mount.sees("e/a", None)
    assert tree(mount.kb) == {"e": None, "x.md": b"new"}


def test_a_large_outside_change_is_followed(store):
    store.seed({"a": "1", "d/b": "2"})
    store.seed({f"big/{n}": "" for n in range(2500)})
    mount = store.mount()
    assert len(os.listdir(mount.kb / "big")) == 2500
    mount.sees("d/b", "2")
    store.cli("empty", "kb", "--yes")
    wait_for(lambda: os.listdir(mount.kb) == [])
    mount.sees("d/b", None)


def test_a_file_that_comes_and_goes_hangs_nothing(store):
    store.seed({"stays": ""})
    mount = store.mount()
    script = "while [ ! -e stop ]; do ls -l >/dev/null 2>&1; cat f 2>/dev/null; done"
    with subprocess.Popen(["bash", "-c", script], cwd=mount.kb, stdout=subprocess.PIPE) as reader:
        for _ in range(300):
            store.put("f", "whole\n")
            store.rm("f")
        store.put("stop", "")
        assert set(reader.communicate(timeout=60)[0].splitlines()) <= {b"whole"}
    assert mount.unmount().exit_code == 0


def test_a_folder_s_time_follows_its_names(store):
    store.seed({"d/a": ""})
    folder = store.mount().kb / "d"
    os.utime(folder, (1000, 1000))
    assert folder.stat().st_mtime == 1000
    (folder / "b").touch()
    assert folder.stat().st_mtime > time.time() - 600


def test_tail_follows_what_others_and_the_run_append(store):
    store.seed({"log": "one\n"})
    mount, other, seen = store.mount(), store.mount("bob"), store.folder / "seen"
    with seen.open("w") as output:
        tail = subprocess.Popen(["tail", "-f", "-s", "0.05", mount.kb / "log"], stdout=output)
    try:
        wait_for(lambda: seen.read_text() == "one\n")
        other.sh("echo theirs >> log")
        wait_for(lambda: seen.read_text() == "one\ntheirs\n")
        mount.sh("echo mine >> log")
        store.put("log", "one\ntheirs\nmine\nput\n")
        wait_for(lambda: seen.read_text() == "one\ntheirs\nmine\nput\n")
    finally:
        tail.kill()
        tail.wait()
