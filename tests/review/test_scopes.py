"""`link --write` and `link --as`, through every way in and in psql."""

import errno
import os

import pytest

import kbfs
from kbfs.model.nodes import new_id
from tests.store.psql import Agent
from tests.support import errno_of, wait_for

FILES = {"policy": "p\n", "notes/a": "a\n", "notes/deep/b": "b\n", "more/c": "c\n", "hr/d": "d\n"}


@pytest.fixture
def api(store):
    store.seed(FILES)
    with kbfs.connect(store.url) as api:
        api.link("ann", "kb", write=["notes", "more/"])
        yield api


def test_all_that_stays_in_the_scopes_works(store, api, mode):
    mount = store.mount()
    mount.sh(
        "sed -i s/a/A/ notes/a; mkdir -p notes/x/y; echo n > notes/x/y/n; mv notes/deep more/; "
        "rm more/c; touch notes; cat policy hr/d"
    )
    report = mount.unmount()
    assert (report.exit_code, report.notices) == (0, [])
    changed = {"notes/a": "A\n", "notes/x/y/n": "n\n", "more/deep/b": "b\n"}
    assert store.texts() == {"policy": "p\n", "hr/d": "d\n"} | changed


def test_the_rest_of_a_mount_is_read_only(store, api):
    before, mount = store.rows(), store.mount()
    kb = mount.kb
    for function, *args in (
        (open, kb / "policy", "a"),
        (open, kb / "hr/new", "w"),
        (open, kb / ".policy.swp", "w"),
        (os.truncate, kb / "policy", 0),
        (os.chmod, kb / "hr", 0o700),
        (os.utime, kb / "policy"),
        (os.mkdir, kb / "new"),
        (os.symlink, "policy", kb / "link"),
        (os.unlink, kb / "hr/d"),
        (os.rename, kb / "policy", kb / "notes/policy"),
        (os.rename, kb / "notes/a", kb / "policy"),
        (os.rename, kb / "notes/deep", kb / "deep"),
        (os.rename, kb / "notes", kb / "renamed"),
        (os.rename, kb / "notes", kb / "more/notes"),
    ):
        assert errno_of(function, *args) == errno.EROFS, args
    mount.sh("echo kb > ../.kbfs/empty", ok=False)
    assert mount.unmount().exit_code == 0
    assert store.rows() == before


def test_a_copy_tells_of_each_change_outside_and_is_mended_by_the_next_run(store, api):
    store.mode = "copy"
    mount = store.mount()
    mount.sh("echo x >> policy; rm hr/d; mv notes/deep out; mkdir new; echo A > notes/a")
    report = mount.unmount()
    assert sorted(report.failed) == ["kb/hr/d", "kb/new", "kb/notes/deep", "kb/policy"]
    assert store.texts() == FILES | {"notes/a": "A\n"}
    again = store.mount(at=mount.root)
    assert again.sh("cat policy hr/d notes/deep/b; ls") == "p\nd\nb\nhr\nmore\nnotes\npolicy\n"


def test_a_move_into_a_scope_that_is_refused_replaces_nothing(store, api):
    store.mode = "copy"
    mount = store.mount()
    mount.sh("mv policy notes/a")
    assert mount.unmount().exit_code == 1
    assert store.texts() == FILES


def test_tools_say_where_they_may_write(store, api):
    with api.tools("ann") as run:
        assert "kb (read-only except in more/, notes/)" in run.prompt
        for name, arguments in (
            ("edit", {"path": "kb/policy", "old": "p", "new": "q"}),
            ("append", {"path": "kb/new/doc", "content": "q"}),
            ("delete", {"path": "kb/hr"}),
            ("move", {"source": "kb/notes/a", "destination": "kb/hr"}),
        ):
            result = run.call(name, arguments)
            assert result.is_error and "may write in kb/more/, kb/notes/" in result.text, result
        run.append("kb/notes/a", "more\n")
    assert run.report.exit_code == 0
    assert store.texts() == FILES | {"notes/a": "a\nmore\n"}


