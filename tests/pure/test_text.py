"""Bytes as people save them."""

import pytest
from hypothesis import given, strategies as st

from kbfs.text import encoding

TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), min_size=1)


@given(TEXTS)
def test_utf8_is_never_taken_for_anything_else(written):
    assert encoding.decode(written.encode()) == written


@given(TEXTS, st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]))
def test_a_bom_names_the_codec_that_writes_the_same_bytes_back(written, codec):
    data = f"\ufeff# {written}".encode(codec)
    assert (encoding.decode(data), encoding.codec_of(data)) == (f"# {written}", codec)


@pytest.mark.parametrize("written", ["Intel® Core™", "“Ação” \u2013 5 €"])
def test_windows_1252_is_read_alone_and_beside_utf8(written):
    assert encoding.decode(written.encode("cp1252")) == written
    assert (
        encoding.decode(f"{written}\n".encode() + written.encode("cp1252"))
        == f"{written}\n{written}"
    )
