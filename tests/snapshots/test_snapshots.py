"""Making snapshots, and what gc, purge, diff and restore do with them."""

from datetime import UTC, datetime, timedelta

import pytest

import kbfs
from kbfs import Blocked, Invalid, Refused, Unknown
from tests.extraction import files
from tests.support import call, tree


def prune(api):
    api.configure_base("kb", retention=0)
    return api.gc("kb")[0]


def chunks(store):
    return {data for (data,) in store.sql("select data from kbfs.blobs where data is not null")}


def test_the_commands_make_list_use_and_delete_one(store):
    store.seed({"a": "one\n", "d/b": "two\n"})
    before = store.sql(
        "select count(*) from kbfs.history union all select count(*) from kbfs.blobs"
    )
    made = store.json("snapshot", "create", "kb", "monday")
    assert (made["name"], made["revision"], made["agents"]) == ("monday", 2, [])
    assert (
        store.sql("select count(*) from kbfs.history union all select count(*) from kbfs.blobs")
        == before
    )
    assert "already" in store.cli("snapshot", "create", "kb", "monday", code=3).err
    store.put("a", "changed\n")
    store.put("d/new", "new\n")
    store.cli("snapshot", "create", "kb", "tuesday")
    store.mv("d/b", "c")
    assert "rename from d/b" in store.cli("diff", "kb", "--at", "monday").out
    patch = store.cli("diff", "kb/a", "--at", "monday", "--to", "tuesday").out
    assert "-one\n+changed\n" in patch and "d/new" not in patch
    assert "no snapshot" in store.cli("diff", "kb", "--at", "sunday", code=1).err
    assert tree(store.export("--at", "monday")) == {"a": b"one\n", "d": None, "d/b": b"two\n"}

    assert "read-only, pinned to monday" in store.cli("link", "ann", "kb", "--at", "monday").out
    assert [each["agents"] for each in store.json("snapshot", "list", "kb")] == [["ann"], []]
    assert "link of ann" in store.cli("snapshot", "delete", "kb", "monday", code=3).err
    assert "read-write" in store.cli("link", "ann", "kb", "--unpin").out

    node = store.ls()["c"].id
    done = store.json("restore", "kb", "--at", "monday")
    assert (done["restored"], done["removed"]) == (["a", "d/b"], ["d/new"])
    assert store.texts() == {"a": "one\n", "d/b": "two\n"} and store.ls()["d/b"].id == node
    assert store.json("restore", "kb", "--at", "monday")["restored"] == []
    store.cli("snapshot", "delete", "kb", "monday")
    assert "no snapshot" in store.cli("snapshot", "delete", "kb", "monday", code=1).err
    told = [(e["type"], e["revision"]) for e in store.json("events", "--type", "snapshot")]
    assert told == [("snapshot.created", 2), ("snapshot.created", 4), ("snapshot.deleted", 2)]


def test_a_name_cannot_be_taken_for_another_moment(store, api):
    store.seed({"a": "1"})
    for name in (
        "2026-03-01",
        "12",
        "5f0c2a9e81d7b364",
        "ABCDEFABCDEFABCD",
        "Today",
        "a b",
        "a/b",
        "",
        "-a",
        "a\n",
        "a" * 101,
    ):
        with pytest.raises(Invalid, match="cannot name a snapshot"):
            api.create_snapshot("kb", name)
    for name in ("v1.2", "eval-2026-03-01", "ação", "cafe"):
        assert api.create_snapshot("kb", name).name == name
    for at in ("yesterday", "2026-13-01", "", -1):
        with pytest.raises(Invalid):
            api.link("ann", "kb", at=at)


def test_a_time_or_a_run_names_a_moment_as_long_as_that_is_whole(store, api):
    store.seed({"a": "1"})
    first, run = datetime.now(UTC), store.turn("echo -n 2 > a")
    second = datetime.now(UTC)
    store.put("a", "3")
    assert api.create_snapshot("kb", "by-time", at=first.isoformat()).revision == 1
    assert api.create_snapshot("kb", "by-run", at=run).revision == 1
    api.link("bob", "kb", at="by-run")
    assert api.create_snapshot("kb", "as-bob-saw-it", at=store.turn("cat a", "bob")).revision == 1
    for at, words in {
        second + timedelta(hours=1): "in the future",
        first - timedelta(hours=1): "no history as early",
        "f" * 16: "no run",
        9: "no revision 9",
    }.items():
        with pytest.raises(Unknown, match=words):
            api.link("eve", "kb", at=at)
    assert api.links("eve") == []
    prune(api)
    # The history now has the snapshot's row and the newest, and `second` lay between them.
    for at in (second, 2):
        with pytest.raises(Unknown, match="pruned"):
            api.link("eve", "kb", at=at)
    assert api.link("eve", "kb", at=first).revision == 1


def test_a_pinned_time_is_kept_until_its_link_and_its_run_let_go(store, api):
    store.seed({"a": "old", "b": "stays"})
    api.link("ann", "kb", at=datetime.now(UTC))
    store.put("a", "between")
    store.put("a", "new")
    mount = store.mount()
    api.link("ann", "kb", unpin=True)
    assert prune(api).versions == 1 and chunks(store) == {b"old", b"stays", b"new"}
    assert mount.sh("cat a") == "old" and api.snapshots("kb") == []
    mount.unmount()
    assert prune(api).versions == 1 and chunks(store) == {b"stays", b"new"}


