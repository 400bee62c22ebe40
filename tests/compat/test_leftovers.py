"""What the released kbfs made opens whole in the current one."""

import os
import re
from importlib import resources
from urllib.parse import urlsplit

import pytest

import kbfs
from tests.compat.scene import KINDS, LARGE, MINE, THEIRS
from tests.compat.sides import both_sides
from tests.support import tree

FILES = {f"d{n % 3}/{n}": f"text {n}\n" for n in range(30)} | {"large": LARGE}


@pytest.fixture
def used(cluster, installed, furnished, tmp_path):
    with both_sides(cluster, tmp_path, installed, furnished.template) as both:
        yield both


def scripts(folder):
    """Gives the text of the SQL files at any depth, by their names."""
    return {file.name: file.read_text() for file in sorted(folder.rglob("*.sql"))}


def definitions(side):
    """Gives each object of the store's schemas as pg_dump defines it, by its title there."""
    parts = re.split(r"(?m)^-- Name: (.*)$", "\n".join(side.dump("--schema-only")))
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def numbers(version):
    return [int(part) for part in version.split(".")]


def test_a_released_store_keeps_its_documents_history_trash_and_rules(used):
    old, new = used
    then = tree(old.export()), tree(old.export("--at=1"))
    new.upgrade()
    assert (tree(new.export()), tree(new.export("--at=1"))) == then
    with kbfs.connect(new.url) as store:
        assert store.read("kb/large").data == LARGE
        assert [store.read("kb/notes/a.md", version=n).text for n in (1, 2)] == [
            "one\n",
            "one\ntwo\n",
        ]
        assert sorted(each.path for each in store.trash("kb")) == ["gone", "junk"]
        store.restore("kb/junk")
        assert store.read("kb/junk").text == "junk\n"
        assert store.base("kb").block_secrets
        with pytest.raises(kbfs.Blocked):
            store.write("kb/client", b"for Acme\n")


def test_its_conflicts_can_be_resolved_and_its_hold_confirmed(used, furnished):
    _, new = used
    ids = furnished.conflicts
    with kbfs.connect(new.url) as store:
        assert sorted(each.kind for each in store.conflicts()) == KINDS
        store.resolve(ids["stale-write"], "merged")
        assert store.read("kb/stale").text == THEIRS.replace("line 20\n", "mine\n")
        for kind in ("already-exists", "deleted", "stale-delete"):
            store.resolve(ids[kind], "refused")
        store.resolve(ids["stale-rename"], "stored")
        assert store.read("kb/taken").text == store.read("kb/gone").text == MINE
        assert "doomed" in [each.path for each in store.trash("kb")]
        assert store.confirm_hold(furnished.hold).deleted == 2
        assert store.documents("attic") == store.conflicts() == store.holds() == []


def test_its_credential_still_works_and_has_its_limits(used, furnished):
    _, new = used
    new.upgrade()
    url = urlsplit(furnished.credential)._replace(path=urlsplit(new.url).path)
    agent = {"KBFS_DATABASE_URL": f"{url.scheme}://{url.netloc}{url.path}?{url.query}"}
    mount = new.mount(env=agent)
    mount.sh("echo three >> notes/a.md")
    new.end(mount, code=None)
    assert new.cli("cat", "kb/notes/a.md", env=agent).out == "one\ntwo\nthree\n"
    assert "credential" in new.cli("holds", "confirm", str(furnished.hold), env=agent, code=1).err


def test_a_kept_copy_is_not_written_again(old, new):
    old.fill(FILES)
    old.mode = new.mode = "copy"
    first = old.mount()
    first.sh("echo more >> d0/0; mv d1/1 moved")
    old.end(first)

    def stamps():
        found = {path: os.stat(first.kb / path) for path, data in tree(first.kb).items() if data}
        return {path: (s.st_ino, s.st_mtime_ns, s.st_ctime_ns) for path, s in found.items()}

    before = stamps()
    new.upgrade()
    second = new.mount(at=first.root, env={"KBFS_CACHE_SIZE": "0"})
    assert new.json("status", second.root)["fetched"] == 0
    assert stamps() == before
    second.sh("echo again >> d0/0; rm moved")
    report = new.end(second)
    assert (report["written"], report["deleted"], report["refused"]) == (1, 1, 0)
    assert tree(new.export()) == tree(second.kb)


def test_a_released_cache_leaves_nothing_to_fetch(old, new):
    old.fill(FILES)

    def read_all(side):
        mount = side.mount()
        found, fetched = tree(mount.kb), side.json("status", mount.root)["fetched"]
        side.end(mount)
        return found, fetched

    found, fetched = read_all(old)
    assert fetched >= len(FILES)
    new.env["KBFS_CACHE"] = f"{old.env['KBFS_HOME']}/cache"
    assert read_all(new) == (found, 0)


def test_an_upgraded_store_has_the_tables_functions_and_rights_of_a_fresh_one(
    used, cluster, installed, tmp_path
):
    _, upgraded = used
    upgraded.upgrade()
    with both_sides(cluster, tmp_path / "fresh", installed) as (_, fresh):
        fresh.fill({"a": "1"})
        fresh.as_agent()
        expected = definitions(fresh)
    found, everything = definitions(upgraded), "".join(expected.values())
    assert "GRANT USAGE ON SCHEMA kbfs_api TO AGENT;" in everything
    assert {title: found.get(title) for title in expected} == expected
    # An upgrade drops no function. One that is left over must be out of clients' reach, and unused.
    for title in found.keys() - expected.keys():
        assert "Type: FUNCTION; Schema: kbfs;" in title
        assert f"kbfs.{title.partition('(')[0]}(" not in everything


def test_the_released_migrations_are_unchanged(installed):
    folder = installed.source / "kbfs/store/migrations"
    # Release 0.1 kept its tables and its functions together, in one folder for the migration.
    released = [*folder.glob("0001/01_tables.sql"), *sorted(folder.glob("*.sql"))]
    current = list(scripts(resources.files("kbfs.store") / "migrations").values())
    assert released and current[: len(released)] == [file.read_text() for file in released]


def test_functions_that_differ_from_the_released_ones_have_a_higher_release(installed, old):
    released = scripts(installed.source / "kbfs/store/functions")
    are_same = released == scripts(resources.files("kbfs.store") / "functions")
    version = old.cli("--version").out.split()[-1]
    assert are_same or numbers(kbfs.__version__) > numbers(version)
