"""A base's deny-list, on every way in."""

import errno
import mmap
import os
import re

import pytest
from hypothesis import given, strategies as st

import kbfs
from kbfs.model.access import Rules
from kbfs.text.scanner import Scanner, breaches
from tests.support import errno_of

KEY = "ghp_" + "a1B2" * 9
FILES = {"a.md": "one\ntwo\n", "log.md": "first\nfrom Zorb", "d/x.md": "x\n"}


@pytest.fixture
def api(store):
    store.seed(FILES)
    with kbfs.connect(store.url) as api:
        yield api


@pytest.fixture
def guarded(api):
    api.configure_base("kb", deny=["Zorb Läbs"], block_secrets=True)


def traces(store):
    """Of the term or the key, anywhere in the store but its rules, or in kbfs's own files."""
    tables = ("nodes", "history", "conflicts", "journal", "runs", "run_bases")
    texts = [row for t in tables for (row,) in store.sql(f"select t::text from kbfs.{t} t")]
    whole = "select kbfs.bytes(base_id, hash) from kbfs.blobs"
    texts += [data.decode(errors="replace") for (data,) in store.sql(whole)]
    files = (path for path in (store.folder / "home").rglob("*") if path.is_file())
    texts += [path.read_text(errors="replace") for path in files]
    return [text for text in texts if re.search(f"(?i)zorb.?l.bs\\b|{KEY}", text)]


def test_a_mount_refuses_with_eacces_and_says_why(store, api):
    mount = store.mount()
    mount.sh("ls")
    store.cli(
        "base",
        "set",
        "kb",
        "--deny",
        "Zorb Läbs",
        "--block-secrets",
        env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
    )
    store.put("signal", "")
    mount.sees("signal", "")  # a live run has the new rules by now
    store.rm("signal")
    for script in [
        "printf 'one\\ntwo\\nat zorb_labs' > a.md",
        f"echo {KEY} > new.md",
        "echo ' Labs' >> log.md",
        "sed -i 's/two/ZorbLabs/' a.md",
        "iconv -t UTF-16 <<< 'Zorb Läbs' > wide.txt",
        "touch 'Zorb Labs.md'",
        "mv a.md zorb-labs.md",
        "mv d zorblabs",
        "ln -s zorb/labs link",
        "echo zorb labs > .a.swp; mv .a.swp a.md || { rm .a.swp; false; }",
    ]:
        assert "Permission denied" in mount.sh(script, ok=False), script
    file = os.open(mount.kb / "a.md", os.O_RDWR)
    with mmap.mmap(file, 0) as mapped:
        mapped[:8] = b"zorblabs"
    assert errno_of(os.close, file) == errno.EACCES
    status = mount.status()["text"]
    assert 'kb/log.md: line 2 has the denied term "Zorb Läbs"' in status
    assert "kb/new.md: line 1 has what looks like a GitHub token" in status and KEY not in status
    assert store.texts() == FILES
    fine = "x" * 4086 + " zorb labs" + "oratory\n"
    with (mount.kb / "fine.md").open("wb", buffering=0) as file:
        file.write(fine[:4096].encode())
        file.write(fine[4096:].encode())
    mount.sh("echo 'ing' >> log.md; printf 'one\\ntwo\\n' > a.md")
    report = mount.unmount()
    assert store.texts() == FILES | {"fine.md": fine, "log.md": "first\nfrom Zorbing\n"}
    assert (report.exit_code, store.kinds(), traces(store)) == (3, [], [])
    assert not any("kb/a.md" in notice for notice in report.notices)


def test_a_refused_append_takes_no_other_line_with_it(store, guarded):
    mount = store.mount()
    with (mount.kb / "new.log").open("ab", buffering=0) as log:
        log.write(b"before\n")
        assert errno_of(log.write, b"zorb labs\n") == errno.EACCES
        mount.sh("echo zorb labs >> new.log", ok=False)
        log.write(b"after\n")
    assert (mount.unmount().blocked, store.text("new.log")) == (1, "before\nafter\n")


def test_a_conflict_keeps_none_of_it(store, guarded):
    mount = store.mount()
    store.put("a.md", "theirs")
    store.put("log.md", "theirs, from zorb")
    mount.sh("echo zorb labs > a.md", ok=False)
    mount.sh("set +e; { echo mine zorb; echo labs; } > a.md", ok=False)
    mount.sh("echo labs >> log.md", ok=False)
    unfinished = os.open(mount.kb / "d/x.md", os.O_WRONLY)
    os.pwrite(unfinished, b"labs and more", 5)
    os.pwrite(unfinished, b"zorb ", 0)
    mount.unmount()
    errno_of(os.close, unfinished)
    (conflict,) = store.conflicts()
    assert (store.refused(conflict), conflict.partial, traces(store)) == (b"mine zorb\n", True, [])


def test_an_append_is_checked_against_what_another_run_has_just_appended(store, guarded):
    mount = store.mount()
    file = os.open(mount.kb / "a.md", os.O_WRONLY | os.O_APPEND)
    os.write(file, b"labs\n")
    store.put("a.md", "ends in zorb")
    assert errno_of(os.close, file) == errno.EACCES
    assert (store.text("a.md"), traces(store)) == ("ends in zorb", [])


