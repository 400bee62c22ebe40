"""Several decisions as one run, and what the record says of each."""

import pytest

import kbfs
from kbfs import Choice
from tests.support import TEXT, errno_of


@pytest.fixture
def api(store):
    with kbfs.connect(store.url, author="pat") as api:
        yield api


def refuse(api, ref, text, who="bo", expect=0):
    with pytest.raises(kbfs.Refused) as refused:
        api.acting_as(who).write(ref, text.encode(), expect=expect)
    return refused.value.conflict


def as_seen(api):
    """Every open conflict, as a person would be shown it now."""
    entries = {each.id: api.conflict_document(each.id) for each in api.conflicts()}
    return [Choice("conflict", id, f"{e.id} {e.version}") for id, e in entries.items()]


def test_all_kinds_in_several_bases_are_one_run_and_one_undo(store, api):
    stored = {f"d{number}": "old\n" for number in range(29)}
    store.seed(stored)
    store.seed({"p": "1\n"}, "reviewed", agents=["cy"], review=True)
    store.seed({"h": "1\n"}, "held", agents=["di"])
    for name in stored:
        refuse(api, f"kb/{name}", "new\n")
    with api.tools("cy") as cy, api.tools("di") as di:
        cy.append("reviewed/p", "2\n")
        di.delete("held/h")
    runs, absent = len(api.runs()), Choice("hold", 7)
    choices = [*as_seen(api), Choice("hold", 1), Choice("proposal", 1), absent]
    settled = api.settle("apply", choices, reason="Fine.")
    assert (len(settled.done), [*settled.left], len(api.runs())) == (31, [absent], runs + 1)
    assert {*store.texts().values()} == {"new\n"} and store.texts("held") == {}
    assert (api.proposal(1).reason, api.proposal(1).decided_by) == ("Fine.", settled.run)
    for ref, writer in (("kb/d3", "bo"), ("reviewed/p", "cy")):
        last = api.blame(ref)[-1]
        assert (last.author, last.approver) == (writer, "pat")
    assert api.undo(settled.run).left == []
    texts = [store.texts(base) for base in ("kb", "reviewed", "held")]
    assert texts == [stored, {"p": "1\n"}, {"h": "1\n"}]


def test_the_command_resolves_many_in_one_run(store, api):
    store.seed({"a": "1", "b": "1"})
    ids = [str(refuse(api, f"kb/{name}", "2")) for name in "ab"]
    (run,) = {each["run"] for each in store.json("conflicts", "resolve", *ids, "--keep", "refused")}
    store.cli("undo", run)
    assert store.texts() == {"a": "1", "b": "1"}


def test_one_agent_s_proposals_land_under_its_name(store, api):
    store.seed({"a": "1\n"}, review=True)
    for name in "bc":
        store.turn(f"echo new > {name}")
    api.settle("apply", [Choice("proposal", 2), Choice("proposal", 1)])
    assert {api.stat(f"kb/{name}").author for name in "bc"} == {"ann (approved by pat)"}


def test_no_round_stores_an_older_attempt_over_a_newer_one(store, api):
    store.seed({"tried": "stored", "saved": "stored", "other": "stored"})
    older = [refuse(api, "kb/tried", text) for text in ("first", "second")]
    refuse(api, "kb/tried", "third")
    older.append(refuse(api, "kb/saved", "refused"))
    api.acting_as("bo").write("kb/saved", b"read again, and saved", expect=1)
    refuse(api, "kb/other", "refused")
    api.acting_as("cy").write("kb/other", b"another's, and seen", expect=1)
    for _ in range(3):
        api.settle("apply", as_seen(api))
        assert store.texts() == {
            "tried": "third",
            "saved": "read again, and saved",
            "other": "refused",
        }
    assert api.overtaken([each.id for each in api.conflicts()]) == older
    api.resolve(older[0], "refused", expect=2)  # alone, it is the person's own choice
    assert store.text("tried") == "first"


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_of_two_proposals_that_clash_the_later_stays(store, api, order):
    store.seed({"a": "stored\n"}, review=True)
    for text in ("older", "newer"):
        store.turn(f"echo {text} > a")
    for id in order:
        api.approve(id)
    api.settle("apply", as_seen(api))
    assert store.text("a") == "newer\n"


