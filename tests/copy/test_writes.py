"""How a copy's writes are seen, committed and refused."""

import os
import signal
from pathlib import Path

import pytest

from tests.support import TEXT, tree, wait_for

NO_LEASES = """
import fcntl
def refuse(*args):
    raise OSError(22, "Invalid argument")
fcntl.fcntl = refuse
"""


def test_the_watcher_sees_every_way_of_writing(store, files, copy):
    copy.sh("cd d; echo 1 > x.md; sed -i s/y/2/ y.md; cd ..; mkdir -p n/m; echo 3 > n/m/o.md")
    copy.sh("find e -type f -exec sed -i s/z/4/ {} +; ln -s a.md link; chmod 600 b.md")
    written = {"d/x.md": "1\n", "d/y.md": "2\n", "n/m/o.md": "3\n", "e/z.md": "4\n", "link": "a.md"}
    wait_for(lambda: store.texts() == files | written and store.ls()["b.md"].mode == 0o600)
    copy.sh("echo 5 > n/m/o.md; echo 6 > n/m/o.tmp")
    wait_for(lambda: store.text("n/m/o.md") == "5\n" and "n/m/o.tmp" in store.ls())
    copy.sh("mv n/m/o.tmp n/m/p.md")
    wait_for(lambda: "n/m/p.md" in store.ls())
    assert (store.ls()["link"].kind, store.ls()["b.md"].version) == ("symlink", 1)


def test_after_an_overflow_a_listing_catches_everything(store, files, copy):
    os.kill(copy.pid, signal.SIGSTOP)
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
        os.utime(copy.kb / ("a.md", "b.md")[number % 2])
    copy.sh("echo unheard > d/x.md; mv e f")
    os.kill(copy.pid, signal.SIGCONT)
    wait_for(lambda: store.text("d/x.md") == "unheard\n")
    assert (copy.unmount().renamed, "overflowed" in copy.log()) == (1, True)


@pytest.mark.parametrize("watched", ["copy", "unwatched"])
def test_moves_keep_the_id_and_a_reused_inode_is_no_move(store, watched):
    store.mode = watched
    store.seed({name: f"{name}\n{TEXT}" for name in ("a", "b", "c", "d/x", "gone", "far")})
    before, copy = {path: node.id for path, node in store.ls().items()}, store.mount()
    copy.sh("mkdir n; mv a n/a; mv b b2; echo more >> b2; mv d e; echo more >> e/x")
    copy.sh("rm gone; echo other > fresh; cp far near; rm far; mv c c2")
    if watched == "copy":
        copy.sh("sed -i d c2")
    copy.unmount()
    after = {path: node.id for path, node in store.ls().items()}
    assert after.pop("fresh") not in before.values()
    moves = {"n/a": "a", "b2": "b", "c2": "c", "e/x": "d/x", "near": "far"}
    assert after == {new: before[old] for new, old in moves.items()}
    assert store.texts() == {
        p: data.decode() for p, data in tree(copy.kb).items() if data is not None
    }


@pytest.mark.parametrize("fault", ["", NO_LEASES], ids=["leases", "no leases"])
def test_a_file_is_committed_only_whole(store, files, fault):
    copy = store.mount(env=store.with_patch(fault))
    with (copy.kb / "a.md").open("w") as first, (copy.kb / "b.md").open("w") as second:
        for file in (first, second):
            print("half", end="", file=file, flush=True)
        copy.sh(": >> a.md; : >> b.md")  # another writer's close
        copy.catch_up()
        assert store.texts() == files
        first.write(", and the rest")
        first.close()
        wait_for(lambda: store.text("a.md") == "half, and the rest")
        if fault:
            return
        assert copy.unmount().exit_code == 3
    (conflict,) = store.conflicts()
    assert (conflict.kind, conflict.partial, store.refused(conflict)) == (
        "unfinished",
        True,
        b"half",
    )
    assert (store.mount(at=copy.root).sh("cat b.md"), len(store.conflicts())) == ("b\n", 1)
    assert store.ls()["a.md"].version == 2


def test_a_refused_file_is_put_back_and_its_basis_moves_once_status_has_told(store, copy):
    store.put("a.md", "theirs\n")
    for attempt in ("first", "second"):
        copy.sh(f"echo {attempt} > a.md")
        copy.sees("a.md", "theirs\n")
    assert [store.refused(each) for each in store.conflicts()] == [b"first\n", b"second\n"]
    said = copy.sh("kbfs status . --new")
    assert (
        "kb/a.md was refused" in said and copy.sh("cat ../.kbfs/conflicts/1.refused") == "first\n"
    )
    wait_for(lambda: "kb/a.md was refused" in (copy.root / ".kbfs/status").read_text())
    copy.sh("echo second >> a.md")
    report = copy.unmount()
    assert (store.text("a.md"), store.ls()["a.md"].version) == ("theirs\nsecond\n", 3)
    assert (report.refused, report.conflicts) == (2, 1)
    assert [state for _, _, state in store.kinds()] == ["open", "retried"]


def test_status_moves_no_basis_past_what_was_put_back(store, copy):
    store.put("a.md", "second")
    copy.sh("echo mine > a.md")
    copy.sees("a.md", "second")
    store.put("a.md", "third")
    copy.status()
    copy.sh("echo mine > a.md")
    copy.sees("a.md", "third")
    assert (copy.unmount().conflicts, store.text("a.md")) == (2, "third")


