"""Whether a save takes back what others changed. A text is written with a letter for each line."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kbfs.core.gaps import END, completed
from kbfs.core.ownership import OWN, Ownership
from kbfs.core.retrying import UNKNOWN, own_change


def lines(letters):
    return [b"" if each == "_" else each.encode() for each in letters] + [END]


def after(history):
    """The first word is the basis. A later one is by the run if it starts with a plus."""
    basis, *versions = history.split()
    ownership = Ownership.of(lines(basis.strip("-")))
    for mark, version in enumerate(versions, 1):
        ownership = ownership.then(lines(version.strip("+-")), OWN if version[0] == "+" else mark)
    return ownership


@pytest.mark.parametrize(
    ("history", "save"),
    [
        ("abc abcX", "abcXm"),
        ("abc abcX", "abcmX"),
        ("abc aXc", "mXn"),
        ("abc ac", "acm"),
        ("abc ac", "amc"),
        ("abc ac", "m"),
        ("- XY", "mXnYo"),
        ("abc abcX +1bcX", "2bcX"),
        ("abc abcX +abcXm abcXmY", "abcXY"),
        ("abcd abXcd", "bXcda"),
        ("a_b a_X_b", "a_X_m_b"),
        ("a_b_c_d a_c_d", "a_c_m_d"),
        ("a_b_c a_X_b_c", "a_X_b"),
        ("aibi aBbi aibi", "aibB"),
        ("abcde bacde", "baced"),
        ("xaxb xaxbx", "axbx"),
    ],
)
def test_a_save_that_keeps_their_changes_takes_nothing_back(history, save):
    findings = after(history).review(lines(save), read=99)
    assert not findings.taken and not findings.doubted


@pytest.mark.parametrize(
    ("history", "save", "marks"),
    [
        ("abc abcX", "mabc", {1}),
        ("abc aXc", "abc", {1}),
        ("abc ac", "abcm", {1}),
        ("abc ac", "acb", {1}),
        ("abc abXc abc", "abXcm", {2}),
        ("abc abcX abcXY", "mabcX", {2}),
        ("abc abcX +mabcX", "mabc", {1}),
        ("abc +abcm abc", "abcm", {2}),
        ("ab ba", "abm", {1}),
        ("abcd bcda", "abcd", {1}),
        ("abcde cdeab", "abcde", {1}),
        ("- XY", "YX", {1}),
        ("ab X_ab _ab", "abm", {2}),
        ("axb axxb", "maxb", {1}),
        ("axxb axb", "maxxb", {1}),
        ("xab xabx", "xxab", {1}),
        ("ab a_b", "abm", {1}),
        ("a_b ab", "a_bm", {1}),
        ("ab a_b", "a", {1}),
        ("axb axbx abx", "axb", {1, 2}),
        ("_a_b _a__b", "_m_b", {1}),
        ("abc bac", "acb", {1}),
        ("xa_xb x_xba", "xa_x", {1}),
        ("_a Xa a", "_am", {1}),
        ("xyxy yxxy", "xyxy", {1}),
        ("abc abcX +abc +abcX", "abc", {1}),
        ("abc ac +abc +ac", "abc", {1}),
    ],
)
def test_a_save_that_undoes_a_change_names_it(history, save, marks):
    assert after(history).review(lines(save), read=99).taken == marks


def test_a_removed_line_that_comes_back_edited_is_doubted_until_the_run_has_saved():
    old, new = [b"a", b"- [ ] call Ana", b"b"], [b"a", b"b"]
    removed = Ownership.of(old).then(new, 5)
    edited, other = [b"a", b"- [x] call Ana", b"b"], [b"a", b"something else", b"b"]
    assert removed.review(edited, read=5).doubted == {5}
    assert (removed.review(other, read=5).doubted, removed.review(other, read=4).doubted) == (
        set(),
        {5},
    )
    assert not removed.then([*new, b"mine"], OWN).review(edited, read=5).doubted


@pytest.mark.parametrize(
    ("history", "text", "ending"),
    [
        ("abcd abcdX", "ab", "inside"),
        ("abcd abcdX", "mbcd", "end"),
        ("abcd abcdX", "abcdm", "end"),
        ("abcd Xbcd", "abcm", "end"),
        ("abcd Xbcd", "m", None),
        ("- XYZ", "X", "inside"),
        ("a X", "m", "end"),
    ],
)
def test_where_a_text_that_may_be_a_fragment_ends(history, text, ending):
    findings = after(history).review(lines(text), read=99)
    assert (findings.reaches_end, findings.stops_inside) == (ending == "end", ending == "inside")


TEXTS = st.text("abcdefxx__", max_size=9)


@given(TEXTS, TEXTS)
def test_writing_the_old_text_back_is_always_noticed(old, new):
    ownership = after(f"-{old} -{new}")
    assert bool(ownership.review(lines(old), read=99).taken) == (old != new)
    assert not ownership.review(lines(new), read=0).taken


@given(st.lists(TEXTS, min_size=2, max_size=5), st.integers(0, 9))
def test_a_new_line_lands_anywhere(versions, at):
    new = lines(versions[-1])
    new.insert(min(at, len(new) - 1), b"something new")
    findings = after(" ".join(f"-{each}" for each in versions)).review(new, read=99)
    assert not findings.taken and not findings.doubted


@pytest.mark.parametrize(
    ("refused", "retry", "is_made"),
    [
        ("mbc", "mbcX", True),
        ("mbc", "abcXn", False),
        ("mbc", "mabcX", False),
        ("ac", "acX", True),
        ("ac", "nabcX", False),
        ("abc_m", "abcXm", True),
        ("bac", "bacX", True),
        ("bac", "abcXn", False),
        ("abca", "abcXa", True),
        ("abca", "abcX", False),
    ],
)
def test_a_retry_counts_only_if_it_has_the_refused_change(refused, retry, is_made):
    change = own_change(lines(refused), [lines("abc"), lines("abcX")], lines("abcX"), partial=False)
    assert change.is_in(lines(retry), Counter(lines(retry))) == is_made


def test_a_fragment_shows_only_the_change_that_it_reached():
    known = [lines("abc"), lines("Xbc")]
    assert own_change(lines("a"), known, known[1], partial=True) == UNKNOWN
    assert own_change(lines("am"), known, known[1], partial=True).at_least == {b"m": 1}


@given(TEXTS, st.integers(0, 20))
def test_a_fragment_of_an_unchanged_text_is_completed_to_that_text(letters, size):
    whole = b"".join(line + b"\n" for line in lines(letters)[:-1])
    assert completed(whole[:size], whole) == whole
