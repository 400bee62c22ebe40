"""A folder that is kept from one run to the next."""

import os
import random
import shutil
import signal

import pytest

from tests.support import EXAMPLES, tree

# Logs the name of each file that the daemon opens to read it.
SPY = """
import os, sys
def spy(event, args):
    if event == "open" and args[2] & os.O_NOCTTY:
        with open({log!r}, "a") as log:
            print(args[0], file=log)
sys.addaudithook(spy)
"""


def attributes(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and not p.is_symlink())
    return {p.relative_to(folder): (p.stat().st_mode, p.stat().st_mtime_ns) for p in files}


def test_a_refresh_fetches_and_reads_only_what_changed(store, files, copy, tmp_path):
    large = random.Random(1).randbytes(5 * 2**20)
    (copy.kb / "large").write_bytes(large)
    copy.sh("echo 1 > a.md; mv b.md c.md; mkdir blank")
    copy.unmount()
    before, log = store.rows(), tmp_path / "read"
    spy = store.with_patch(SPY.format(log=str(log)))
    idle = store.mount(at=copy.root, env=spy)
    assert (idle.status()["fetched"], idle.unmount().written, store.rows()) == (0, 0, before)
    store.put("d/x.md", "edited")
    store.mv("e", "d/e")
    store.mv("large", "d/large")
    store.rm("a.md")
    later = store.mount(at=copy.root, env=spy)
    assert (later.status()["fetched"], later.unmount().written, log.exists()) == (1, 0, False)
    exported, fresh = store.export(), store.mount()
    for folder in (later.kb, fresh.kb):
        assert (tree(folder), attributes(folder)) == (tree(exported), attributes(exported))
    assert (fresh.kb / "d/large").read_bytes() == large
    again = store.mount(at=copy.root, env=spy)
    again.sh("touch c.md")
    assert (again.unmount().written, log.read_text()) == (0, "c.md\n")


@pytest.mark.parametrize("trouble", ["pruned", "no ledger", "garbage", "damaged"])
def test_it_compares_everything_where_the_feed_or_the_ledger_cannot_tell(store, copy, trouble):
    copy.unmount()
    store.put("new.md", "new")
    store.mv("d", "m")
    ledger = copy.root / ".kbfs/ledger"
    if trouble == "pruned":
        store.rm("a.md")
        store.cli("base", "set", "kb", "--retention", "0")
        store.cli("gc")
    elif trouble == "no ledger":
        ledger.unlink()
    else:
        data = ledger.read_bytes()
        start = 4096 if trouble == "damaged" else 0
        ledger.write_bytes(data[:start] + b"\xff" * (len(data) - start))
    later = store.mount(at=copy.root)
    assert (tree(later.kb), later.unmount().exit_code) == (tree(store.export()), 0)


def test_another_agent_finds_only_its_own_bases(store, copy):
    store.seed({"o.md": "o"}, "other", agents=["eve"])
    copy.unmount()
    (copy.kb / "a.md").write_text("edited between runs")
    later = store.mount("eve", at=copy.root)
    assert sorted(os.listdir(later.root)) == [".kbfs", "other"]
    kept = tree(later.root / ".kbfs/kept" / later.run)
    assert kept == {"kb": None, "kb/a.md": b"edited between runs"}


def test_a_symlink_s_target_is_fetched_once(store, files, copy):
    copy.sh("ln -s a.md link")
    copy.unmount()
    fresh = store.mount()
    assert (os.readlink(fresh.kb / "link"), fresh.status()["fetched"]) == ("a.md", len(files) + 1)


def test_a_symlink_that_a_move_has_turned_outward_is_left_out(store, copy):
    copy.sh("mkdir d/in; ln -s ../../a.md d/in/link")
    copy.unmount()
    store.mv("d/in", "in")
    for later in (store.mount(at=copy.root), store.mount()):
        assert (os.listdir(later.kb / "in"), "leaves its base" in later.status()["text"]) == (
            [],
            True,
        )
        assert (later.unmount().deleted, "in/link" in store.ls()) == (0, True)


NAMES = ["a", "b", "c", "d", "d/a", "d/b", "d/d", "d/d/a", "e", "e/a", "e/d"]


def act(rng, folder, text):
    """One change of any kind, if it is possible."""
    one, other = (folder / rng.choice(NAMES) for _ in range(2))
    how = rng.choice(
        ["write", "write", "append", "save", "move", "move", "unlink", "mkdir", "rm -r"]
    )
    try:
        if how in ("write", "append"):
            with one.open(how[0]) as file:
                file.write(text)
        elif how == "save" and not one.is_dir():
            one.with_name("tmp").write_text(text)
            one.with_name("tmp").rename(one)
        elif how == "move":
            one.rename(other)
        elif how == "unlink":
            one.unlink()
        elif how == "mkdir":
            one.mkdir()
        elif how == "rm -r":
            shutil.rmtree(one)
    except OSError:
        pass


@pytest.mark.parametrize("watched", ["copy", "unwatched"])
def test_the_store_ends_as_the_folder_and_the_other_folder_follows(store, watched):
    store.mode = watched
    store.seed({"keep": "so that nothing is held"})
    folders = [store.mount_point(), store.mount_point()]
    rng, expected = random.Random(EXAMPLES), {"keep": b"so that nothing is held"}
    for turn in range(EXAMPLES // 20 or 4):
        copy = store.mount(at=folders[turn % 2])
        assert tree(copy.kb) == expected
        for step in range(60):
            act(rng, copy.kb, f"{turn} {step}\n")
            if rng.random() < 0.3:
                copy.catch_up()
        expected, report = tree(copy.kb), copy.unmount()
        assert (report.refused, report.exit_code, tree(copy.kb)) == (0, 0, expected)
        texts = {path: text.encode() for path, text in store.texts().items()}
        assert texts | dict.fromkeys(store.folders()) == expected


def test_two_copies_at_once_lose_no_line(store):
    """Whatever was in a file when its run looked is in the history or the conflict log."""
    store.mode = "copy"
    store.seed({"keep": "so that nothing is held"})
    folders, rng, seen = [store.mount_point(), store.mount_point()], random.Random(EXAMPLES), set()
    for turn in range(EXAMPLES // 20 or 3):
        copies = [store.mount(at=folder) for folder in folders]
        assert tree(copies[0].kb) == tree(copies[1].kb)
        for step in range(80):
            copy = rng.choice(copies)
            os.kill(copy.pid, signal.SIGSTOP)
            for part in range(rng.randint(1, 3)):
                act(rng, copy.kb, f"{turn} {step} {part}\n")
            seen.update(*(data.splitlines() for data in tree(copy.kb).values() if data))
            os.kill(copy.pid, signal.SIGCONT)
            copy.status() if rng.random() < 0.3 else copy.catch_up()
        assert [copy.unmount().failed for copy in copies] == [[], []]
    query = """select kbfs.bytes(base_id, content) from kbfs.history
        union select kbfs.bytes(base_id, content) from kbfs.conflicts"""
    assert seen.difference(*(data.splitlines() for (data,) in store.sql(query) if data)) == set()
