"""runs, log, diff and export --at."""

import json
import os
import subprocess
import threading

import kbfs
from kbfs import AsyncStore, Report
from kbfs.history import feed
from tests.support import KBFS, TEXT, tree


def test_runs_show_tells_all_that_a_run_did(store):
    store.seed({"cut": "text", "gone": "x", "d/moved": "x", "stale": "x"})
    mount = store.mount("ann", "--label", "chat 7")
    store.put("stale", "theirs")
    mount.sh("echo x > stale", ok=False)
    mount.sh(": > cut; rm gone; mv d/moved here; echo 1 > tmp; mv tmp new")
    assert store.json("runs", "--agent", "ann")[0]["state"] == "running"
    mount.unmount()
    shown = store.json("runs", "show", mount.run)
    assert (shown["agent"], shown["label"], shown["state"]) == ("ann", "chat 7", "finished")
    assert [(c["action"], c["path"], c["old_path"]) for c in shown["changes"]] == [
        ("write", "cut", None),
        ("delete", "gone", None),
        ("move", "here", "d/moved"),
        ("create", "new", None),
    ]
    assert [conflict["path"] for conflict in shown["conflicts"]] == ["stale"]
    assert "4 -> 0" in store.cli("runs", "show", mount.run).out
    assert [(r["mode"], r["label"]) for r in store.json("runs", "--last", "2")] == [
        ("mount", "chat 7"),
        ("command", "put"),
    ]


def test_log_follows_a_document_across_moves_and_into_the_trash(store):
    store.seed({"d/a": "1\n", "other": ""})
    store.mv("d", "e")
    store.put("e/a", "2\n")
    store.mv("e/a", "b")
    store.put("b", "3\n")
    store.rm("b")
    log = store.json("log", "kb/b")
    assert [(each["version"], each["path"]) for each in log] == [(1, "d/a"), (2, "e/a"), (3, "b")]
    assert store.cli("diff", "kb/b").out.endswith("@@ -1 +1 @@\n-2\n+3\n")
    assert store.json("diff", "kb/b", "1", "2")["diff"].endswith("-1\n+2\n")
    assert store.text("b", version=1) == "1\n"


def test_the_feed_has_every_change_once_and_in_order(store, monkeypatch):
    store.seed({f"d/{n}": "x" for n in range(25)})
    store.mv("d", "e")
    store.rm("e/7")
    monkeypatch.setattr(feed, "_PAGE", 13)
    with kbfs.connect(store.url) as api:
        told = [(event.revision, event.last) for event in api.feed("kb")]
    assert told == [*[(1, False)] * 25, (1, True), (2, True), (3, True)]
    assert [
        (e["action"], e["path"], e["old_path"]) for e in store.json("log", "kb", "--since", "1")
    ] == [("move", "e", "d"), ("delete", "e/7", None)]


def test_following_misses_nothing_of_writers_side_by_side(store):
    store.seed({"first": ""})
    writers = [
        threading.Thread(target=lambda w=w: [store.put(f"{w}-{n}", "x") for n in range(15)])
        for w in range(4)
    ]
    command = [KBFS, "log", "kb", "--follow", "--jsonl"]
    with subprocess.Popen(command, env=store.env, stdout=subprocess.PIPE) as follower:
        try:
            events = [json.loads(follower.stdout.readline())]
            for writer in writers:
                writer.start()
            events += [json.loads(follower.stdout.readline()) for _ in range(60)]
        finally:
            follower.kill()
    for writer in writers:
        writer.join()
    assert [event["revision"] for event in events] == list(range(1, 62))
    assert {event["path"] for event in events} == set(store.ls())


def test_patch_turns_the_base_before_a_run_into_the_base_after_it(store):
    files = {name: TEXT + name for name in ("edit", "gone", "one", "two", "d/a", "d/e/b", "mode")}
    odd = {"crlf": "\ufeffa\r\nb\r\n", "latin1": b"caf\xe9\n", 'a "b\\\n é': "1\n", "void": ""}
    store.seed(files | odd | {"cut": "text\n", "over": "over\n", "under": "under\n"})
    before = store.export()
    run = store.turn(
        """sed -i 's/line 3$/three/; s/line 18/eighteen/' edit; rm gone void; : > cut; : > blank
        mv one t; mv two one; mv t two; mv d moved; echo more >> moved/a; chmod 755 mode
        sed -i s/b/c/ crlf; echo x >> latin1; echo 2 >> a\\ *; mv over under
        mkdir n; printf new > 'n/a b'; ln -s edit link"""
    )
    patch = store.cli("diff", run).stdout
    subprocess.run(["patch", "-p1", "--batch"], input=patch, cwd=before, check=True)
    assert tree(before) == tree(store.export())
    assert os.access(before / "mode", os.X_OK)