def test_a_closed_conflict_says_how_and_with_which_version(store, api):
    names = ("stored", "refused", "merged", "edited", "over", "others")
    store.seed(dict.fromkeys(names, TEXT))
    mine = TEXT.replace("line 9\n", "mine\n")
    for name in names:
        store.put(name, TEXT.replace("line 2\n", "theirs\n"))
        refuse(api, f"kb/{name}", mine, expect=1)
    api.write("kb/edited", b"by hand", expect=2)
    api.write("kb/over", mine.encode(), expect=2)
    store.put("others", "not the decider's")
    for id, name in enumerate(names, 1):
        api.resolve(id, name if name in ("refused", "merged") else "stored")
    closed = api.conflicts(closed_too=True)
    assert [(each.kept, each.kept_version) for each in closed] == [
        ("stored", 2),
        ("refused", 3),
        ("merged", 3),
        ("edited", 3),
        ("refused", 3),
        ("stored", 3),
    ]
    assert all((each.decider, each.kept_id) == ("pat", each.node) for each in closed)
    assert "pat merged the two texts, as version 3." in store.cli("conflicts", "show", "3").out
    assert store.json("conflicts", "show", "4")["kept"] == "edited"


def test_a_conflict_that_overwrote_still_says_so_once_closed(store, api):
    store.seed({"a": TEXT})
    mount = store.mount()
    store.put("a", TEXT + "theirs\n")
    errno_of((mount.kb / "a").write_text, TEXT + "mine\n")
    mount.sh("cat a")
    (mount.kb / "a").write_text(TEXT + "mine\n")
    mount.unmount()
    (found,) = (each for each in api.conflicts() if each.state == "overwrote")
    api.resolve(found.id, "stored")
    assert found.overwrote and api.conflict(found.id).overwrote
    assert "took back what" in store.cli("conflicts", "show", str(found.id)).out


def test_a_decided_proposal_tells_each_result_and_the_agent_the_reason(store, api):
    store.seed({"clash": "1\n", "drop": "1\n", "land": "1\n"}, review=True)
    store.turn("for each in *; do echo 2 > $each; done")
    store.turn("echo 3 > clash")
    store.put("clash", "theirs\n")
    only, reason = ("--only", "clash", "--only", "land"), "Ask finance first. " * 50
    store.cli("proposals", "approve", "1", *only, "--reason", reason, code=3)
    results = {each.path: each.result for each in api.proposal_details(1).changes}
    assert results == {"clash": "conflict", "drop": "dropped", "land": "landed"}
    assert "write drop (dropped)" in store.cli("proposals", "show", "1").out
    api.approve(2)
    assert [each.has_landed for each in api.proposals(closed_too=True)] == [True, False]
    assert "but nothing landed" in store.cli("proposals", "show", "2").out
    for number in range(6):  # later proposals must not crowd the reason out
        with api.tools("ann") as run:
            run.write(f"kb/new{number}", "text")
    with api.tools("ann") as run:
        assert "Ask finance first." in str(run.notices())


def test_a_restore_goes_into_a_folder_and_brings_new_bytes_whole_or_not_at_all(store, api):
    store.seed({"a.md": "1", "b.md": "1", "stays": "1"})
    a, b = (store.ls()[name].id for name in ("a.md", "b.md"))
    for name in ("a.md", "b.md"):
        store.rm(name)
    assert "kb/new/a.md is at" in store.cli("restore", "kb/new/", "--id", a).out
    api.configure_base("kb", deny=["acme"], max_size=9)
    for options in ({"data": b"Acme"}, {"data": b"far too long"}, {"data": b"2", "expect": 7}):
        with pytest.raises((kbfs.Blocked, kbfs.TooLarge, kbfs.Refused)):
            api.restore("kb/b.md", id=b, **options)
        assert "b.md" not in store.ls()
    assert api.restore("kb/b.md", id=b, expect=1, data=b"2").version == 2
    assert store.texts() == {"new/a.md": "1", "b.md": "2", "stays": "1"}
