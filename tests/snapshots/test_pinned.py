"""What an agent sees through a pinned link."""

import errno
import hashlib

import pytest

import kbfs
from kbfs import Denied, KbfsError, Refused
from kbfs.adapters.deepagents import Backend
from kbfs.store.postgres.backend import Postgres
from tests.agents.test_mcp import OldClient
from tests.extraction import files
from tests.remote.test_mcp import Model
from tests.support import call, errno_of, tree, wait_for

THEN = {"a": b"walrus then\n", "d": None, "d/b": b"second\n"}
NOW = {"a": b"walruses classified\n", "classified": None, "classified/c": b"classified\n"}


def is_denied(path):
    try:
        path.read_bytes()
    except PermissionError:
        return True
    return False


@pytest.fixture
def pinned(store, api):
    """Ann sees THEN, and Bob sees NOW."""
    store.seed({"a": "first\n", "d/b": THEN["d/b"], "d/old": "deleted"})
    store.put("a", THEN["a"])
    store.rm("d/old")
    api.create_snapshot("kb", "then")
    api.link("ann", "kb", write=["d"], at="then")
    store.put("a", NOW["a"])
    store.mv("d", "classified")
    store.rm("classified/b")
    store.put("classified/c", NOW["classified/c"])
    api.create_snapshot("kb", "classified")
    api.build_index("kb")


@pytest.mark.parametrize("way", ["mount", "copy", "live copy", "credential", "token"])
def test_a_run_sees_the_base_as_it_was(store, api, pinned, way):
    store.mode = "copy" if "copy" in way else "mount"
    store.cli("put", "kb/classified/c", "--expect", "9", stdin="refused", code=3)
    store.turn("rm -r *", "bob")  # a hold
    if way == "token":
        store.go_remote(agent="ann")
    elif way == "credential":
        store.env["KBFS_DATABASE_URL"] = api.credential("ann")
    mount = store.mount("ann", *["--live"] * (way == "live copy"))
    store.put("later", "classified")
    assert tree(mount.kb) == THEN
    said = mount.sh(
        "kbfs grep 'walrus|classified'; kbfs search walruses; kbfs cat kb/a --version 1"
    )
    assert said == "a:1:walrus then\n" * 2 + "first\n"
    assert "classified" not in mount.sh("kbfs cat kb/a --version 3", ok=False)
    assert "read-only" in mount.sh("echo x | kbfs put kb/d/new", ok=False)
    assert not mount.status()["holds"] and tree(mount.kb) == THEN
    if store.mode == "mount":
        assert errno_of((mount.kb / "d/new").write_text, "x") == errno.EROFS
    assert mount.unmount().exit_code == 0


def test_tools_adapters_and_the_prompt(store, api, pinned):
    store.seed({"x": "1"}, "open", agents=["ann"])
    time = f"{api.snapshots('kb')[0].at:%Y-%m-%d %H:%M:%S} UTC"
    with api.tools("ann") as run:
        for prompt in (run.prompt, api.prompt("ann")):
            assert f"kb (read-only, pinned to {time}), open" in prompt and "as it was" in prompt
        history = run.call("history", {"path": "kb/a"}).text
        assert [line[:9] for line in history.splitlines()] == ["Version 2", "Version 1"]
        assert "walrus then" in run.call("history", {"path": "kb/a", "blame": True}).text
        assert run.call("history", {"path": "kb/a", "version": 3}).is_error
        assert "pinned" in run.call("append", {"path": "kb/a", "content": "x"}).text
        assert not run.call("append", {"path": "open/x", "content": "2"}).is_error
        assert "walrus then" in repr(Backend(run, "kb").read("/a"))
    api.configure_base("kb", retention=0)
    assert [each.path for each in api.undo(run.id).changes] == ["x"]


