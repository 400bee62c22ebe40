"""Undoing a part of a run, and the record of what was taken back and left."""

import random

import pytest

import kbfs
from kbfs.model.change import Changeset
from kbfs.model.undos import Undoing
from kbfs.run.command import command
from kbfs.store.postgres.backend import Postgres
from tests.support import TEXT, call


@pytest.fixture
def api(store):
    with kbfs.connect(store.url, author="olga") as opened:
        yield opened


def states(api, run):
    return {each.path: each.state for each in api.undo_record(run)}


def test_parts_and_then_the_rest(store, api):
    files = {"a": "1", "b": "2", "old": "3", "gone/deep/x": "4", "gone/y": "5", "d/z": "6"}
    store.seed(files)
    run = store.turn(
        "echo A > a; echo B > b; mv old new; rm -r gone; mkdir -p made/in; echo n > made/in/n\n"
        "mv d e; echo Z > e/z"
    )
    assert api.undo_record(run) == []
    before = store.rows()
    assert len(store.json("undo", run, "--only", "a", "--dry-run")["changes"]) == 1
    assert store.rows() == before and api.undo_record(run) == []
    store.cli("undo", run, "--only", "kb/a", "--only", "./old", "--only", "d/z")
    assert store.texts() == {"a": "1", "b": "B\n", "old": "3", "e/z": "6", "made/in/n": "n\n"}
    api.undo(run, only=["gone/deep/x", "made/in/n"])
    assert store.folders() == ["e", "gone", "gone/deep"] and "gone/y" not in store.ls()
    untried = [path for path, state in states(api, run).items() if state != "undone"]
    assert untried == ["b", "e", "gone/y"]
    store.put("a", "A\n")  # somebody wants that after all
    assert api.undo(run).left == []
    assert store.texts() == files | {"a": "A\n"} and {*states(api, run).values()} == {"undone"}


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_parts_leads_back(store, api, seed):
    files = {name: name for name in ("a", "b", "c", "p/q/r", "p/s", "t/u", "t/v/w", "k/l")}
    store.seed(files)
    folders = store.folders()
    run = store.turn(
        "mv b x; mv a b; mv p/q/r c; rm -r p; mkdir -p n/m; mv t n/m; echo 1 >> n/m/t/u\n"
        "mv n/m/t/v v; rm v/w; echo new > n/o; mv k j; rm -r j"
    )
    changes = api.run_details(run).changes
    random.Random(seed).shuffle(changes)
    for change in changes[: len(changes) - 2 * seed]:
        api.undo(run, ids=[change.id])
    assert api.undo(run).left == []
    assert (store.texts(), store.folders()) == (files, folders)


def test_what_was_left_stays_on_record_and_can_be_undone_later(store, api):
    store.seed({"clashes": TEXT, "fine": TEXT})
    run = store.turn("sed -i 's/line 2$/bad/' clashes fine")
    store.put("clashes", TEXT.replace("line 2\n", "worse\n"))
    undo = api.undo(run).run
    left, undone = store.json("runs", "show", run)["undo"]
    assert (undone["path"], undone["state"], undone["reason"]) == ("fine", "undone", None)
    assert (left["state"], left["undo"], left["author"]) == ("left", undo, "olga")
    assert "left kb/clashes: it was edited since, and the two" in store.cli("runs", "show", run).out
    assert "taken back 1, left 1, and not tried 0" in api.run_report(run).notices[-1]
    again = api.acting_as("pat").undo(run)
    assert (again.run, len(again.left), api.undo_record(run)[0].author) == (None, 1, "pat")
    api.restore("kb/clashes", version=2)
    assert [each.path for each in api.undo(run).changes] == ["clashes"]
    assert store.texts() == {"clashes": TEXT, "fine": TEXT}


def test_a_change_is_taken_out_only_once_unless_that_was_undone(store, api):
    store.seed({"log": "start\n", "other": "1"})
    run = store.turn("echo done >> log; echo 2 > other")
    store.turn("echo done >> log", "bob")
    api.undo(run, only=["log"])
    rest = api.undo(run).run
    assert store.texts() == {"log": "start\ndone\n", "other": "1"}
    redo = api.undo(rest, only=["other"]).run
    assert states(api, run) == {"log": "undone", "other": "untried"}
    api.undo(redo)
    assert states(api, run) == {"log": "undone", "other": "undone"}


def test_no_document_is_taken_back_unasked(store, api):
    store.seed({"a": "1", "b": "2"})
    run = store.turn("mv b c; mv a b")
    (left,) = api.undo(run, only=["c"]).left
    assert left.reason.endswith("must be taken back too (b)")
    assert store.texts() == {"b": "1", "c": "2"}
    store.mv("b", "later")
    assert len(api.undo(run, only=["later", "c"]).left) == 1
    assert store.texts() == {"later": "1", "b": "2"}


def test_a_path_must_mean_one_thing(store, api):
    store.seed({"a": "1", "b": "1"})
    store.seed({"a": "1"}, "second")
    run = store.turn("echo 2 > a; echo 2 > b; echo 2 > ../second/a")
    for paths, words in {
        ("b", "typo"): 'changed nothing at "typo"',
        ("a",): "in kb and second; write it as BASE/PATH",
        (".",): "is empty",
    }.items():
        assert words in store.cli("undo", run, *(f"--only={p}" for p in paths), code=None).err
    with pytest.raises(kbfs.Invalid):
        api.undo(run, only=[])
    with pytest.raises(TypeError):
        api.undo(run, only="a")
    assert api.undo_record(run) == []
    store.go_remote()
    store.cli("undo", run, "--only", "second")
    assert (store.text("a"), store.text("a", base="second")) == ("2\n", "1")
    told = [each["state"] for each in store.json("runs", "show", run)["undo"]]
    assert told == ["untried", "untried", "undone"]


def test_an_agent_s_record_does_not_keep_the_owner_from_undoing(store, api):
    store.seed({"a": "1"})
    run = store.turn("echo 2 > a")
    database = Postgres(api.credential("ann"))

    async def claim():
        async with command(database, "kb", f"undo {run}") as writer:
            await writer.commit(Changeset(undo=Undoing(None, {})))

    call(claim)
    database.close()
    api.undo(run)
    assert store.text("a") == "1"


def test_the_record_has_no_denied_term_and_goes_with_the_history(store, api):
    store.seed({"a": "Globex\n"})
    run = store.turn("echo clean > a")
    api.configure_base("kb", deny=["Globex"], retention=0)
    assert len(api.undo(run).left) == 1
    assert api.undo_record(run)[0].reason == "what would come back breaks the base's rules"
    api.gc("kb")
    assert store.sql("select from kbfs.undos") == []
