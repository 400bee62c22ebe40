"""Scratch, in a mount and in a copy."""

import errno
import os

import pytest

from kbfs.api.store import AsyncStore
from tests.support import errno_of, wait_for

DOCS = {"a.md": "a\n", "d/b.md": "b\n"}
# Unlike `mv`, it does not fall back on copying.
RENAME = "rename() { perl -e 'rename $ARGV[0], $ARGV[1] or die $!' \"$@\"; }\n"


@pytest.fixture
def copy(store):
    store.mode = "copy"


def test_scratch_is_a_local_folder_and_is_never_stored(store, mode):
    store.seed(DOCS)
    mount, before = store.mount(), store.rows()
    said = mount.sh(
        r"""mkdir -p .venv/bin d/node_modules/x; cd .venv; ln -s /bin/sh bin/sh; mkfifo pipe
        echo one > f; ln f g; echo two >> g; printf x > $'\xff'; chmod 4750 f; touch -d @7 f
        bin/sh -c 'cat f'; stat -c '%h %a %Y' g; mv g ../d/node_modules/g; truncate -s 3 f
        cat ../d/node_modules/g; echo; ls -a | wc -l; ls -A .. ../d | xargs"""
    )
    assert said == "one\ntwo\n2 4750 7\none\n6\n..: .venv a.md d ../d: b.md node_modules\n"
    report = mount.unmount()
    assert (report.scratch, report.exit_code) == (["kb/.venv", "kb/d/node_modules"], 0)
    assert (report.written, store.rows()) == (0, before)


def test_the_prompt_the_status_and_the_report_name_it(store, mode):
    store.seed(DOCS | {".kbfsignore": "*.log\n!venv\n[z-a]\n"})
    assert "node_modules" in store.api(AsyncStore.prompt, "ann")
    mount = store.mount()
    mount.sh("mkdir venv .tox; echo v > venv/v; echo x > x.log; echo y > y.log")
    assert mount.status()["scratch"] == ["kb/x.log", "kb/y.log"]
    said = mount.sh("rm y.log; kbfs status ..")
    assert "kb/x.log is scratch" in said
    assert "y.log" not in said
    assert "kb/.kbfsignore: line 3" in said
    assert "scratch, not stored: kb/.tox, kb/x.log" in store.cli("unmount", mount.root).out
    assert store.texts().keys() == {*DOCS, ".kbfsignore", "venv/v"}


def test_a_rule_counts_from_the_next_run(store, mode):
    store.seed(DOCS)
    mount = store.mount()
    store.put(".kbfsignore", "*.md\n")
    mount.sh("echo 1 > new.md")
    assert mount.unmount().scratch == []
    mount = store.mount()
    mount.sh("rm .kbfsignore; kbfs checkpoint ..; echo 2 > later.md")
    assert mount.unmount().scratch == ["kb/later.md"]
    assert store.texts() == DOCS | {"new.md": "1\n"}


def test_a_rule_that_is_only_proposed_has_no_say(store, mode):
    store.seed(DOCS, review=True)
    store.turn("echo '*.md' > .kbfsignore")
    mount = store.mount()
    mount.sh("echo 1 > new.md; mkdir .venv; echo x > .venv/x")
    report = mount.unmount()
    assert (report.scratch, len(report.proposals)) == (["kb/.venv"], 1)
    store.cli("proposals", "approve", str(report.proposals[0]))
    assert store.texts() == DOCS | {"new.md": "1\n"}


def test_a_stored_document_stays_stored_whatever_a_rule_says(store, mode):
    names = ["append", "sed", "again", "aside", "moved"]
    store.seed({f"node_modules/{name}": "old\n" for name in names} | {".kbfsignore": "*~\n"})
    ids = {path: node.id for path, node in store.ls().items()}
    mount = store.mount()
    mount.sh(
        """cd node_modules; echo new >> append; sed -i s/old/new/ sed; rm again; echo new > again
        mv aside aside~; echo new > aside; rm aside~; mv moved renamed; echo x > generated"""
    )
    assert mount.unmount().scratch == ["kb/node_modules/generated"]
    texts = {"append": "old\nnew\n", "renamed": "old\n"} | dict.fromkeys(names[1:4], "new\n")
    assert store.texts() == {f"node_modules/{n}": t for n, t in texts.items()} | {
        ".kbfsignore": "*~\n"
    }
    assert {node.id for node in store.ls().values()} == set(ids.values())


