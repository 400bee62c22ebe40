"""Line endings through a browser's editor, and where Markdown may lead."""

import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kbfs.web import markdown, text
from kbfs.web.compare import compare

DOCUMENTS = st.text("ab\r\n\ufeff é\x0c\u2028", max_size=30).map(str.encode)


def sent(typed):
    """As a browser submits a text area."""
    return re.sub(r"\r\n|\r|\n", "\r\n", typed)


@given(DOCUMENTS)
def test_an_unchanged_text_gives_the_same_bytes(data):
    assert text.as_bytes(sent(text.as_text(data)), data) == data


@given(DOCUMENTS, st.text("ab\n", max_size=20))
def test_the_saved_text_is_what_was_typed(data, typed):
    assert sent(text.as_text(text.as_bytes(sent(typed), data))) == sent(typed)


def test_each_line_keeps_its_own_ending():
    mixed = b"a\r\nb\nc\r\nd\re"
    assert text.as_bytes(sent("new\na\nb\nC\nd\ne"), mixed) == b"new\r\na\r\nb\nC\r\nd\re"


def test_nothing_is_hidden_by_depth_or_length():
    for depth in (11, 100):
        nested = "".join(f"{'  ' * n}- item\n" for n in range(depth))
        rendered = markdown.render(f"{nested}\nThe end\n", "kb", "a.md")
        assert rendered is None if depth == 100 else "The end" in rendered
    long = b"word " * 2000
    ((row,),) = compare(long + b"9999 " + long, long + b"11 " + long).groups
    assert (row.left.changed, row.right.changed) == ("9999", "11")


def test_headings_of_one_name_cost_linear_work():
    def lines_run(headings):
        count, before = 0, sys.gettrace()

        def trace(*_):
            nonlocal count
            count += 1
            return trace

        sys.settrace(trace)
        try:
            rendered = markdown.render("# Notes\n" * headings, "kb", "a.md")
        finally:
            sys.settrace(before)
        assert len(set(re.findall('id="(.*?)"', rendered))) == headings
        return count

    lines_run(1)  # the first call compiles patterns
    assert lines_run(600) < 2.1 * lines_run(300)


@pytest.mark.parametrize(
    ("written", "address"),
    [
        ("b c.md", "/b/kb/files/d/b%20c.md"),
        ("b%20c.md?x", "/b/kb/files/d/b%20c.md"),
        ("/top.md", "/b/kb/files/top.md"),
        ("..", "/b/kb/files"),
        ("#Part", "#md-part"),
        ("mailto:a@example.com", "mailto:a@example.com"),
        ("../../other/delete", None),
        ("%2e%2e/%2e%2e/x", None),
        ("//other.invalid/x", None),
        ("JaVaScRiPt:alert(1)", None),
        ("java&#x73;cript:alert(1)", None),
        ("data:image/png;base64,AAAA", None),
        ("file:///etc/passwd", None),
    ],
)
def test_links_and_images(written, address):
    rendered = markdown.render(f"[x](<{written}>)", "kb", "d/a.md")
    assert re.findall('href="(.*?)"', rendered) == [address] * bool(address)
    sources = re.findall('src="(.*?)"', markdown.render(f"![x](<{written}>)", "kb", "d/a.md"))
    assert all(source.startswith("/b/kb/raw") for source in sources)
