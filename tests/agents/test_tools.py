"""The tools, one rule at a time."""

import re

import pytest

import kbfs
from kbfs.search.path_globs import Glob


def error_of(run, name, **arguments):
    result = run.call(name, arguments)
    assert result.is_error and not re.search(r"`kbfs |\w\(\)|\.;", result.text), result
    return result.text


def test_looking_writes_nothing_and_makes_nothing_count_as_seen(store, run):
    store.seed({"rule": "x"}, "rules", read_only=True)
    before = store.rows()
    assert run.list() == "kb/"
    assert run.list("/kb/") == "kb/dir/\nkb/list (10 bytes)"
    assert run.glob("*.md") == "kb/dir/a.md (4 bytes)\nkb/dir/sub/b.md (4 bytes)"
    assert run.grep("EG+S$", ignore_case=True) == "kb/list:2:eggs"
    assert re.fullmatch(r"Version 1 by \S+, .* UTC, 10 bytes", run.history("kb/list"))
    assert run.history("kb/list", version=1).endswith("+milk\n+eggs")
    assert "read none of it" in error_of(run, "write", path="kb/list", content="jam\n")
    assert run.read("kb/list") == "     1\tmilk\n     2\teggs"
    assert store.rows() == before


def test_a_read_shows_what_was_stored_just_before(store, run):
    for number in range(5):
        store.put("list", f"{number}\n")
        assert run.read("kb/list") == f"     1\t{number}"


@pytest.mark.parametrize("name", ["list", "glob", "grep"])
def test_pages_are_bounded_and_add_up(store, api, name):
    store.seed({f"many/{n:03}": "needle\n" for n in range(450)})
    arguments = {"list": ["kb/many"], "glob": ["kb/many/*"], "grep": ["needle"]}[name]
    found, offset = [], 0
    with api.tools("ann") as run:
        while offset is not None:
            page = getattr(run, name)(*arguments, offset=offset)
            found += (rows := re.findall(r"kb/many/(\d+)", page))
            assert len(rows) <= 200
            offset = int(more[1]) if (more := re.search(r"offset=(\d+)", page)) else None
    assert found == [f"{n:03}" for n in range(450)]


@pytest.mark.parametrize(
    ("pattern", "matching"),
    [
        ("*.md", "kb/a.md kb/d/b.md kb/d/e/.c.md x/a.md"),
        ("kb/*", "kb/a.md"),
        ("kb/d/**", "kb/d/b.md kb/d/e/.c.md kb/d/f.txt"),
        ("*/**/d/**/*.{md,txt}", "kb/d/b.md kb/d/e/.c.md kb/d/f.txt"),
        ("{kb,x}/[a-b].m?", "kb/a.md x/a.md"),
        ("/kb/d/f.txt", "kb/d/f.txt"),
    ],
)
def test_a_glob_passes_over_nothing_that_matches(pattern, matching):
    glob = Glob(pattern)
    paths = ["kb/a.md", "kb/d/b.md", "kb/d/e/.c.md", "kb/d/f.txt", "x/a.md"]
    assert [path for path in paths if glob.matches(path)] == matching.split()
    for folder, _, name in (path.rpartition("/") for path in matching.split()):
        assert glob.may_match_in(folder) and glob.needle in name
        assert folder.split("/")[: len(glob.start)] == glob.start


def test_an_edit_lands_on_the_newest_version_and_shows_the_model_none_of_it(store, run):
    run.read("kb/list")
    store.put("list", "milk\neggs\ntea\n")
    assert run.edit("kb/list", "milk", "rice") == "Edited kb/list at line 1."
    store.put("list", "rice\neggs\ntea\njam")
    run.edit("kb/list", "jam", "honey")
    run.append("kb/list", "salt\n")
    assert (store.text("list"), store.kinds()) == ("rice\neggs\ntea\nhoney\nsalt\n", [])
    said = error_of(run, "write", path="kb/list", content="rice\neggs\nhoney\nsalt\n")
    assert "| +tea" in said and ".kbfs" not in said


