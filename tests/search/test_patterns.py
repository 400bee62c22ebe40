"""What the grep tool, `kbfs grep` and the globs take, find and refuse."""

import subprocess
import tracemalloc

import pytest
from hypothesis import given, settings, strategies as st

import kbfs
from kbfs.search.globs import NamePattern
from kbfs.search.matching import Matcher, Options
from kbfs.search.path_globs import Glob

TEXT = """TODO: call 555-1234
a todo, and the letter d
a\tb
s w t
ação em Москва
東京 → 😀
[x] a|b {id} <b>
colour
color aaa
"""
AS_IN_RIPGREP = [
    *(r"\d+", r"\d{3}-\d{4}", r"^\D+$", "(?i)todo", "(?i:todo):", "A (?i)TODO|^(?i)COLOR"),
    *("(?:call|letter) ", r"^[\w]+$", r"a[\s]b", r"^[^\s]+$", r"^[\w\s-]+$", r"[\S\s]d$", r"a\tb"),
    *(r"\bação\b", r"^\w+ em \w+$", "(?i)AÇÃO", r"\p{Han}", r"\pL \pL ", "[д-я]", r"\W$"),
    *(r"[\u4e00-\u9fff]", r"\u{1F600}", r"\x41|\x{2192}", r"\U0001F600", "a+?$", "l.*?r", r"[\]]"),
    *(r"a\|b", r"\{id\}", "(?P<n>colou?r)$", "(?x) col our", r"(?u)\Acolor", r"r\z", r"^[^\n]*d$"),
    *("[[:upper:]]{4}", r"5[a\-z]1", r"colour\r?$", "(?s)call.*4", "(?m)^s"),
    *("^[[:alpha:]]+ ", "(?i)^[[:lower:]]+:", "^[[:alnum:][:space:]]+$", "[[:punct:]]$"),
]
BEYOND_RIPGREP_13 = {
    r"colo(?=u)": [8],
    r"(?<!a )(?i)todo": [1],
    r"\<d\>": [2],
    r"\b{start}w\b{end}": [4],
    r"(a)\1": [9],
    "^color a{,3}$": [9],
    "a{2, 3}": [9],
    "{id}": [7],
    r"\Q[x]\E": [7],
}
REFUSED_BY_THE_TOOL = [
    *(r"TODO\ncall", "TODO\ncall", r"d\r?\n", r"\x0a", "[a-z&&[^b]]", r"[\w--\d]", "[a[bc]]"),
    *("(?R)a", r"\b{middle}", "*.md", "(", r"\y", r"\u{110000}", "a" * 200_000, r"d[\r\n]+a"),
]
REFUSED_BY_THE_COMMAND = [
    *(r"\d+", r"\D", "(?i)todo", "(?:a|b)", r"[\w]+", r"[^\s]", r"a\tb", "a(?=b)", r"\x41", r"a\n"),
    *(r"\p{L}", r"\Aa", "a+?", "a{2}?", r"[a\-z]", r"[^\]]", "*.md", "^+++", "a|*b", r"\b{start}"),
]


@pytest.fixture
def run(store, api):
    store.seed({"f": TEXT})
    with api.tools("ann") as run:
        yield run


def numbers(rows):
    return [int(row.removeprefix("kb/f:").partition(":")[0]) for row in rows.splitlines()]


@pytest.mark.parametrize("indexed", [False, True])
def test_the_tool_takes_the_patterns_of_ripgrep(run, api, indexed):
    if indexed:
        api.build_index("kb")
    for pattern in AS_IN_RIPGREP:
        theirs = subprocess.check_output(["rg", "-ne", pattern], input=TEXT, encoding="utf-8")
        assert numbers(run.grep(pattern)) == numbers(theirs), pattern
    assert {p: numbers(run.grep(p)) for p in BEYOND_RIPGREP_13} == BEYOND_RIPGREP_13


def test_what_cannot_be_honoured_is_an_error(run, store, api):
    for pattern in REFUSED_BY_THE_TOOL:
        assert run.call("grep", {"pattern": pattern}).is_error, pattern[:20]
    assert run.call("grep", {"pattern": "TODO\ncall", "fixed": True}).is_error
    for pattern in REFUSED_BY_THE_COMMAND:
        with pytest.raises(kbfs.Invalid, match=r"perl=True|nothing to repeat"):
            api.grep("kb", pattern)
    assert "add -P" in store.cli("grep", r"\d+", "kb", code=2).err
    assert "lazy" in store.cli("grep", "-o", "l.*?r", "kb", code=2).err
    assert "a slash" in store.cli("grep", "--include=d/*.md", "a", "kb", code=2).err
    assert "one of the two" in store.cli("grep", "-FP", "a", "kb", code=1).err
    assert store.cli("grep", "-Pxh", "-e", r"(s) w t", "-e", r"\w+ (a)\1a", "kb").out == (
        "4:s w t\n9:color aaa\n"
    )
    for pattern in (r"[\\w]", r"[\]|a", r"\w\s\b", r"\-", r"5[a\-]1", "a{2}"):
        assert api.grep("kb", pattern), pattern


def test_a_symlink_is_no_place_to_search(store, api):
    store.seed({"f": "text\n"})
    mount = store.mount()
    mount.sh("ln -s f link")
    assert "symlink" in store.cli("grep", "text", "kb/link", cwd=mount.root, code=1).err
    mount.unmount()
    with api.tools("ann") as run:
        assert "symlink" in run.call("grep", {"pattern": "text", "path": "kb/link"}).text


