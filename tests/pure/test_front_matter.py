"""Front matter as people write it, against PyYAML's trees; and conditions and globs."""

import pytest
import yaml
from hypothesis import given, strategies as st

from kbfs.search.filters import Filter
from kbfs.search.patterns import BadPattern
from kbfs.text.front_matter import fields_of, plain

WRITTEN = r"""# a comment
title: "Refunds: \"how\" caf\u00e9"  # why
quote: 'it''s # here'
url: https://example.com/a#b
tags: [ops, "a, b", 'c]', two words , http://x/y]  # more
empty:
none: []
aliases:
- one   # first

- "two"
steps:
  - name: build
    needs: [a]
  - name: ship
author: {name: Ann, teams: [red, {lead: Bo}], "e mail":a@b}
long: a text
  on two lines
later:
  starts here
  and goes on
block: |-
  key: no key
  # no comment
folded: >
  a
  b
wide: [
  x,  # why
  y
]
Review Date: 2026-03-01T10:00:00Z
version: !!str 1.10
anchored: &a
  inner: 1
"""


def flat(value, keys=()):
    if isinstance(value, dict):
        return [pair for key, inner in value.items() for pair in flat(inner, (*keys, key))]
    if isinstance(value, list):
        return [pair for inner in value for pair in flat(inner, keys)]
    return [(plain(".".join(keys)), " ".join(value.split()))] if value.split() else []


def agrees(block, encode=str.encode):
    fields = fields_of(encode(f"---\n{block}---\nbody: text\n"))
    found = [(key, value) for key, values in fields.items() for value in values]
    assert sorted(found) == sorted(flat(yaml.load(block, yaml.BaseLoader))), block


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_it_reads_what_pyyaml_does(codec, ending):
    agrees(WRITTEN, lambda text: text.replace("\n", ending).encode(codec))


TEXTS = st.text("ab é1:#,-'\"[]{}\\&*!|>\n", max_size=12)
KEYS = st.text("abc é", min_size=1, max_size=4).filter(str.strip)
VALUES = st.recursive(
    TEXTS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3)
)


@given(st.dictionaries(KEYS, VALUES, min_size=1, max_size=4), st.sampled_from([False, None]))
def test_it_reads_what_pyyaml_writes(value, flow):
    if flow is False or any(not isinstance(each, str) for each in value.values()):  # not all in {}
        agrees(yaml.safe_dump(value, default_flow_style=flow, width=40))


@given(st.text("a:-#,'\"[]{}\\u|>&! \n\t", max_size=40), st.sampled_from(["---", "+++"]))
def test_no_text_makes_it_fail(block, fence):
    fields = fields_of(f"{fence}\n{block}\n{fence}\n".encode())
    assert all(value.strip() for values in fields.values() for value in values)


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (
            '---\na: Note: this\nb: [WIP] it\nc: "x" y\n---',
            {"a": ["Note: this"], "b": ["[WIP] it"], "c": ['"x" y']},
        ),
        ('---\na: "open\nb:\n\t- x\nc: ~\n...\n', {"a": ['"open'], "b": ["x"]}),
        ("+++\nv = 1.10\n[by]\nwho = ['Ann']\n+++\n", {"v": ["1.10"], "by.who": ["Ann"]}),
        ("---\na: never closed\n", {}),
        ("text\n---\na: b\n---\n", {}),
        ("", {}),
    ],
)
def test_what_is_not_yaml(text, fields):
    assert fields_of(text.encode()) == fields


def test_a_line_that_is_not_valid_costs_no_other_its_value():
    head = "---\nstatus:draft\nfor:\n- 'a'\n- @bo's\nauthor:\n  name: Ann\n  note: a: b\n---\n"
    assert fields_of(head.encode()) == {
        "status": ["draft"],
        "for": ["a", "@bo's"],
        "author.name": ["Ann"],
        "author.note": ["a: b"],
    }


def test_conditions():
    head = "---\nStatus: Em Revisão\ntags: a, b\ntitle: a, b\ndraft: yes\nv: 1.10\nn: 10\n"
    head += "date: '2026-03-09 23:00'\n---\n"
    holding = "status=em revisão|tags=b|tags!=c|absent!=x|draft=true|v=1.10|n>9|n<=10.0|v|date=2026"
    holding += "|date=2026-03-09|date>2026-2|date<=2026-03|date >= 2026-03-09|n=='10'"
    failing = "title=b|tags!=a|absent|absent<5|draft=false|v=1.1|status>1|date>2026-03|date=2025"
    for conditions, expected in ((holding, True), (failing, False)):
        for each in conditions.split("|"):
            assert Filter(where=[each]).admits_head(head.encode()) == expected, each


@pytest.mark.parametrize(
    ("line", "condition", "holds"),
    [
        ("categories: jekyll update", "categories=update", True),
        ("categories: jekyll update", "categories=jekyll update", True),
        ("tags: [deep learning]", "tags=deep", False),
        ("tags:\n- deep learning", "tags=deep", False),
        ("tags: deep learning, ops", "tags=deep", False),
        ("title: two words", "title=two", False),
        ('tags:\n  - "#ops"', "tags=ops", True),
        ("tags: #ops, #billing", "tags=billing", True),
        ("tags: # none yet", "tags", False),
        ("tags: [ops]", "tags=#ops", True),
        ("tags: [ops]", "tags!=#ops", False),
    ],
)
def test_tags_as_jekyll_and_obsidian_take_them(line, condition, holds):
    assert Filter(where=[condition]).admits_head(f"---\n{line}\n---\n".encode()) == holds


def test_globs():
    paths = ["a.md", "ops/a.md", "ops/b.txt", "ops/old/a.md", "x/ops/c.md"]
    for glob, included, excluded in [
        ("*.txt", [2], [2]),
        ("ops", [], [1, 2, 3, 4]),
        ("ops/", [1, 2, 3, 4], [1, 2, 3, 4]),
        ("ops/*", [1, 2], [1, 2, 3]),
        ("ops/**/*.md", [1, 3], [1, 3]),
        ("./ops/old", [3], [3]),
        ("{/a.md,c.*}", [0, 4], [0, 4]),
    ]:
        assert [n for n, p in enumerate(paths) if Filter([glob]).admits_path(p)] == included
        assert [n for n, p in enumerate(paths) if not Filter([], [glob]).admits_path(p)] == excluded


@pytest.mark.parametrize(
    "only",
    [Filter(where=[each]) for each in ("", "=a", "a=", "a>b", "a: b", "a!b", "a" * 1001)]
    + [Filter([each]) for each in ("", "../a", "!a", "@(a|b)")]
    + [Filter([], ["a"] * 33)],
)
def test_a_filter_that_cannot_be_used_is_refused(only):
    with pytest.raises(BadPattern):
        only.check()