@pytest.mark.parametrize("meanwhile", ["true", "echo new | tee -a x.md >> away/a"])
def test_what_is_moved_away_and_back_stays_stored(store, mode, meanwhile):
    store.seed({"venv/a": "old\n", "venv/b": "b\n", "x.log": "old\n", ".kbfsignore": "*.log\n"})
    ids = {path: node.id for path, node in store.ls().items()}
    mount = store.mount()
    mount.sh(f"mv venv away; mv x.log x.md; kbfs status ..; {meanwhile}; kbfs status ..")
    mount.sh("mv away venv; mv x.md x.log")
    assert mount.unmount().scratch == []
    assert {path: node.id for path, node in store.ls().items()} == ids
    text = "old\n" if meanwhile == "true" else "old\nnew\n"
    assert [store.texts()[path] for path in ("venv/a", "x.log")] == [text, text]


def test_a_save_through_scratch_is_judged(store, mode):
    store.seed(DOCS | {".kbfsignore": "*.tmp\n"})
    mount = store.mount()
    store.put("a.md", "a\ntheirs\n")
    mount.sh("echo mine > a.tmp; mv a.tmp a.md", ok=mode != "mount")
    assert mount.unmount().conflicts == 1
    assert store.text("a.md") == "a\ntheirs\n"
    assert [store.refused(each) for each in store.conflicts()] == [b"mine\n"]


def test_moving_out_stores_all_but_what_is_scratch_there_too(store, mode):
    store.seed(DOCS)
    mount = store.mount()
    mount.sh(
        RENAME
        + """mkdir -p .tox/out/__pycache__; cd .tox; echo 1 > one; ln one twin; echo 2 > out/two
        ln -s two out/link; echo c > out/__pycache__/c; cd ..
        rename .tox/out out; cd out; echo more >> two; cat __pycache__/c; cd ..
        rename .tox/one one; echo more >> one; cat .tox/twin"""
    )
    assert mount.unmount().scratch == ["kb/.tox", "kb/out/__pycache__"]
    assert store.texts() == DOCS | {"one": "1\nmore\n", "out/two": "2\nmore\n", "out/link": "two"}


def test_moving_in_is_a_journaled_deletion(store, mode):
    store.seed(DOCS | {"stays": "s\n"})
    mount = store.mount()
    said = mount.sh(
        RENAME
        + """mkdir d/__pycache__; echo c > d/__pycache__/c; rename d .venv; rename a.md .venv/a.md
        cd .venv; echo more >> a.md; ln -s /bin/sh sh; cat a.md b.md __pycache__/c"""
    )
    assert said == "a\nmore\nb\nc\n"
    assert {(e["action"], e["path"]) for e in mount.status()["journal"]} == {
        ("delete", path) for path in (*DOCS, "d")
    }
    assert store.texts() == DOCS | {"stays": "s\n"}
    report = mount.unmount()
    assert (report.deleted, report.scratch, store.texts()) == (2, ["kb/.venv"], {"stays": "s\n"})


def test_moving_everything_in_is_held(store, mode):
    store.seed(DOCS)
    mount = store.mount()
    mount.sh("mkdir .venv; mv * .venv")
    assert (mount.unmount().held, store.texts()) == (2, DOCS)


def test_a_folder_that_is_built_and_then_renamed_becomes_scratch(store, mode):
    store.seed(DOCS)
    mount = store.mount()
    mount.sh(RENAME + "mkdir -p t/u; echo 1 > t/u/f; kbfs status ..; rename t .nox; cat .nox/u/f")
    assert (mount.unmount().scratch, store.texts(), set(store.folders())) == (
        ["kb/.nox"],
        DOCS,
        {"d"},
    )


def test_scratch_follows_its_folder_and_is_stored_where_no_rule_names_it(store, mode):
    store.seed(DOCS | {".kbfsignore": "/d/out\n"})
    mount = store.mount()
    mount.sh("mkdir d/out d/.venv; echo 1 > d/out/f; echo 2 > d/.venv/f; mv d e; cat e/*/f e/.v*/f")
    assert mount.unmount().scratch == ["kb/e/.venv"]
    assert store.texts().keys() == {".kbfsignore", "a.md", "e/b.md", "e/out/f"}


def test_the_report_names_it_where_the_run_has_left_it(store, mode):
    store.seed(DOCS | {"venv": "a document\n"})
    mount = store.mount()
    mount.sh("mkdir -p d/.tox .nox new/.nox; mv d e; rm venv; mkdir venv")
    report = mount.unmount()
    assert report.scratch == ["kb/.nox", "kb/e/.tox", "kb/new/.nox", "kb/venv"]
    assert report.notices == []