def test_a_refusal_quotes_only_what_others_changed(store, run):
    lines = "".join(f"line {n}\n" for n in range(20))
    store.put("list", lines)
    run.read("kb/list")
    store.put("list", f"first\n{lines}")
    run.edit("kb/list", "line 9", "nine")
    store.put("list", store.text("list") + "last\n")
    run.edit("kb/list", "line 5", "five")
    said = error_of(run, "write", path="kb/list", content="rice\n")
    quoted = [line[4:] for line in said.splitlines() if line.startswith("  | ")]
    assert quoted == ["+first", " line 0", "…", " line 19", "+last"]


def test_overruling_what_was_read_is_no_conflict(store, run):
    run.read("kb/list")
    store.put("list", "milk\neggs\ntea\n")
    with pytest.raises(kbfs.Refused, match=r"(?s)was refused.*\| \+tea") as refused:
        run.write("kb/list", "rice\neggs\njam\n")
    assert store.refused(store.conflicts()[0]) == b"rice\neggs\njam\n" and refused.value.conflict
    assert "Notice" not in run.read("kb/list")
    run.write("kb/list", "rice\neggs\njam\n")
    assert store.kinds() == [("stale-write", "list", "retried")]


@pytest.mark.parametrize("since", ["nothing", "a part", "an edit", "an append"])
def test_a_write_replaces_only_the_version_that_was_shown_whatever_its_text(store, run, since):
    run.read("kb/list")
    store.put("list", "milk\neggs\ntea\n")
    {
        "nothing": lambda: None,
        "a part": lambda: run.read("kb/list", limit=1),
        "an edit": lambda: run.edit("kb/list", "milk", "rice"),
        "an append": lambda: run.append("kb/list", "jam\n"),
    }[since]()
    stored = store.text("list")
    error_of(run, "write", path="kb/list", content=f"first\n{stored}")
    assert (store.text("list"), store.conflicts()[0].basis_version) == (stored, 1)
    run.read("kb/list")
    run.write("kb/list", f"first\n{stored}")
    assert store.kinds() == [("stale-write", "list", "retried")]


def test_the_model_s_own_changes_and_the_same_bytes_need_no_new_read(store, run):
    run.read("kb/list")
    run.edit("kb/list", "milk", "rice")
    run.append("kb/list", "jam\n")
    run.write("kb/list", "one\n")
    store.put("list", "two\n")
    run.write("kb/list", "two\n")
    run.write("kb/list", "three\n")
    assert (store.text("list"), store.kinds()) == ("three\n", [])


def test_vouching_for_a_version_from_before_the_run_allows_no_write(store, api):
    store.seed({"list": "milk\n"})
    store.put("list", "milk\ntea\n")
    with api.tools("ann") as run:
        assert run.saw("kb/list", "milk\n")
        error_of(run, "write", path="kb/list", content="rice\n")
    assert store.text("list") == "milk\ntea\n"


def test_a_refused_write_may_be_made_again_as_an_edit(store, run):
    run.read("kb/list")
    store.put("list", "milk\neggs\ntea\n")
    error_of(run, "write", path="kb/list", content="rice\neggs\n")
    run.edit("kb/list", "eggs", "ham")
    assert store.conflicts()
    run.edit("kb/list", "milk", "rice")
    assert not store.conflicts()


def test_only_all_of_one_version_counts_as_read(store, run):
    assert run.read("kb/list", limit=1).endswith("go on with offset=2.]")
    assert "offset=2" in error_of(run, "write", path="kb/list", content="x\n")
    store.put("list", "rice\neggs\n")
    run.read("kb/list", offset=2)
    error_of(run, "write", path="kb/list", content="x\n")
    run.read("kb/list", limit=1)
    run.write("kb/list", "x\n")
    store.put("long", "y" * 50_000)
    assert len(run.read("kb/long")) < 41_000
    assert run.call("write", {"path": "kb/long", "content": "y"}).is_error
    assert run.saw("kb/long", "y" * 50_000) and run.write("kb/long", "y")
    assert store.kinds() == []