LINE = "A reunião às 9 €; Tuesday"
SPELLINGS = {
    "crlf": f"\ufeff{LINE}\r\n",
    "decomposed": "A reunia\u0303o a\u0300s 9 €; Tuesday\n",
    "greek": LINE.replace(";", "\u037e"),
    "half": "A reunião a\u0300s 9 €; Tuesday\n",
    "stray": "A reunião ".encode() + "às 9 €; Tuesday\n".encode("cp1252"),
    "western": f"{LINE}\r\n".encode("cp1252"),
    "wide": f"{LINE}\r\n".encode("utf-16"),
    "wide, damaged": f"{LINE}\n".encode("utf-16") + b"\0\xd8",
}


@pytest.mark.parametrize("indexed", [False, True])
def test_both_find_what_read_shows(store, api, indexed):
    store.seed(SPELLINGS)
    if indexed:
        api.build_index("kb")
    with api.tools("ann") as run:
        shown = {name: run.read(f"kb/{name}", limit=1).split("\n")[0][7:] for name in SPELLINGS}
        rows = [f"{name}:1:{line}" for name, line in shown.items()]
        for pattern in ("reunião às", "reunia\u0303o", "Tuesday$", "^A reuni.o", "€", "; T"):
            assert run.grep(pattern).splitlines() == [f"kb/{row}" for row in rows], pattern
            found = api.grep("kb", pattern)
            assert [f"{each.path}:1:{each.lines[0][1].decode()}" for each in found] == rows, pattern
        assert run.grep("REUNIÃO", ignore_case=True).count("\n") == len(rows) - 1
        assert run.grep(r"\r$").count("Tuesday") == 3
    assert store.cli("grep", "reunião.*y$", "kb").out.splitlines() == rows
    assert store.mount().sh("kbfs grep 'reunião.*y$'").splitlines() == rows
    assert store.cli("grep", "-l", "\r$", "kb").out.split() == ["crlf", "western", "wide"]


def test_what_read_does_not_show_is_binary_and_is_told_once(store, api):
    late_nul = (b"word" * 25 + b"\n") * 45_000 + b"\0"
    store.seed({"a.pdf": "%PDF-1.4\nword\nword\n", "late": late_nul, "text": "word"})
    with api.tools("ann") as run:
        assert run.grep("word").splitlines() == [
            "kb/a.pdf: a binary document matches",
            "kb/late: a binary document matches",
            "kb/text:1:word",
            "[1 document has not been read yet.]",
        ]


def test_the_tool_needs_memory_for_one_page(store, api):
    store.seed({"many": "x\n" * 3_500_000, "wide": ("é\r\n" * 800_000 + "last").encode("utf-16")})
    with api.tools("ann") as run:
        tracemalloc.start()
        try:
            page = run.grep("x", offset=3000).splitlines()
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert (page[0], len(page)) == ("kb/many:3001:x", 101)
        assert peak < 50 * 2**20
        assert run.grep("^last$", "kb/wide") == "kb/wide:800001:last"


PIECES = [
    *"aabbsSé.*+?|()^$ ",
    *("(?i)", "(?-i)", "(?i:", "(?:", "(?x)", "(?!", "(?=", "{2}", "{,1}", "{", "[ab]", r"[\]a]"),
    *(r"\x61", r"\u0062", r"\pL", r"\d", r"\.", r"\Q", r"\E", r"\141", "(?#", r"\K"),
]


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(PIECES), max_size=6).map("".join),
    st.lists(st.text("aabbABsS\u017féÉ.{ ", max_size=5), min_size=30, max_size=30),
)
def test_the_sieve_passes_every_line_that_perl_s_syntax_matches(pattern, lines):
    try:
        matcher = Matcher(pattern, Options(perl=True), 20)
    except kbfs.Invalid:
        return
    matcher.add("f", "\n".join([*lines, pattern]).encode())
    needles, ignore_case, *_ = matcher.sieve
    for _, line in matcher.flush()[0].lines:
        assert any(needle in (line.lower() if ignore_case else line) for needle in needles)


NAMES = ["a.md", "b.md", "B1.md", "^.md", "!.md", "].md", "-.md", "*.md", "[a].md", "a,b.md"]


def test_a_glob_means_what_it_means_to_a_shell(tmp_path):
    for name in NAMES:
        (tmp_path / name).touch()
    for pattern in (
        *("[^b]*.md", "[!b]*.md", "[a^].md", "[]].md", "[^]a].md", "[a-].md", r"[a\-c].md", "[a*"),
        *("[[:upper:]][[:digit:]].md", "[^[:alpha:]]*", r"\*.md", r"\[a\].m?", "[*!].md", "[b-a]*"),
    ):
        script = f'shopt -s nullglob; for name in {pattern}; do echo "$name"; done'
        theirs = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, text=True)
        assert {*filter(NamePattern(pattern).matches, NAMES)} == {*theirs.split()}, pattern


def test_the_glob_tool_finds_or_refuses(store, api):
    store.seed(dict.fromkeys(["a.md", "b.md", "[id]/c.md", "ac\u0327a\u0303o/reunia\u0303o"], ""))
    with api.tools("ann") as run:
        assert run.glob("[^b]*.md") == "kb/a.md (0 bytes)\nkb/[id]/c.md (0 bytes)"
        assert run.glob(r"kb/\[id\]/*") == "kb/[id]/c.md (0 bytes)"
        assert run.glob("kb/ação/reunião").startswith("kb/ac")
    for pattern in ("!*.md", "@(a|b).md", "kb/!(a).md", "[[:word:]]", "kb/d/", "kb/*/../a"):
        with pytest.raises(kbfs.Invalid):
            Glob(pattern)
