"""The journal, its reconciliation and listing safety."""

import os

import pytest

from tests.support import tree, wait_for

FILES = {"a": "a", "b": "b", "c": "c", "d/x": "x", "d/y": "y", "e/z": "z"}


def without(*paths, **added):
    return {p: text for p, text in FILES.items() if p not in paths} | added


@pytest.fixture
def mount(store):
    store.seed(FILES)
    return store.mount()


def test_unlinks_and_renames_show_in_the_run_at_once_and_in_the_store_at_its_end(
    store, mode, mount
):
    before = store.ls()
    mount.sh("rm a; mv b d/b2; mv e f; mkdir g")
    assert sorted(tree(mount.kb)) == ["c", "d", "d/b2", "d/x", "d/y", "f", "f/z", "g"]
    mount.catch_up()
    wait_for(lambda: store.journal_size() == 4)
    assert store.ls() == before
    report = mount.unmount()
    assert (report.deleted, report.renamed, store.journal_size()) == (1, 2, 0)
    after = store.ls()
    assert (after["d/b2"].id, after["f/z"].id) == (before["b"].id, before["e/z"].id)
    assert (sorted(after), store.folders()) == (["c", "d/b2", "d/x", "d/y", "f/z"], ["d", "f", "g"])
    assert store.sql(
        "select count(distinct revision) from kbfs.history where run_id = $1", mount.run
    ) == [(1,)]


# The run's commands; then the outside change; the documents at the end; the conflicts.
ROWS = {
    "deleted, unchanged": ("rm a", [], without("a"), []),
    "deleted, edited": ("rm a", [("put", "a", "2")], without(a="2"), [("stale-delete", "a")]),
    "deleted, moved": ("rm a", [("mv", "a", "n")], without("a", n="a"), [("stale-delete", "a")]),
    "deleted, deleted": ("rm a", [("rm", "a")], without("a"), []),
    "deleted a folder that gained a document": (
        "rm -r d",
        [("put", "d/n", "n")],
        without("d/x", "d/y") | {"d/n": "n"},
        [],
    ),
    "deleted a folder whose document moved": (
        "rm -r d",
        [("mv", "d/x", "final/x")],
        without("d/x", "d/y") | {"final/x": "x"},
        [("stale-delete", "d/x")],
    ),
    "deleted a folder that moved": (
        "rm -r e",
        [("mv", "e", "final")],
        without("e/z") | {"final/z": "z"},
        [("stale-delete", "e/z")],
    ),
    "moved, edited": ("mv a n", [("put", "a", "2")], without("a", n="2"), []),
    "moved, moved": ("mv a n", [("mv", "a", "m")], without("a", m="a"), [("stale-rename", "a")]),
    "moved, moved alike": ("mv a n", [("mv", "a", "n")], without("a", n="a"), []),
    "moved, deleted": ("mv a n", [("rm", "a")], without("a"), [("stale-rename", "a")]),
    "moved, target taken": ("mv a n", [("put", "n", "2")], without(n="2"), [("stale-rename", "a")]),
    "moved, target gone": ("mv a e/a", [("rm", "e")], without("e/z"), [("stale-rename", "a")]),
    "moved into a cycle": (
        "mv d e/",
        [("mv", "e", "d/e")],
        without("e/z") | {"d/e/z": "z"},
        [("stale-rename", "d")],
    ),
    "moved over": ("mv a b", [], without("a", b="a"), []),
    "moved over, edited": ("mv a b", [("put", "b", "2")], without(b="2"), [("stale-rename", "a")]),
    "moved over, source deleted": ("mv a b", [("rm", "a")], without("a"), [("stale-rename", "a")]),
    "moved out of a deleted folder, target taken": (
        "mv d/x e/; rm -r d",
        [("put", "e/x", "2")],
        without("d/y") | {"e/x": "2"},
        [("stale-rename", "d/x")],
    ),
    "swap": ("mv a t; mv b a; mv t b", [], without(a="b", b="a"), []),
    "chain": ("mv c n; mv b c; mv a b", [], without("a", n="c", c="b", b="a"), []),
    "chain, broken at its head": (
        "mv b n; mv a b",
        [("put", "n", "2")],
        without(n="2"),
        [("stale-rename", "b"), ("stale-rename", "a")],
    ),
    "there and back": ("mv a n; mv n a", [("mv", "a", "m")], without("a", m="a"), []),
    "folder replaced": ("rm -r d; mv e d", [], without("d/x", "d/y", "e/z") | {"d/z": "z"}, []),
    "folder replaced by a document": ("rm -r e; mv a e", [], without("a", "e/z", e="a"), []),
    "both made the folder": (
        "mkdir -p n/m; mv a n/m/",
        [("put", "n/m/o", "o")],
        without("a") | {"n/m/a": "a", "n/m/o": "o"},
        [],
    ),
}