def test_its_credential_gets_the_past_from_every_method_and_nothing_later(store, api, pinned):
    api.configure_base("kb", deny=["classified-term"])
    with kbfs.connect(api.credential("ann")) as ann:
        assert (ann.base("kb").revision, ann.base("kb").documents) == (5, 2)
        assert [each.version for each in ann.versions("kb/a")] == [1, 2]
        assert (
            [e.path for e in ann.trash("kb")]
            == [e.path for e in ann.browse_trash("kb").items]
            == ["d/old"]
        )
        assert [each.revision for each in ann.feed("kb")][-1] == 5
        assert [each.path for each in ann.find("kb", "b").items] == ["d/b"]
        assert [each.name for each in ann.snapshots("kb")] == ["then"] and len(ann.runs()) == 5
        assert ann.diff_since("kb", "then") == "" and "+walrus then" in ann.diff_since("kb", 3)
        told = [ann.bases(), ann.links(), ann.browse_runs(), ann.events(), [*ann.feed("kb")]]
        assert "classified" not in repr(told)
        for at in ("classified", 6, api.runs(last=1)[0].id):
            with pytest.raises(KbfsError, match=r"no (snapshot|revision|run)"):
                ann.diff_since("kb", "then", at)
        for work in (
            lambda: ann.write("kb/d/new", b"x"),
            lambda: ann.link("ann", "kb", unpin=True),
        ):
            with pytest.raises(Denied):
                work()
    database = Postgres(api.credential("ann"))
    own = call(database.base, "kb").id
    guesses = b"".join(hashlib.sha256(each["a"]).digest() for each in (THEN, NOW))
    assert call(database.chunks, own, guesses) == [THEN["a"]]
    query = {"query": "walrus", "limit": 9, "exact": [], "folders": [], "hidden": [], "places": []}
    assert [each.word for each in call(database.ranked, own, query | {"own": []}, b"").words] == [
        "walrus"
    ]
    with pytest.raises(Denied):
        call(database.revision, own - 1)  # the later snapshot
    database.close()


def test_a_copy_is_reused_between_the_present_and_snapshots(store, api, pinned):
    store.mode, folder = "copy", store.mount_point()
    api.link("ann", "kb", write="all")
    for terms, expected in [
        ({"unpin": True}, NOW),
        ({"at": "then"}, THEN),
        ({"at": "classified"}, NOW),
        ({"at": "then"}, THEN),
        ({"unpin": True, "read_only": True}, NOW),
        ({"at": "then"}, THEN),
        ({"unpin": True, "read_only": False}, NOW),
    ]:
        api.link("ann", "kb", **terms)
        mount = store.mount(at=folder)
        assert tree(mount.kb) == expected
        assert mount.unmount().exit_code == 0 and not (folder / ".kbfs/kept").exists()
    mount = store.mount(at=folder)
    mount.sh("echo more >> a")
    assert mount.unmount().written == 1 and not store.conflicts() and not store.holds()


def test_a_live_run_loses_a_base_that_gets_pinned_and_its_journal_is_held(store, api, pinned):
    mount = store.mount("bob")
    mount.sh("rm a")
    wait_for(store.journal_size)
    api.link("bob", "kb", at="then")
    wait_for(lambda: is_denied(mount.kb / "classified/c"))
    mount.unmount()
    assert [each.deletions for each in store.holds()] == [1] and "a" in store.ls()


def test_a_pinned_run_keeps_its_snapshot_when_its_link_is_unpinned(store, api, pinned):
    mount = store.mount(env={"KBFS_DATABASE_URL": api.credential("ann")})
    assert api.link("ann", "kb", unpin=True).write == ("classified",)
    with pytest.raises(Refused, match=f"in use by run {mount.run}"):
        api.delete_snapshot("kb", "then")
    assert tree(mount.kb) == THEN
    mount.unmount()
    api.delete_snapshot("kb", "then")


def test_purge_wins_in_live_runs_and_in_a_reused_copy(store, api, pinned):
    mount, store.mode, folder = store.mount(), "copy", store.mount_point()
    store.mount(at=folder).unmount()
    api.purge("kb/classified/c")  # which the snapshot does not show
    assert tree(mount.kb) == THEN
    api.purge("kb/classified/b")
    wait_for(lambda: is_denied(mount.kb / "d/b"))
    assert tree(store.mount(at=folder).kb) == {"a": THEN["a"], "d": None}
    assert store.sql("select from kbfs.blobs where data = $1", THEN["d/b"]) == []


def test_a_redaction_wins_too_and_reaches_a_snapshot_s_name(store, api, pinned):
    store.mode, folder = "copy", store.mount_point()
    store.mount(at=folder).unmount()
    api.configure_base("kb", retention=0)
    api.gc("kb")
    api.redact("kb", ["then"])
    name = api.links("ann")[0].snapshot
    assert name.startswith("redacted-") and api.link("bob", "kb", at=name).revision == 5
    mount = store.mount(at=folder, env={"KBFS_DATABASE_URL": api.credential("ann")})
    assert tree(mount.kb) == THEN | {"a": b"walrus [redacted]\n"}
    assert mount.sh("kbfs search redacted") == "a:1:walrus [redacted]\n"