def test_a_deleted_document_keeps_only_what_a_snapshot_shows(store, api):
    store.seed({"d/a": "shown", "b": "stays"})
    api.create_snapshot("kb", "then")
    store.put("d/a", "later")
    store.mv("d/a", "moved")
    store.put("moved", "last")
    store.put("unseen", "unseen")
    for path in ("moved", "d", "unseen"):
        store.rm(path)
    assert api.prunable("kb", 0).trashed == prune(api).trashed == 1
    assert chunks(store) == {b"shown", b"stays"} and api.check() == []
    assert tree(store.export("--at", "then")) == {"b": b"stays", "d": None, "d/a": b"shown"}
    api.delete_snapshot("kb", "then")
    assert prune(api).trashed == 1 and store.names_ever() == {"b"}


def test_a_run_cannot_erase_its_own_file_from_a_snapshot(store, api):
    store.seed({"a": "old"})
    mount = store.mount()
    mount.sh("echo new > tmp")
    api.create_snapshot("kb", "midway")
    mount.sh("mv tmp a; echo newer > tmp2; mv tmp2 a")
    assert mount.sh("ls") == "a\n" and mount.unmount().exit_code == 0
    assert tree(store.export("--at", "midway")) == {"a": b"old", "tmp": b"new\n"}
    assert store.names_ever() == {"a", "tmp"}


def test_texts_are_extracted_and_kept_for_a_snapshot(store, api):
    store.seed({"read.pdf": files.pdf("A walrus was read."), "b": "stays"})
    api.extract("kb")
    store.put("unread.pdf", files.pdf("A walrus was waiting."))
    api.create_snapshot("kb", "then")
    api.link("ann", "kb", at="then")
    store.rm("read.pdf")
    store.put("unread.pdf", "replaced")
    api.upkeep()
    prune(api)
    found = store.mount().sh("kbfs grep walrus; kbfs search waiting").splitlines()
    assert [line.partition(":")[0] for line in found] == ["read.pdf", "unread.pdf", "unread.pdf"]
    assert store.sql("select kbfs.due_for_extraction()") == []


def test_restore_heeds_a_version_that_was_expected_and_the_rules(store, api):
    store.seed({"a": "walrus", "b": "1"})
    api.create_snapshot("kb", "then")
    store.put("a", "plain")
    store.put("c", "later")
    with pytest.raises(Refused, match="version 2"):
        api.restore("kb/a", at="then", expect=1)
    with pytest.raises(Unknown, match="no kb/c then"):
        api.restore("kb/c", at="then")
    api.configure_base("kb", deny=["walrus"])
    with pytest.raises(Blocked):
        api.restore("kb", at="then")
    assert store.texts() == {"a": "plain", "b": "1", "c": "later"}


def test_a_base_goes_with_its_snapshots_and_pins(store, api):
    store.seed({"a": "1"})
    api.create_snapshot("kb", "then")
    api.link("ann", "kb", at="then")
    api.delete_base("kb")
    assert store.sql("select from kbfs.snapshots") == []


@pytest.mark.new_database
@pytest.mark.parametrize("analyzed", [False, True])
def test_a_listing_reads_no_more_after_many_changes_in_its_folder(store, api, analyzed):
    store.seed({f"d/{n}": f"{n}" for n in range(20)})
    api.create_snapshot("kb", "then")
    store.rm("d/3")
    store.put("d/4", "changed")
    for name, count in {"gone": 1500, "more": 1500}.items():
        (source := store.folder / name / "d").mkdir(parents=True)
        for n in range(count):
            (source / f"{name}{n}").write_text("x")
        api.import_folder("kb", source.parent)
        if name == "gone":
            api.undo(api.runs(last=1)[0].id)
    assert len(api.documents("kb")) == 1519
    if analyzed:
        store.sql("analyze")
    folder, (snapshot,) = store.ls()["d/0"].parent, *store.sql("select id from kbfs.snapshots")

    async def rows_read(connection):
        """All that a listing and some lookups take from the two tables and their indexes."""
        count = """select sum(pg_stat_get_xact_tuples_returned(oid)) from pg_class
                   where relnamespace = 'kbfs'::regnamespace and relname ~ '^(nodes|history)'"""
        async with connection.transaction():
            before = await connection.fetchval(count)
            listed = await connection.fetch("select kbfs_api.nodes_in($1, $2)", snapshot, folder)
            for name in ("3", "4", "gone7", "more7") * analyzed:
                await connection.fetch(
                    "select kbfs_api.nodes_near($1, $2, $3, 0)", snapshot, folder, name
                )
            return len(listed), await connection.fetchval(count) - before

    listed, read = call(store.database.pool.call, rows_read)
    assert listed == 20 and 20 <= read < 100


def test_an_agent_s_restore_is_under_listing_safety_and_its_terms(store, api):
    store.seed({"a": "1", "d/b": "2"})
    api.create_snapshot("kb", "then")
    store.put("a", "changed")
    store.put("d/c", "later")
    store.put("e", "later")
    before = store.texts()
    with kbfs.connect(api.credential("ann")) as ann:
        with pytest.raises(kbfs.Held):
            ann.restore("kb", at=0)
        api.configure_base("kb", max_delete="1")
        with pytest.raises(kbfs.Held):
            ann.restore("kb", at="then")
        api.configure_base("kb", max_delete="off")
        for terms in ({"write": ["d"]}, {"write": "all", "review": True}):
            api.link("ann", "kb", **terms)
            with pytest.raises(kbfs.Denied):
                ann.restore("kb", at="then")
    assert store.texts() == before


def test_an_owner_s_restore_names_what_it_trashes_and_can_be_undone(store, api):
    store.seed({"a": "1", "d/b": "2"})
    done = store.cli("restore", "kb", "--at", "0")
    assert [line.split()[-1] for line in done.err.splitlines()] == ["kb/a", "kb/d/b"]
    assert store.texts() == {}
    store.cli("undo", done.out.split()[-1].strip("`."))
    assert store.texts() == {"a": "1", "d/b": "2"}
