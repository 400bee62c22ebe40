"""Line endings and encodings through a browser's editor."""

import re

import pytest
from hypothesis import given, strategies as st

from kbfs.text import codec
from kbfs.web.compare import compare

DOCUMENTS = st.text("ab\r\n\ufeff é\x0c\u2028", max_size=30).map(str.encode)


def sent(typed):
    """As a browser submits a text area."""
    return re.sub(r"\r\n|\r|\n", "\r\n", typed)


@given(DOCUMENTS)
def test_an_unchanged_text_gives_the_same_bytes(data):
    assert codec.from_a_browser(sent(codec.as_text(data)), data) == data


@given(DOCUMENTS, st.text("ab\n", max_size=20))
def test_the_saved_text_is_what_was_typed(data, typed):
    assert sent(codec.as_text(codec.from_a_browser(sent(typed), data))) == sent(typed)


def test_each_line_keeps_its_own_ending():
    mixed = b"a\r\nb\nc\r\nd\re"
    assert codec.from_a_browser(sent("new\na\nb\nC\nd\ne"), mixed) == b"new\r\na\r\nb\nC\r\nd\re"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1252", "utf-8-sig"])
def test_an_edit_keeps_the_encoding(encoding):
    mark = "\ufeff" * encoding.endswith("be")
    old = f"{mark}Ação €\r\nb\r\n".encode(encoding)
    assert (codec.why_not_editable(old), codec.as_text(old)) == (None, "Ação €\r\nb\r\n")
    assert codec.from_a_browser("Ação €\nç\n", old) == f"{mark}Ação €\r\nç\r\n".encode(encoding)
    assert codec.as_text(codec.from_a_browser("東京\n", old)) == "東京\r\n"
    ((_, row),) = compare(old, "Ação €\r\nç\r\n".encode()).groups
    assert (row.left.before, row.right.before) == ("b", "ç")


def test_a_text_of_mixed_encodings_is_shown_and_not_edited():
    mixed = "é\n".encode() + "é\n".encode("cp1252")
    assert codec.why_not_text(mixed) is None and "line 2" in codec.why_not_editable(mixed)


def test_a_long_line_shows_its_difference():
    long = b"word " * 2000
    ((row,),) = compare(long + b"9999 " + long, long + b"11 " + long).groups
    assert (row.left.changed, row.right.changed) == ("9999", "11")