def test_a_copy_leaves_the_file_for_the_agent_to_mend(store, guarded):
    store.mode = "copy"
    copy = store.mount()
    copy.sh(f"echo {KEY} >> a.md; echo labs >> log.md; mkdir ZorbLabs; mv d/x.md ZorbLabs/")
    said = copy.status()["text"]
    assert "kb/a.md: line 3" in said and "kb/log.md: line 2" in said and "its name has" in said
    copy.sh("sed -i '3s/.*/mended/' a.md")
    report = copy.unmount()
    assert store.texts() == FILES | {"a.md": "one\ntwo\nmended\n"}
    assert (report.blocked, report.holds, report.exit_code) == (2, 0, 3)
    assert "attempt" not in str(report) and "ZorbLabs" not in str(report)
    assert store.mount(at=copy.root).sh("cat log.md d/x.md") == "first\nfrom Zorbx\n"
    assert (store.kinds(), traces(store)) == ([], [])


def test_put_import_and_mv(store, api, guarded, tmp_path):
    for ref, data, options in [
        ("kb/a.md", "a\nb\nzorb läbs".encode("latin-1"), {"expect": 1}),
        ("kb/a.md", b"zorb labs", {"expect": 7}),
        ("kb/big", b"x " * 2**22 + b"zorb labs", {}),
        ("kb/binary", b"\0\xff" + KEY.encode(), {}),
        ("kb/zorb labs/new.md", b"fine", {"expect": 3}),
    ]:
        with pytest.raises(kbfs.Blocked):
            api.write(ref, data, **options)
    for change in (
        lambda: api.move("kb/a.md", "kb/ZorbLabs"),
        lambda: api.make_folder(f"kb/{KEY}"),
    ):
        with pytest.raises(kbfs.Blocked):
            change()
    assert "line 2 has the denied term" in store.cli("put", "kb/n", stdin="\nzorb labs", code=3).err
    (tmp_path / "in/zorb-labs").mkdir(parents=True)
    for path, text in {"zorb-labs/a": "a", "key": KEY, "fine": "fine"}.items():
        (tmp_path / "in" / path).write_text(text)
    assert set(api.import_folder("kb", tmp_path / "in").skipped) == {
        "zorb-labs",
        "zorb-labs/a",
        "key",
    }
    assert (store.texts(), store.kinds(), traces(store)) == (FILES | {"fine": "fine"}, [], [])
    assert store.sql("select count(*) from kbfs.staged") == [(0,)]


def test_what_was_stored_before_is_found_and_does_not_come_back(store, api):
    for path in ("old.md", "gone/g.md", "still.md"):
        store.put(path, "line\nZorb Labs\n")
    store.put("zorb labs.md", "fine")
    api.write("kb/old.md", b"clean\n", expect=1)
    cleaning = api.runs(last=1)[0].id
    api.remove("kb/gone", recursive=True)
    with pytest.raises(kbfs.Refused):
        api.write("kb/a.md", KEY.encode(), expect=0)
    assert "no rules" in store.cli("base", "scan", "kb", code=1).err
    api.configure_base("kb", deny=["zorb labs"], block_secrets=True)
    found = store.json("base", "scan", "kb", code=3)
    assert [(f["where"], f["path"], f["line"]) for f in found] == [
        ("document", "still.md", 2),
        ("document", "zorb labs.md", None),
        ("conflict", "a.md", 1),
        ("trash", "gone/g.md", 2),
        ("history", "old.md", 2),
    ]
    before = store.texts()
    for back in [
        lambda: api.restore("kb/old.md", version=1),
        lambda: api.restore("kb/gone/g.md"),
        lambda: api.restore("kb/gone"),
        lambda: api.resolve(1, "refused"),
    ]:
        with pytest.raises(kbfs.Blocked):
            back()
    assert [each.path for each in api.undo(cleaning).left] == ["old.md"]
    assert store.texts() == before
    store.turn("echo more >> still.md; mv 'zorb labs.md' named.md; sed -i 2d still.md")
    assert (store.text("still.md"), store.text("named.md")) == ("line\nmore\n", "fine")
    for bad in (["x"], ["!!"], ["a\nb"]):
        with pytest.raises(kbfs.Invalid):
            api.configure_base("kb", deny=bad)
    assert api.configure_base("kb", allow=["ZORB-LABS"], block_secrets=False).deny == ()
    assert api.restore("kb/gone").restored == ["gone/g.md"]


@given(
    st.lists(st.sampled_from(["zorb", "läbs", "zorblabs", "x", " ", "\n", "-", f" {KEY} "])),
    st.sampled_from(["utf-8", "utf-16"]),
    st.integers(1, 40),
)
def test_blocks_of_any_size_find_what_the_whole_has(parts, encoding, size):
    rules, text = Rules(("zorb labs",), True), "".join(parts)
    data = text.encode(encoding)
    scanner, found = Scanner(rules, data), []
    for start in range(0, len(data), size):
        found += scanner.feed(data[start : start + size], is_last=False)
    assert {*found, *scanner.feed(b"", is_last=True)} == set(breaches(rules, text))


def test_a_base_without_rules_loads_no_scanner(store, api):
    broken = store.with_fault("import sys; sys.modules['kbfs.text.terms'] = None")
    store.cli(
        "run", "ann", "--at", store.mount_point(), "--", "cp", "kb/a.md", "kb/b.md", env=broken
    )
    store.cli("put", "kb/c.md", stdin=KEY, env=broken)
    assert store.texts() == FILES | {"b.md": FILES["a.md"], "c.md": KEY}
