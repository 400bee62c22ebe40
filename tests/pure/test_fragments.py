"""Refused texts, whole or cut short. A text is written with a letter for each line."""

from collections import Counter

import pytest
from hypothesis import given, strategies as st

from kbfs.text.fragments import Reach, completed, reach_of
from kbfs.text.lines import Text
from kbfs.text.remade import UNKNOWN, own_change
from tests.pure.test_save_rule import TEXTS, after, data


def text(letters):
    return Text.of(data(letters))


@pytest.mark.parametrize(
    ("history", "letters", "reach"),
    [
        ("abcd abcdX", "ab", Reach.STOPS_INSIDE),
        ("abcd abcdX", "mbcd", Reach.THE_END),
        ("abcd abcdX", "abcdm", Reach.THE_END),
        ("abcd Xbcd", "abcm", Reach.THE_END),
        ("abcd Xbcd", "m", Reach.UNKNOWN),
        ("- XYZ", "X", Reach.STOPS_INSIDE),
        ("a X", "m", Reach.THE_END),
    ],
)
def test_where_a_text_that_may_be_a_fragment_ends(history, letters, reach):
    outside = after(history)
    assert reach_of(text(letters), outside, outside.changes)[0] is reach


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
    known, lines = [text("abc").lines, text("abcX").lines], text(retry).lines
    change = own_change(text(refused), known, known[1], partial=False)
    assert change.is_in(lines, Counter(lines)) == is_made


def test_a_fragment_shows_only_the_change_that_it_reached():
    known = [text("abc").lines, text("Xbc").lines]
    assert own_change(text("a"), known, known[1], partial=True) == UNKNOWN
    assert own_change(text("am"), known, known[1], partial=True).at_least == {b"m\n": 1}


@given(TEXTS, st.integers(0, 20))
def test_a_fragment_of_an_unchanged_text_is_completed_to_that_text(letters, size):
    assert completed(data(letters)[:size], data(letters)) == data(letters)
