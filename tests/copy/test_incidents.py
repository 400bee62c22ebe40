"""The ways in which copy-and-sync systems have lost documents."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from kbfs.model.errors import KbfsError
from tests.support import NO_WATCHER, tree, wait_for

# Once the flag exists, the call fails with EIO for that name, or for a folder that holds it.
FAULT = """
import errno, os, shutil
names_in = os.listdir
def faulty(real):
    def call(what, *args, **options):
        names = names_in(what) if type(what) is int else [what]
        if os.path.exists({flag!r}) and {name!r} in names:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return real(what, *args, **options)
    return call
for name in {call!r}.split():
    setattr(os, name, faulty(getattr(os, name)))
"""


def test_a_run_that_only_reads_leaves_a_newer_version_alone(store, files, copy):
    store.put("a.md", "newer")
    store.rm("b.md")
    before = store.rows()
    assert copy.sh("cat a.md b.md; grep -r x . > /dev/null; : >> a.md; touch a.md") == "a\nb\n"
    copy.sh("cp a.md ../same; mv ../same a.md")
    report = copy.unmount()
    assert (report.written, report.refused, report.exit_code) == (0, 0, 0)
    assert store.rows() == before


@pytest.mark.parametrize(
    ("call", "name"),
    [("listdir scandir", "x.md"), ("lstat", "y.md"), ("open", "y.md")],
    ids=["a listing that fails halfway", "EIO from stat", "EIO from open"],
)
def test_a_failure_anywhere_deletes_nothing(store, files, tmp_path, call, name):
    flag = tmp_path / "flag"
    copy = store.mount(env=store.with_patch(FAULT.format(call=call, name=name, flag=str(flag))))
    flag.touch()
    copy.sh("rm a.md; touch d/y.md; echo new > e/z.md; mv b.md c.md")
    report = copy.unmount()
    files["c.md"] = files.pop("b.md")
    assert store.texts() == files | {"e/z.md": "new\n"}
    assert (report.deleted, report.held, report.exit_code) == (0, 1, 1)
    assert (
        "Nothing was deleted from kb" in report.notices[0] and "Input/output" in report.notices[0]
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give up its rights")
def test_an_unreadable_subfolder_deletes_nothing_and_the_next_run_mends_it(store, files, proxy):
    store.env["KBFS_DATABASE_URL"] = proxy.url  # the server's own socket is another user's
    at = store.mount_point()
    mortal = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"]
    run = ("run", "ann", "--at", at, "--copy", "--", "sh", "-ec")
    script = "cd kb; mv a.md d/; echo mine > d/x.md; chmod 0 d; rm b.md"
    said = store.cli(*run, script, prefix=mortal, env=store.with_fault(NO_WATCHER), code=1).err
    assert "kb/d may not be stored" in said and "Permission denied" in said
    assert store.texts() == files
    assert store.cli(*run, "cat kb/a.md kb/d/x.md", prefix=mortal, code=3).out == "a\nx\n"
    assert store.refused(store.conflicts()[0]) == b"mine\n"
    outside = f"kbfs --database-url '{proxy.url}'"
    script = f"mkdir -m 555 loose; cd kb; echo theirs | {outside} put --force kb/e/z.md >&2"
    script += "; chmod 555 e; echo mine > e/z.md; kbfs status . > /dev/null; cat e/z.md"
    assert store.cli(*run, script, prefix=mortal, code=1).out == "theirs\n"
    assert store.cli(*run, "ls", prefix=mortal).out == "kb\n"


@pytest.mark.parametrize("script", ["rm -rf kb", "mv kb old; mkdir kb", "rm -rf kb; ln -s /etc kb"])
def test_a_missing_or_replaced_base_folder_deletes_nothing(store, files, copy, script):
    copy.sh(f"cd ..; {script}")
    report = copy.unmount()
    assert (store.texts(), report.exit_code) == (files, 1)
    assert any("missing, or was replaced" in notice for notice in report.notices)
    assert store.mount(at=copy.root).sh("cat a.md d/x.md") == "a\nx\n"


def test_writes_in_a_replaced_base_folder_are_still_committed(store, files, copy):
    copy.sh("cd ..; cp -a kb twin; rm -r kb twin/b.md; mv twin kb; echo 1 > kb/a.md")
    wait_for(lambda: store.text("a.md") == "1\n")
    copy.sh("echo 2 > d/x.md")
    wait_for(lambda: store.text("d/x.md") == "2\n")
    assert (copy.unmount().deleted, list(store.ls())) == (0, list(files))


def test_deleting_kbfs_s_own_files_too_is_an_empty_listing_and_is_held(store, files, copy):
    copy.sh("find .. -type f -delete; rm -rf ../.kbfs")
    assert store.json("unmount", copy.root, code=3)["held"] == len(files)
    assert [hold.reason for hold in store.holds()] == ["would-empty"]
    again = store.mount(at=copy.root)
    assert (again.sh("cat a.md"), again.unmount().refused, store.texts()) == ("a\n", 0, files)


def test_delete_then_recreate_keeps_the_document(store, files, copy):
    before = store.ls()
    copy.sh("echo v2 > a.tmp; rm a.md b.md; rm -r d")
    wait_for(lambda: "a.tmp" in store.ls() and store.journal_size() == 5)
    copy.sh("mv a.tmp a.md; echo again > b.md; mkdir d; echo x > d/x.md; echo y2 > d/y.md")
    assert copy.unmount().deleted == 0
    assert store.texts() == files | {"a.md": "v2\n", "b.md": "again\n", "d/y.md": "y2\n"}
    assert {p: n.id for p, n in store.ls().items()} == {p: n.id for p, n in before.items()}
    assert store.names_ever() == {"a.md", "b.md", "d", "x.md", "y.md", "e", "z.md"}


def test_yesterday_s_folder_can_neither_revert_nor_delete_today_s_work(store, files, copy):
    copy.sh("echo yesterday > a.md")
    copy.unmount()
    snapshot = store.mount_point()
    shutil.copytree(copy.root, snapshot, dirs_exist_ok=True)
    today = store.mount(at=copy.root)
    today.sh("echo today > a.md; echo new > d/new.md; rm b.md; mv e f")
    today.unmount()
    before, shown = store.rows(), tree(today.kb)
    stale = store.mount(at=snapshot)
    assert tree(stale.kb) == shown
    assert (stale.unmount().exit_code, store.rows()) == (0, before)


def test_what_a_killed_run_left_is_kept_and_never_replayed(store, files, copy):
    copy.sh("echo saved > b.md; rm e/z.md")
    wait_for(lambda: store.text("b.md") == "saved\n" and store.journal_size())
    os.kill(copy.pid, signal.SIGSTOP)
    copy.sh("echo unsaved > a.md; mv d m; echo more >> m/x.md; mkdir n; echo new > n/n.md")
    copy.sh("rm b.md; echo swap > .a.md.swp; mkfifo pipe")
    copy.kill()
    store.put("a.md", "newer\n")
    expected = files | {"a.md": "newer\n", "b.md": "saved\n"}
    later = store.mount(at=copy.root)
    assert {p: data.decode() for p, data in tree(later.kb).items() if data} == expected
    report = later.unmount()
    assert store.texts() == expected
    assert {c.path: store.refused(c) for c in store.conflicts()} == {
        "a.md": b"unsaved\n",
        "m/x.md": b"x\nmore\n",
        "n/n.md": b"new\n",
    }
    assert [(hold.reason, hold.deletions) for hold in store.holds()] == [("interrupted", 1)]
    kept = copy.root / ".kbfs/kept" / later.run
    assert sorted(os.listdir(kept / "kb")) == [".a.md.swp", "pipe"]
    assert str(kept) in report.notices[-1]
    assert store.mount(at=copy.root).unmount().refused == 0


def test_files_that_a_lagging_ledger_does_not_know_are_no_conflicts(store, copy):
    copy.sh("echo 1 > new.md; echo 2 > a.md")
    copy.catch_up()
    copy.kill()
    for path in ("new.md", "a.md"):
        store.put(path, "newer")
    assert store.mount(at=copy.root).unmount().refused == 0
    (copy.root / ".kbfs/ledger").unlink()
    store.put("a.md", "newest")
    store.rm("b.md")
    store.mv("new.md", "moved.md")
    later = store.mount(at=copy.root)
    assert (later.unmount().refused, tree(later.kb)) == (0, tree(store.export()))


@pytest.mark.parametrize("move", ["mv a.md ..", "mv d ..", "mv a.md .a.md.swp", "mv a.md ../ro/"])
def test_a_move_to_where_nothing_is_stored_is_no_deletion(store, files, move):
    store.seed({}, "ro", read_only=True)
    copy = store.mount()
    copy.sh(f"{move}; rm b.md")
    report = copy.unmount()
    del files["b.md"]
    assert (store.texts(), report.holds) == (files, 0)
    assert any("stays, as it cannot be stored" in notice for notice in report.notices)


@pytest.mark.parametrize(
    "script",
    [
        "rm -r d; mkdir n; echo new > n/x.md",
        "mv d/x.md old; rm old; rmdir d 2> /dev/null || mkdir n; echo new > n/x.md",
    ],
)
@pytest.mark.parametrize("watched", ["copy", "unwatched"])
def test_a_reused_inode_number_takes_no_other_s_edit_along(store, files, script, watched):
    store.mode = watched
    copy = store.mount()
    store.put("d/x.md", "theirs")
    copy.sh(script)
    copy.unmount()
    assert (store.text("d/x.md"), store.text("n/x.md")) == ("theirs", "new\n")
    assert store.kinds() == [("stale-delete", "d/x.md", "open")]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a small disk")
def test_a_disk_that_is_full_for_a_while_changes_nothing(store, files):
    at = store.mount_point()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", at], check=True)
    try:
        copy = store.mount(at=at)
        store.put("b.md", "theirs")
        copy.sh("echo mine > b.md; cat /dev/zero > ../fill || mv a.md ..")
        copy.sh("kbfs status . || true")
        copy.sh("mv ../a.md .; rm ../fill")
        report = copy.unmount()
        assert (store.texts(), (copy.kb / "b.md").read_text()) == (
            files | {"b.md": "theirs"},
            "theirs",
        )
        assert (report.deleted, report.refused, report.failed) == (0, 1, [])
    finally:
        subprocess.run(["umount", "--lazy", at], check=True)


def test_a_folder_that_is_not_its_own_or_is_held_is_refused(store, copy, tmp_path):
    (mine := tmp_path / "mine").mkdir()
    (mine / "kb").write_text("precious")
    assert "no copy that kbfs made" in store.cli("mount", "ann", mine, "--copy", code=1).err
    assert "Another run holds" in store.cli("mount", "bob", copy.root, "--copy", code=1).err
    assert "inside the run" in store.cli("mount", "bob", copy.kb / "d", "--copy", code=1).err
    assert "add --copy" in store.cli("mount", "bob", copy.root, code=1).err
    assert (tree(mine), copy.unmount().exit_code) == ({"kb": b"precious"}, 0)
    with pytest.raises(KbfsError, match="Nothing of kbfs"):
        copy.unmount()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_root_s_run_for_another_user_follows_none_of_its_symlinks(store, files, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "x.md").write_text("root's own")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        script = f"cd kb; echo 1 >> a.md; stat -c %u a.md; rm -r d; ln -s {outside} d"
        run = ("run", "ann", "--at", folder, "--copy", "--uid", "12345", "--", "sh", "-ec")
        assert store.cli(*run, script, code=1).out == "12345\n"
        store.cli("restore", "kb/d")
        assert store.cli(*run, "cat kb/d/x.md; echo 2 >> kb/d/x.md").out == "x\n"
    assert store.texts() == files | {"a.md": "a\n1\n", "d/x.md": "x\n2\n"}
    assert tree(outside) == {"x.md": b"root's own"}