@pytest.mark.parametrize("is_pruned", [False, True])
def test_so_does_a_split(store, api, pinned, is_pruned):
    store.mode, folder = "copy", store.mount_point()
    store.mount(at=folder).unmount()
    if is_pruned:
        api.configure_base("kb", retention=0)
        api.gc("kb")
    api.split_base("kb/classified", "hidden")
    assert tree(store.mount(at=folder).kb) == {"a": THEN["a"]}
    with pytest.raises(KbfsError, match="pruned" if is_pruned else "split off"):
        api.create_snapshot("hidden", "early", at=5)
    api.link("eve", "hidden", at=api.create_snapshot("hidden", "first").name)
    store.put("c", "later", "hidden")
    assert tree(store.mount("eve").root / "hidden") == {"c": NOW["classified/c"]}


def test_an_owner_sees_the_terms_that_wait_and_the_agent_does_not(store, api, pinned):
    assert api.links("ann")[0].unpinned == (False, True, ("classified",), ())
    said = store.cli("link", "ann", "kb", "--review").out
    assert "pinned to then (once unpinned: writes only in classified/, under review)" in said
    own = {"read_only": False, "may_empty": True, "write": ["classified"], "deleted": []}
    assert [each["unpinned"] for each in store.json("agent", "list")] == [own, None]
    with kbfs.connect(api.credential("ann")) as ann:
        assert ann.links()[0].unpinned is None


def test_links_lead_where_they_did_then(store, api):
    store.seed({"d/a.md": "[b](b.md)", "d/b.md": "", "old.md": "", "stays.md": ""})
    store.mv("d/a.md", "a.md")
    store.mv("old.md", "e/new.md")
    api.link("ann", "kb", at=api.create_snapshot("kb", "then").name)

    def answers(reader):
        traced = [reader.trace(f"kb/{path}") for path in ("stays.md", "old.md", "classified.md")]
        relative = reader.follow("kb/a.md", ["b.md", "classified.md"])
        wiki = reader.follow("kb/d/b.md", ["OLD", "classified"], wiki=True)
        return [*traced, *relative.values(), *wiki.values()]

    then = answers(api)
    assert [e and e.path for e in then] == ["stays.md", "e/new.md", None, "d/b.md", "e/new.md"]
    store.mv("e/new.md", "classified.md")
    store.mv("classified.md", "later.md")
    store.mv("a.md", "e/a.md")
    store.mv("d", "classified")
    store.rm("stays.md")
    store.put("old.md", "classified")
    with kbfs.connect(api.credential("ann")) as ann:
        assert answers(ann) == then


def test_mcp_answers_the_same_whatever_comes_later(store, api):
    store.seed({"a": "walrus\n", "r.pdf": files.pdf("A walrus was read."), ".kbfsignore": "*.log"})
    api.extract("kb")
    api.link("ann", "kb", review=True, continues=True)
    with api.tools("ann") as run:
        run.call("write", {"path": "kb/draft", "content": "classified walrus"})
    api.link("ann", "kb", at=api.create_snapshot("kb", "then").name)
    calls = [
        ("list", {"path": "kb"}),
        ("glob", {"pattern": "**/*"}),
        ("grep", {"pattern": "walrus|classified"}),
        ("read", {"path": "kb/r.pdf"}),
        ("read", {"path": "kb/draft"}),
        ("history", {"path": "kb/a", "blame": True}),
        ("search", {"query": "walrus"}),
    ]

    def answers(model):
        return [model.call(name, **arguments).content[0].text for name, arguments in calls]

    model = Model(store.token(agent="ann"), store.serve())
    then = answers(model)
    assert "A walrus was read." in then[2] and "classified" not in repr(then)
    assert "write" not in model.tools() and "pinned to" in model.start().prompt
    api.approve(api.proposals()[0].id)
    store.put("a", "classified\n")
    store.put("r.pdf", files.pdf("A classified walrus."))
    store.put(".kbfsignore", "*.pdf")
    api.extract("kb")
    assert answers(model) == then
    with OldClient(store) as client:
        on_stdio = [client.call(name, **each)["content"][0]["text"] for name, each in calls]
    assert on_stdio[:-1] == then[:-1]  # over HTTP, `search` answers in JSON
    assert on_stdio[-1] == "kb/a:1:walrus\nkb/r.pdf:2:[page 1] A walrus was read."
    api.link("ann", "kb", unpin=True)
    assert answers(model) == then  # the conversation keeps its moment
