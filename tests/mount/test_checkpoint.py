"""A checkpoint reconciles the journal in the middle of a run."""

import pytest

import kbfs
from tests.support import wait_for

FILES = {"a": "1\n", "b": "2\n", "c": "3\n", "dir/d": "4\n"}


@pytest.fixture
def mount(store, mode):
    store.seed(FILES)
    return store.mount()


def checkpoint(store, mount, code=0):
    done = store.json("checkpoint", mount.root, code=code)
    return done["renamed"], done["deleted"], done["refused"], done["waiting"]


def test_it_publishes_the_journal_and_the_run_goes_on_as_one(store, mount):
    mount.sh("mv a moved; rm b; mv dir folder; mkdir new")
    assert checkpoint(store, mount) == (2, 1, 0, 0)
    assert store.texts() == {"moved": "1\n", "c": "3\n", "folder/d": "4\n"}
    assert (store.folders(), store.journal_size()) == (["folder", "new"], 0)
    before = store.rows()
    assert checkpoint(store, mount) == (0, 0, 0, 0) and store.rows() == before
    mount.sh("mv moved new/a; echo four > folder/d; echo again > b")
    report = mount.unmount()
    assert (report.exit_code, report.deleted, store.kinds()) == (0, 1, [])
    assert store.texts() == {"new/a": "1\n", "b": "again\n", "c": "3\n", "folder/d": "four\n"}
    store.cli("undo", report.run)
    assert store.texts() == FILES


def test_checkpoints_cannot_empty_a_base_piece_by_piece(store, mount):
    mount.sh("rm a b c")
    assert checkpoint(store, mount) == (0, 3, 0, 0)
    store.put("theirs", "does not count as what remains\n")
    mount.sh("rm dir/d")
    assert checkpoint(store, mount, code=3) == (0, 0, 0, 1)
    assert "would leave the base empty" in store.cli("checkpoint", mount.root, code=3).out
    assert store.holds() == [] and not (mount.kb / "dir/d").exists()
    assert mount.unmount().held == 1 and set(store.ls()) == {"dir/d", "theirs"}


def test_max_delete_counts_the_whole_run(store, mount):
    store.cli("base", "set", "kb", "--max-delete", "2")
    for name, expected, code in (("a", 1, 0), ("b", 1, 0), ("c", 0, 3)):
        mount.sh(f"rm {name}")
        assert checkpoint(store, mount, code)[1] == expected
    assert mount.unmount().held == 1


def test_what_is_refused_comes_back_is_told_and_can_be_repeated(store, mount):
    mount.sh("rm a; mv b taken")
    mount.catch_up()
    store.put("a", "theirs\n")
    store.put("taken", "theirs too\n")
    assert checkpoint(store, mount, code=3) == (0, 0, 2, 0)
    mount.sees("b", "2\n")
    wait_for((mount.kb / "a").exists)
    said = store.cli("status", mount.root, "--new").out
    assert "kb/a was not deleted" in said and "kb/b was not renamed" in said
    mount.sh("grep theirs a; rm a")
    assert checkpoint(store, mount) == (0, 1, 0, 0)
    assert store.kinds() == [("stale-delete", "a", "retried"), ("stale-rename", "b", "open")]
    mount.unmount()
    assert store.texts() == {"b": "2\n", "c": "3\n", "dir/d": "4\n", "taken": "theirs too\n"}


def test_a_kill_holds_only_what_came_after_it(store, mount):
    mount.sh("rm a")
    checkpoint(store, mount)
    mount.sh("rm b")
    wait_for(lambda: mount.catch_up() or store.journal_size())
    mount.kill()
    store.cli("recover")
    assert [hold.deletions for hold in store.holds()] == [1] and "a" not in store.ls()


def test_a_copy_deletes_nothing_that_was_moved_out_or_could_not_be_listed(store):
    store.seed(FILES)
    with kbfs.mount("ann", store.mount_point(), copy=True, database_url=store.url) as run:
        (run.path / "kb/a").rename(run.path / "beside")
        assert run.checkpoint().deleted == 0
        (run.path / "beside").rename(run.path / "kb/a")
        (run.path / "kb").rename(run.path / "gone")
        assert run.checkpoint().deleted == 0
        (run.path / "gone").rename(run.path / "kb")
    assert store.texts() == FILES
    with pytest.raises(kbfs.KbfsError, match="has ended"):
        run.checkpoint()
