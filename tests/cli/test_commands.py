"""The commands that need no mount, and bad input to all of them."""

import os
import pty
import shlex
import subprocess


def test_bases(store):
    store.cli("base", "create", "kb")
    store.cli("put", "kb/a", stdin="1")
    assert [(b["name"], b["documents"]) for b in store.json("base", "list")] == [("kb", 1)]
    store.cli("link", "ann", "kb", "--read-only")
    assert store.json("agent", "list")[0]["read_only"]
    store.cli("base", "delete", "kb", "--yes")
    assert store.json("base", "list") == store.json("agent", "list") == []


def test_the_prompt_for_a_copy_promises_no_failing_write(store):
    store.seed({})
    mounted, copied = (store.cli("prompt", "ann", "--at", "/x", *f).out for f in ([], ["--copy"]))
    assert "/x/kb" in copied and "ESTALE" in mounted and "ESTALE" not in copied


def test_put_is_version_checked_and_keeps_every_version(store):
    store.seed({})
    first = store.json("put", "kb/d/e/a", stdin=b"\0one")
    assert "--expect 1" in store.cli("put", "kb/d/e/a", stdin="two", code=3).err
    assert store.json("put", "kb/d/e/a", "--expect", "1", stdin="two") == first | {"version": 2}
    store.cli("put", "kb/d/e/a", "--expect", "1", stdin="late", code=3)
    store.cli("put", "kb/gone", "--expect", "1", stdin="late", code=3)
    assert store.kinds() == [("stale-write", "d/e/a", "open"), ("deleted", "gone", "open")]
    assert store.refused(store.conflicts()[0]) == b"late"
    assert store.json("put", "kb/d/e/a", "--expect", "1", stdin="two")["version"] == 2
    assert store.json("put", "kb/d/e/a", "--force", stdin="")["version"] == 3
    assert store.cli("cat", "kb/d/e/a", "--version", "1").stdout == b"\0one"
    assert [each["size"] for each in store.json("log", "kb/d/e/a")] == [4, 3, 0]
    (listed,) = store.json("ls", "kb/d")
    assert listed | {"id": first["id"], "path": "d/e/a", "version": 3, "size": 0} == listed


def test_rm_mv_and_empty(store):
    store.seed({"a": "a", "b": "b", "d/c": "c"})
    moved = store.ls()["a"].id
    store.cli("mv", "kb/a", "kb/b", code=3)
    assert store.json("mv", "kb/a", "kb/d") == {"id": moved, "path": "d/a"}
    store.cli("mv", "kb/d", "kb/new/d")
    store.cli("mv", "kb/new/d/a", "kb/b", "--force")
    assert store.texts() == {"b": "a", "new/d/c": "c"}
    assert store.json("rm", "kb/new", "-r") == {"deleted": 1}
    assert store.json("empty", "kb", "--yes") == {"base": "kb", "deleted": 1}
    assert store.ls() == {}


def test_conflicts_can_be_filtered(store):
    store.seed({"a": "1"})
    store.seed({"a": "1"}, "other")
    for base in ("kb", "other"):
        store.cli("put", f"{base}/a", "--expect", "9", stdin=b"\0", code=3)
    first, second = store.json("conflicts")
    assert store.json("conflicts", "--base", "other") == [second]
    assert store.json("conflicts", "--run", first["run"]) == [first]
    assert "binary" in store.json("conflicts", "show", str(first["id"]))["diff"]


# The command, its exit code, and words that its one sentence must have.
BAD_INPUT = [
    ("mount nobody EMPTY", 1, 'no agent "nobody"; create it with `kbfs link'),
    ("mount idle EMPTY", 1, "has no bases"),
    ("mount ann EMPTY/missing", 1, "does not exist; create it"),
    ("mount ann FULL", 1, "not empty"),
    ("mount ann FULL/file", 1, "Not a directory"),
    ("run ann --at EMPTY", 2, "Missing argument"),
    ("unmount EMPTY", 1, "Nothing of kbfs is mounted"),
    ("status EMPTY", 1, "Nothing of kbfs is mounted"),
    ("prompt nobody", 1, "has no bases"),
    ("link ann nope", 1, 'no base "nope"; `kbfs base list`'),
    ("link a/b kb", 1, "cannot name an agent"),
    ("unlink nobody kb", 1, "not linked"),
    ("agent credential nobody", 1, "no agent"),
    ("base create kb", 1, "exists already"),
    ("base create .kbfs", 1, "cannot name a base"),
    ("base delete kb", 2, "--yes"),
    ("base set kb", 2, "--max-delete"),
    ("base set kb --max-delete 200%", 2, "such as"),
    ("base set nope --max-size 1M", 1, "no base"),
    ("import new EMPTY/missing", 1, "cannot be read"),
    ("import a/b FULL", 1, "cannot name a base"),
    ("export nope EMPTY", 1, "no base"),
    ("export kb FULL", 1, "not empty"),
    ("ls kb/nope", 1, "There is no kb/nope"),
    ("ls caf\udce9", 2, "UTF-8"),
    ("export caf\udce9 EMPTY", 1, "check the arguments"),
    ("""ls "x'; drop schema kbfs cascade; --" """, 1, "no base"),
    ("cat kb/d", 1, "is a folder"),
    ("cat kb/a --version 9", 1, "no version 9"),
    ("cat kb/../a", 2, 'cannot have ".."'),
    ("put kb", 1, "is a folder"),
    ("put kb/a/b", 1, "is a document"),
    ("put kb/a --force --expect 1", 2, "not both"),
    ("rm kb/d", 1, "add -r"),
    ("rm kb", 1, "kbfs empty"),
    ("mv kb/d kb/d/e", 1, "into itself"),
    ("mv kb/a other/a", 1, "between bases"),
    ("empty kb", 2, "--yes"),
    ("conflicts show 7", 1, "no conflict 7"),
    ("conflicts show seven", 2, "integer"),
    ("conflicts --base nope", 1, "no base"),
    ("conflicts --run nope", 1, "no run"),
    ("holds confirm 7", 1, "no hold 7"),
    ("ls kb --database-url nonsense", 1, "postgresql://USER"),
    ("ls kb --database-url postgresql://u:hunter2@/db?host=EMPTY&port=x", 1, "postgresql://USER"),
    ("ls kb --database-url postgresql://u:hunter2@/db?host=EMPTY", 1, "cannot be reached"),
    (
        "ls kb --database-url postgresql://kbfs:hunter2@/postgres?SERVER",
        1,
        "refused the connection",
    ),
    (
        "mount ann EMPTY --database-url postgresql://u:hunter2@/db?host=EMPTY",
        1,
        "cannot be reached",
    ),
]


