"""`import --sync`, beside git and beside others' edits."""

import itertools
import os
import random
import shutil

import pytest
import trio

import kbfs
from kbfs.store.writer import Writer
from tests.review.sources import Source, ids
from tests.support import TEXT, tree

FILES = {"plan": TEXT, "faq": "q\n", "d/a": "a\n", "d/b": "b\n", "d/e/c": "c\n"}


@pytest.fixture
def source(store):
    with kbfs.connect(store.url) as api:
        source = Source(store, api)
        source.write(FILES)
        assert len(source.sync()) == len(FILES)
        yield source


def everything(store):
    """The ids of the folders too."""
    return dict(store.sql("select kbfs.path_of(base_id, id), id from kbfs.nodes where live"))


def test_edits_new_files_moves_and_deletions_are_one_run(store, source):
    before = ids(store)
    source.sh(
        "mv plan road; echo more >> road; mv d guides; rm guides/b; echo n > new; chmod +x faq"
    )
    assert source.sync() == [
        "attributes faq",
        "create new",
        "delete d/b",
        "move guides/ d/",
        "move road plan",
        "write road",
    ]
    assert tree(store.export()) == tree(source.folder)
    after = ids(store)
    assert (after["road"], after["guides/e/c"]) == (before["plan"], before["d/e/c"])
    assert source.api.undo(source.done.run).left == []
    assert (store.texts(), ids(store)) == (FILES, before)


def test_a_fresh_checkout_changes_nothing_and_makes_no_run(store, source):
    store.put("plan", "theirs\n")
    store.put("own", "own\n")
    store.rm("faq")
    store.mv("d", "moved")
    source.sh("chmod -R g+w .; touch plan faq d/a")
    runs = len(source.api.runs())
    assert source.sync() == [] and len(source.api.runs()) == runs
    source.write({"d/a": "A\n", "d/new": "n\n"})
    assert source.sync() == ["create d/new", "write d/a"]
    assert sorted(store.ls()) == ["moved/a", "moved/b", "moved/e/c", "moved/new", "own", "plan"]


def test_what_has_changed_on_both_sides_is_a_conflict_once(store, source):
    theirs = {"plan": TEXT.replace("line 2\n", "two\n"), "faq": "Q\n", "new": "theirs\n"}
    for path, text in theirs.items():
        store.put(path, text)
    store.rm("d/e")
    store.mv("d/a", "a")
    source.write({"plan": TEXT.replace("line 19", "nineteen"), "new": "mine\n", "d/e/c": "C\n"})
    source.sh("rm faq; mv d/a d/z")
    assert store.json("import", "kb", source.folder, "--sync", code=3)["refused"] == 5
    assert source.sync() == []
    assert store.texts() == theirs | {"a": "a\n", "d/b": "b\n"}
    conflicts = {each.path: each for each in store.conflicts()}
    assert {path: each.kind for path, each in conflicts.items()} == {
        "plan": "stale-write",
        "faq": "stale-delete",
        "new": "already-exists",
        "d/e/c": "deleted",
        "d/a": "stale-rename",
    }
    source.api.resolve(conflicts["plan"].id, "merged")
    assert store.text("plan") == theirs["plan"].replace("line 19", "nineteen")
    source.api.resolve(conflicts["new"].id, "refused")
    source.api.resolve(conflicts["d/e/c"].id, "refused")
    source.write({"new": "mine again\n", "d/e/c": "C again\n"})
    assert source.sync() == ["write d/e/c", "write new"]


def test_a_base_that_was_only_imported_is_taken_over(store):
    store.seed({"same": "1\n", "ahead": "1\n", "differs": "1\n", "own": "1\n"})
    store.put("ahead", "2\n")
    with kbfs.connect(store.url) as api:
        source = Source(store, api)
        source.write({"same": "1\n", "ahead": "1\n", "differs": "2\n"})
        assert source.sync() == ["conflict differs"]
        source.write({"same": "2\n", "differs": "3\n"})
        assert source.sync(overwrite=True) == ["write differs", "write same"]
    assert store.texts() == {"same": "2\n", "ahead": "2\n", "differs": "3\n", "own": "1\n"}