def test_a_race_for_a_name_is_a_conflict_but_a_deletion_of_what_was_never_read_is_none(store, run):
    store.put("new", "theirs\n")
    run.write("kb/new", "theirs\n")
    assert "created it" in error_of(run, "write", path="kb/new", content="theirs\nmine\n")
    store.rm("dir/a.md")
    run.write("kb/dir/a.md", "mine\n")
    run.read("kb/list")
    store.rm("list")
    assert "deleted or moved it" in error_of(run, "write", path="kb/list", content="mine\n")
    run.write("kb/list", "mine\n")
    assert store.kinds() == [("already-exists", "new", "open"), ("deleted", "list", "retried")]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_changes_keep_the_encoding_and_the_line_endings(store, run, codec, ending):
    def saved(text):
        return text.replace("\n", ending).encode(codec)

    store.put("f", saved("pão\ncafé"))
    assert run.read("kb/f") == "     1\tpão\n     2\tcafé"
    run.edit("kb/f", "pão\ncafé", "pão\nchá\nleite")
    run.append("kb/f", "maçã\n")
    assert store.bytes("f") == saved("pão\nchá\nleite\nmaçã\n")
    run.write("kb/f", "só\npão\n")
    assert store.bytes("f") == saved("só\npão\n")


def test_an_edit_leaves_mixed_endings_and_stray_bytes_as_they_are(store, run):
    store.put("f", b"a\r\nb\n\xff \xc3\xa9\r\nc\rd\r\n")
    run.edit("kb/f", "a", "ã")
    assert store.bytes("f") == b"\xc3\xa3\r\nb\n\xff \xc3\xa9\r\nc\rd\r\n"
    store.put("old", b"caf\xe9\n")
    assert "Windows-1252" in error_of(run, "append", path="kb/old", content="東京")


def test_a_missing_or_ambiguous_old_is_explained(store, run):
    store.put("f", "a  b\nsame\nsame\nlast\n")
    for old, words in (
        ("same", "at lines 2, 3"),
        ("a b", "other spaces"),
        ("     4\tlast", "line numbers"),
        ("last\nmore", "first line is at line 4"),
        ("none", "read it again"),
        ("", "use append"),
    ):
        assert words in error_of(run, "edit", path="kb/f", old=old, new="x")
    assert "2 places" in run.edit("kb/f", "same", "x", replace_all=True)


def test_moves_and_deletions_are_journaled_and_one_undo_takes_all_back(store, api):
    store.seed(files := {"a": "1\n", "b": "2\n", "d/c": "3\n", "d/e/f": "4\n"})
    with api.tools("ann", label="turn 1") as run:
        run.move("kb/a", "kb/new/deep/")
        assert "2 documents" in run.delete("kb/d")
        assert "exists" in error_of(run, "move", source="kb/b", destination="kb/new/deep/a")
        assert run.glob("kb/**") == "kb/b (2 bytes)\nkb/new/deep/a (2 bytes)"
        assert run.grep(".") == "kb/b:1:2\nkb/new/deep/a:1:1" and store.texts() == files
        run.move("kb/b", "kb/moved")
        run.write("kb/b", "again\n")
        run.append("kb/moved", "more\n")
    assert store.texts() == {"new/deep/a": "1\n", "b": "again\n", "moved": "2\nmore\n"}
    assert (run.report.deleted, run.report.exit_code) == (2, 0)
    assert (api.run_info(run.id).mode, api.run_info(run.id).label) == ("tools", "turn 1")
    api.undo(run.id)
    assert store.texts() == files


def test_a_stale_deletion_is_refused_and_may_be_repeated_after_a_read(store, run):
    store.put("dir/a.md", b"\0binary")
    said = error_of(run, "delete", path="kb/dir")
    assert "kb/dir/a.md was not deleted" in said and "1 document" in said
    assert "binary" in error_of(run, "read", path="kb/dir/a.md")
    run.delete("kb/dir")
    assert run.checkpoint().deleted == 2
    assert (store.folders(), store.kinds()) == ([], [("stale-delete", "dir/a.md", "retried")])