def test_reconciliation(store, mode):
    """Each row in a folder of its own."""
    store.seed({f"{row}/{path}": text for row in ROWS for path, text in FILES.items()})
    mount = store.mount()
    mount.sh("\n".join(f"cd '{row}'; {script}; cd .." for row, (script, *_) in ROWS.items()))
    for row, (_, outside, _, _) in ROWS.items():
        for name, path, *more in outside:
            getattr(store, name)(f"{row}/{path}", *(f"{row}/{more[0]}",) if name == "mv" else more)
    report = mount.unmount()
    assert store.texts() == {
        f"{row}/{path}": text
        for row, (_, _, texts, _) in ROWS.items()
        for path, text in texts.items()
    }
    conflicts = [
        (kind, f"{row}/{path}") for row, (*_, found) in ROWS.items() for kind, path in found
    ]
    assert sorted((kind, path) for kind, path, _ in store.kinds()) == sorted(conflicts)
    assert (report.conflicts, report.holds) == (len(conflicts), 0)


def test_a_write_commits_the_entries_that_it_needs_and_no_others(store, mode, mount):
    before = store.ls()
    mount.sh("rm c; mv a n; mv d m; echo -n + >> n; echo -n new > m/w")
    mount.catch_up()
    committed = {"n": "a+", "m/x": "x", "m/y": "y", "m/w": "new"}
    assert store.texts() == without("a", "d/x", "d/y") | committed
    assert (store.ls()["n"].id, store.journal_size()) == (before["a"].id, 1)


def test_new_folders_are_committed_by_the_first_write_in_them(store, mode, mount):
    assert (
        mount.sh("mkdir -p n/e; echo 1 > n/e/f.lock; mv n/e/f.lock n/e/f; mv n z; cat z/e/f")
        == "1\n"
    )
    mount.unmount()
    assert store.texts() == FILES | {"z/e/f": "1\n"}


def test_two_runs_that_make_one_folder_share_it(store, mount):
    other = store.mount("bob")
    mount.sh("mkdir -p notes/today")
    other.sh("mkdir -p notes/today; echo bob > notes/today/bob")
    mount.sh("echo ann > notes/today/ann")
    mount.sees("notes/today/bob", "bob\n")
    assert (mount.unmount().exit_code, other.unmount().exit_code) == (0, 0)
    assert store.texts() == FILES | {"notes/today/ann": "ann\n", "notes/today/bob": "bob\n"}


def test_a_write_that_needs_an_overtaken_rename_is_refused(store, mount):
    mount.sh("mv a n")
    store.put("n", "theirs")
    mount.sh("echo mine > n", ok=False)
    assert mount.sh("cat a n") == "atheirs"
    mount.unmount()
    assert (store.texts(), store.kinds()) == (
        without(n="theirs"),
        [("already-exists", "n", "open")],
    )


def test_a_write_that_needs_a_held_deletion_fails_with_ebusy(store, mount):
    assert "busy" in mount.sh("rm -r ./*; echo x > d", ok=False)
    assert mount.unmount().holds == 1
    assert store.texts() == FILES


def test_a_folder_that_is_made_again_is_continued(store, mode, mount):
    query = "select id from kbfs.nodes where name = 'd' and live"
    before = store.sql(query)
    mount.sh("rm -r d; mkdir d; echo -n new > d/x")
    assert os.listdir(mount.kb / "d") == ["x"]
    mount.unmount()
    assert (store.sql(query), store.texts()) == (before, without("d/y") | {"d/x": "new"})


@pytest.mark.parametrize("script", ["rm -rf ./*", "mkdir $T; rsync -a --delete $T/ ./"])
def test_emptying_a_base_is_held(store, mode, mount, tmp_path, script):
    mount.sh(script.replace("$T", str(tmp_path / "empty")))
    said = store.cli("unmount", mount.root, code=3).out
    (hold,) = store.json("holds")
    assert hold | {"base": "kb", "run": mount.run, "reason": "would-empty", "deletions": 6} == hold
    for words in ("6 deletions", f"holds confirm {hold['id']}", f"holds dismiss {hold['id']}"):
        assert words in said
    assert (store.texts(), store.folders()) == (FILES, ["d", "e"])


def test_a_base_of_one_document_is_held_too(store, mode):
    store.seed({"only": "1"})
    mount = store.mount()
    mount.sh("rm only")
    assert (mount.unmount().held, store.texts()) == (1, {"only": "1"})


def test_the_last_document_is_held_even_if_it_is_the_run_s_own(store):
    store.seed({})
    mount = store.mount()
    mount.sh("touch blank; rm blank; echo 1 > only; rm only")
    assert (mount.unmount().held, store.texts()) == (1, {"only": "1\n"})


@pytest.mark.parametrize("heard", [True, False])
def test_an_outside_edit_is_no_survivor(store, heard):
    store.seed({f"{n}.md": "old" for n in range(1000)})
    mount = store.mount()
    if heard:
        store.put("7.md", "new")
        mount.sees("7.md", "new")
    mount.sh("rm -rf ./*", ok=not heard)
    store.put("7.md", "new")
    store.put("added.md", "new")
    mount.unmount()
    assert len(store.ls()) == 1001
    assert [(hold.reason, hold.deletions) for hold in store.holds()] == [("would-empty", 999)]