def test_a_folder_that_has_both_is_removed_whole(store, mode):
    store.seed(DOCS)
    mount = store.mount()
    mount.sh("mkdir -p d/.venv e/.venv; touch d/.venv/{1..300}; test $(ls d/.venv | wc -l) = 300")
    assert errno_of(os.rmdir, mount.kb / "e") == errno.ENOTEMPTY
    mount.sh("rm -r d e")
    assert (mount.unmount().scratch, set(store.ls()), set(store.folders())) == ([], {"a.md"}, set())


@pytest.mark.parametrize("live", [False, True])
def test_what_others_store_under_its_name_is_hidden_and_unharmed(store, live):
    store.seed(DOCS)
    mount = store.mount("ann", *["--copy", "--live"] * live)
    mount.sh("mkdir .venv; echo mine > .venv/f")
    store.put(".venv/f", "theirs\n")
    store.put("marker", "")
    mount.sees("marker", "")
    assert mount.sh("cat .venv/f; ls -A | xargs") == "mine\n.venv a.md d marker\n"
    assert "Someone else has stored kb/.venv" in mount.status()["text"]
    mount.sh("rm -r .venv")
    mount.sees(".venv/f", "theirs\n")
    assert (mount.unmount().deleted, store.text(".venv/f")) == (0, "theirs\n")


def test_a_change_by_path_stores_and_spares_scratch(store, mode):
    store.seed(DOCS)
    mount = store.mount()
    mount.sh("mkdir d/.venv; echo mine > d/.venv/f; echo put | kbfs put kb/node_modules/x")
    assert "scratch" in mount.sh("echo put | kbfs put kb/d/.venv/f", ok=False)
    assert "scratch" in mount.sh("kbfs rm -r kb/d", ok=False)
    assert mount.sh("echo more >> node_modules/x; cat d/.venv/f") == "mine\n"
    mount.unmount()
    assert store.texts() == DOCS | {"node_modules/x": "put\nmore\n"}


# Only in a mount


def test_a_move_that_would_lose_something_fails_and_changes_nothing(store):
    store.seed(DOCS)
    store.cli("base", "set", "kb", "--deny", "Initech")
    mount = store.mount()
    mount.sh(
        """mkdir -p .venv/{link,denied}; echo 1 | tee .venv/{link,denied}/a; cd .venv
        ln -s /bin/sh link/sh; echo Initech > denied/b"""
    )
    kb = mount.kb
    assert errno_of(os.rename, kb / ".venv/link", kb / "out") == errno.EPERM
    assert errno_of(os.rename, kb / ".venv/denied", kb / "out") == errno.EACCES
    with (kb / ".venv/open").open("w"), (kb / "a.md").open("a"):
        assert errno_of(os.rename, kb / ".venv/open", kb / "out") == errno.EBUSY
        assert errno_of(os.rename, kb / "a.md", kb / ".venv/a.md") == errno.EBUSY
    assert errno_of(os.link, kb / ".venv/open", kb / "out") == errno.EXDEV
    assert mount.sh("cat .venv/*/a .venv/denied/b; ls") == "1\n1\nInitech\na.md\nd\n"
    mount.unmount()
    assert (store.texts(), set(store.folders())) == (DOCS, {"d"})


def test_touch_never_sets_a_time_back(store):
    store.seed(DOCS)
    (folder := store.mount().kb / ".venv").mkdir()
    for file in (folder / str(n) for n in range(20)):
        file.write_text("x")
        written = file.stat().st_mtime_ns
        file.touch()
        assert file.stat().st_mtime_ns >= written


def test_a_reader_goes_on_while_its_file_crosses(store):
    store.seed(DOCS)
    said = store.mount().sh(
        """mkdir .venv; echo f > .venv/f; exec 3< a.md 4< .venv/f; mv a.md .venv; mv .venv/f f
        echo more | tee -a .venv/a.md f > /dev/null; cat <&3; cat <&4; cat .venv/a.md f"""
    )
    assert (said, store.text("f")) == ("a\nf\na\nmore\nf\nmore\n", "f\nmore\n")


def test_scratch_needs_the_right_to_write_there(store):
    store.seed(DOCS)
    store.api(AsyncStore.link, "ann", "kb", write=["d"])
    store.seed(DOCS, "other", read_only=True)
    mount = store.mount()
    mount.sh("mkdir d/.venv; echo x > d/.venv/x")
    for call, *paths in (
        (os.mkdir, ".venv"),
        (os.mkdir, "../other/.venv"),
        (os.rename, "a.md", "d/.venv/a.md"),
        (os.rename, "d/.venv/x", "x"),
    ):
        assert errno_of(call, *(mount.kb / path for path in paths)) == errno.EROFS
    assert os.listdir(mount.kb / "d/.venv") == ["x"]


