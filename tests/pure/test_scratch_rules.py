import pytest

from kbfs.text.scratch import MAX_SIZE, ScratchRules

TEXT = "*.log\n# a comment\n\n/build/\n!venv\n!keep.log\nrésumés/\n"


@pytest.mark.parametrize(
    ("path", "kind", "expected"),
    [
        (".venv", "folder", True),
        (".venv", "symlink", True),
        (".venv", "document", False),
        ("a/node_modules/b/c.md", "document", True),
        ("pytest-cache-files-x1", "folder", True),
        (".git/config", "document", False),
        ("node_modules.md", "document", False),
    ],
)
def test_the_short_list(path, kind, expected):
    assert ScratchRules().is_scratch(path, kind) is expected


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_adds_to_the_list_and_takes_from_it(codec, ending):
    rules = ScratchRules.parse(TEXT.replace("\n", ending).encode(codec))
    local = ["a.log", "d/a.log", "build/keep.log", ".venv/x", "résumés/x", "re\u0301sume\u0301s/x"]
    stored = ["keep.log", "d/build/x", "build", "venv/x", "# a comment"]
    assert [path for path in local + stored if rules.is_scratch(path, "document")] == local
    assert rules.problem is None


def test_no_rule_makes_scratch_of_the_rules():
    rules = ScratchRules.parse(b"*")
    assert rules.is_scratch("a", "document")
    assert not rules.is_scratch(".kbfsignore", "document")


def test_a_wrong_or_costly_line_is_named_and_the_others_count():
    rules = ScratchRules.parse(b"*.log\nend\\\n*a*a*a*a*a*b\n[z-a]\n")
    assert rules.problem.startswith("line 2 ")
    assert rules.problem.endswith("2 more")
    assert rules.is_scratch("a.log", "document")
    assert not rules.is_scratch("aaaaab", "document")


@pytest.mark.parametrize(
    "data", [b"*\n" + b"#" * MAX_SIZE, b"*\n\xff\xfe\0\1"], ids=["long", "binary"]
)
def test_a_file_that_cannot_be_read_leaves_the_short_list(data):
    rules = ScratchRules.parse(data)
    assert "none of it counts" in rules.problem
    assert not rules.is_scratch("a", "document")
    assert rules.is_scratch(".venv", "folder")
