"""undo and restore. tests/model shows that any run can be undone while nobody else writes."""

import pytest

from kbfs.documents import operations
from kbfs.history.restore import restore
from kbfs.history.undo import undo
from kbfs.model.errors import KbfsError, Refused
from tests.support import TEXT


def last_run(store):
    return store.sql("select id from kbfs.runs order by started_at desc limit 1")[0][0]


def ids(store):
    return {path: node.id for path, node in store.ls().items()}


def test_a_loop_that_cut_every_document_is_taken_back_as_new_versions(store):
    files = {f"d/{n}": f"text {n}" for n in range(40)}
    store.seed(files)
    run = store.turn("for f in d/*; do : > $f; done")
    before = store.rows()
    assert len(store.json("undo", run, "--dry-run")["changes"]) == 40
    assert store.rows() == before
    undone = store.json("undo", run)
    assert (store.texts(), {node.version for node in store.ls().values()}) == (files, {3})
    assert store.json("undo", run)["changes"] == []
    store.cli("undo", undone["run"])
    assert set(store.texts().values()) == {""}


def test_later_work_of_others_stays(store):
    names = ("merges", "clashes", "moved", "deleted", "taken", "moved twice")
    store.seed(dict.fromkeys(names, TEXT))
    run = store.turn(
        """sed -i 's/line 2$/bad/' merges clashes moved deleted; rm taken; mv 'moved twice' once
        mkdir made; echo 1 > made/kept; echo 1 > made/dropped"""
    )
    bad = TEXT.replace("line 2\n", "bad\n")
    store.put("merges", bad + "theirs\n")
    store.put("clashes", bad.replace("bad", "worse"))
    store.mv("moved", "elsewhere")
    store.rm("deleted")
    store.put("taken", "another")
    store.mv("once", "twice")
    store.put("made/kept", "theirs")
    left = store.json("undo", run, code=3)["left"]
    assert [each["path"] for each in left] == ["clashes", "deleted", "made/kept", "once", "taken"]
    assert store.texts() == {
        "merges": TEXT + "theirs\n",
        "clashes": bad.replace("bad", "worse"),
        "elsewhere": TEXT,
        "taken": "another",
        "twice": TEXT,
        "made/kept": "theirs",
    }


def test_what_cannot_go_back_is_told_with_its_old_name(store):
    store.seed({"f": "1"})
    run = store.turn("mv f g")
    store.put("f", "theirs")
    (left,) = store.do(undo, run).left
    assert left.path == "g" and left.reason.endswith("(f)")


def test_an_edit_made_between_two_of_the_run_s_stays(store):
    store.seed({"f": TEXT})
    mount = store.mount()
    mount.sh("sed -i 's/line 1$/first/' f")
    store.put("f", store.text("f").replace("line 10", "theirs"))
    mount.sh("echo last >> f")
    with pytest.raises(Refused, match="has not ended"):
        store.do(undo, mount.run)
    mount.unmount()
    assert store.do(undo, mount.run).left == []
    assert store.text("f") == TEXT.replace("line 10", "theirs")


def test_a_document_comes_back_though_its_folder_went_or_was_made_anew(store):
    store.seed({"d/e/a": "1", "f/g/b": "2", "anchor": ""})
    before = ids(store)
    run = store.turn("rm d/e/a; rm -r f")
    store.rm("d")
    store.put("f/g/theirs", "3")
    assert store.do(undo, run).left == []
    assert ids(store).items() > before.items()
    assert store.folders() == ["d", "d/e", "f", "f/g"]


def test_an_empty_a_confirmed_hold_and_an_import_can_be_undone(store):
    store.seed({f"d/{n}": str(n) for n in range(20)})
    imported, before = last_run(store), ids(store)
    store.do(operations.empty, "kb")
    store.do(undo, last_run(store))
    assert ids(store) == before
    run = store.turn("rm -r d")
    confirmed = store.json("holds", "confirm", str(store.holds()[0].id))["run"]
    assert f"kbfs undo {confirmed}" in store.cli("undo", run).err
    store.do(undo, confirmed)
    assert ids(store) == before
    assert store.do(undo, imported).left == []
    assert (store.ls(), store.folders()) == ({}, [])