def test_a_passing_document_does_not_let_the_rest_go(store, mode):
    store.seed({"docs/a": "a", "docs/b": "b"})
    mount = store.mount()
    mount.sh("rm -rf docs; mkdir docs; echo x > docs/n.md; rm docs/n.md")
    assert (mount.unmount().held, store.texts()) == (2, {"docs/a": "a", "docs/b": "b"})


def test_renames_alone_are_never_held(store, mode):
    store.seed({"a": "a", "b": "b"})
    mount = store.mount()
    mount.sh("mv a b")
    store.put("a", "edited")
    assert (mount.unmount().holds, store.texts()) == (0, {"b": "edited"})


@pytest.mark.parametrize(
    ("limit", "held"), [("2", 3), ("3", 0), ("49%", 3), ("50%", 0), ("off", 0)]
)
def test_max_delete(store, mount, limit, held):
    store.cli("base", "set", "kb", "--max-delete", limit)
    mount.sh("rm -r a d; mv b n")
    report = mount.unmount()
    assert (report.held, report.deleted, report.renamed) == (held, 3 - held, 1)
    assert [hold.reason for hold in store.holds()] == ["max-delete"] * bool(held)


def test_max_delete_counts_what_writes_have_committed(store, mount):
    store.cli("base", "set", "kb", "--max-delete", "1")
    mount.sh("mv a b; echo x >> b; rm c")
    assert (mount.unmount().held, "c" in store.ls()) == (1, True)


def test_a_hold_waits_and_later_runs_are_told(store, mount):
    mount.sh("rm -r ./*")
    mount.unmount()
    later = store.mount("bob")
    assert "6 deletions" in later.sh("cat a ../.kbfs/status")
    assert later.unmount().exit_code == 0
    (hold,) = store.holds()
    shown = store.json("holds", "show", str(hold.id))["journal"]
    assert {"action": "delete", "kind": "document", "path": "d/x"} in shown
    store.cli("holds", "dismiss", str(hold.id))
    assert (store.holds(), store.texts()) == ([], FILES)
    assert "dismissed already" in store.cli("holds", "confirm", str(hold.id), code=1).err


def test_confirming_a_hold_is_version_checked(store, mount):
    mount.sh("rm -r ./*")
    mount.unmount()
    store.put("d/x", "edited since")
    done = store.json("holds", "confirm", str(store.holds()[0].id), code=3)
    assert (done["deleted"], done["conflicts"]) == (5, 1)
    assert (store.texts(), store.folders(), store.holds()) == ({"d/x": "edited since"}, ["d"], [])


def test_a_hold_with_nothing_left_to_decide_closes(store):
    store.seed({"x": "1", "held/y": "2"}, "two")
    for agent in ("ann", "bob"):
        store.cli(
            "run", agent, "--at", store.mount_point(), "--", "sh", "-c", "rm -r two/*", code=3
        )
    first, second = (hold for hold in store.holds() if hold.base == "two")
    store.cli("holds", "confirm", str(first.id))
    store.cli("restore", "two")
    assert "superseded" in store.cli("holds", "confirm", str(second.id), code=1).err
    assert (store.texts("two"), store.holds(), store.kinds()) == ({"x": "1", "held/y": "2"}, [], [])


def test_a_hold_s_conflict_names_the_two_agents_and_not_the_owner(store):
    store.seed({"x": "1", "y": "2"}, "two")
    store.cli("run", "ann", "--at", store.mount_point(), "--", "sh", "-c", "rm two/*", code=3)
    store.cli("run", "bob", "--at", store.mount_point(), "--", "sh", "-c", "echo 3 > two/x")
    store.cli("rm", "two/x")
    store.cli("restore", "two/x")
    store.cli("holds", "confirm", str(store.holds()[0].id), code=3)
    assert [(c.path, c.agent, c.winner) for c in store.conflicts()] == [("x", "ann", "bob")]


@pytest.mark.parametrize(
    ("script", "held"),
    [("rm -rf *", 2), ("rm a", 0), ("rm -r .gitignore .obsidian", 0)],
)
def test_hidden_leftovers_do_not_count_as_documents_that_remain(store, mode, script, held):
    store.seed({"a": "1", "d/b": "2", ".gitignore": "*.tmp", ".obsidian/app.json": "{}"}, "vault")
    mount = store.mount()
    mount.kb = mount.root / "vault"
    mount.sh(script)
    assert mount.unmount().held == held
    assert [hold.reason for hold in store.holds()] == ["would-empty"] * bool(held)


def test_a_base_of_hidden_documents_can_lose_some(store):
    store.seed({".notes/a": "1", ".notes/b": "2"}, "dots")
    store.cli("run", "ann", "--at", store.mount_point(), "--", "rm", "dots/.notes/a")
    assert store.texts("dots") == {".notes/b": "2"}
