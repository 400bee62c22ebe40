"""gc and purge."""

import os
import subprocess
import threading
from datetime import UTC, datetime

import pytest

from kbfs import AsyncStore
from kbfs.admin import pruning
from kbfs.conflicts.resolving import resolve
from kbfs.model.change import Changeset, Update
from kbfs.model.errors import Denied, Refused
from kbfs.run.command import command
from kbfs.store.contents import upload
from kbfs.store.source import InMemory
from tests.model.driver import Driver
from tests.support import TEXT, tree, wait_for

NOTHING_ELSE = {"copies": [], "other_conflicts": [], "other_bases": []}


def gc(store, retention=0):
    store.api(AsyncStore.configure_base, "kb", retention=retention)
    return store.do(pruning.gc, "kb")[0]


def chunks(store):
    return {data for (data,) in store.sql("select data from kbfs.blobs where data is not null")}


def test_it_prunes_only_what_is_older_than_the_retention(store):
    store.seed({"a": "one", "d/e/gone": "gone"})
    first = store.json("log", "kb/a")[0]["run"]
    store.put("a", "two")
    store.mv("a", "b")
    store.rm("d")
    store.cli("put", "kb/b", "--expect", "9", stdin="refused", code=3)
    store.do(resolve, 1, "stored")
    before = chunks(store)
    assert store.json("gc")[0]["bytes"] == gc(store, 3600).bytes == 0
    assert chunks(store) == before
    assert "retention 0 days" in store.cli("base", "set", "kb", "--retention", "0").out
    (done,) = store.json("gc")
    assert (done["versions"], done["trashed"], done["conflicts"]) == (1, 1, 1)
    assert (chunks(store), store.texts(), store.names_ever()) == (
        {b"two"},
        {"b": "two"},
        {"a", "b"},
    )
    assert [each["version"] for each in store.json("log", "kb/b")] == [2]
    assert "pruned" in store.cli("log", "kb", "--since", "1", code=1).err
    assert "pruned" in store.cli("export", "kb", store.folder / "out", "--at", "1", code=1).err
    assert "no run" in store.cli("undo", first, code=1).err
    assert "pruned" in store.cli("undo", store.json("log", "kb/b")[0]["run"], code=1).err
    assert tree(store.export("--at", str(done["horizon"]))) == {"b": b"two"}


def test_it_leaves_what_a_live_run_needs(store):
    store.seed({"f": TEXT, "read": "first version", "gone": "x"})
    driver = Driver(store, "ann")
    opened = driver.open("read")
    store.put("read", "second version")
    store.put("f", TEXT + "theirs\n")
    store.rm("gone")
    gc(store)
    assert opened.read() == b"first version"
    driver.follow()
    driver.write("t", b"mine\n" + driver.read("f"))
    driver.rename("t", "f")
    with pytest.raises(Refused):
        driver.write("gone", b"y")


def test_it_leaves_what_an_open_conflict_or_a_hold_needs(store):
    store.seed({"f": TEXT, "held": "x"})
    driver = Driver(store, "ann")
    store.put("f", TEXT + "theirs\n")
    with pytest.raises(Refused):
        driver.write("f", f"mine\n{TEXT}".encode())
    driver.finish()
    store.put("f", TEXT + "theirs\nlater\n")
    assert gc(store).versions == 0
    store.do(resolve, store.conflicts()[0].id, "merged")
    assert store.text("f") == f"mine\n{TEXT}theirs\nlater\n"
    store.turn("rm f held")
    gc(store)
    store.cli("holds", "confirm", str(store.holds()[0].id))
    assert store.ls() == {}


def test_it_leaves_chunks_that_wait_for_their_commit(store):
    store.seed({"f": ""})
    node, data = store.ls()["f"], os.urandom(6_000_000)

    async def write(database):
        async with command(database, "kb", "test") as writer:
            change = Changeset()
            content = await upload(writer, InMemory(data), change.blobs)
            await pruning.prune(writer)
            change.steps = [Update(node.id, content=content.hash)]
            await writer.commit(change)

    store.do(write)
    assert store.bytes("f") == data


def test_content_that_comes_back_into_use_during_a_sweep_stays(store):
    store.seed({"f": "old"})
    old = store.ls()["f"].hash
    store.put("f", "new")
    store.sql("select kbfs.prune_history(1, 2), kbfs.advance_horizon(1)")
    store.sql("update kbfs.bases set pruned = 2")
    store.put("g", "old")
    assert store.sql("select kbfs.sweep(1, 2, $1)", [old]) == [(0,)]


