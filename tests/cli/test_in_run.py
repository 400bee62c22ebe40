"""Inside a run, the document commands act as that run, and need no credential."""

import io
import json
import sys
from functools import partial
from shlex import quote

import pytest

from kbfs import KbfsError, Refused
from kbfs.api.in_run import RunDocuments
from kbfs.frontends.daemon import client, places
from tests.rules.test_by_path import command
from tests.support import call, tree, wait_for


@pytest.fixture
def mount(store, mode):
    store.seed({"f": "1", "d/g": "2", "d/e/h": "3"})
    store.seed({"x": "elsewhere"}, "other", agents=["bob"])
    return store.mount()


@pytest.fixture
def inside(store, mount):
    def run(*args, **options):
        nowhere = {"KBFS_DATABASE_URL": f"postgresql://u@/d?host={store.folder}"}
        return store.cli(*args, cwd=mount.kb, env=nowhere, **options)

    return run


def test_ls_and_cat_show_what_the_run_shows(store, mount, inside):
    mount.sh("rm f; mv d/g moved; echo new > d/n")
    listed = json.loads(inside("ls", "kb", "--json").out)
    assert [each["path"] for each in listed] == ["d/e/h", "d/n", "moved"]
    assert listed[2] == store.json("ls", "kb/d/g")[0] | {"path": "moved"}
    assert (inside("cat", "kb/moved").out, inside("cat", "kb/d/n", "--version=1").out) == (
        "2",
        "new\n",
    )
    assert inside("grep", "2", "kb").out == "moved:1:2\n"
    assert "no kb/f" in inside("cat", "kb/f", code=1).err
    assert "no base" in store.cli("cat", "other/x", cwd=mount.kb, code=1).err
    assert store.cli("cat", "kb/f", "--database-url", store.url, cwd=mount.kb).out == "1"


def test_a_put_and_then_a_save_do_not_conflict(store, mount, inside):
    assert json.loads(inside("put", "kb/new/n", "--json", stdin="put").out)["version"] == 1
    mount.sh("test $(cat new/n) = put; echo saved > new/n")
    large = bytes(range(256)) * 9000
    inside("put", "kb/f", "--expect=1", stdin=large)
    assert (mount.unmount().refused, store.text("new/n"), store.bytes("f")) == (0, "saved\n", large)
    assert {each["run"] for each in store.json("log", "kb/new/n")} == {mount.run}


def test_a_put_is_checked_against_the_version_that_it_names(store, mount, inside):
    store.put("f", "theirs")
    assert "--expect 2" in inside("put", "kb/f", stdin="mine", code=3).err
    assert "conflict 1" in inside("put", "kb/f", "--expect=1", stdin="stale", code=3).err
    (conflict,) = store.conflicts()
    assert (conflict.run, store.refused(conflict), store.text("f")) == (
        mount.run,
        b"stale",
        "theirs",
    )
    inside("put", "kb/f", "--expect=2", stdin="mine")
    assert store.text("f") == "mine"
    store.cli("base", "set", "kb", "--max-size=10")
    wait_for(lambda: "at most 10" in inside("put", "kb/d/g", stdin="x" * 10**6, code=None).err)


def test_rm_and_mv_are_journaled(store, mount, inside):
    assert "-r" in inside("rm", "kb/d", code=1).err
    assert "--force" in inside("mv", "kb/f", "kb/d/g", code=3).err
    assert inside("rm", "-r", "kb/d/e").out == "Deleted 1 document.\n"
    assert inside("mv", "kb/f", "kb/d").out == "Moved kb/f to kb/d/f.\n"
    assert (mount.sh("find . -type f | sort"), len(store.ls())) == ("./d/f\n./d/g\n", 3)
    mount.unmount()
    assert store.texts() == {"d/f": "1", "d/g": "2"}


def test_a_put_lands_on_what_others_wrote_whatever_the_folder_had(store, mount, inside):
    for path in ("f", "new/n"):
        store.put(path, "theirs")
    inside("put", "kb/f", "--expect=2", stdin="1")
    wait_for(lambda: "new/n" in inside("ls", "kb").out)
    inside("put", "kb/new/n", "--expect=1", stdin="mine")
    assert (store.text("f"), store.text("new/n"), mount.sh("cat f new/n")) == ("1", "mine", "1mine")
    assert mount.unmount().refused == 0


def test_a_put_that_names_its_version_is_not_judged_by_its_text(store, mount, inside):
    store.put("f", "a\nb\nc\n")
    mount.sh("echo mine > f", ok=None)
    inside("put", "kb/f", "--expect=2", stdin="mine\n")
    assert (store.text("f"), store.conflicts()) == ("mine\n", [])