def test_postgres_enforces_them(store, api):
    store.rm("hr/d")
    ids = dict(store.sql("select kbfs.path_of(base_id, id), id::text from kbfs.nodes"))
    agent, before, new = Agent(store), store.rows(), new_id()
    folder = {"node": new, "action": "create", "kind": "folder", "mode": 0, "mtime": 0, "name": "n"}
    for steps in (
        [{"node": ids["policy"], "action": "change", "mode": 0}],
        [{"node": ids["policy"], "action": "delete"}],
        [{"node": ids["policy"], "action": "change", "parent": ids["notes"]}],
        [{"node": ids["notes/a"], "action": "change", "parent": ids["hr"]}],
        [{"node": ids["notes"], "action": "change", "name": "other"}],
        [{"node": ids["notes"], "action": "change", "parent": ids["more"]}],
        [{"node": ids["hr/d"], "action": "restore", "parent": ids["notes"]}],
        [
            folder | {"parent": ids[None]},
            {"node": ids["notes/a"], "action": "change", "parent": new},
        ],
    ):
        assert "outside the folders" in agent.commit("kb", False, steps=steps), steps
    assert "outside the folders" in agent.commit("kb", False, empty=True)
    entry = {"node": ids["policy"], "kind": "document", "basis": 9, "path": "notes/harmless"}
    agent.commit("kb", True, journal={"put": [entry]}, reconciled=True, held="interrupted")
    assert store.rows() == before

    deletion = api.runs()[-2].id
    for command in (["restore", "kb/hr/d"], ["undo", deletion], ["empty", "kb", "--yes"]):
        assert "outside the folders" in store.cli(*command, env=agent.env, code=1).err
    store.cli("put", "kb/notes/new", stdin="n", env=agent.env)


def test_a_scope_follows_its_folder_and_what_is_moved_out_leaves_it(store, api):
    mount = store.mount()
    mount.sh("mv notes/deep/b notes/deep/moved; rm notes/a")
    store.mv("notes/deep", "hr")
    store.mv("more", "renamed")
    assert api.links("ann")[0].write == ("notes", "renamed")
    wait_for((mount.kb / "renamed").exists)
    mount.sh("echo n > renamed/n")
    assert mount.unmount().failed == ["kb/notes/deep/b"]
    assert sorted(store.ls()) == ["hr/d", "hr/deep/b", "policy", "renamed/c", "renamed/n"]


def test_linking_again_keeps_the_terms_and_a_wrong_one_changes_nothing(store, api):
    store.cli("link", "ann", "kb", "--as", "handbook")
    for flags, cause in (
        (["--write", "absent"], "There is no kb/absent"),
        (["--write", "policy"], "is a document"),
        (["--write", "/"], "whole base"),
        (["--as", "a/b"], "cannot name"),
    ):
        assert cause in store.cli("link", "ann", "kb", "--no-empty", *flags, code=1).err
    assert api.links("ann")[0][:4] == ("ann", "kb", False, True)
    told = store.json("link", "ann", "kb")
    assert (told["write"], told["folder"]) == (["more", "notes"], "handbook")
    assert store.json("link", "ann", "kb", "--write-all")["write"] is None
    with pytest.raises(kbfs.Invalid):
        api.link("ann", "kb", write=[])


def test_an_agent_knows_a_base_only_by_the_name_that_its_link_gives(store, mode):
    store.seed({"a": "1\n"}, "acme")
    store.seed({}, "kb", agents=["bob"])
    store.cli("link", "ann", "acme", "--as", "kb")
    assert "cannot both" in store.cli("link", "ann", "kb", code=1).err
    assert "acme" not in store.cli("prompt", "ann").out
    mount = store.mount()
    store.put("a", "2\n", "acme")
    mount.sh("echo 3 > a", ok=None)
    told = mount.sh("kbfs status ..; kbfs cat kb/a --version 1; cat ../.kbfs/conflicts/*.diff")
    assert "The write to kb/a was refused" in told and "\n1\n" in told and "acme" not in told
    mount.sh("echo new > b")
    mount.unmount()
    assert (store.texts("acme"), store.texts()) == ({"a": "2\n", "b": "new\n"}, {})
    assert [each.ref for each in store.conflicts()] == ["acme/a"]


def test_linking_again_changes_only_what_is_given(store):
    def linked(*flags):
        link = store.json("link", "cy", "kb", *flags)
        return link["read_only"], link["may_empty"]

    store.seed({"d/a": "a"})
    assert linked() == (False, True)
    assert linked("--no-empty") == linked("--review") == (False, False)
    assert linked("--read-only") == linked("--as", "c") == linked("--write", "d") == (True, False)
    with kbfs.connect(store.url) as api:
        assert api.link("cy", "kb", folder="e").read_only
    assert (linked("--read-write"), linked("--may-empty")) == ((False, False), (False, True))


def test_deleting_a_scope_s_folder_says_who_loses_it(store, api):
    assert store.cli("rm", "-r", "kb/notes/deep").err == ""
    assert "ann can no longer write in kb/more," in store.cli("rm", "-r", "kb/more/").err
    assert store.cli("rm", "kb/policy").err == ""
    assert "in kb/more, kb/notes," in store.cli("empty", "kb", "--yes").err