def test_a_source_that_is_missing_empty_or_unreadable_deletes_nothing(store, source, monkeypatch):
    empty = store.mount_point()
    assert "cannot be read" in store.cli("import", "kb", empty / "absent", "--sync", code=1).err
    for name in ("folder", ".git"):
        (empty / name).mkdir()
    (empty / ".gitignore").write_text("*.tmp\n")
    assert "has no documents" in store.cli("import", "kb", empty, "--sync", code=1).err

    def scandir(path, real=os.scandir):
        if str(path).endswith("/e"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    source.sh("rm faq; echo A > d/a")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert source.sync() == ["write d/a"]
    assert "cannot be read" in source.done.skipped["d/e"]
    assert (store.texts(), store.holds()) == (FILES | {"d/a": "A\n"}, [])
    assert source.sync() == ["delete faq"]


def test_by_default_deleting_most_documents_is_held(store, source):
    before = ids(store)
    source.sh("rm -r d; for n in 1 2 3 4; do echo $n > new$n; done")
    done = store.cli("import", "kb", source.folder, "--sync", code=3)
    assert "4 created" in done.out and "3 held" in done.out and "`kbfs holds`" in done.out
    assert [(hold.reason, hold.deletions) for hold in store.holds()] == [("max-delete", 3)]
    source.write(FILES)
    assert (source.sync(), store.holds()) == ([], [])
    assert before.items() < ids(store).items()


def test_others_documents_do_not_count_and_a_base_s_own_limit_replaces_the_default(store, source):
    store.seed({f"own {n}": "x" for n in range(9)})
    source.sh("rm -r d")
    assert source.sync() == ["hold d/a", "hold d/b", "hold d/e/c"]
    source.write(FILES)
    source.sync()
    source.api.configure_base("kb", max_delete="100%")
    source.sh("rm -r d")
    assert source.sync() == ["delete d/a", "delete d/b", "delete d/e/c"]


def test_a_move_that_needs_a_held_deletion_is_made_after_it(store, source):
    before = ids(store)
    source.sh("rm plan faq d/a; mv d/e plan")
    source.api.sync_folder("kb", source.folder)
    source.api.confirm_hold(store.holds()[0].id)
    assert source.sync() == ["move plan/ d/e/"]
    assert ids(store) == {"d/b": before["d/b"], "plan/c": before["d/e/c"]}


@pytest.mark.parametrize("deleted", ["by a sync", "by a hold", "in the base first"])
def test_a_file_that_comes_back_gets_its_history_back(store, source, deleted):
    before = everything(store)
    source.api.configure_base("kb", max_delete=0 if deleted == "by a hold" else 3)
    if deleted == "in the base first":
        store.rm("d")
    source.sh("rm -r d")
    source.sync()
    for hold in store.holds():
        source.api.confirm_hold(hold.id)
    assert sorted(store.ls()) == ["faq", "plan"]
    source.write(FILES | {"d/b": "B\n"})
    assert source.sync() == ["create d/a", "create d/b", "create d/e/c"]
    run = source.done.run
    assert everything(store) == before
    assert (store.text("d/b", 1), store.text("d/b", 2)) == ("b\n", "B\n")
    source.write({"d/a": "A\n"})
    assert source.sync() == ["write d/a"]
    source.api.undo(source.done.run)
    assert source.api.undo(run).left == [] and sorted(store.ls()) == ["faq", "plan"]


def test_a_file_comes_back_to_a_folder_that_was_moved_or_made_anew(store, source):
    before = ids(store)
    source.sh("rm -r d/a d/e")
    source.sync()
    store.put("d/e/own", "x")
    source.write({"d/e/c": "c\n"})
    source.sync()
    store.mv("d", "moved")
    source.write({"d/a": "a\n"})
    source.sync()
    assert (ids(store)["moved/a"], ids(store)["moved/e/c"]) == (before["d/a"], before["d/e/c"])


def test_an_agent_s_credential_is_held_and_brings_files_back_too(store, source):
    before = ids(store)
    source.api.link("ann", "kb")
    with kbfs.connect(source.api.credential("ann")) as agent:
        for script in ("rm -r d/e", "rm -r d plan"):
            source.sh(script)
            agent.sync_folder("kb", source.folder)
        assert [hold.deletions for hold in store.holds()] == [3]
        source.write(FILES)
        agent.sync_folder("kb", source.folder)
    assert (ids(store), store.holds()) == (before, [])


def test_a_new_file_leaves_an_agent_s_namesake_in_the_trash(store, source):
    store.put("note", "scratch\n")
    store.rm("note")
    source.write({"note": "mine\n"})
    assert source.sync() == ["create note"]
    assert (store.ls()["note"].version, len(source.api.trash("kb"))) == (1, 1)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ("a\noff\nz\nnote\n", ["stale-write"]),
        ("a\nmaybe\nz\n", ["stale-write"]),
        ("a\nz\n", ["stale-write"]),
        ("\0", ["stale-write"]),
        (None, ["deleted"]),
        ("a\non\nnote\nZ\n", []),
    ],
)
def test_a_change_that_the_base_had_and_took_back_is_a_conflict(store, source, later, expected):
    source.write({"faq": "a\noff\nz\n"})
    source.sync()
    store.put("faq", "a\non\nz\n")
    store.rm("faq") if later is None else store.put("faq", later)
    source.write({"faq": "a\non\nz\n"})
    source.sync()
    assert [each.kind for each in store.conflicts()] == expected
    assert store.texts().get("faq") == later
    source.sh("rm faq") if later is None else source.write({"faq": later})
    assert (source.sync(), store.conflicts()) == ([], [])


