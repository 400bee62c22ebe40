import random
import subprocess

import pytest
from hypothesis import given, strategies as st

from kbfs.text import merge


def git_merge(folder, basis, stored, new):
    for name, text in (("basis", basis), ("stored", stored), ("new", new)):
        (folder / name).write_bytes(text)
    command = ["git", "merge-file", "--stdout", "new", "basis", "stored"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return None if done.returncode else done.stdout


def edited(rng, lines, fresh):
    lines = list(lines)
    for _ in range(rng.randint(0, 3)):
        at = rng.randint(0, len(lines))
        lines[at : at + rng.randint(0, 2)] = [fresh() for _ in range(rng.randint(0, 2))]
    return lines


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_it_merges_what_git_does_where_lines_are_distinct(tmp_path, ending):
    rng, clean = random.Random(1), 0

    def fresh():
        return rng.randbytes(6).hex().encode() + ending

    for _ in range(300):
        lines = [fresh() for _ in range(rng.randint(0, 25))]
        stored = edited(rng, lines, fresh)
        new = edited(rng, rng.choice([lines, stored]), fresh)
        texts = [b"".join(each) for each in (lines, stored, new)]
        if rng.random() < 0.2:
            texts = [text.removesuffix(ending) for text in texts]
        if (merged := git_merge(tmp_path, *texts)) is not None:
            assert merge.merge(*texts) == merged, texts
            clean += 1
    assert 100 < clean < 280


def text(lines):
    return None if lines is None else "".join(f"{line}\n" for line in lines.split("/")).encode()


@pytest.mark.parametrize(
    ("basis", "one", "other", "merged"),
    [
        ("a/b/c", "A/b/c", "a/B/c", "A/B/c"),
        ("a/b/c", "a/c", "a/b/C", "a/C"),
        ("a/b/c", "a/x/b/c", "a/B/c", "a/x/B/c"),
        ("a/b/c", "a/c", "a/b/x/c", "a/x/c"),
        ("a//b//c", "a//c", "a//b//C", "a//C"),
        ("k/ on/ 1/k/ on/ 1", "k/ off/ 1/k/ on/ 1", "k/ on/ 2/k/ on/ 1", "k/ off/ 2/k/ on/ 1"),
        ("a/b/c", "b/a/c", "a/c", None),
        ("a/b/c/d/e", "a/c/d/e/b", "a/c/d/e", None),
        ("a/b/c/d/e", "a/c/d/e/b", "a/c/d/b/e", None),
        ("a/pay 20 now/c/d", "a/c/d/pay 25 now", "a/c/d", None),
        ("x/x/c", "x/c", "x/y/c", None),
        ("a/b", "a/x/b", "a/y/b", None),
        ("a/Pay in 30 days./c/d", "a/c/d/Pay in 30 days. Ask finance about cards.", "a/c/d", None),
        ("ann:/ dev/bob:/ dev", "bob:/ dev/ann:/ dev", "ann:/ dev/bob:/ dev/ admin", None),
        ("ann:/ dev/bob:/ dev", "bob:/ dev/ann:/ dev", "ann:/ dev/bob:/ ops", None),
        ("f {/ nil/}/g {/ nil/}", "g {/ nil/}/f {/ nil/}", "f {/ nil/}/g {/ drop/ nil/}", None),
        ("# A/- a/# B/- b", "# A/- a/# C/- c", "# A/- a/# B/- b/- x", None),
        ("# A//- a", "# C//- c", "# A//- a/- x", None),
        ("ann:/ dev/bob:/ ops", "bob:/ ops", "ann:/ dev/ admin", None),
        ("ann:/ dev/z:", "ann:/ ops/bob:/ dev/z:", "ann:/ dev/ admin/z:", None),
        ("if:/ a/ b/if:/ c", "or:/ a/ b/if:/ c", "if:/ a/ B/if:/ c", "or:/ a/ B/if:/ c"),
        ("# A/- a/- b", "# Z/- a/- b", "# A/- x/- b", "# Z/- x/- b"),
        ("# A/- a/- b/- c", "# A/- a/# B/- b/- c", "# A/- a/- b/- x", "# A/- a/# B/- b/- x"),
        ("a/b", "a/x/b", "a/x", None),
        ("ann:/ dev/bob:/ ops", "ann:/ dev", "ann:/ dev/bob:/ ops/ admin", None),
        ("# Ann/- a/# Bob/- b", "# Ann/- a", "# Ann/- a/# Bob/- b/- c", None),
    ],
)
def test_neighbours_merge_and_doubt_clashes(basis, one, other, merged):
    assert merge.merge(text(basis), text(one), text(other)) == text(merged)
    assert merge.merge(text(basis), text(other), text(one)) == text(merged)
    marked = merge.marked(text(basis), text(one), text(other), "one", "other")
    assert marked == text(merged) if merged else b"<<<<<<< one\n" in marked


@pytest.mark.parametrize(
    ("basis", "one", "other", "merged"),
    [
        (b"a", b"A", b"a\nb", b"A\nb"),
        (b"a\r\nb", b"a\r\nB", b"a\r\nb\r\nc\r\n", b"a\r\nB\r\nc\r\n"),
        (b"a\n", b"\xef\xbb\xbfa\n", b"x\na\n", b"\xef\xbb\xbfx\na\n"),
        (b"a\nb\n", b"a\r\nb\r\n", b"a\nb\nc\n", None),
        (b"a\nb\nc\n", "é\nb\nc\n".encode("cp1252"), "a\nb\nã\n".encode(), None),
    ],
)
def test_a_merge_mixes_no_encodings_or_endings_and_joins_no_lines(basis, one, other, merged):
    assert merge.merge(basis, one, other) == merge.merge(basis, other, one) == merged


TEXTS = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n", b"\n"]), max_size=8)


@given(TEXTS, TEXTS, st.integers(0, 8))
def test_a_text_without_the_added_line_never_passes_for_having_it(basis, new, at):
    stored = [*basis[:at], b"added\n", *basis[at:]]
    texts = [b"".join(each) for each in (basis, stored, new)]
    assert merge.merge(*texts) != texts[2]


def test_a_clash_is_marked_in_the_text_s_own_line_ending_after_its_bom():
    texts = [b"\xef\xbb\xbf%s\r\nsame\r\n%s" % (word, word) for word in (b"a", b"b", b"c")]
    clash = b"<<<<<<< one\r\nb\r\n=======\r\nc\r\n>>>>>>> two\r\n"
    assert merge.marked(*texts, "one", "two") == b"\xef\xbb\xbf" + clash + b"same\r\n" + clash


def test_binary_content_is_not_merged():
    assert merge.merge(b"\0\n1\n2\n3\n", b"\0\nx\n2\n3\n", b"\0\n1\n2\ny\n") is None


@pytest.mark.long
def test_text_that_is_too_hard_to_compare_is_a_conflict_and_no_wrong_merge():
    rng = random.Random(3)
    basis, stored, new = (b"".join(rng.choices([b"a\n", b"b\n"], k=200_000)) for _ in range(3))
    assert merge.merge(basis, stored, new) is None


@pytest.mark.parametrize(
    ("basis", "new", "onto", "result"),
    [
        ("a/theirs", "a/theirs/mine", "a", "a/mine"),
        ("a/B/c", "a/C/c", "a/A/c", "a/C/c"),
        ("a/theirs/c", "a/edited/c", "a/c", "a/edited/c"),
        ("a/c", "A/c", "a/b/c", "A/b/c"),
    ],
)
def test_a_change_is_replayed_without_the_lines_around_it(basis, new, onto, result):
    assert merge.replayed(text(basis), text(new), text(onto)) == text(result)