def test_it_is_safe_beside_a_run_that_writes(store):
    store.seed({"log": "", "f": ""})
    mount = store.mount()
    script = "for n in $(seq 60); do echo $n >> log; echo $((n % 3)) > t; mv t f; done"
    writer = threading.Thread(target=mount.sh, args=[script])
    writer.start()
    while writer.is_alive():
        gc(store)
    assert mount.unmount().exit_code == 0
    assert gc(store).versions > 100
    assert store.texts() == {"f": "0\n", "log": "".join(f"{n + 1}\n" for n in range(60))}


def test_a_run_that_comes_back_after_its_basis_was_pruned_is_refused(store):
    store.seed({"f": "1"})
    driver = Driver(store, "ann")
    store.put("f", "2")
    store.sql("select kbfs.end_run($1, 'interrupted')", driver.run.id)
    assert gc(store).versions == 0
    store.sql("update kbfs.runs set ended_at = ended_at - interval '2 days'")
    assert gc(store).versions == 1
    with pytest.raises(Denied):
        driver.follow()


def test_purge_leaves_no_trace_in_a_dump_a_live_run_or_the_cache(store):
    store.seed({"d/key": "first SECRET", "other": "x"})
    cache = store.keep_a_cache()
    store.rm("d")
    store.put("d/key", "second SECRET")
    store.turn("cat d/key; echo more SECRET >> d/key")
    mount = store.mount()
    store.put("d/key", "clean")
    mount.sh("echo refused SECRET > d/key", ok=False)
    done = store.json("purge", "kb/d/key", "--yes")
    assert done.pop("paths") == ["d/key"]
    assert done == {"documents": 2, "versions": 4, "conflicts": 1} | NOTHING_ELSE
    wait_for(lambda: os.listdir(mount.kb / "d") == [])
    assert not any(b"SECRET" in file.read_bytes() for file in cache.iterdir())
    dump = subprocess.check_output(["pg_dump", "--data-only", store.url], text=True)
    assert b"SECRET".hex() not in dump and b"clean".hex() not in dump
    assert (store.names_ever(), store.conflicts()) == ({"d", "other"}, [])


def test_purge_names_the_copies_that_it_leaves(store):
    store.seed({"key": "SECRET", "copy": "SECRET", "other": "x"})
    store.turn("echo more >> copy")
    store.seed({"same": "SECRET"}, "second")
    store.seed({"different": "x"}, "third")
    done = store.json("purge", "kb/key", "--yes", code=3)
    assert (done["copies"], done["other_bases"]) == (["copy"], ["second"])
    assert store.text("copy") == "SECRETmore\n"


@pytest.mark.parametrize("killed", [False, True])
def test_purge_takes_the_chunks_that_a_run_sent_ahead(store, killed):
    store.seed({"other": "x"})
    mount = store.mount()
    (mount.kb / "large").write_bytes(os.urandom(6_000_000))
    if killed:
        mount.kill()
        store.cli("recover")
    store.cli("purge", "kb/large", "--yes")
    assert chunks(store) == {b"x"}


def test_purge_leaves_the_conflict_of_a_document_that_had_the_path_before(store):
    store.seed({"notes": "1"})
    store.cli("put", "kb/notes", "--expect", "7", stdin="my edit", code=3)
    store.mv("notes", "archive")
    store.put("notes", "SECRET")
    done = store.json("purge", "kb/notes", "--yes", code=3)
    (kept,) = store.conflicts()
    assert (done["other_conflicts"], store.refused(kept)) == ([kept.id], b"my edit")


def test_a_conflict_and_a_hold_age_from_when_they_were_closed(store):
    store.seed({"f": "1"})
    store.cli("put", "kb/f", "--expect", "7", stdin="my edit", code=3)
    store.turn("rm f")
    for table in ("conflicts", "holds"):
        store.sql(f"update kbfs.{table} set at = at - interval '1 year'")
    store.do(resolve, store.conflicts()[0].id, "stored")
    store.cli("holds", "dismiss", str(store.holds()[0].id))
    assert (gc(store, 3600).conflicts, len(store.json("holds", "--all"))) == (0, 1)
    assert (gc(store).conflicts, store.json("holds", "--all")) == (1, [])


def test_after_pruning_the_feed_starts_with_the_base_as_it_stood(store):
    store.seed({"d/a": "1", "gone/b": "2"})
    store.mv("d", "e")
    store.rm("gone")
    horizon = gc(store).horizon
    now = datetime.now(UTC).isoformat()
    store.mv("e", "f")
    assert [
        (e["revision"], e["action"], e["path"], e["last"]) for e in store.json("log", "kb")
    ] == [
        (horizon, "create", "e", False),
        (horizon, "create", "e/a", True),
        (horizon + 1, "move", "f", True),
    ]
    assert len(store.json("log", "kb", "--since", str(horizon))) == 1
    assert tree(store.export("--at", now)) == {"e": None, "e/a": b"1"}
