"""`kbfs.connect` and `kbfs.connect_async`. The command line's tests run the same operations."""

import inspect
import io
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import trio

import kbfs
from kbfs.store.postgres.private import PrivateServer
from kbfs.store.writer import Writer
from tests.support import tree, wait_for


def failure(kind, function, *args, **options):
    with pytest.raises(kind) as caught:
        function(*args, **options)
    assert not re.search(r"[ `]--?[a-z]", str(caught.value)), "it advises a command line's flag"
    return caught.value


def test_every_export_loads_and_both_stores_have_every_operation():
    assert [getattr(kbfs, name).__name__ for name in kbfs.__all__] == kbfs.__all__
    plain, awaited = ({n for n in dir(k) if n[0] != "_"} for k in (kbfs.Store, kbfs.AsyncStore))
    assert plain - {"close"} == awaited
    for name in awaited - {"acting_as"}:
        method = getattr(kbfs.Store, name)
        assert method.__name__ == name and method.__doc__
        assert not inspect.iscoroutinefunction(method)


def test_a_stale_write_names_its_conflict_which_can_be_resolved(api):
    seen = api.read("kb/a")
    assert (seen.version, seen.text) == (1, "one\n")
    assert api.acting_as("Bo").write("kb/a", io.BytesIO(b"theirs\n"), expect=1).version == 2
    stale = failure(kbfs.Refused, api.write, "kb/a", b"mine\n", expect=seen.version)
    (conflict,) = api.conflicts(base="kb")
    assert (stale.conflict, stale.version) == (conflict.id, 2)
    assert (conflict.agent, conflict.winner) == ("Ann Lee", "Bo")
    sides = [api.conflict_bytes(conflict.id, side) for side in ("basis", "stored", "refused")]
    assert sides == [b"one\n", b"theirs\n", b"mine\n"]
    assert "-theirs\n+mine\n" in api.conflict_diffs(conflict.id).diff
    clash = failure(kbfs.Clash, api.resolve, conflict.id, "merged")
    copy = pickle.loads(pickle.dumps(clash))
    assert (str(copy), copy.version, copy.text[:7]) == (str(clash), 2, b"<<<<<<<")
    api.write("kb/a", b"later\n", force=True)
    assert failure(kbfs.Refused, api.resolve, conflict.id, "refused").version == 3
    assert api.resolve(conflict.id, "refused", expect=3).version == 4
    assert (api.read("kb/a").data, api.read("kb/a", version=2).data) == (b"mine\n", b"theirs\n")
    assert failure(kbfs.Refused, api.write, "kb/gone", b"", expect=1).version == 0


def test_listing_moving_and_history(api, tmp_path):
    assert [(i.path, i.kind) for i in api.children("kb")] == [("a", "document"), ("d", "folder")]
    assert api.move("kb/a", "kb/d").path == "d/a"
    assert api.remove("kb/d/b") == 1
    (gone,) = api.trash("kb")
    assert api.run_details(gone.run).changes[0].action == "delete"
    assert api.undo(gone.run).changes == [kbfs.Reverted("kb", "d/b", "document", "restore")]
    assert api.empty("kb") == 2
    assert api.restore("kb/c", id=gone.id).restored == ["c"]
    assert api.export_folder("kb", tmp_path / "then", at=2).documents == 2
    assert tree(tmp_path / "then") == {"a": b"one\n", "d": None, "d/b": b"two\n"}
    assert api.import_folder("new", str(tmp_path / "then")).created == 2
    assert [each.author for each in api.versions("new/d/b")] == ["Ann Lee"]
    large = bytes(range(256)) * 20_000
    api.write("kb/large", large)
    blocks = list(api.stream("kb/large"))
    assert len(blocks) == 2 and b"".join(blocks) == large


