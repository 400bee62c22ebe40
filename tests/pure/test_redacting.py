"""A redaction takes out what the deny-list would find, and changes no other byte."""

import pytest
from hypothesis import given, strategies as st

from kbfs.text.in_words import Doubts, InWords
from kbfs.text.redacting import Redactor
from kbfs.text.terms import Terms

KEY = "ghp_16C7e42F292c6912E7710c838347Ae178B4a"
TERMS = ["Zoë Quist", "Acme", KEY, "東京"]
REDACTOR = Redactor(InWords(TERMS))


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
    assert REDACTOR.text(text) == expected


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
def test_a_text_keeps_its_encoding(codec):
    before, after = (f"café\r\n{name} €".encode(codec) for name in ("Zoë Quist", "[redacted]"))
    assert REDACTOR.data(before) == (after, 2)


def test_tags_inside_a_term_stay_in_html():
    new, _ = REDACTOR.data(b"<p>Zoe<br>\n  <b>Quist</b>, hello</p>", is_html=True)
    assert new == b"<p>[redacted]<br>\n  <b>[redacted]</b>, hello</p>"


def test_what_is_binary_is_not_edited():
    assert REDACTOR.data(b"\0 Acme and more")[0] == b"\0 Acme and more"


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
def test_it_changes_each_text_that_the_deny_list_refuses(text):
    new = REDACTOR.text(text)
    assert (new != text) == bool(InWords(TERMS).first(text))
    assert new != text or not Terms(TERMS).first(text)
    assert new.count("\n") == text.count("\n")


def test_new_names_collide_with_no_other():
    names = ["Acme.md", "ACME.md", "[redacted].md", "plan.md", "Acme " * 51]
    renamed = REDACTOR.names(names)
    assert (renamed["ACME.md"], renamed["Acme.md"]) == ("[redacted]-2.md", "[redacted]-3.md")
    assert "plan.md" not in renamed and len(renamed[names[-1]].encode()) <= 255


@pytest.mark.parametrize(
    ("term", "text", "expected"),
    [
        (
            "Globex",
            "GlobexCorp globex_id globex2026",
            "[redacted]Corp [redacted]_id [redacted]2026",
        ),
        ("Globex", "GLOBEXCORP, //myglobex.com/", "[redacted]CORP, //my[redacted].com/"),
        ("Globex", "aB3xY9globexQ7z1Kp0Lm4Nv8R", "aB3xY9[redacted]Q7z1Kp0Lm4Nv8R"),
        ("Globex", "the globe xylophone; glo-bex", "the globe xylophone; [redacted]"),
        ("hunter2pass", "//u:xhunter2passy@h", "//u:x[redacted]y@h"),
        ("Zoë Quist", "Zoe Quists Buch, mrzoequist", "[redacted]s Buch, mr[redacted]"),
        ("Straßer", "Straßers, STRASSERS", "[redacted]s, [redacted]S"),
        ("555 123 4567", "+15551234567", "+1[redacted]"),
        ("王小明", "请联系王小明先生", "请联系[redacted]先生"),
        ("김철수", "김철수는 김철순과", "[redacted]는 김철순과"),
        ("Иванов", "у Иванова", "у [redacted]а"),  # noqa: RUF001
        ("Ted", "Ted and [redacted]", "[redacted] and [redacted]"),
    ],
    ids=range(12),
)
def test_a_long_term_goes_from_inside_a_word(term, text, expected):
    assert Redactor(InWords([term])).text(text) == expected
    assert Doubts([term]).first(expected) is None


@pytest.mark.parametrize(
    ("term", "text"),
    [("Ann", "planning"), ("Al Green", "several greens"), ("123456", "0.91234567")],
)
def test_what_may_be_chance_stays_and_is_a_doubt(term, text):
    assert Redactor(InWords([term])).text(text) == text
    assert Doubts([term]).first(text) == term