def test_the_disk_has_only_private_numbered_files_and_is_swept_after_a_kill(store, tmp_path):
    store.seed(DOCS)
    (temp := tmp_path / "temp").mkdir()
    env = {"TMPDIR": str(temp)}
    killed, living = store.mount(env=env), store.mount(env=env)
    killed.sh("mkdir .venv; cd .venv; ln -s /bin l; echo x > f; chmod 4777 f; echo y > g; rm g")
    (left,) = temp.iterdir()
    wait_for(lambda: [file.lstat().st_mode for file in left.iterdir()] == [0o100600])
    assert left.stat().st_mode == 0o40700
    living.sh("mkdir .venv; echo x > .venv/f")
    killed.kill()
    store.mount(env=env).unmount()
    assert not left.exists()
    assert len(list(temp.iterdir())) == 1
    living.unmount()
    assert list(temp.iterdir()) == []


# Only in a copy


@pytest.mark.parametrize("killed", [False, True])
def test_it_stays_for_the_next_run_in_a_copy(store, copy, killed):
    store.seed(DOCS)
    first = store.mount()
    first.sh("mkdir .venv; ln -s /bin/sh .venv/sh")
    first.kill() if killed else first.unmount()
    second = store.mount(at=first.root)
    assert second.sh(".venv/sh -c 'echo hi'") == "hi\n"
    assert (second.unmount().scratch, store.conflicts()) == (["kb/.venv"], [])


def test_it_is_set_aside_when_its_rule_or_folder_goes_or_its_name_is_stored(store, copy):
    store.seed(DOCS | {".kbfsignore": "out\n"})
    first = store.mount()
    first.sh("mkdir out .venv d/venv; echo mine | tee out/f .venv/f d/venv/f")
    first.unmount()
    first.sh("echo unsaved > new.log")
    store.put(".kbfsignore", "*.log\n")
    store.put(".venv/f", "theirs\n")
    store.rm("d")
    second = store.mount(at=first.root)
    assert second.sh("cat .venv/f; ls") == "theirs\na.md\n"
    kept = second.root / ".kbfs/kept" / second.run / "kb"
    assert {(kept / name / "f").read_text() for name in ("out", ".venv", "d/venv")} == {"mine\n"}
    assert [each.path for each in store.conflicts()] == ["new.log"]


# import


@pytest.fixture
def folder(tmp_path):
    for path in ("a.md", "x.log", "node_modules/kept.js", "d/__pycache__/c.pyc"):
        (tmp_path / "in" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / path).write_text("old\n")
    return tmp_path / "in"


@pytest.mark.parametrize("flags", [[], ["--sync"]])
def test_import_leaves_it_out_and_names_it(store, folder, flags):
    store.seed({".kbfsignore": "*.log\n"})
    done = store.json("import", "kb", folder, *flags)
    assert done["scratch"] == ["d/__pycache__", "node_modules", "x.log"]
    assert store.texts().keys() == {".kbfsignore", "a.md"}
    said = store.cli("import", "new", folder, *flags).err
    assert "Skipped d/__pycache__, node_modules: scratch" in said


@pytest.mark.parametrize("flag", ["--overwrite", "--sync"])
def test_import_goes_on_with_what_is_stored(store, folder, flag):
    (folder / ".kbfsignore").write_bytes("!node_modules\r\n".encode("utf-16"))
    store.cli("import", "kb", folder, flag)
    (folder / ".kbfsignore").write_text("*.log\n")
    for name in ("kept.js", "new.js"):
        (folder / "node_modules" / name).write_text("new\n")
    assert store.json("import", "kb", folder, flag)["scratch"] == [
        "d/__pycache__",
        "node_modules/new.js",
    ]
    assert store.texts().keys() == {".kbfsignore", "a.md", "x.log", "node_modules/kept.js"}
    assert store.text("node_modules/kept.js") == "new\n"


def test_a_sync_moves_what_is_stored_under_a_scratch_name_with_its_folder(store, folder):
    (folder / ".kbfsignore").write_text("!__pycache__\n")
    (folder / "d/y.log").write_text("log\n")
    store.cli("import", "kb", folder, "--sync")
    ids = {path.replace("d/", "e/"): node.id for path, node in store.ls().items()}
    (folder / ".kbfsignore").write_text("*.log\n")
    (folder / "d").rename(folder / "e")
    for path in ("e/__pycache__/new.pyc", "e/x.log"):
        (folder / path).write_text("generated\n")
    done = store.json("import", "kb", folder, "--sync")
    assert done["scratch"] == ["e/__pycache__/new.pyc", "e/x.log", "node_modules"]
    assert {path: node.id for path, node in store.ls().items()} == ids
