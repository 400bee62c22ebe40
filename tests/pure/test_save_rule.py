"""Whether a save keeps what others changed. A text is written with a letter for each line."""

import random

import pytest
from hypothesis import given, strategies as st

from kbfs.text.lines import Text
from kbfs.text.outside import OutsideChange, OutsideChanges
from kbfs.text.save_rule import Finding, judge


def data(letters):
    return "".join(f"{each.strip('_')}\n" for each in letters.strip("+-")).encode()


def after(history):
    """The first word is the basis. A later one is by the run if it starts with a plus."""
    basis, *versions = history.split()
    outside = OutsideChanges(data(basis))
    for number, version in enumerate(versions, 1):
        if version[0] == "+":
            outside = outside._replace(text=data(version))
        else:
            change = OutsideChange(number - 1, number, number, outside.text, data(version))
            outside = outside.with_theirs(change, 0)
    return outside


def not_kept(history, save):
    outside = after(history)
    findings = outside.findings(Text.of(data(save)), outside.changes)
    return {revision: finding for revision, finding in findings.items() if finding}


def judged(before, stored, new):
    return judge(*map(Text.of, (before, stored, stored, new)))


@pytest.mark.parametrize(
    ("history", "save"),
    [
        ("abc abcX", "abcXm"),
        ("abc abcX", "abcmX"),
        ("abc aXc", "mXn"),
        ("abc ac", "acm"),
        ("abc ac", "a"),
        ("- XY", "mXnYo"),
        ("abc abcX +1bcX", "2bcX"),
        ("abc aXc +1Xc 1Yc +2Yc 2Zc", "3Zc"),
        ("abcd abXcd", "bXcda"),
        ("a_b a_X_b", "a_X_m_b"),
        ("a_b_c_d a_c_d", "a_c_m_d"),
        ("a_b_c a_X_b_c", "a_X_b"),
        ("a_b_c_d a_c_d", "a_d"),
        ("abcde bacde", "baced"),
        ("xaxb xaxbX", "axbX"),
        ("arbrcr arcr", "arcrdr"),
        ("abcdef X", "Xm"),
    ],
)
def test_a_save_that_keeps_their_changes_lands(history, save):
    assert not not_kept(history, save)


@pytest.mark.parametrize(
    ("history", "save", "changes"),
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
        ("abcd cdab", "dabc", {1}),
        ("- XY", "YX", {1}),
        ("ab X_ab _ab", "abm", {1}),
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
        ("xyxy yxxy", "xyxy", {1}),
        ("abc abcX +abc +abcX", "abc", {1}),
        ("abc ac +abc +ac", "abc", {1}),
        ("arbr arbrL", "arLbr", {1}),
        ("drma dmra", "drMa", {1}),
        ("itth ith", "itht", {1}),
    ],
)
def test_a_save_that_undoes_a_change_names_it(history, save, changes):
    findings = not_kept(history, save)
    assert {each for each in findings if findings[each] is Finding.TAKES_BACK} == changes


@pytest.mark.parametrize(
    ("history", "save"),
    [
        ("abc ac", "amc"),
        ("hdpo hdo", "hmo"),
        ("abc ac +acm", "ancm"),
        ("_a Xa a", "_am"),
        ("arbr abr", "ar"),
        ("a_b ab", "ba_"),
        ("a Xa", "aXa"),
        ("arbr abr", "bar"),
        ("aabc aabca", "caab"),
    ],
)
def test_a_save_that_could_as_well_be_stale_is_not_taken_to_keep_the_change(history, save):
    assert not_kept(history, save)


def test_a_line_in_the_place_of_a_removed_one_takes_it_back_if_it_looks_like_that_one():
    old, new = b"a\n- [ ] call Ana\nb\n", b"a\nb\n"
    assert judged(old, new, b"a\n- [x] call Ana\nb\n") is Finding.TAKES_BACK
    assert judged(old, new, b"a\nsomething else\nb\n") is Finding.MAY_TAKE_BACK
    assert (
        judged(old, new, b"a\n- Call Ana, and ask her about the cards\nb\n") is Finding.TAKES_BACK
    )
    log = b"a\n- 2026-12-02 fixed tests\n"
    assert judged(log, b"a\n", b"a\n- 2026-12-03 rotated keys\n") is Finding.MAY_TAKE_BACK


def test_a_removed_line_that_is_moved_and_edited_is_a_doubt():
    old, new = b"a\n- pay invoice 17\nb\nc\n", b"a\nb\nc\n"
    assert judged(old, new, new + b"- pay invoice 17 (paid)\n") is Finding.MAY_TAKE_BACK
    assert judged(old, new, new + b"- book flight\n") is Finding.KEEPS


@pytest.mark.parametrize("theirs", [b"a\nb", b"\xef\xbb\xbfa\nb\n", b"a\r\nb\r\n"])
def test_a_change_to_the_bom_or_the_line_endings_is_a_change(theirs):
    assert judged(b"a\nb\n", theirs, b"m\nb\n") is Finding.TAKES_BACK
    mine = theirs.replace(b"b", b"m" + Text.of(theirs).ending + b"b")
    assert judged(b"a\nb\n", theirs, mine) is Finding.KEEPS


TEXTS = st.text("abcdefxx__", max_size=9)


@given(TEXTS, TEXTS)
def test_writing_the_old_text_back_is_always_noticed(old, new):
    assert not_kept(f"-{old} -{new}", old) == ({1: Finding.TAKES_BACK} if old != new else {})
    assert not not_kept(f"-{old} -{new}", new)


@given(TEXTS, st.lists(st.integers(0, 9), min_size=2, max_size=6))
def test_a_new_line_lands_anywhere_among_new_lines_of_others(text, places):
    versions = [text]
    for at, letter in zip(places, "UVWXYZ", strict=False):
        versions.append(versions[-1][:at] + letter + versions[-1][at:])
    assert not not_kept(" ".join(f"-{each}" for each in versions[:-1]), versions[-1])


def test_after_many_turns_the_first_change_is_still_guarded_and_the_run_s_line_still_its_own():
    versions = ["a", "aX", "+maX"]
    for turn in range(50):
        theirs, own = chr(0x100 + turn), chr(0x200 + turn)
        versions += [versions[-1].strip("+") + theirs, versions[-1] + theirs + own]
    history, stored = " ".join(versions), versions[-1]
    assert len(after(history).changes) < 20
    assert not_kept(history, stored.replace("X", ""))
    assert not not_kept(history, stored.replace("m", "n").replace(chr(0x200), "o"))


def test_a_stretch_that_is_too_long_to_compare_is_refused():
    rng = random.Random(1)
    old, stored = (b"".join(rng.choices([b"a\n", b"b\n"], k=60_000)) for _ in range(2))
    assert judged(old, b"theirs\n" + stored, b"theirs\n" + stored + b"mine\n") is Finding.TAKES_BACK