def test_so_is_one_in_a_file_that_is_new_to_the_folder(store, source):
    for text in ("off\n", "on\n", "off\nnote\n"):
        store.put("flag", text)
    source.write({"flag": "on\n"})
    assert source.sync() == ["conflict flag"]


def test_a_purged_text_is_not_stored_again(store, source):
    source.write({"key": "hunter2\n"})
    source.sync()
    store.cli("purge", "kb/key", "--yes")
    assert "key" not in {path for (path,) in store.sql("select path from kbfs.tracked")}
    assert source.sync() == [] and "purged" in source.done.skipped["key"]
    source.sh("mv key moved")
    assert source.sync() == [] and "purged" in source.done.skipped["moved"]
    source.write({"key": "none\n"})
    assert source.sync() == ["create key"]
    assert source.sync(overwrite=True) == ["create moved"]
    source.sh("mv moved again")
    assert source.sync() == ["move again moved"]


def test_too_many_deletions_are_held_once(store, source):
    source.api.configure_base("kb", max_delete=1)
    source.sh("rm -r d; echo Q > faq")
    assert source.sync() == ["hold d/a", "hold d/b", "hold d/e/c", "write faq"]
    (hold,) = store.holds()
    assert (hold.reason, hold.deletions, len(store.ls())) == ("max-delete", 3, 5)
    store.put("d/a", "edited since\n")
    assert source.api.confirm_hold(hold.id).deleted == 2
    source.write({"d/b": "b\n"})
    assert source.sync() == ["create d/b"]
    assert sorted(store.ls()) == ["d/a", "d/b", "faq", "plan"]


def test_files_that_come_back_leave_their_hold(store, source):
    source.api.configure_base("kb", max_delete=1)
    source.sh("rm -r d faq")
    source.sync()
    source.write({"d/a": "a\n", "faq": "Q\n"})
    assert source.sync() == ["write faq"]
    (hold,) = store.holds()
    assert (hold.deletions, hold.entries) == (2, 3)
    source.write(FILES)
    assert source.sync() == ["write faq"]
    assert (store.holds(), store.texts()) == ([], FILES)
    with pytest.raises(kbfs.Unknown, match="superseded"):
        source.api.confirm_hold(hold.id)


def test_only_a_file_s_newest_state_is_a_conflict(store, source):
    theirs = TEXT.replace("line 2\n", "two\n")
    store.put("plan", theirs)

    def open_after(text):
        source.sh("rm plan") if text is None else source.write({"plan": text})
        source.sync()
        return [each.kind for each in store.conflicts() if each.is_open]

    assert open_after(TEXT + "bad\n") == open_after(TEXT + "worse\n") == ["stale-write"]
    assert open_after(TEXT) == []
    assert open_after(TEXT + "bad\n") == ["stale-write"]
    source.sh("chmod +x plan")
    assert open_after(TEXT + "bad\n") == ["stale-write"]
    assert open_after(None) == ["stale-delete"]
    assert open_after(TEXT) == []
    assert store.text("plan") == theirs


def test_overwrite_settles_the_conflicts_of_an_earlier_sync(store, source):
    store.put("plan", "theirs\n")
    store.put("d/a", "only theirs\n")
    store.rm("faq")
    source.write({"plan": "mine\n", "faq": "Q\n"})
    assert source.sync() == ["conflict faq", "conflict plan"]
    assert source.sync(overwrite=True) == ["create faq", "write plan"]
    assert store.text("faq", 1) == "q\n"
    assert store.texts() == FILES | {"plan": "mine\n", "faq": "Q\n", "d/a": "only theirs\n"}
    assert not any(each.is_open for each in store.conflicts())


def test_an_agent_s_sync_does_not_close_the_owner_s_conflict(store, source):
    store.put("plan", "theirs\n")
    source.write({"plan": "mine\n"})
    source.sync()
    source.api.link("ann", "kb")
    source.write({"plan": "mine again\n"})
    with kbfs.connect(source.api.credential("ann")) as agent:
        agent.sync_folder("kb", source.folder)
    assert [each.is_open for each in store.conflicts()] == [True, True]


def test_deleting_all_that_the_base_still_has_is_held(store, source):
    store.rm("d")
    source.sh("rm plan faq")
    assert source.sync() == ["hold faq", "hold plan"]
    assert [hold.reason for hold in store.holds()] == ["would-empty"]


