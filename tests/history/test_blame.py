"""blame: beside git's, and through all that only kbfs does to a document."""

import random
import re
import subprocess
import unicodedata

import pytest

import kbfs
from kbfs.text import merge, tracing
from tests.support import TEXT


@pytest.fixture
def api(store):
    store.seed({"anchor": ""})
    with kbfs.connect(store.url, author="olga") as opened:
        yield opened


def write(api, author, text, path="f"):
    data = text.encode() if isinstance(text, str) else text
    api.acting_as(author).write(f"kb/{path}", data, force=True)
    return api.versions(f"kb/{path}")[-1].run


def authors(api, path="f", **options):
    return [each.author for each in api.blame(f"kb/{path}", **options)]


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_git(store, api, tmp_path, seed):
    chance, lines, path, repository = random.Random(seed), [], "f0", tmp_path / "git"

    def git(*arguments):
        command = ["git", "-c", "user.name=n", "-c", "user.email=n@n", *arguments]
        return subprocess.check_output(command, cwd=repository, text=True)

    repository.mkdir()
    git("init", "-q")
    for version in range(1, 31):
        for place in range(chance.randrange(1, 4)):
            at = chance.randrange(len(lines) + 1)
            new = [f"é {version} {place} {n}\n" for n in range(chance.randrange(not place, 5))]
            lines[at : at + chance.randrange(3) * (not place)] = new
        write(api, f"writer {version}", "".join(lines), path)
        (repository / path).write_text("".join(lines))
        git("add", "-A")
        git("commit", "-qm", str(version))
        if version % 10 == 5:
            git("mv", path, f"f{version}")
            git("commit", "-qm", "move")
            store.mv(path, path := f"f{version}")
    for version, commit in ((None, "HEAD"), (27, "HEAD~3")):
        theirs = git("blame", "--line-porcelain", commit, "--", path)
        expected = re.findall(r"^summary (\d+)\n(?s:.*?)^\t(.*)", theirs, re.MULTILINE)
        ours = api.blame(f"kb/{path}", version=version)
        assert [(str(each.version), each.text) for each in ours] == expected
        assert all(each.author == f"writer {each.version}" for each in ours)
    assert api.blame(f"kb/{path}", version=27, start=3, limit=4) == ours[2:6]


def test_a_line_is_traced_only_to_an_equal_one_and_as_many_as_can_be():
    from rapidfuzz.distance import LCSseq

    chance = random.Random(0)
    for _ in range(3000):
        new, old = (
            chance.choices(["", "a", "aa", "ab", "b"], k=chance.randrange(6)) for _ in range(2)
        )
        claims = [(index,) for index in range(len(new))]
        texts = ("".join(f"{line}\n" for line in text).encode() for text in (new, old))
        left = tracing.traced(*texts, claims)
        kept = [(new[c[0]], line) for c, line in zip(claims, old, strict=True) if c]
        assert all(one == other for one, other in kept)
        assert len(kept) == LCSseq.similarity(new, old) == len(new) - len(left)


def test_what_an_undo_or_a_restore_brings_back_is_its_first_writer_s(store, api):
    write(api, "ann", TEXT)
    bad = write(api, "bob", TEXT.replace("line 2\n", "bad\n"))
    write(api, "cy", store.text("f") + "more\n")
    undo = api.undo(bad).run
    assert set(authors(api)[:-1]) == {"ann"} and authors(api)[-1] == "cy"
    api.undo(undo)
    assert [each.text for each in api.blame("kb/f") if each.author == "bob"] == ["bad"]
    write(api, "dan", "all new\n")
    api.restore("kb/f", version=3)
    assert api.blame("kb/f") == api.blame("kb/f", version=3)
    store.rm("f")
    assert api.blame("kb/f") == api.blame("kb/f", version=3)
    api.restore("kb/f")
    assert set(authors(api)) == {"ann", "bob", "cy"}


def test_a_decision_names_the_writer_and_who_let_it_in(store, api):
    write(api, "ann", "a\nb\nc\nd\n")
    api.link("eve", "kb", review=True)
    with api.tools("eve") as run:
        run.edit("kb/f", "a", "eve's")
        write(api, "bob", "a\nb\nc\nbob's\n")
        run.edit("kb/f", "b\n", "b\nand this\n")
        told = re.sub(r", \d{4}-.*\]", "]", run.history("kb/f", blame=True))
        assert told == (
            "[Proposed by this run]\n     1\teve's\n[Version 1 by ann]\n     2\tb\n"
            "[Proposed by this run]\n     3\tand this\n[Version 1 by ann]\n     4\tc\n     5\td"
        )
        assert set(authors(api)) == {"ann", "bob"}
    approval = api.approve(1).run
    with pytest.raises(kbfs.Refused):
        api.acting_as("cy").write("kb/f", b"a\nb\ncy's\nd\n", expect=1)
    api.acting_as("pat").resolve(1, "refused")
    first = api.blame("kb/f", version=3)[0]
    assert (first.author, first.approver, first.run) == ("eve", "olga", approval)
    told = [(each.author, each.approver) for each in api.blame("kb/f")]
    assert told[1:3] == [("ann", None), ("cy", "pat")]


