"""What the store's one commit refuses, whatever its client has decided."""

import random

import pytest

from kbfs.model.change import Blobs, Changeset, Create, Delete, Erase, Update
from kbfs.model.errors import Changed, KbfsError
from kbfs.model.nodes import Content, Place, new_id
from kbfs.store import runs
from kbfs.store.contents import Contents
from tests.support import call


@pytest.fixture
def writer(store):
    store.seed({"a": "a", "d/b": "b", "d/e/c": "c"})
    _, (writer,) = store.do(runs.start, "command", bases=["kb"], author="test")
    return writer


def write(node, data, **fields):
    step = Update(node.id, content=Content.of(data).hash, **fields)
    return Changeset([step], Blobs([data]))


def test_compare_and_swap_is_the_store_s_own(store, writer):
    stale = store.ls()["a"]
    store.put("a", "newer")
    with pytest.raises(Changed):
        call(writer.commit, write(stale, b"mine", version=stale.version))
    assert store.text("a") == "newer"


def test_a_change_that_would_break_the_tree_changes_nothing(store, writer):
    root = writer.base.root.id
    nodes = call(writer.tree, root)
    a, d, e = nodes["a"], nodes["d"], nodes["d/e"]
    folder = {"kind": "folder", "mode": 0o755, "mtime": 0}
    before = store.rows()
    for step in (
        Update(d.id, target=Place(e.id, "loop")),
        Delete(d.id),
        Update(d.id, target=Place(root, "a")),
        Update(d.id, target=Place(a.id, "under a document")),
        Update(d.id, target=Place(root, "..")),
        Update(d.id, target=Place(root, "x/y")),
        Update(d.id, content=a.hash),
        Delete(root),
        Update(root, target=Place(d.id, "root")),
        Create(new_id(), Place(new_id(), "orphan"), **folder),
        Update(nodes["d/b"].id, content="00" * 32),
        Update(nodes["d/b"].id, mode=0o4755),
        Erase(nodes["d/b"].id),
    ):
        change = write(a, b"along with it")
        change.steps.append(step)
        with pytest.raises(KbfsError):
            call(writer.commit, change)
        assert store.rows() == before, step


def test_an_append_costs_what_it_adds_and_reading_stays_shallow(store, writer):
    node, rng = store.ls()["a"], random.Random(1)
    lines = [rng.randbytes(100) for _ in range(700)]
    for line in lines:
        call(writer.commit, write(node, line, append=True))
    assert store.bytes("a") == b"a" + b"".join(lines)
    assert store.bytes("a", version=130) == b"a" + b"".join(lines[:129])
    ((stored, depth),) = store.sql("select sum(length(data)), max(depth) from kbfs.blobs")
    assert stored < 5 * 70_000 and depth <= 64
    assert len(call(Contents(writer).pieces, store.ls()["a"].content)) < 80
    assert store.put("a", b"a" + b"".join(lines)).version == 701


def test_the_feed_has_every_revision_in_order(store, writer):
    store.mv("a", "d/a")
    store.rm("d/e")
    changed = call(writer.changes, writer.base.revision, writer.base.revision + 2)
    assert sorted((n.name, n.live) for n in changed) == [("a", True), ("c", False), ("e", False)]
    revisions = store.sql("select distinct revision from kbfs.history order by 1")
    assert revisions == [(n,) for n in range(1, 6)]


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("update kbfs.blobs set data = 'x' where data = 'a'", "does not match its hash"),
        ("delete from kbfs.blobs where data = 'a'", "has lost its content"),
        ("update kbfs.nodes set live = null where name = 'e'", "is not reachable"),
        ("update kbfs.nodes set version = 7 where name = 'a'", "differs from the last entry"),
        (
            "update kbfs.history set (version, action) = (7, 'change') where name = 'a'",
            "do not count",
        ),
        ("update kbfs.bases set documents = 9", "wrong count"),
    ],
)
def test_check_finds_damage(store, writer, damage, complaint):
    store.sql(damage)
    assert complaint in store.cli("check", code=1).out
    if "blobs" in damage:
        assert "kbfs check" in store.cli("cat", "kb/a", code=1).err
    store.cli("base", "delete", "kb", "--yes")
    assert call(store.database.check) == []
