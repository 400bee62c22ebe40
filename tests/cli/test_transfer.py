"""import and export."""

import os
import random

import pytest

from kbfs.model.change import Blobs, Changeset, Create
from kbfs.model.nodes import Content, Place, new_id
from kbfs.store import runs
from tests.support import call, tree

FILES = {
    "crlf.md": b"a\r\nb\r\n",
    "bom.md": b"\xef\xbb\xbfa",
    "utf16.md": "é\n".encode("utf-16"),
    "empty": b"",
    "deep/er/binary": bytes(range(256)),
    "large": random.Random(1).randbytes(5_000_000),
    ".hidden": b"h",
}


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    for path, data in FILES.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def test_any_bytes_modes_times_and_symlinks_make_the_round_trip(store, source, tmp_path):
    (source / "nothing").mkdir(0o500)
    (source / "deep/link").symlink_to("../bom.md")
    (source / "crlf.md").chmod(0o755)
    assert store.json("import", "kb", source)["created"] == len(FILES) + 1
    out = tmp_path / "out"
    assert store.json("export", "kb", out)["documents"] == len(FILES) + 1
    assert tree(out) == tree(source)
    for path in (*FILES, "nothing", "deep"):
        ours, theirs = (out / path).stat(), (source / path).stat()
        assert (ours.st_mode, ours.st_mtime_ns) == (theirs.st_mode, theirs.st_mtime_ns)


def test_git_s_folder_is_skipped_and_that_is_said(store, source):
    (source / ".git").mkdir()
    (source / ".git/HEAD").write_text("x")
    assert "Skipped .git" in store.cli("import", "kb", source).err
    assert set(store.ls()) == set(FILES)


def test_every_file_left_out_is_named(store, source):
    store.seed({"deep": "a document where the folder would go"})
    store.cli("base", "set", "kb", "--max-size", "1M")
    os.mkfifo(source / "fifo")
    (source / "out").symlink_to("../elsewhere")
    (source / "caf\udce9").write_text("x")
    done = store.cli("import", "kb", source, code=3)
    for path in ("fifo", "out", "caf\\xe9", "large", "deep", "deep/er/binary"):
        assert f"Left out {path}: " in done.err
    assert set(store.ls()) == set(FILES) - {"large", "deep/er/binary"} | {"deep"}


def test_a_second_import_deletes_nothing_and_replaces_only_with_the_flag(store, source):
    store.cli("import", "kb", source)
    before = store.rows()
    assert store.json("import", "kb", source)["unchanged"] == len(FILES)
    assert store.rows() == before
    (source / "empty").unlink()
    (source / "bom.md").write_text("changed")
    (skipped,) = store.json("import", "kb", source, code=3)["skipped"]
    assert skipped["path"] == "bom.md" and "--overwrite" in skipped["reason"]
    assert store.bytes("bom.md") == FILES["bom.md"]
    assert store.json("import", "kb", source, "--overwrite")["replaced"] == 1
    assert (store.text("bom.md"), store.bytes("bom.md", 1)) == ("changed", FILES["bom.md"])
    assert set(store.ls()) == set(FILES)


def test_a_long_import_shows_progress_on_stderr_only(store, tmp_path):
    for n in range(1200):
        (tmp_path / f"many/{n % 7}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"many/{n % 7}/{n}").write_text(str(n))
    done = store.cli("import", "kb", tmp_path / "many")
    assert "Importing: 1,000 of 1,207" in done.err
    assert "Indexing: 1,200 of 1,200" in done.err
    assert done.out == "kb: 1,200 new, 0 replaced, 0 unchanged.\n"
    store.cli("export", "kb", tmp_path / "out")
    assert tree(tmp_path / "out") == tree(tmp_path / "many")


def test_export_never_writes_outside_its_folder(store, tmp_path):
    store.seed({"d/f": "text"})
    _, (writer,) = store.do(runs.start, "command", bases=["kb"], author="test")
    step = Create(new_id(), Place(writer.base.root.id, "up"), "symlink", mode=0o777, mtime=0)
    step = step._replace(content=Content.of(b"../outside").hash)
    call(writer.commit, Changeset([step], Blobs([b"../outside"])))
    assert "Left out up" in store.cli("export", "kb", tmp_path / "out", code=3).err
    assert tree(tmp_path / "out") == {"d": None, "d/f": b"text"}
    (tmp_path / "outside").mkdir()
    (tmp_path / "planted").mkdir()
    (tmp_path / "planted/d").symlink_to("../outside")
    assert "not empty" in store.cli("export", "kb", tmp_path / "planted", code=1).err
    assert tree(tmp_path / "outside") == {}
