"""A redaction takes out what the deny-list would find, and changes no other byte."""

import pytest
from hypothesis import given, strategies as st

from kbfs.text.redacting import Redactor
from kbfs.text.terms import Terms

KEY = "ghp_16C7e42F292c6912E7710c838347Ae178B4a"
TERMS = ["Zoë Quist", "Acme", KEY, "東京"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ask ZOE QUIST.", "ask [redacted]."),
        ("Zoe\u0308 Quist\u0301 is in", "[redacted] is in"),
        ("> Zoë\r\n> Quist\r\n", "> [redacted]\r\n> [redacted]\r\n"),
        ("1,Zoe,Quist,2", "1,[redacted],[redacted],2"),
        ("getAcmeClient acme_2 acmes", "get[redacted]Client [redacted]_2 acmes"),
        ('"a\\nZo\\u00eb Quist"', '"a\\n[redacted]"'),
        ("?q=Zo%C3%AB%20Quist&amp;Zo&euml;&nbsp;Quist", "?q=[redacted]&amp;[redacted]"),
        ("Ac\u00adme \uff21cme", "[redacted] [redacted]"),
        (f"token={KEY}\n", "token=[redacted]\n"),
        ("在東京都", "在[redacted]都"),
        ("x " * 8191 + "Zoe Quist", "x " * 8191 + "[redacted]"),
    ],
    ids=range(11),
)
def test_each_spelling_goes(text, expected):
    assert Redactor(TERMS).text(text) == expected


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
def test_a_text_keeps_its_encoding(codec):
    before, after = (f"café\r\n{name} €".encode(codec) for name in ("Zoë Quist", "[redacted]"))
    assert Redactor(TERMS).data(before) == (after, 2)


def test_tags_inside_a_term_stay_in_html():
    new, _ = Redactor(TERMS).data(b"<p>Zoe<br>\n  <b>Quist</b>, hello</p>", is_html=True)
    assert new == b"<p>[redacted]<br>\n  <b>[redacted]</b>, hello</p>"


def test_what_is_binary_is_not_edited():
    assert Redactor(TERMS).data(b"\0 Acme and more")[0] == b"\0 Acme and more"


PIECES = [
    "Zoë",
    "zoe",
    "QUIST",
    "Acme",
    "ac",
    "me",
    "x",
    "9",
    " ",
    "\n",
    "-",
    "\\n",
    "%20",
    "\u0301",
]


@given(st.lists(st.sampled_from([*PIECES, KEY, "東", "京"]), max_size=12).map("".join))
def test_it_changes_just_the_texts_that_the_deny_list_refuses(text):
    new = Redactor(TERMS).text(text)
    assert (new != text) == bool(Terms(TERMS).first(text))
    assert new.count("\n") == text.count("\n")


def test_new_names_collide_with_no_other():
    names = ["Acme.md", "ACME.md", "[redacted].md", "plan.md", "Acme " * 51]
    renamed = Redactor(TERMS).names(names)
    assert (renamed["ACME.md"], renamed["Acme.md"]) == ("[redacted]-2.md", "[redacted]-3.md")
    assert "plan.md" not in renamed and len(renamed[names[-1]].encode()) <= 255