def test_a_cat_after_a_refusal_leaves_the_folder_with_what_it_showed(store, mount, inside):
    store.put("f", "1\n2\n3\n")
    mount.sh("echo mine > f", ok=None)
    mount.catch_up()
    store.put("f", "1\n3\n")
    wait_for(lambda: '"version": 3' in inside("ls", "kb/f", "--json").out)
    assert inside("cat", "kb/f").out == "1\n3\n"
    mount.sh("echo mine >> f")
    mount.catch_up()
    assert store.text("f") == "1\n3\nmine\n"


def test_a_change_shows_at_once_though_the_folder_was_just_looked_at(store, mount):
    run = RunDocuments(places.at(mount.root))
    for change, gone in [
        (partial(run.write, "kb/f", io.BytesIO(b"new"), expect=1, force=False, id=None), "none"),
        (partial(run.move, "kb/d", "kb/moved", force=False), "d"),
        (partial(run.remove, "kb/moved/e", recursive=True), "moved/e"),
    ]:
        tree(mount.kb)
        call(change)
        assert ((mount.kb / gone).exists(), (mount.kb / "f").read_text()) == (False, "new")
    assert tree(mount.kb) == {"f": b"new", "moved": None, "moved/g": b"2"}


def test_commands_and_programs_continue_each_other_s_names(store, mount, inside):
    before = store.ls()
    inside("mv", "kb/f", "kb/old")
    inside("put", "kb/f", stdin="again")
    inside("rm", "kb/d/g")
    inside("mv", "kb/d/e/h", "kb/n/")
    mount.sh("echo back > d/g; echo ! >> old; echo ! >> n/h; echo new > n/new")
    assert mount.unmount().exit_code == 0
    texts = {"f": "again", "old": "1!\n", "d/g": "back\n", "n/h": "3!\n", "n/new": "new\n"}
    assert store.texts() == texts
    for old, new in [("f", "f"), ("d/g", "d/g"), ("d/e/h", "n/h")]:
        assert store.ls()[new].id == before[old].id


def test_a_deletion_of_what_others_changed_is_refused_until_it_is_read(store, mount, inside):
    store.put("d/g", "theirs")
    assert "rest of kb/d was deleted" in inside("rm", "-r", "kb/d", code=3).err
    assert tree(mount.kb / "d") == {"g": b"theirs"}
    inside("cat", "kb/d/g")
    inside("rm", "-r", "kb/d")
    assert (mount.unmount().exit_code, store.texts()) == (0, {"f": "1"})


def test_no_command_destroys_what_only_the_folder_has(store, mount):
    mount.sh("echo draft > d/e/.h.swp")
    with (mount.kb / "f").open("r+b", buffering=0) as file:
        file.write(b"unsaved")
        for words in [
            ("put", "--force", "kb/f"),
            ("rm", "kb/f"),
            ("mv", "--force", "kb/d/g", "kb/f"),
            ("put", "kb/d/e/.h.swp"),
            ("rm", "-r", "kb/d"),
        ]:
            with pytest.raises(Refused, match="not stored"):
                command(words, inside=mount)
        command(("mv", "kb/f", "kb/moved"), inside=mount)
    mount.unmount()
    assert store.texts() == {"moved": "unsaved", "d/g": "2", "d/e/h": "3"}


def test_a_put_whose_sender_is_killed_stores_nothing(store, mount):
    with pytest.raises(KbfsError, match="Only a part"):
        details = {"ref": "kb/f", "expected": (None, True, None), "size": 9}
        client.ask(places.at(mount.root), "put", io.BytesIO(b"half"), **details)
    assert store.text("f") == "1"


AS_THE_OWNER = [
    ("proposals", "approve", "1"),
    ("link", "ann", "kb", "--no-review"),
    ("conflicts",),
    ("grep", "else", "other"),
    ("db", "url"),
    ("mcp", "bob"),
    ("mount", "bob", "/nowhere"),
]