def test_a_pruned_line_is_blamed_on_nobody(store, api):
    write(api, "ann", "a\nb\n")
    bad = write(api, "bob", "a\nbob's\n")
    write(api, "cy", "a\nbob's\ncy's\n")
    api.undo(bad)
    store.sql("update kbfs.bases set retention = '1h'")
    store.sql(
        "update kbfs.history set at = at - interval '2h' where version < 4 and revision < "
        "(select max(revision) from kbfs.history)"
    )
    assert api.gc("kb")[0].versions == 2
    write(api, "dan", "a\nb\ncy's\ndan's\n")
    assert authors(api) == [None, None, None, "dan"]
    done = store.cli("blame", "kb/f")
    assert "no longer tells" in done.err and re.search(r"\n1 +\? +\? +\? +\? +- +a\n", done.out)


def test_another_way_to_save_the_same_lines_changes_no_writer(api):
    text = "reunião\nline two\n"
    write(api, "ann", text)
    forms = [
        text.replace("\n", "\r\n").encode(),
        text.encode("utf-16"),
        text.encode("cp1252"),
        unicodedata.normalize("NFD", text).encode("utf-8-sig"),
        text.encode()[:-1],
    ]
    for form in forms:
        write(api, "bob", form)
        lines = [(unicodedata.normalize("NFC", e.text), e.author) for e in api.blame("kb/f")]
        assert lines == [("reunião", "ann"), ("line two", "ann")]


def test_appends_and_half_written_texts(store, api):
    write(api, "olga", "first\nlast\n")
    store.turn("{ /bin/echo first; /bin/echo mine; /bin/echo last; } > f")
    store.turn("for n in $(seq 150); do echo $n >> f; done", "bob")
    lines = api.blame("kb/f")
    assert [each.author for each in lines] == ["olga", "ann", "olga"] + ["bob"] * 150
    assert len({each.version for each in lines[3:]}) == 150


def test_what_has_no_lines(store, api):
    write(api, "ann", "a\n")
    write(api, "bob", b"a\n\0")
    assert "is binary" in store.cli("blame", "kb/f", code=1).err
    write(api, "bob", b"a\n" + b"x" * merge.MAX_SIZE)
    with pytest.raises(kbfs.TooLarge):
        api.blame("kb/f")
    write(api, "cy", "a\n")
    assert authors(api) == [None] and authors(api, version=1) == ["ann"]
    assert api.blame("kb/anchor") == []
    assert "is a folder" in store.cli("blame", "kb", code=1).err


def test_the_command(store, api):
    run = write(api, "ann", "\tone\x1b[2J\n")
    write(api, "bob", "two\n")
    (line,) = store.json("blame", "kb/f@1")
    at = api.versions("kb/f")[0].at.isoformat()
    fields = {"line": 1, "text": "\tone\x1b[2J", "version": 1, "run": run, "author": "ann"}
    assert line == fields | {"at": at, "approver": None}
    assert store.cli("blame", "kb/f", "--version", "1").out.endswith("  \tone\\x1b[2J\n")
    assert "no version 9" in store.cli("blame", "kb/f@9", code=1).err
    write(api, "cy", "a name\n", "f@1")
    assert store.json("blame", "kb/f@1")[0]["author"] == "cy"
    store.seed({"plan": "classified"}, "secret", agents=["bob"])
    store.go_remote(agent="ann", read_only=True)
    assert store.json("blame", "kb/f")[0]["author"] == "bob"
    assert "no base" in store.cli("blame", "secret/plan", code=1).err


def test_the_tool_gives_a_bounded_range(api):
    write(api, "ann", "".join(f"{n} {'x' * 900}\n" for n in range(1, 301)))
    with api.tools("bob", max_bytes=4000) as run:
        page = run.history("kb/f", blame=True)
        assert len(page) < 4000 and page.endswith("go on with line=10.]")
        rows = run.history("kb/f", blame=True, line=299, version=1).split("\n")
        assert [row[:12] for row in rows] == ["[Version 1 b", "   299\t299 x", "   300\t300 x"]
        assert run.history("kb/f", blame=True, line=301) == "kb/f has no line 301."
        assert run.call("write", {"path": "kb/f", "content": "x"}).is_error
