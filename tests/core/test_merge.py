import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kbfs.core import merge
from kbfs.core.alignment import lines_of
from kbfs.core.ownership import Ownership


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
def test_it_agrees_with_git_where_lines_are_distinct(tmp_path, ending):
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
        merged = merge.merge(*texts)
        assert merged == git_merge(tmp_path, *texts), texts
        clean += merged is not None
    assert 100 < clean < 280


def test_it_mostly_agrees_with_git_where_lines_repeat(tmp_path):
    """With repeated lines, two correct diffs can align an edit differently."""
    rng, same = random.Random(2), 0

    def fresh():
        return rng.choice([b"\n", b"---\n", *[rng.randbytes(4).hex().encode() + b"\n"] * 4])

    for _ in range(300):
        lines = [fresh() for _ in range(25)]
        texts = [b"".join(x) for x in (lines, edited(rng, lines, fresh), edited(rng, lines, fresh))]
        same += merge.merge(*texts) == git_merge(tmp_path, *texts)
    assert same >= 285


def takes_back(basis, stored, new):
    ownership = Ownership.of(lines_of(basis)).then(lines_of(stored), 1)
    return bool(ownership.review(lines_of(new), 1).taken)


TEXTS = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n", b"\n"]), max_size=8)


@given(TEXTS, TEXTS, st.integers(0, 8))
def test_a_text_without_the_added_line_never_passes_for_having_it(basis, new, at):
    stored = [*basis[:at], b"added\n", *basis[at:]]
    texts = [b"".join(each) for each in (basis, stored, new)]
    assert merge.merge(*texts) != texts[2]
    assert takes_back(*texts)


def test_a_text_that_brings_back_a_removed_line_lacks_the_edit():
    assert takes_back(b"1\n2\n3\n4\n", b"1\n2\n3\n", b"one\n2\n3\n4\n")
    assert not takes_back(b"1\n2\n3\n4\n", b"1\n2\n3\n", b"one\n2\n3\n")


def test_a_clash_is_marked_in_the_text_s_own_line_ending_after_its_bom():
    texts = [b"\xef\xbb\xbf%s\r\nsame\r\n%s" % (word, word) for word in (b"a", b"b", b"c")]
    clash = b"<<<<<<< one\r\nb\r\n=======\r\nc\r\n>>>>>>> two\r\n"
    assert merge.marked(*texts, "one", "two") == b"\xef\xbb\xbf" + clash + b"same\r\n" + clash


def test_binary_content_is_not_merged():
    assert merge.merge(b"\0\n1\n2\n3\n", b"\0\nx\n2\n3\n", b"\0\n1\n2\ny\n") is None


def test_text_that_is_too_hard_to_compare_is_a_conflict_and_no_wrong_merge():
    rng = random.Random(3)
    basis, stored, new = (b"".join(rng.choices([b"a\n", b"b\n"], k=200_000)) for _ in range(3))
    assert merge.merge(basis, stored, new) is None