def test_notices_come_once_with_the_next_result(store, api):
    store.seed({"a": "1"})
    with api.tools("ann") as run:
        run.delete("kb/a")
        assert run.checkpoint().waiting == 1
        assert "would leave the base empty" in run.list()
        run.checkpoint()
        assert run.list() == "kb/" and [each.action for each in run.status().journal] == ["delete"]
    assert run.report.held == 1
    with api.tools("bob") as later:
        assert "Hold 1" in later.read("kb/a") and "Hold" not in later.read("kb/a")


def test_bad_calls_get_clear_errors_and_change_nothing(store, api, tmp_path):
    store.seed({"a": "1\n", "bin": b"\x89PNG\0", "huge": b"x\n" * 5_000_000, "d/e": "2"})
    store.seed({"rule": "x"}, "rules", read_only=True)
    store.turn("ln -s d link")
    store.cli("base", "set", "kb", "--deny", "Acme")
    before = store.rows()
    with api.tools("ann") as run:
        for name, arguments, words in (
            ("nothing", {}, "no such tool"),
            ("read", {}, "`path` is missing"),
            ("read", {"path": "kb/a", "lines": 1}, "no argument `lines`"),
            ("read", {"path": "kb/a", "offset": "2"}, "integer"),
            ("read", {"path": "kb/a", "offset": -1}, "from 0"),
            ("read", {"path": "kb/a", "offset": 5}, "only 1 line"),
            ("read", {"path": "a"}, "one of: kb, rules"),
            ("read", {"path": "kb/none"}, "use list or glob"),
            ("read", {"path": "kb/../rules/rule"}, '".."'),
            ("read", {"path": "kb/d"}, "is a folder"),
            ("read", {"path": "kb/link/e"}, "symlink to d"),
            ("read", {"path": "kb/huge"}, "grep and append"),
            ("read", {"path": "kb/" + "n" * 300}, "255 bytes"),
            ("read", {"path": "kb/\x1b[2J\n"}, "kb/\\x1b[2J\\n"),
            ("list", {"path": "kb/a"}, "use read"),
            ("edit", {"path": "kb/bin", "old": "P", "new": "Q"}, "binary"),
            ("append", {"path": "kb/bin", "content": "x"}, "binary"),
            ("append", {"path": "kb/a", "content": "Acme"}, "rules refuse"),
            ("write", {"path": "kb/new/deep/f", "content": "Acme"}, "rules refuse"),
            ("write", {"path": "kb/a/b", "content": ""}, "not a folder"),
            ("write", {"path": "kb/n/", "content": ""}, "slash"),
            ("write", {"path": "kb/n", "content": "\ud800"}, "no text"),
            ("write", {"path": "rules/n", "content": ""}, "read-only"),
            ("move", {"source": "kb/a", "destination": "rules/a"}, "between bases"),
            ("move", {"source": "kb/d", "destination": "kb/d/x/y"}, "into itself"),
            ("delete", {"path": "kb"}, "whole base"),
            ("grep", {"pattern": "("}, "set fixed"),
            ("glob", {"pattern": "{a,b}" * 20}, "use fewer"),
        ):
            assert words in error_of(run, name, **arguments), (name, arguments)
        assert run.status().journal == []
    assert (store.rows(), run.report.blocked) == (before, 2)
    with pytest.raises(kbfs.KbfsError, match="has ended"):
        run.list()


def test_a_huge_document_takes_an_append_and_the_size_limit_is_reported(store, api):
    store.seed({"huge": b"x\r\n" * 3_000_000})
    store.cli("base", "set", "kb", "--max-size", "9000010")
    with api.tools("ann") as run:
        run.append("kb/huge", "end\n")
        assert "several documents" in error_of(run, "append", path="kb/huge", content="too much")
    assert store.bytes("huge").endswith(b"x\r\nend\r\n") and run.report.failed == ["kb/huge"]


