"""What a released kbfs stored opens whole in the current one."""

import contextlib
import os
from importlib import resources

import pytest

import kbfs
from tests.compat.scene import KINDS, LARGE, MINE, SYNCED, THEIRS
from tests.compat.sides import Side
from tests.support import TEXT, tree
from tools import release


def scripts(folder):
    """Gives the text of the SQL files at any depth, by their names."""
    return {file.name: file.read_text() for file in sorted(folder.rglob("*.sql"))}


def test_documents_history_trash_and_rules(old, new, scene):
    then = tree(old.export()), tree(old.export("--at=1"))
    logs = ("base list", "log kb", "runs", "trash kb", "conflicts", "holds", "agent list")
    logged = [old.json(*line.split(), code=None) for line in logs]
    new.upgrade()
    assert (tree(new.export()), tree(new.export("--at=1"))) == then
    for line, rows in zip(logs, logged, strict=True):
        now = zip(rows, new.json(*line.split(), code=None), strict=True)
        assert rows and [{key: row[key] for key in was} for was, row in now] == rows, line
    with kbfs.connect(new.url) as store:
        assert store.read("kb/large").data == LARGE
        assert [store.read("kb/notes/a.md", version=n).text for n in (1, 2)] == [
            "one\n",
            "one\ntwo\n",
        ]
        store.restore("kb/gone")
        assert store.read("kb/gone").text == TEXT
        assert store.undo(scene.run).left == []
        assert store.read("kb/junk").text == "junk\n"
        assert store.read("kb/notes/old.md").text == "old\n"
        with pytest.raises(kbfs.Blocked):
            store.write("kb/client", b"for Acme\n")


def test_conflicts_can_be_resolved_and_a_hold_confirmed(new, scene):
    ids = scene.conflicts
    with kbfs.connect(new.url) as store:
        assert sorted(each.kind for each in store.conflicts()) == KINDS
        store.resolve(ids["stale-write"], "merged")
        assert store.read("kb/stale").text == THEIRS.replace("line 20\n", "mine\n")
        for kind in ("already-exists", "deleted", "stale-delete"):
            store.resolve(ids[kind], "refused")
        store.resolve(ids["stale-rename"], "stored")
        assert store.read("kb/taken").text == store.read("kb/gone").text == MINE
        assert "doomed" in [each.path for each in store.trash("kb")]
        assert store.confirm_hold(scene.hold).deleted == 2
        assert store.documents("attic") == store.conflicts() == store.holds() == []


def test_a_credential_still_works_and_has_its_limits(new, scene):
    agent = new.logged_in(scene.credential)
    assert "as the store's owner" in new.cli("ls", "kb", env=agent, code=1).err
    new.upgrade()
    mount = new.mount(env=agent)
    mount.sh("echo three >> notes/a.md")
    new.end(mount, code=None)
    assert new.text("notes/a.md") == "one\ntwo\nthree\n"
    assert "credential" in new.cli("holds", "confirm", str(scene.hold), env=agent, code=1).err


@pytest.mark.parametrize("version", ["0.2.0"])
def test_proposals_members_the_index_and_the_state_of_a_sync(new):
    with kbfs.connect(new.url) as store:
        (link,) = store.links("cy")
        assert (link.review, link.write, link.folder) == (True, ("notes",), "wiki")
        for proposal in store.proposals():
            store.approve(proposal.id)
        notes = tree(new.export() / "notes")
        assert notes == {"a.md": b"one\ntwo\n", "b.md": b"needle\nproposed\n", "c.md": b"c\n"}

        # Only the recorded state lets a sync replace and delete.
        files = {"kept.md": SYNCED["kept.md"], "edited.md": "second\n"}
        store.sync_folder("docs", new.source("docs", files))
        assert new.texts("docs") == files

    assert new.json("member", "list") == [{"user": "maria", "base": "kb", "role": "editor"}]
    assert new.sql("select b.name from kbfs.indexes join kbfs.bases b on id = base_id") == [("kb",)]
    for _ in ("before it is read again", "after"):
        assert [hit["path"] for hit in new.json("search", "needles", "kb")] == ["notes/b.md"]
        assert new.cli("grep", "-l", "needle", "kb").out == "notes/b.md\n"
        new.cli("index", "kb")


def test_a_kept_copy_is_not_fetched_or_written_again(old, new):
    old.mode = new.mode = "copy"
    first = old.mount()
    first.sh("echo more >> notes/a.md; mv theirs renamed")
    old.end(first, code=None)

    def stamps():
        found = {path: os.lstat(first.kb / path) for path, data in tree(first.kb).items() if data}
        return {path: (s.st_ino, s.st_mtime_ns, s.st_ctime_ns) for path, s in found.items()}

    before = stamps()
    new.upgrade()
    second = new.mount(at=first.root)
    assert new.json("status", second.root, code=None)["fetched"] == 0
    assert stamps() == before
    second.sh("echo again >> notes/a.md; rm renamed")
    report = new.end(second, code=None)
    assert (report["written"], report["deleted"], report["refused"]) == (1, 1, 0)
    assert tree(new.export()) == tree(second.kb)


def test_the_private_server_keeps_its_data(old, new, private_home):
    env = {"KBFS_HOME": str(private_home), "KBFS_DATABASE_URL": ""}
    old.cli("base", "create", "kept", env=env)
    old.cli("db", "stop", env=env)
    assert [base["name"] for base in new.json("base", "list", env=env)] == ["kept"]


def test_an_upgraded_store_has_exactly_the_tables_functions_and_rights_of_a_fresh_one(new, cluster):
    new.upgrade()
    fresh = Side(cluster.url_of(cluster.new_database()), new.folder)
    with contextlib.closing(fresh.database):
        fresh.seed({})
        fresh.cli("agent", "credential", "ann")
    expected = fresh.dump("--schema-only")
    assert "GRANT USAGE ON SCHEMA kbfs_api TO AGENT;" in expected
    assert new.dump("--schema-only") == expected


def test_released_migrations_are_unchanged_and_other_functions_have_a_higher_release():
    ours = resources.files("kbfs.store") / "sql"
    theirs = release.install().source / "kbfs/store"
    assert scripts(theirs / "migrations").items() <= scripts(ours / "migrations").items()
    are_same = scripts(theirs / "functions") == scripts(ours / "functions")
    assert are_same or kbfs.__version__ not in release.RELEASES