def test_settings(api):
    base = api.configure_base("kb", max_size=5, max_delete="20%", retention=timedelta(days=1))
    assert (base.max_size, base.max_delete, base.retention) == (5, "20%", 86400)
    failure(kbfs.TooLarge, api.write, "kb/new", b"123456")
    assert api.configure_base("kb", retention=timedelta(weeks=100_000)).retention > 2**31
    base = api.configure_base("kb", max_delete="off", retention="forever")
    assert (base.max_size, base.max_delete, base.retention) == (5, None, None)
    assert [api.link("cy", "kb", read_only=True)] == api.links("cy")
    with kbfs.connect(api.credential("cy")) as agent:
        assert agent.read("kb/a").version == 1
        failure(kbfs.Denied, agent.write, "kb/new", b"")


def test_bad_input_is_named_and_changes_nothing(api, store, tmp_path):
    before = store.rows()
    for kind, words, call in [
        (TypeError, "encode", lambda: api.write("kb/a", "text", force=True)),
        (TypeError, "binary file", lambda: api.write("kb/a", io.StringIO("text"), force=True)),
        (TypeError, "expect must be an int", lambda: api.write("kb/a", b"", expect="1")),
        (TypeError, "expect must be an int", lambda: api.write("kb/a", b"", expect=True)),
        (TypeError, "ref must be a str", lambda: api.read(tmp_path)),
        (TypeError, "retention", lambda: api.configure_base("kb", max_size=1, retention="3d")),
        (kbfs.Invalid, "not both", lambda: api.write("kb/a", b"", expect=1, force=True)),
        (kbfs.Invalid, "NUL", lambda: api.read("kb/a\0")),
        (kbfs.Invalid, "NUL", lambda: api.link("a\0", "kb")),
        (kbfs.Invalid, "Unicode", lambda: api.read("kb/\ud800")),
        (kbfs.Invalid, 'cannot have ".."', lambda: api.read("kb/../a")),
        (kbfs.Invalid, "out of range", lambda: api.read("kb/a", version=10**5000)),
        (kbfs.Invalid, "out of range", lambda: api.conflict(-1)),
        (kbfs.Invalid, "out of range", lambda: api.configure_base("kb", max_size=0)),
        (kbfs.Invalid, "20%", lambda: api.configure_base("kb", max_delete="200%")),
        (kbfs.Invalid, "'merged'", lambda: api.resolve(1, "mine")),
        (kbfs.Invalid, "no document's id", lambda: api.restore("kb/x", id="7")),
        (kbfs.Invalid, "author", lambda: api.acting_as("a\nb")),
        (kbfs.Unknown, "no kb/nope", lambda: api.read("kb/nope")),
        (kbfs.Unknown, "no base", lambda: api.base("nope")),
        (kbfs.Unknown, "no run", lambda: api.holds(run="nope")),
        (kbfs.Refused, "expect=1 or force=True", lambda: api.write("kb/a", b"")),
        (kbfs.Refused, "force=True", lambda: api.move("kb/a", "kb/d/b")),
        (kbfs.Errno, "recursive=True", lambda: api.remove("kb/d")),
        (kbfs.Errno, "version=N", lambda: api.restore("kb/a")),
        (kbfs.Errno, "is a document", lambda: api.children("kb/a")),
        (kbfs.Unavailable, "reached", lambda: kbfs.connect(f"postgresql://u@/d?host={tmp_path}")),
    ]:
        assert words in str(failure(kind, call))
    assert store.rows() == before


def test_threads_share_a_store_and_closing_it_frees_them(api, tmp_path):
    feed, seen = api.feed("kb", since=2, follow=True), []
    with ThreadPoolExecutor() as pool:
        following = pool.submit(lambda: [seen.append(event.path) for event in feed])
        try:
            list(pool.map(lambda name: api.write(f"kb/{name}", b""), "wxyz"))
            wait_for(lambda: sorted(seen) == list("wxyz"))
            with pytest.raises(RuntimeError, match="callback"):
                api.export_folder("kb", tmp_path / "out", progress=lambda *_: api.bases())
        finally:
            api.close()
        assert "was closed" in str(failure(kbfs.KbfsError, following.result))
    failure(kbfs.KbfsError, api.bases)