def test_what_the_rules_refuse_is_named_and_its_old_self_stays(store, source):
    source.api.configure_base("kb", deny=["acme"], max_size=500)
    source.sh("mv faq acme; echo Acme > d/a; seq 500 > d/b; mkdir Acme; echo x > Acme/x")
    assert source.sync() == []
    assert sorted(source.done.skipped) == ["Acme", "Acme/x", "acme", "d/a", "d/b"]
    assert store.texts() == FILES


def test_it_ignores_what_git_ignores(store, source):
    names = (
        "a.tmp keep.tmp out/x out/keep log/x log/keep d/out/x d/x.md d/e/x.md d/e/é top d/top a/b/z"
    )
    source.write(dict.fromkeys(names.split(), "x"))
    source.write(
        {
            ".gitignore": "\ufeff*.tmp\r\n!keep.tmp\nout/\n!out/keep\nlog/**\n!log/keep\n"
            "/top\n\\\n!\n# note\na/**/z\né\nfaq\n",
            "d/.gitignore": "*.md\n",
            "d/e/.gitignore": "!x.md\n",
        }
    )
    listed = source.sh("git init -q; git add -f faq; git add .; git ls-files").split()
    source.sync()
    assert sorted(store.ls()) == sorted(listed)
    source.api.sync_folder("part", source.folder / "d")
    assert sorted(store.ls("part")) == sorted(p[2:] for p in listed if p.startswith("d/"))
    source.api.sync_folder("built", source.folder / "out")
    assert sorted(store.ls("built")) == ["keep", "x"]


def test_a_run_that_was_applied_as_a_patch_does_not_come_back(store, source):
    source.sh("git init -q; git add .; git commit -qm start")
    source.api.link("ann", "kb")
    run = store.turn("echo more >> plan; mv d/a A; echo other > A; mv d/e f; rm faq; echo n > n")
    store.put("plan", store.text("plan").replace("line 2\n", "") + "later still\n")
    before = store.texts()
    source.sh(f"kbfs diff {run} | git apply --index; git commit -qm agent")
    assert source.sync() == []
    source.write({"A": "from git\n", "n": "N\n"})
    assert source.sync() == ["write A", "write n"]
    assert store.texts() == before | {"A": "from git\n", "n": "N\n"}


def test_a_sync_that_loses_a_race_or_is_cut_off_does_just_what_is_left(store, source, monkeypatch):
    source.sh("mv faq moved; echo A > d/a; echo B > d/b; rm plan")
    numbers, real = itertools.count(), Writer.commit

    async def commit(self, change):
        number = next(numbers)
        if number == 1:
            await trio.to_thread.run_sync(store.put, "d/b", "theirs\n")
        elif change.steps and not change.blobs.chunks and number > 1:
            raise kbfs.Unavailable("cut off")
        return await real(self, change)

    with monkeypatch.context() as patch, pytest.raises(kbfs.Unavailable):
        patch.setattr(Writer, "commit", lambda s, c: (commit if c.quiet else real)(s, c))
        source.api.sync_folder("kb", source.folder)
    assert source.sync() == ["delete plan"]
    assert store.texts() == {"moved": "q\n", "d/a": "A\n", "d/b": "theirs\n", "d/e/c": "c\n"}
    assert store.kinds() == [("stale-write", "d/b", "open")]


@pytest.mark.parametrize("seed", range(3))
def test_with_no_other_writer_the_base_equals_the_folder(store, source, seed):
    rng, numbers = random.Random(seed), itertools.count()
    paths = ["a", "b", "d", "d/a", "d/b", "d/e", "d/e/c", "f", "f/a", "f/e", "f/e/c"]

    def remove(path):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    actions = (
        lambda path, _: path.write_text(f"{next(numbers)}\n" * rng.randrange(2)),
        lambda path, _: path.write_text(f"{path.read_text()}{next(numbers)}\n"),
        lambda path, _: path.mkdir(parents=True),
        lambda path, _: path.symlink_to("nowhere"),
        lambda path, _: remove(path),
        os.rename,
        os.rename,
    )
    for turn in range(30):
        for _ in range(rng.randrange(1, 12)):
            try:
                rng.choice(actions)(*(source.folder / rng.choice(paths) for _ in range(2)))
            except OSError:
                continue
        source.sync()
        for hold in store.holds():
            source.api.confirm_hold(hold.id)
            source.sync()
        assert (source.done.conflicts, source.done.skipped) == ([], {})
        source.api.export_folder("kb", copy := store.folder / f"turn {turn}")
        assert tree(copy) == tree(source.folder), turn