def test_bad_input_gets_one_sentence_and_changes_nothing(store, tmp_path_factory):
    store.seed({"a": "1", "d/b": "2"})
    store.cli("link", "idle", "kb")
    store.cli("unlink", "idle", "kb")
    empty, full = tmp_path_factory.mktemp("e"), tmp_path_factory.mktemp("f")
    (full / "file").touch()
    before = store.rows()
    for command, code, words in BAD_INPUT:
        filled = command.replace("EMPTY", str(empty)).replace("FULL", str(full))
        filled = filled.replace("SERVER", store.url.partition("?")[2])
        done = store.cli("--json", *shlex.split(filled), code=code)
        assert (done.out, done.err.count("\n")) == ("", 1), (command, done.err)
        assert words in done.err and "hunter2" not in done.err, (command, done.err)
    assert (store.rows(), os.listdir(empty)) == (before, [])


def on_a_terminal(store, *args):
    ours, theirs = pty.openpty()
    store.start(*args, stdout=theirs, stderr=theirs).wait()
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        return terminal.read(65536)


def test_names_and_text_cannot_drive_the_terminal(store):
    name = "[red]\x1b]0;title\x07\x9b2J"
    store.seed({name: "old\x1b]0;title\x07\n"})
    store.cli("put", f"kb/{name}", "--expect", "9", stdin="new\x1b]0;title\x07\n", code=3)
    mount = store.mount()
    os.unlink(mount.kb / name)
    for args in (
        ("status", mount.root),
        ("unmount", mount.root),
        ("ls", "kb"),
        ("conflicts",),
        ("conflicts", "show", "1"),
        ("holds", "show", "1"),
        ("cat", f"kb/{name}x"),
    ):
        shown = on_a_terminal(store, *args)
        assert not any(code in shown for code in (b"\x1b]", b"\x07", b"\xc2\x9b")), args
        assert b"[red]" in shown or args[0] == "unmount"


def test_a_closed_pipe_is_no_traceback(store):
    store.seed({"big": "x\n" * 500_000})
    done = subprocess.run(
        "kbfs cat kb/big | head -1", shell=True, env=store.env, capture_output=True, check=True
    )
    assert (done.stdout, done.stderr) == (b"x\n", b"")


def test_doctor_passes_here_and_names_the_remedy_otherwise(store, tmp_path):
    # It looks at every mount that it can see, and tests beside this one leave dead ones on purpose.
    hide = 'umount --all --lazy --no-canonicalize --types fuse.kbfs; exec "$@"'
    alone = ["unshare", "--mount", "--propagation", "private", "sh", "-c", hide, "-"]
    checks = store.json("doctor", prefix=alone if os.geteuid() == 0 else ())
    assert [each["ok"] for each in checks] == [True] * 6
    url = f"postgresql://u@/db?host={tmp_path}"
    assert "check that it is running" in store.cli("doctor", "--database-url", url, code=1).out


def test_put_with_an_id_never_lands_on_another_document(store):
    store.seed({"a": "old", "other": "other"})
    old, other = (each["id"] for each in store.json("ls", "kb"))
    store.cli("mv", "--force", "kb/other", "kb/a")
    for text in ("edit of old", "other"):
        for basis in ("--expect=1", "--force"):
            said = store.cli("put", "kb/a", basis, "--id", old, stdin=text, code=3).err
            assert "another document" in said
    store.cli("put", "kb/gone", "--force", "--id", old, stdin="edit of old", code=3)
    assert store.texts() == {"a": "other"}
    assert store.refused(store.conflicts()[0]) == b"edit of old"
    assert store.json("put", "kb/a", "--expect=1", "--id", other, stdin="new")["version"] == 2
