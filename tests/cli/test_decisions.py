"""Resolving several conflicts at once."""

import pytest

import kbfs
from tests.model.driver import Driver
from tests.support import TEXT

THEIRS = TEXT.replace("line 3\n", "theirs\n")


def mine(number):
    return TEXT.replace(f"line {number}\n", f"mine {number}\n")


@pytest.fixture
def api(store):
    store.seed(dict.fromkeys("abc", TEXT))
    for path in "abc":
        store.put(path, THEIRS)
    with kbfs.connect(store.url) as opened:
        yield opened


def refuse(api, path, text):
    with pytest.raises(kbfs.Refused) as caught:
        api.write(f"kb/{path}", text.encode(), expect=1)
    return str(caught.value.conflict)


def still_open(store):
    return [str(each.id) for each in store.conflicts()]


def test_one_id_answers_with_one_object(store, api):
    clean, clash = refuse(api, "a", mine(9)), refuse(api, "b", mine(3))
    done = store.json("conflicts", "resolve", clean, "--keep=merged")
    assert done == {"conflict": 1, "kept": "merged", "run": done["run"], "version": 3}
    failed = store.json("conflicts", "resolve", clash, "--keep=merged", code=3)
    assert list(failed) == ["conflict", "kept", "version", "text"]
    said = store.cli("conflicts", "resolve", clash, "--keep=refused", "--expect=2").out
    assert said == "Resolved conflict 2 as refused. The document is at version 3.\n"


def test_a_failure_stops_no_other_and_each_outcome_is_told(store, api):
    closed, clash, clean = (refuse(api, p, mine(n)) for p, n in (("a", 9), ("b", 3), ("c", 9)))
    api.resolve(int(closed), "stored")
    ids = ("99", clean, clash, closed, clean)
    told = store.json("conflicts", "resolve", *ids, "--keep=merged", code=1)
    outcomes = [(each["conflict"], each["kept"], each.get("code")) for each in told]
    assert outcomes == [(1, None, 1), (2, None, 3), (3, "merged", None), (99, None, 1)]
    assert "already" in told[0]["error"] and "<<<<<<<" in told[1]["text"]
    assert (still_open(store), store.text("b")) == ([clash], THEIRS)
    assert "mine 9" in store.text("c")


def test_refusals_alone_exit_3_and_print_no_markers(store, api):
    clash, clean = refuse(api, "a", mine(3)), refuse(api, "b", mine(9))
    done = store.cli("conflicts", "resolve", clash, clean, "--keep=merged", code=3)
    assert done.out == "Resolved conflict 2 as merged. The document is at version 3.\n"
    assert "Conflict 1: The two edits clash" in done.err and "Resolved 1 of 2" in done.err


def test_a_document_that_changed_since_is_not_overwritten(store, api):
    ids = refuse(api, "a", mine(9)), refuse(api, "b", mine(9))
    store.put("b", "later")
    done = store.cli("conflicts", "resolve", *ids, "--keep=refused", code=3)
    assert "alone with `--expect 3`" in done.err
    assert (store.text("a"), store.text("b")) == (mine(9), "later")


def test_merges_into_one_document_build_on_each_other(store, api):
    ids = [refuse(api, "a", mine(number)) for number in (9, 15, 9)]
    store.cli("conflicts", "resolve", *ids, "--keep=merged")
    assert store.text("a") == THEIRS.replace("line 9", "mine 9").replace("line 15", "mine 15")
    assert still_open(store) == []


def test_a_document_keeps_its_newest_refused_text(store, api):
    same, other, newest = (refuse(api, "a", mine(number)) for number in (15, 9, 15))
    done = store.cli("conflicts", "resolve", same, other, newest, "--keep=refused", code=3)
    assert f"later text of conflict {newest}" in done.err
    assert (store.text("a"), store.ls()["a"].version, still_open(store)) == (mine(15), 3, [other])


def test_a_run_s_conflicts_are_resolved_and_no_others(store, api):
    other, driver = refuse(api, "c", mine(9)), Driver(store, "ann")
    for path in "ab":
        store.put(path, "later\n")
        with pytest.raises(kbfs.Refused):
            driver.write(path, b"mine\n")
    driver.finish()
    store.seed({}, base="other")
    resolve = ("resolve", "--run", driver.run.id, "--keep=stored")
    assert store.json("conflicts", "--base=other", *resolve) == []
    assert [each["kept"] for each in store.json("conflicts", *resolve)] == ["stored"] * 2
    assert still_open(store) == [other]
    assert "no open conflicts" in store.cli("conflicts", *resolve).err


def test_bad_input_changes_nothing(store, api):
    number = refuse(api, "a", mine(9))
    before = store.rows()
    for *words, code in (
        (2,),
        (number, "--run=r", 2),
        (number, "2", "--expect=2", 2),
        ("--run=r", "--expect=2", 2),
        (number, "x", 2),
        (number, str(2**63), 2),
        ("--run=nobody", 1),
        ("--run=", 1),
    ):
        assert store.cli("conflicts", "resolve", *words, "--keep=stored", code=code).out == ""
    for ids, keep in ((1, "stored"), (b"\1", "stored"), ([1, "2"], "stored"), ([1], "both")):
        with pytest.raises((TypeError, kbfs.Invalid)):
            api.resolve_many(ids, keep)
    assert store.rows() == before
