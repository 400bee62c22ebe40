"""The index serves a pattern with no literal text by the shape of a word, and loses no match."""

import random
import re

import pytest

import kbfs
from kbfs.search.matching import Matcher, Options
from kbfs.search.sieve import sieve_for

SETS = ["[0-9]", "[a-f]", "[A-Z]", "[0-9a-s]", "[[:digit:]]", "[[:xdigit:]]", r"\d", "a", "K", "7"]
OTHERS = ["-", ".", "(a|7)", "|", r"\b", "[^a]", "(?i)", "_"]
REPEATS = ["", "", "", "+", "?", "*", "{2}", "{2}", "{3}", "{1,2}", "{0}", "{,2}", "{2}?", "{1}{2}"]


@pytest.mark.parametrize(
    ("pattern", "shape"),
    [
        ("[0-9]{12}[a-f]", "[0-9]{12}[a-f]{1}"),
        ("^id=[0-9a-f]{7,40}$|x[A-Z]+z", "[0-9a-f]{7,}|[x]{1}[A-Z]{1,}[z]{1}"),
        ("[0-9]{100}", "[0-9]{64,}"),
        ("[0-9]{4}|.", ""),
        ("[0-9]{4}*", ""),
        ("([0-9]{4})?", ""),
        ("[^0-9]{4}", ""),
        ("walrus", ""),
    ],
)
def test_it_takes_the_longest_stretch_of_letters_and_digits(pattern, shape):
    assert sieve_for(pattern, fixed=False, ignore_case=False).shape == shape


def test_every_line_that_matches_has_the_shape():
    rng, checked = random.Random(0), 0
    lines = ["".join(rng.choices("aaa777fKks-\u017f\u0131\u0667", k=9)) for _ in range(200)]
    for _ in range(150):
        pieces = rng.choices(SETS * 3 + OTHERS, k=rng.randint(2, 4))
        pattern = "".join(each + rng.choice(REPEATS) for each in pieces)
        options = Options(perl=rng.random() < 0.5, ignore_case=rng.random() < 0.3)
        try:
            matcher = Matcher(pattern, options, 20)
        except kbfs.Invalid:
            continue
        if shape := matcher.sieve.shape:
            matcher.add("f", "\n".join(lines).encode())
            for _, line in matcher.flush()[0].lines:
                assert re.search(shape, line.decode()), (pattern, options)
                checked += 1
    assert checked > 200


def test_the_index_finds_a_shape_in_any_encoding_and_reads_nothing_else(store, api):
    text = "see_v12345f-now\n"
    matching = {name: text.encode(name) for name in ("utf-8", "utf-16", "utf-32")}
    matching |= {"western": b"\xe9 12345f", "binary": b"\0 12345f", "long": b"x" * 90 + b"12345f"}
    others = {"thai": "\u0e51" * 5 + "f", "arabic": "\u0661" * 5 + "f", "upper": "12345F"}
    store.seed(matching | others | {f"d/{n}": f"note {n} 1234f\n" for n in range(20)})
    api.build_index("kb")
    api.write("kb/later", b"54321a")
    # A scan would fail on the hashes of these.
    store.sql("update kbfs.blobs set data = data || '!' where position('note' in data) = 1")
    for pattern, flags, more in (
        ("[0-9]{5}[a-f]", {}, []),
        ("[0-9]{5}[a-f]", {"ignore_case": True}, ["upper"]),
        (r"\d{5}[a-f]", {"perl": True}, ["thai", "arabic"]),
    ):
        found = [each.path for each in api.grep("kb", pattern, **flags)]
        assert found == sorted([*matching, "later", *more])
    api.delete_base("kb")