def test_an_undo_is_whole_on_all_bases_or_on_none(store):
    store.seed({"a": "long text"})
    store.seed({"b": "long text"}, "other")
    run = store.turn("echo 1 > a; echo 2 > ../other/b")
    store.cli("base", "set", "other", "--max-size", "5")
    with pytest.raises(KbfsError, match="at most 5"):
        store.do(undo, run)
    assert store.text("a") == "1\n"
    store.cli("base", "set", "other", "--max-size", "1M")
    store.do(undo, run)
    assert store.text("a") == store.text("b", base="other") == "long text"
    assert "+++ b/other/b" in store.cli("diff", run).out


def test_restore_brings_back_a_document_with_its_id_and_folders(store):
    store.seed({"d/e/a": "1", "d/other": "2"})
    store.put("d/e/a", "2")
    before = ids(store)["d/e/a"]
    store.rm("d")
    assert [each["path"] for each in store.json("trash", "kb")] == ["d/e/a", "d/other"]
    assert store.json("restore", "kb/d/e/a")["version"] == 2
    assert ids(store) == {"d/e/a": before}
    store.cli("restore", "kb/d/e/a", "--version", "1", "--expect", "1", code=3)
    assert store.json("restore", "kb/d/e/a", "--version", "1")["version"] == 3
    assert store.text("d/e/a") == "1"
    assert [each["path"] for each in store.json("trash", "kb/d")] == ["d/other"]


def test_restore_of_a_folder_replaces_nothing(store):
    store.seed({"d/long ago": "1", "d/a": "2", "d/e/b": "3", "d/taken": "4"})
    store.rm("d/long ago")
    store.rm("d")
    assert store.do(restore, "kb/d").restored == ["d/a", "d/e/b", "d/taken"]
    store.rm("d/taken")
    store.put("d/taken", "another")
    done = store.json("restore", "kb/d", code=3)
    assert (done["restored"], done["left"]) == (["d/long ago"], ["d/taken"])
    (trashed,) = store.json("trash", "kb")
    store.cli("restore", "kb/d/taken", "--id", trashed["id"], code=3)
    store.cli("restore", "kb/d/first", "--id", trashed["id"])
    assert (store.text("d/first"), store.text("d/taken")) == ("4", "another")


@pytest.mark.parametrize(
    ("start", "mine", "later", "undone"),
    [
        ("a\n", "mine\n", "later\n", "a\nlater\n"),
        ("a\n\n", "mine\n\n", "later\n\n", "a\n\nlater\n\n"),
        ("- ran\n", "- ran\n", "- ran\n", "- ran\n- ran\n"),
        ("a", "\nmine", "\nlater", "a\nlater"),
        ("a\r\n", "# Day 1\r\n- x\r\n", "- y\r\n", "a\r\n- y\r\n"),
    ],
)
@pytest.mark.parametrize("top", ["top\n", "changed\n"])
def test_appended_lines_are_taken_back_after_later_ones(store, top, start, mine, later, undone):
    top = top.replace("\n", "\r\n" if "\r" in start else "\n")
    first = top.replace("changed", "top")
    store.seed({"memory": first + start})
    store.put("memory", first + start + mine)
    run = last_run(store)
    store.put("memory", top + start + mine + later)
    assert not store.do(undo, run).left and store.text("memory") == top + undone


def test_an_undo_brings_no_deleted_line_back(store):
    store.seed({"f": "b\na\nc\n"})
    run = store.turn("printf 'a\\nb\\nc\\n' > f")
    store.put("f", "a\nc\n")
    assert store.do(undo, run).left and store.text("f") == "a\nc\n"


def test_an_append_stays_if_later_lines_belong_under_it(store):
    store.seed({"f": "ann:\n  dev: true\n"})
    run = store.turn("printf 'bob:\\n  dev: true\\n' >> f")
    store.put("f", stored := store.text("f") + "  admin: true\n")
    assert store.do(undo, run).left and store.text("f") == stored