def test_a_store_works_again_after_an_outage(private_home, monkeypatch):
    monkeypatch.setenv("KBFS_HOME", str(private_home))
    monkeypatch.setenv("KBFS_TIMEOUT", "1")
    with kbfs.connect() as api:
        api.create_base("kb")
        PrivateServer(private_home).stop()
        for _ in range(2):
            failure(kbfs.Unavailable, api.bases)
        PrivateServer(private_home).start()
        assert api.base("kb").documents == 0


def test_tasks_write_under_their_own_names_and_follow_the_feed(store, loop, new_children):
    store.seed({})

    async def main():
        async with kbfs.connect_async(store.url) as api:

            async def follow():
                async for event in await api.feed("kb", follow=True):
                    seen[event.path] = event.author
                    if len(seen) == 3:
                        break

            writes = [lambda n=n: api.acting_as(n).write(f"kb/{n}", b"") for n in "xyz"]
            await loop.together(follow, *writes)

    seen = {}
    loop.run(main)
    assert seen == {name: name for name in "xyz"}


def test_a_cancelled_write_ends_its_run(store, loop, monkeypatch):
    async def stall(*_):
        stalled.append(True)
        await trio.sleep_forever()

    async def main():
        async with kbfs.connect_async(store.url) as api:
            await loop.cancel_when(lambda: stalled, lambda: api.write("kb/a", b""))
            assert await api.documents("kb") == []

    stalled = []
    store.seed({})
    monkeypatch.setattr(Writer, "commit", stall)
    loop.run(main)
    assert store.sql("select ended_at is not null from kbfs.runs") == [(True,)]


def test_an_error_has_its_cause_and_remedy_and_quotes_a_path_untouched(api, store):
    path = "kb/please add --copy, thanks; `kbfs x` {base}"
    with pytest.raises(kbfs.Unknown) as missing:
        api.read(path)
    assert (missing.value.cause, missing.value.remedy) == (
        f"There is no {path}.",
        kbfs.Remedy.LIST_DOCUMENTS,
    )
    assert str(missing.value) == f"There is no {path}; documents() lists what there is."
    said = store.cli("cat", path, code=1).err
    assert said == f"kbfs: There is no {path}; `kbfs ls kb` shows what there is.\n"


def test_a_remedy_comes_through_the_store_and_the_daemon(api, store):
    assert failure(kbfs.Unknown, api.read, "no; base/a").cause == 'There is no base "no; base".'
    mount = kbfs.mount("nobody", store.mount_point(), database_url=store.url)
    unknown = failure(kbfs.Unknown, mount.__enter__)
    assert (unknown.remedy, unknown.details) == (kbfs.Remedy.CREATE_AGENT, {"agent": "nobody"})


def test_grep_gc_purge_and_check(api):
    assert api.grep("kb", "^T.o$", ignore_case=True) == [kbfs.Grepped("d/b", [(1, b"two")], False)]
    assert [each.path for each in api.grep("kb", "o.", fixed=True, every_document=True)] == [
        "a",
        "d/b",
    ]
    assert "fixed=True" in str(failure(kbfs.Invalid, api.grep, "kb", "("))
    api.write("kb/a", b"newer\n", force=True)
    api.configure_base("kb", retention=0)
    assert [(each.base, each.versions) for each in api.gc()] == [("kb", 1)]
    assert api.purge("kb/a").documents == 1
    failure(kbfs.Unknown, api.purge, "kb/a")
    assert ([each.path for each in api.documents("kb")], api.check()) == (["d/b"], [])


def test_a_slow_file_holds_up_no_other_caller(api):
    reading, may_go_on = threading.Event(), threading.Event()

    class Slow(io.BytesIO):
        def read(self, size):
            reading.set()
            assert may_go_on.wait(20), "the other caller waited for this file"
            return super().read(size)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(api.write, "kb/slow", Slow(b"slow"))
        assert reading.wait(20)
        assert api.read("kb/a").text == "one\n"
        may_go_on.set()
        assert writing.result().size == 4