def test_a_notice_waits_for_an_answer_that_has_room(store, api):
    store.seed({"a": "line\n" * 1000, "b": "b\n"})
    store.turn("rm a b")
    store.turn("rm a b")
    with api.tools("ann", max_bytes=1000) as run:
        assert "Notice" not in run.read("kb/a")
        assert "Notice" in run.read("kb/b")


def test_a_text_that_speaks_of_pdf_is_text(store, run):
    store.put("a.md", "%PDF-1.4 is the header:\n\n%PDF-1.4\n\nand so on\n")
    run.edit("kb/a.md", "so on", "more")
    assert store.text("a.md").endswith("and more\n")


@pytest.mark.parametrize("before", [b"", b"\xef\xbb\xbf", b"\r\n", b"Content-Type: pdf\n\n"])
def test_no_tool_takes_a_pdf_for_text(store, run, before):
    store.put("a.pdf", pdf := before + b"%PDF-1.4\n1 0 obj (Hello) endobj\nstartxref\n9\n%%EOF\n")
    assert "binary" in error_of(run, "edit", path="kb/a.pdf", old="Hello", new="Good day")
    assert "binary" in error_of(run, "append", path="kb/a.pdf", content="more")
    said = error_of(run, "read", path="kb/a.pdf")
    assert ("binary" if b"Content" in before else "broken") in said
    assert store.bytes("a.pdf") == pdf


@pytest.mark.parametrize(
    "stored", [b"a\r\nold\nb\r\n", b"a\nold\r\nb\n", b"a\r\r\nold\nb\rc\r\n", b"a\rb\rold\n"]
)
def test_an_edit_changes_no_line_s_ending(store, run, stored):
    store.put("f", stored)
    run.edit("kb/f", "old", "new")
    assert store.bytes("f") == stored.replace(b"old", b"new")


def test_a_write_keeps_each_lone_cr_that_the_model_was_shown(store, run):
    store.put("f", b"50%\r100%\r\r\nold\r\n")
    run.read("kb/f")
    run.write("kb/f", "50%\r100%\r\nnew\n")
    assert store.bytes("f") == b"50%\r100%\r\r\nnew\r\n"


@pytest.mark.parametrize(("text", "exact"), [("#!/bin/sh\necho\n", False), ("a: 1\n", True)])
def test_a_write_can_repair_line_endings(store, run, text, exact):
    store.put("f", text.replace("\n", "\r\n"))
    run.read("kb/f")
    run.write("kb/f", text, exact=exact)
    assert store.text("f") == text


@pytest.mark.parametrize(("first", "ending"), [("#!/bin/sh", "\n"), ("#![no_std]", "\r\n")])
def test_only_a_script_gets_the_endings_given_and_it_keeps_its_encoding(store, run, first, ending):
    store.put("f", f"{first}\r\n# ação\r\n".encode("cp1252"))
    run.read("kb/f")
    run.write("kb/f", f"{first}\n# reunião\n")
    assert store.bytes("f") == f"{first}{ending}# reunião{ending}".encode("cp1252")


def test_an_edit_of_line_endings_alone_is_not_reported_as_done(store, run):
    store.put("f", "a\r\n")
    assert "exact=true" in error_of(run, "edit", path="kb/f", old="a\r\n", new="a\n")


def test_no_tool_changes_an_encoding_unless_it_is_asked_to(store, run):
    store.put("f", stored := "pão\n".encode("cp1252"))
    run.read("kb/f")
    for name, given in (
        ("edit", {"old": "p", "new": "→"}),
        *[(n, {"content": "→"}) for n in ("append", "write")],
    ):
        assert "exact=true" in error_of(run, name, path="kb/f", **given)
    assert store.bytes("f") == stored and run.write("kb/f", "pão →\n", exact=True)
    assert store.text("f") == "pão →\n"


def test_append_after_a_deletion_never_replaces_an_outside_edit(store, run):
    run.delete("kb/list")
    store.put("list", "milk\neggs\ntea\n")
    with pytest.raises(kbfs.Refused):
        run.append("kb/list", "mine")
    assert store.text("list") == "milk\neggs\ntea\n"
