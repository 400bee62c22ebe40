import subprocess

import pytest
from hypothesis import given, strategies as st

from kbfs.search.sieve import sieve_for

PIECES = [*"aabbsSé.*+?|()^$[]{}\\ \n", "{2}", "{,1}", "[ab]", "[^]a]", "[[:alpha:]]", r"\.", r"\w"]
LINES = st.text("aabbsS\u017féÉ.(]{|\\ ", max_size=5)


@pytest.mark.parametrize(
    ("pattern", "needles"),
    [
        ("release notes", [b"release notes"]),
        (r"^def [a-z]+\(self", [b"(self"]),
        ("colou?r|gr(a|e)y", [b"colo", b"gr"]),
        ("one\ntwo", [b"one", b"two"]),
        ("café{2}", [b"caf"]),
        ("word|[0-9]+", [b""]),
        ("", [b""]),
    ],
)
def test_it_takes_the_longest_text_that_each_alternative_needs(pattern, needles):
    assert sieve_for(pattern, fixed=False, ignore_case=False).needles == needles


@given(
    st.lists(st.sampled_from(PIECES), max_size=6).map("".join),
    st.lists(LINES, min_size=30, max_size=30),
    st.booleans(),
    st.booleans(),
)
def test_it_passes_every_line_that_grep_matches(pattern, lines, fixed, ignore_case):
    sieve = sieve_for(pattern, fixed=fixed, ignore_case=ignore_case)
    lines += [pattern, *(pattern[:n] + pattern[n + 2 :] for n in range(len(pattern)))]
    matched = subprocess.run(
        ["grep", "-F" if fixed else "-E", *["-i"] * ignore_case, "-e", pattern],
        input="\n".join(lines).encode(),
        env={"LC_ALL": "C.UTF-8"},
        capture_output=True,
        check=False,
    )
    for line in matched.stdout.split(b"\n")[:-1]:
        assert any(n in (line.lower() if sieve.ignore_case else line) for n in sieve.needles)
