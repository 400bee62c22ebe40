import pytest

from kbfs.model.errors import Errno
from kbfs.model.names import Ref, check_title, is_swap_file, stays_inside
from kbfs.model.phrases import printable


@pytest.mark.parametrize(
    ("target", "depth", "inside"),
    [
        (b"AGENTS.md", 0, True),
        (b"./a//b/", 0, True),
        (b"../a", 1, True),
        (b"../a", 0, False),
        (b"./../../a", 1, False),
        (b"link/..", 5, False),
        (b"/a", 5, False),
        (b"", 0, False),
    ],
)
def test_symlink_targets(target, depth, inside):
    assert stays_inside(target, depth) == inside


def test_names_of_swap_files():
    assert all(map(is_swap_file, [".a.md.swp", ".a.swa", ".a.swx", ".#a.md"]))
    assert not any(map(is_swap_file, ["a.swp", ".a.swq", ".a.swp.md", "#a#", "a~"]))


def test_refs():
    assert Ref.parse("kb/") == Ref("kb", ())
    assert (
        Ref.parse("kb//a/./b c/")
        == Ref.parse("/kb/a/b c", from_root=True)
        == Ref("kb", ("a", "b c"))
    )
    assert [Ref.parse(each).as_given for each in ("kb/a", "kb/a/.")] == ["kb/a", "kb/a/"]
    for bad in ("", "/a", "./a", "kb/../a", "kb/" + "x" * 256, "kb/\udce9"):
        with pytest.raises(Errno):
            Ref.parse(bad)


@pytest.mark.parametrize("name", ["", ".kbfs", "-x", "a/b", "a\nb", "\x1b[2J", "x" * 256])
def test_bad_names_for_a_base(name):
    with pytest.raises(Errno):
        check_title(name, "a base")


def test_printable_spells_out_what_a_terminal_would_act_on():
    assert printable("é📚\x1b[2J\r\x9b\u202e\udce9\n") == "é📚\\x1b[2J\\r\\x9b\\u202e\\xe9\\n"
    assert printable("a\tb\n", keep="\n\t") == "a\tb\n"