def test_patch_follows_reused_names_and_symlinks_and_git_the_rest(store):
    store.seed({"cfg": "old\n", "cfg.new": "new\n", "d/x": "x\n", "binary": b"\0"})
    patch, git = ["patch", "-p1", "--batch"], ["git", "apply"]
    for script, program in (
        ("mv cfg t; mv cfg.new cfg; mv t cfg.new; ln -s x d/link; ln -s cfg link", patch),
        ("mv cfg cfg.old; mv cfg.new cfg; mv link link2; mv d e; mv binary moved", patch),
        ("rm link2 cfg.old; echo text > link2; ln -s cfg cfg.old", patch),
        ("rm cfg; mkdir cfg; echo q > cfg/q; mv e f; ln -s f e", git),
        ("rm -r cfg; echo q > cfg", git),
    ):
        before = store.export()
        diff = store.cli("diff", store.turn(script)).stdout
        subprocess.run(program, input=diff, cwd=before, check=True)
        assert tree(before) == tree(store.export()), script
    diff = store.cli("diff", store.turn("mv moved back; echo >> back")).out
    assert "rename to back\n" in diff and "No diff (binary)" in diff


def test_binary_and_very_large_documents_get_a_summary(store):
    store.seed({"binary": b"\0a", "large": "a\n"})
    store.put("binary", b"\0bc")
    store.put("large", "b\n" * 5_000_000)
    assert "No diff (binary)" in store.cli("diff", "kb/binary").out
    assert "No diff (too large)" in store.cli("diff", "kb/large").out


def test_export_at_gives_the_base_as_it_stood(store):
    store.seed({"d/a": "1", "b": "2"})
    then = tree(store.export())
    last = store.json("log", "kb")[-1]
    store.turn("echo 3 > d/a; mv d e; rm b; echo 4 > c")
    for at in (str(last["revision"]), last["at"]):
        assert tree(store.export("--at", at)) == then
    early = store.cli("export", "kb", store.folder / "early", "--at", "2001-01-01", code=1)
    assert "no history as early as 2001-01-01" in early.err


def test_what_is_unknown_gets_a_clear_error_and_changes_nothing(store, tmp_path):
    store.seed({"a": "1"})
    before = store.rows()
    for command, code, words in (
        ("runs show 0123", 1, "no run"),
        ("undo 0123", 1, "no run"),
        ("diff 0123", 1, "no run"),
        ("diff kb/a 1 9", 1, "no version 9"),
        ("log kb --since 9", 1, "no revision 9"),
        ("restore kb/a --version 9", 1, "no version 9"),
        ("restore kb/a", 1, "not deleted"),
        ("restore kb/b", 1, "no kb/b"),
        ("purge kb/b --yes", 1, "no document"),
        ("purge kb/a", 2, "--yes"),
        ("conflicts resolve 9 --keep stored", 1, "no conflict 9"),
        (f"export kb {tmp_path}/out --at 9", 1, "no revision 9"),
        (f"export kb {tmp_path}/out --at 12:00", 2, "or a time"),
    ):
        assert words in store.cli(*command.split(), code=code).err, command
    assert store.rows() == before and not (tmp_path / "out").exists()


def test_a_run_s_patch_has_nothing_that_others_did_between_its_changes(store):
    store.seed({"f": TEXT, "log": "one\n"})
    before, mount = store.export(), store.mount()
    mount.sh("sed -i 's/^line 2$/two/' f; echo mine >> log; echo first > new")
    for path in ("f", "log", "new"):
        store.put(path, theirs := store.text(path).replace("line 3\n", "") + "theirs\n")
        mount.sees(path, theirs)
    store.mv("log", "moved")
    mount.sees("log", None)
    mount.sh("sed -i 's/^line 9$/nine/' f; echo more >> moved; echo second >> new")
    patch = store.cli("diff", mount.unmount().run).stdout
    subprocess.run(["patch", "-p1"], input=patch, cwd=before, check=True, capture_output=True)
    assert {path: data.decode() for path, data in tree(before).items()} == {
        "f": TEXT.replace("line 2\n", "two\n").replace("line 9\n", "nine\n"),
        "log": "one\nmine\nmore\n",
        "new": "first\nsecond\n",
    }


def test_a_run_s_report_can_be_had_later_with_what_is_open_then(store):
    store.seed({"a": "1", "b": "2"})
    mount = store.mount()
    mount.sh("echo 3 > a; rm a b")
    at_the_end = mount.unmount()
    assert (at_the_end.written, at_the_end.held) == (1, 2)
    assert store.api(AsyncStore.run_report, mount.run) == at_the_end
    store.api(AsyncStore.dismiss_hold, 1)
    assert store.api(AsyncStore.run_report, mount.run) == Report(mount.run, written=1)
