import random
from collections import Counter
from itertools import islice

import pytest

from tools.soak.crashes import Crashes, dealt, schedule
from tools.soak.ledger import Found, Ledger

LEDGER = Ledger(
    offered={"a": "one", "b": "one", "c": "two", "no": "two", "unanswered": "two"},
    lines=["a", "b", "c"],
    refused={"no"},
    created={"kept": "r1", "gone": "r1", "held": "r1", "own": "dead"},
    unlinked=[("gone", "r2"), ("held", "dead"), ("own", "dead")],
    killed={"dead"},
)
KEPT, HELD, GONE, OWN = ("kept", "kept\n"), ("held", "held\n"), ("gone", 5), ("own", 4)
WHOLE = Found(
    {"one": "b\na\n", "two": "c\nunanswered\n"}, [[2, 4], [2, 13]], [KEPT, HELD], [GONE, OWN]
)
LOST, STRAY = "acknowledged writes lost", "lines that nobody wrote there"
DELETED = "deleted that no surviving run unlinked"


@pytest.mark.parametrize(
    ("damage", "breaches"),
    [
        ({}, {}),
        ({"shared": {"one": "a\n", "two": "c\n"}}, {LOST: ["b"]}),
        ({"shared": {"one": "a\n", "two": "c\nb\n"}}, {LOST: ["b"], STRAY: ["b"]}),
        ({"shared": {"one": "a\nb\nunansw", "two": "c\n"}}, {STRAY: ["unansw"]}),
        ({"shared": {"one": "a\nb\na\n", "two": "c\n"}}, {"stored twice": ["a"]}),
        ({"shared": {"one": "a\nb\n", "two": "c\nno\n"}}, {"refused lines stored": ["no"]}),
        ({"sizes": [[2, 2, 4], [2]]}, {"versions that did not grow": ["one"]}),
        ({"loose": [("kept", ""), HELD]}, {LOST: ["kept"]}),
        ({"loose": [KEPT, KEPT, HELD]}, {"stored twice": ["kept"]}),
        ({"trashed": [OWN]}, {LOST: ["gone"]}),
        ({"trashed": [("gone", 0), OWN]}, {LOST: ["gone"]}),
        ({"loose": [HELD], "trashed": [GONE, OWN, ("kept", 5)]}, {DELETED: ["kept"]}),
        ({"loose": [KEPT], "trashed": [GONE, OWN, ("held", 5)]}, {DELETED: ["held"]}),
    ],
)
def test_the_ledger_names_each_broken_promise(damage, breaches):
    found = LEDGER.breaches(WHOLE._replace(**damage))
    assert {promise: each for promise, each in found.items() if each} == breaches


def test_each_fifth_of_the_soak_has_faults_of_every_kind():
    rng = random.Random(1)
    due, kinds = schedule(100_000, 100, rng), dealt(Crashes.SHARES, rng)
    assert due == sorted(due)
    assert Counter(each // 20_000 for each in due) == dict.fromkeys(range(5), 20)
    assert all(Counter(islice(kinds, 20)) == Crashes.SHARES for _ in range(5))