@pytest.mark.parametrize("known_by", ["the folder", "KBFS_MOUNT"])
def test_no_command_falls_back_to_the_owner_s_store(store, mode, known_by):
    store.seed({"f": "1"}, review=True)
    store.seed({"x": "elsewhere"}, "other", agents=["bob"])
    mount = store.mount()
    mount.sh("echo 2 > f; kbfs checkpoint ..")
    env = {"KBFS_MOUNT": str(mount.root)}
    where = {"cwd": mount.kb} if known_by == "the folder" else {"env": env}
    for words in AS_THE_OWNER if mode == "mount" else AS_THE_OWNER[:1]:
        assert "run" in store.cli(*words, code=1, **where).err, words
    assert store.json("proposals", "--database-url", store.url, **where)[0]["state"] == "open"
    mount.kill()
    store.cli("put", "kb/n", stdin="n", code=1, env=env)
    store.cli("unmount", mount.root, code=1)
    store.cli("put", "kb/n", stdin="n", code=1, env=env)
    assert store.texts() == {"f": "1"}


def test_nor_does_one_that_stands_in_the_folder_of_a_killed_run(store, mode):
    store.seed({"f": "1"})
    mount = store.mount()
    kill = f"kill -9 {mount.pid}; while kbfs status {mount.root}; do :; done"
    assert "was killed" in mount.sh(f"{kill} > /dev/null 2>&1; echo n | kbfs put kb/n", ok=False)
    assert store.texts() == {"f": "1"}


def test_nor_does_python_under_a_run_but_a_given_url_starts_another(store):
    store.seed({"f": "1"})
    under = ("run", "ann", "--at", store.mount_point(), "--")
    code = "import kbfs\ntry: kbfs.connect()\nexcept kbfs.Denied as error: print(error)"
    assert "inside the run" in store.cli(*under, sys.executable, "-c", code).out
    inner = ("kbfs", "run", "bob", "--at", store.mount_point(), "--database-url", store.url)
    secret = {"KBFS_SERVE_TOKEN": "opens every base"}
    said = store.cli(*under, *inner, "--", "sh", "-c", "cat kb/f; env", env=secret).out
    assert said.startswith("1") and store.url not in said and "opens every" not in said


def test_nor_does_python_in_a_run_s_folder_unless_it_started_the_run(store, mount):
    folder = store.mount_point()
    code = f"""import kbfs
for way in (kbfs.connect, lambda: kbfs.tools("bob"), lambda: kbfs.mount("bob", "{folder}")):
    try: way().__enter__()
    except kbfs.Denied as error: print(error)"""
    said = mount.sh(f"KBFS_DATABASE_URL={quote(store.url)} {sys.executable} -c {quote(code)}")
    assert said.count("inside the run") == 3
    platform = f"""import kbfs, os
with kbfs.mount("ann", "{folder}") as run:
    os.chdir(run.path)
    with kbfs.connect() as api: print(len(api.bases()))
    os.chdir("/")"""
    env = f"cd /; KBFS_DATABASE_URL={quote(store.url)}"
    assert mount.sh(f"{env} {sys.executable} -c {quote(platform)}") == "2\n"


def test_nor_does_one_whose_working_folder_was_removed(store, mount):
    owner = f"KBFS_DATABASE_URL={quote(store.url)} kbfs proposals"
    assert "inside the run" in mount.sh(f"mkdir gone; cd gone; rmdir ../gone; {owner}", ok=False)


@pytest.mark.parametrize("freeing", [("rm", "kb/f"), ("mv", "kb/f", "kb/moved")], ids=str)
def test_put_at_a_freed_name_never_replaces_an_outside_edit(store, mount, inside, freeing):
    inside(*freeing)
    store.put("f", "1\ntheirs")
    inside("put", "kb/f", stdin="mine", code=3)
    mount.unmount()
    assert "1\ntheirs" in store.texts().values()
    assert store.refused(store.conflicts()[0]) == b"mine"


def test_put_at_a_freed_name_takes_no_mode_from_what_was_there(store, mount, inside):
    mount.sh("chmod 600 f")
    inside("rm", "kb/f")
    inside("put", "kb/f", stdin="new")
    assert mount.unmount().exit_code == 0 and store.ls()["f"].mode == 0o644


def test_cat_of_a_version_follows_the_run_s_moves(store, mount, inside):
    mount.sh("echo newer > f")
    inside("mv", "kb/f", "kb/d/g", "--force")
    assert inside("cat", "kb/d/g", "--version=1").out == "1"


def test_a_moved_text_whose_old_name_continues_is_kept_if_its_new_name_is_taken(store, mount):
    mount.sh("mv f moved")
    mount.status()
    store.put("moved", "theirs")
    mount.sh("echo new > f")
    mount.unmount()
    assert (store.text("f"), store.text("moved")) == ("new\n", "theirs")
    (conflict,) = store.conflicts()
    assert (conflict.path, store.refused(conflict)) == ("moved", b"1")