def test_a_write_to_what_has_gone_is_refused_until_told(store, files, copy):
    store.rm("d")
    store.mv("a.md", "moved.md")
    store.put("n.md", "theirs\n")
    script = "echo 1 > d/x.md; echo 2 > d/new.md; echo 3 > a.md"
    for _ in range(2):
        copy.sh(script)
        copy.catch_up()
        assert not {"a.md", "d/x.md", "d/new.md"} & {*tree(copy.kb), *store.ls()}
    copy.sh("echo mine > n.md")
    status = copy.status()
    assert {c["kind"] for c in status["conflicts"]} == {"deleted", "already-exists"}
    assert "kb/moved.md is the document that you had at kb/a.md" in status["text"]
    copy.sh("echo more >> moved.md")
    copy.sh(script)
    assert copy.unmount().deleted == 0
    del files["d/y.md"]
    written = {"d/x.md": "1\n", "d/new.md": "2\n", "a.md": "3\n"}
    assert store.texts() == files | written | {"moved.md": "a\nmore\n", "n.md": "theirs\n"}


def test_a_refusal_takes_back_the_move_that_it_needed(store, files, copy):
    store.put("n.md", "theirs\n")
    copy.sh("mv a.md n.md; echo mine >> n.md")
    copy.catch_up()
    assert copy.sh("cat a.md n.md") == "a\ntheirs\n"
    copy.unmount()
    assert store.texts() == files | {"n.md": "theirs\n"}


def test_bytes_written_while_a_file_is_put_back_are_kept_too(store, files):
    late = """
import os
real = os.rename
def rename(old, new, **folders):
    if new.startswith("aside"):
        with open(os.environ["LATE"], "a") as file:
            file.write("late\\n")
    real(old, new, **folders)
os.rename = rename
"""
    at = store.mount_point()
    copy = store.mount(at=at, env=store.with_patch(late) | {"LATE": str(at / "kb/a.md")})
    store.put("a.md", "theirs")
    copy.sh("echo mine > a.md")
    copy.unmount()
    assert [store.refused(each) for each in store.conflicts()] == [b"mine\n", b"mine\nlate\n"]


def test_what_cannot_be_stored_is_named_and_stays_in_the_folder(store, files):
    store.seed({"r.md": "r"}, "ro", read_only=True)
    store.cli("base", "set", "kb", "--max-size", "1K")
    copy = store.mount()
    copy.sh("seq 1000 > a.md; mkfifo pipe; ln -s /etc/passwd out; echo 1 > $'caf\\xe9'; rm b.md")
    copy.sh(
        "echo 1 > ../loose; cd ../ro; test $(stat -c %a r.md) = 444; chmod +w r.md; echo 2 > r.md"
    )
    said = copy.status()["text"]
    for words in ("limit of 1,024", "regular file", "may leave", "caf\\xe9", "is read-only"):
        assert words in said
    report = copy.unmount()
    assert sorted(report.failed) == [
        "kb/a.md",
        "kb/caf\udce9",
        "kb/out",
        "kb/pipe",
        "loose",
        "ro/r.md",
    ]
    assert (store.texts(), store.texts("ro")) == (files, {"r.md": "r"})
    later = store.mount(at=copy.root)
    kept = copy.root / ".kbfs/kept" / later.run
    assert [(kept / path).lstat() for path in report.failed]
    assert later.sh("cat a.md ../ro/r.md; ls ..") == "a\nrkb\nro\n"


@pytest.mark.parametrize("how", ["kbfs empty kb --yes", "echo kb > ../.kbfs/empty"])
def test_an_agent_empties_a_base_on_purpose(store, copy, how):
    copy.sh(f"{how}; echo new > new.md")
    report = copy.unmount()
    assert (store.texts(), tree(copy.kb)) == ({"new.md": "new\n"}, {"new.md": b"new\n"})
    assert report.exit_code == 0


@pytest.mark.parametrize("name", ["a.md", "new.md"])
def test_a_commit_whose_answer_was_lost_does_not_refuse_the_next(store, files, proxy, name):
    copy = store.mount(env={"KBFS_DATABASE_URL": proxy.url, "KBFS_TIMEOUT": "1"})
    proxy.cut_answer_to(b"first text", stay_down=True)
    copy.sh(f"echo first text > {name}; rm b.md")
    wait_for(lambda: "cannot be saved now" in copy.log())
    copy.sh(f"echo second text > {name}")
    proxy.down = False
    wait_for(lambda: store.text(name) == "second text\n")
    report = copy.unmount()
    assert (report.written, report.deleted, report.refused, report.exit_code) == (1, 1, 0, 0)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can take /dev/fuse away")
def test_it_needs_neither_the_device_nor_pyfuse3_and_a_mount_says_so(store, files):
    hide = 'mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3; exec "$@"'
    options = {
        "prefix": ["unshare", "-m", "sh", "-c", hide, "-"],
        "env": store.with_fault("import sys; sys.modules['pyfuse3'] = None"),
    }
    run = ("run", "ann", "--at", store.mount_point())
    assert "`--copy`" in store.cli(*run, "--", "true", code=1, **options).err
    store.cli(*run, "--copy", "--", "sh", "-c", "echo 1 > kb/a.md", **options)
    assert store.text("a.md") == "1\n"
    assert [each["mode"] for each in store.json("runs", "--agent", "ann")] == ["copy"]


def test_the_status_names_all_that_is_not_stored_for_as_long_as_that_is_so(copy):
    copy.sh("echo 1 > ../beside; mkdir n; mkfifo n/pipe")
    with (copy.kb / "open.md").open("w"):
        said = copy.status()["text"]
        assert all(f"{ref} " in said for ref in ("beside", "kb/n/pipe", "kb/open.md"))
    copy.sh("rm ../beside; mv n m; rm m/pipe")
    assert (copy.status()["notes"], copy.unmount().exit_code) == ([], 0)
