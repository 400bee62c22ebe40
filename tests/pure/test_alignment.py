"""A diff is true, and about as long as its change, at any size and however lines repeat."""

import random

import pytest
from hypothesis import given, strategies as st

from kbfs.text import alignment

LINES = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n", b"\n"]), max_size=12)
SIZE = 60_000
TEXTS = {
    "prose": lambda _: [x for n in range(SIZE // 2) for x in (b"Paragraph %d.\n" % n, b"\n")],
    "one entry, repeated": lambda _: [b"- kind: a\n", b"  on: true\n", b"  n: 1\n"] * (SIZE // 3),
    "few values": lambda rng: [b"%d: %d\n" % (n % 3, rng.randrange(2)) for n in range(SIZE)],
}


def applied(old, hunks):
    new = list(old)
    for start, end, lines in reversed(hunks):
        new[start:end] = lines
    return new


def length(hunks):
    return sum(end - start + len(lines) for start, end, lines in hunks)


def least(old, new):
    """The textbook's table."""
    row = list(range(len(new) + 1))
    for i, line in enumerate(old, 1):
        above, row = row, [i]
        for j, other in enumerate(new):
            row.append(above[j] if line == other else 1 + min(above[j + 1], row[j]))
    return row[-1]


@given(LINES, LINES)
def test_a_short_diff_is_true_and_the_shortest(old, new):
    for diff in (alignment.hunks, alignment.earliest_hunks, alignment.sure_hunks):
        assert applied(old, diff(old, new)) == new
    assert length(alignment.hunks(old, new)) == alignment.distance(old, new) == least(old, new)


@pytest.mark.parametrize("kind", TEXTS)
@pytest.mark.parametrize(("edits", "block"), [(2, 0), (2500, 0), (2, 3001)])
def test_a_long_diff_is_true_and_about_as_long_as_its_change(kind, edits, block):
    rng = random.Random(1)
    old = TEXTS[kind](rng)
    new = old[:9000] + old[9000 + block :]
    for at in [5, -5] if edits == 2 else rng.sample(range(SIZE - edits), edits):
        new[at : at + 1] = rng.choice([[], [b"new\n"], [new[at], rng.choice(old)]])
    hunks = alignment.hunks(old, new)
    assert applied(old, hunks) == new
    assert length(hunks) <= 2 * edits + 1.05 * block


def test_one_line_that_moves_across_repeated_ones_is_two_lines_of_diff():
    middle = TEXTS["few values"](random.Random(1))
    assert length(alignment.hunks([b"only\n", *middle], [*middle, b"only\n"])) == 2
