"""From notes to the target's bytes, in one process."""

import hashlib
import json
import re
import unicodedata
from datetime import date

import pytest
from hypothesis import given, strategies as st

from kbfs.distill import block, encoding, notes, repository, sources
from kbfs.distill.funnel import Funnel
from kbfs.distill.markers import BEGIN, END
from kbfs.distill.relevance import Relevance
from kbfs.distill.target import FileTarget
from kbfs.distill.usage import usage_of
from kbfs.distill.vocabulary import Vocabulary
from kbfs.model.errors import KbfsError, Refused
from kbfs.text.encoding import codec_of
from tools.memory import quality

VOCABULARY = Vocabulary(
    ["tidewater"],
    ["src/parser.py", "src/invoice.py", "src/rate_limiter.py", "geocoder.py", "tests/index.ts"],
    usage_of([b"Fixed: the parser takes empty files, and has tests.\n" * 5]),
)
CLEAN = """## 2026-03-01 Parser
- Fixed the parser for empty files
- Corrigi a validação do parser
- Moved the parser for Açovale
- Add a parser test
"""


def funnel(text, deny=("Acovale",)):
    data = text if isinstance(text, bytes) else text.encode()
    return Funnel(notes.read(encoding.decode(data, "notes"), "notes"), Relevance(VOCABULARY), deny)


def updated(text, old=b"", **options):
    steps = funnel(text, **options)
    return block.update(old, "AGENTS.md", steps.run().sections, steps.private)


def written(text, old=b"", **options):
    """The new target, without its ledger."""
    data = updated(text, old, **options).data
    rows = re.findall("<!-- distilled before:.*\n", block.text_of(data, "AGENTS.md"))
    return data.replace("".join(rows).encode(codec_of(data)), b"")


def reasons(*lines):
    result = funnel("".join(f"- {line}\n" for line in lines)).run()
    by_place = {each.place: each.reason for each in result.dropped}
    return [by_place.get(f"notes:{number}") for number in range(1, len(lines) + 1)]


def test_a_tagged_person_drops_every_line_that_names_them():
    named = [
        "Fixed the parser for JOAO MARK",
        "Fixed João's parser",
        "Fixed the parser with joao",
        "Fixed the parser as Mark asked",
        "Fixed the parser for Rosa",
        "Fixed the [parser](https://example.com/Jo%C3%A3o)",
        "Met [João da Mark](pieces://persons/1)",
        "Thanked Rosa Lima (pieces://persons/2)",
    ]
    clean = ["Fixed the parser's mark", "Corrigi o parser da fila", "Thanked the parser"]
    assert reasons(*named, *clean) == ["people"] * len(named) + [None] * len(clean)


def test_what_is_nested_under_a_private_line_goes_with_it():
    text = "- Met Açovale\n  - Fixed their parser\n    - Tuned the parser\n- Fixed the parser\n"
    assert funnel(text).run().kept == ["Fixed the parser"]


def test_a_denied_term_drops_the_line_even_where_redaction_would_hide_it():
    lines = [
        "Fixed the parser for AÇO-VALE",
        "Fixed the parser in /srv/acovale/x",
        "Fixed the parser for ana@acovale.com",
        "Fixed the [parser](https://a%63ovale.com)",
        "Fixed the parser for A\u200bco**va**le",
        "Fixed the parser for A&ccedil;ovale",
        "Fixed the parser for Acovalentes",
    ]
    assert reasons(*lines) == ["deny-list"] * 6 + [None]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("Showed Tidewater's new look", None),
        ("[10:30] Fixed the parser", None),
        ("Told my therapist about Tidewater", "relevance"),
        ("Debugged parser.py for my client's hosting", "relevance"),
        ("I will rewrite the geocoder", "grammar"),
        ("**TODO:** fixed columns for the parser", "grammar"),
        ("[ ] Parser: fixed columns", "grammar"),
    ],
)
def test_relevance_and_plans(line, reason):
    assert reasons(line) == [reason]


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("Parser work, March 1, 2026", "2026-03-01: Parser work"),
        ("Parser in /home/ana/x", "Parser in [path]"),
        ("Parser for Açovale (1 de março de 2026)", "2026-03-01: Work session"),
        ("Parser with [Ana](pieces://persons/1)", "Work session"),
        ("Parser fixes and a call with Globex", "Work session"),
        ("Divorce", "Work session"),
        ("Tidewater demo for an interview", "Work session"),
    ],
)
def test_a_heading_that_fails_is_neutral_and_its_lines_stay(title, shown):
    assert funnel(f"# {title}\n- Fixed the parser").run().sections == [
        (shown, ["Fixed the parser"])
    ]


SAVED = {
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no bom": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    **{mark: CLEAN.replace("- ", mark) for mark in ("* ", "+ ", "7. ", "2) ", "• ")},
    "indented": CLEAN.replace("- ", "    - "),
    "wrapped": CLEAN.replace(" for ", "\n  for ").replace(" do ", "\ndo "),
    "nested": CLEAN.replace("- Co", "  - Co").replace("- Mo", "\t\t\t- Mo"),
    "bold lead-in": CLEAN.replace("- ", "- **Update:** "),
    "bold verb": CLEAN.replace("Fixed", "**Fixed**").replace("Corrigi", "__Corrigi__"),
    "colour codes": "".join(f"\x1b[1m{row}\x1b[0m\n" for row in CLEAN.splitlines()),
    "tput": CLEAN.replace("parser", "\x1b7\x1b[1mparser\x1b(B\x1b[m\x1bP+q\x1b\\"),
    "overstruck": CLEAN.replace("Aç", "A\bA_\bç").replace("Fix", "F\bFi\bix\bx"),
    "comment with a sign": CLEAN.replace("empty", "<!-- mine > theirs --> empty"),
    "obsidian": CLEAN.replace("empty", "%%at last%% empty") + "%%\n- Broke the parser\n%%",
    "tag in a term": CLEAN.replace("Açovale", "<code>Aço</code><wbr>vale"),
    "html": CLEAN.replace("- Fixed", "<b>- Fixed</b>"),
    "json array": json.dumps([{"title": "2026-03-01 Parser", "text": CLEAN}], indent=2),
    "no bullets": CLEAN.replace("- ", ""),
    "commented out": CLEAN + "<!--\n- Broke the parser\n-->\n```\n- Broke the parser\n```",
    "front matter": "---\ndate: 2026-03-01\n---\n" + CLEAN.replace("2026-03-01", ""),
    "json lines": json.dumps(
        {"title": "Parser", "date": "2026-03-01T09:00:00Z", "text": CLEAN.partition("\n")[2]}
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_notes_as_people_save_them(form):
    assert written(SAVED[form]).decode() == (
        f"{BEGIN}\n\n### 2026-03-01: Parser\n\n- Fixed the parser for empty files\n"
        f"- Corrigi a validação do parser\n\n{END}\n"
    )


def test_a_lead_in_stays_if_it_names_a_part():
    kept = funnel("- **Parser** — fixed it\n- **Ana:** fixed [parser.py](/home/ana/x)").run().kept
    assert kept == ["Parser: fixed it", "fixed parser.py"]


@pytest.mark.parametrize(
    "text",
    [
        '{"text": "a"}\n{"text": ',
        '{"text": "a"}\n[1]',
        '{"text": "a"}\n{"title": "a"}',
        '{"text": "a"}\n{"text": "a", "date": "03/04/2026"}',
        "- a\n```\n- b\n",
        b"- \xc3\xa7\n- \xff",
        b"- a\n- a\0aaaaa",
    ],
)
def test_a_broken_line_is_told_with_its_place(text):
    with pytest.raises(KbfsError, match=r"^notes:2 "):
        funnel(text)


def test_the_period_is_by_session_and_people_outside_it_still_count():
    text = """# 2026-01-01\n## Morning\n- Broke the parser\n- Met [Ana](pieces://persons/1)
# 2026-03-01\n- Fixed the parser\n- Showed Ana the parser\n# Some day\n- Timed the parser"""
    result = funnel(text).run(since=date(2026, 3, 1))
    assert result.kept == ["Fixed the parser", "Timed the parser"]
    assert [each.reason for each in result.dropped] == ["period", "period", "people"]


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_the_text_around_the_markers_keeps_its_bytes(codec):
    around = f"# Olá \r\n{BEGIN}\r\n{{}}{END}\nmixed\rendings"
    old = around.format("").encode(codec)
    inside = "### Work session\r\n\r\n- Fixed the parser\r\n\r\n"
    assert written("- Fixed the parser", old) == around.format(inside).encode(codec)


def test_a_second_run_adds_what_is_new_and_takes_out_what_is_now_private():
    text = "# Parser for Globex\n- Fixed the parser\n- Sent Ana the parser\n# Invoice\n"
    text += "- Sent an invoice to Globex"
    first = written(text, b"Mine")
    assert first.startswith(b"Mine\n\n") and written(text, first) == first
    edited = first.replace(b"- Sent Ana", b"- By hand\n- Sent\n  Ana")
    new = "- Fixed the parser\n- Timed the parser\n- Met [Ana](pieces://persons/1)"
    assert written(new, edited, deny=["globex"]).decode() == (
        f"Mine\n\n{BEGIN}\n\n### Work session\n\n- Fixed the parser\n- By hand\n"
        f"- Timed the parser\n\n{END}\n"
    )


def test_a_line_that_a_person_deleted_or_reworded_does_not_come_back():
    text = "- Fixed the parser\n- Timed the parser\n- Sold the parser to Globex\n- Tuned the parser"
    first = updated(text).data
    edited = first.replace(b"- Fixed the parser\n", b"").replace(b"Timed", b"Measured")
    again = updated(text, edited)
    assert (again.data, again.withheld) == (edited, ["Fixed the parser", "Timed the parser"])
    denied = updated(
        "- Wrote the parser", edited, deny=["globex", *re.findall("[0-9a-f]{8}", first.decode())]
    )
    assert b"Fixed" not in denied.data and len(denied.removed) == 1
    assert updated(text, denied.data).added == ["Sold the parser to Globex"]
    from_an_older_kbfs = written(text)
    assert updated(text, from_an_older_kbfs).data == first


def test_a_ledger_as_it_was_released_is_read_and_keeps_its_form():
    hashes = [hashlib.sha256(x).hexdigest()[:8] for x in (b"fixed the parser", b"bumped a version")]
    old = f"{BEGIN}\n\n<!-- distilled before: {hashes[0]} -->\n{END}\n".encode()
    assert updated("- Fixed the parser", old).withheld == ["Fixed the parser"]
    new = block.update(old, "AGENTS.md", [], lambda _: None, ["Bumped a version."]).data
    assert new == old.replace(hashes[0].encode(), " ".join(sorted(hashes)).encode())


def test_no_line_is_doubtful_that_the_block_has_or_is_about_to_get():
    text = "# 1\n- Bumped the version\n# 2\n- Updated the docs\n# Parser\n- Updated the docs."
    result = funnel(text).run()
    assert [each.line for each in result.doubtful] == ["Bumped the version", "Updated the docs"]
    assert block.settled(b"", "AGENTS.md", result).doubtful == result.doubtful[:1]
    by_hand = f"{BEGIN}\n* bumped the\n  version\n{END}".encode()
    assert block.settled(by_hand, "AGENTS.md", result).doubtful == []


@pytest.mark.parametrize(
    "rows",
    [["a", BEGIN], ["a", END], [BEGIN, BEGIN, END], [BEGIN, END[:-2]], [BEGIN, f"{END} more"]],
)
def test_a_broken_marker_is_told_with_its_place(rows):
    with pytest.raises(KbfsError, match=r"^AGENTS.md:2 "):
        written(CLEAN, "\n".join(rows).encode())


@pytest.mark.parametrize("fence", ["```", "~~~~", "- ```md\n  ```\n\n```"])
@pytest.mark.parametrize("quoted", [f"{BEGIN}\n- Met Açovale\n{END}", END[:-2]])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_markers_that_are_quoted_in_code_are_not_the_block(fence, quoted, newline):
    mine = f"Like this:\n{fence}\n{quoted}\n{fence.split()[-1]}\n".replace("\n", newline).encode()
    with pytest.raises(KbfsError, match=r"^AGENTS.md:\d has a marker inside a code fence"):
        updated(CLEAN, mine)
    first = updated(CLEAN, mine + f"{BEGIN}{newline}{END}".encode()).data
    assert first.startswith(mine) and b"empty files" in first
    assert updated(CLEAN, first).data == first


@pytest.mark.parametrize(
    ("above", "inside"), [("Type:\n\n    ```\n\n", ""), ("<!--\n```\n-->\n", ""), ("", "```\n")]
)
def test_a_stray_fence_does_not_hide_the_block(above, inside):
    old = f"{above}{BEGIN}\n- Met Açovale\n{inside}{END}\n```\ncode\n```\n".encode()
    assert [each.line for each in updated("", old).removed] == ["Met Açovale"]


def test_a_block_under_an_open_fence_is_not_taken_for_an_example():
    with pytest.raises(KbfsError, match=r"^AGENTS.md:3 .* close the fence above it"):
        updated("", f"```\nmake```\n{BEGIN}\n- Met Açovale\n{END}\n```\ncode\n```\n".encode())


PIECES = [BEGIN, END, "<!", "--", ">", "\n", "\r", "\u2028", "\x1b[2J", "\x9b", "\u202e", "\ud800"]
PIECES += ["`", "**", "[", "](", ")", "- ", "# ", " ", "\\", "&#10;", "%0A", "Fixed the parser "]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(HOSTILE, HOSTILE)
def test_notes_cannot_forge_a_marker_or_drive_a_terminal(title, text):
    record = json.dumps({"title": f"Parser {title}", "text": f"- Fixed the parser\n- {text}"})
    data = written(record)
    body = data.decode().removeprefix(BEGIN).removesuffix(f"{END}\n")
    assert "<!--" not in body and "-->" not in body
    assert all(row.isprintable() and row[:2] in ("", "- ", "##") for row in body.split("\n"))
    assert written(record, data) == data


def test_a_file_keeps_its_mode_and_symlink_and_is_not_written_over_a_change(tmp_path):
    real, link = tmp_path / "AGENTS.md", tmp_path / "CLAUDE.md"
    real.write_text("one")
    real.chmod(0o640)
    link.symlink_to(real.name)
    first, second = FileTarget(link), FileTarget(link)
    first.write(b"two")
    with pytest.raises(Refused, match="changed after the diff"):
        second.write(b"three")
    assert link.is_symlink() and real.read_text() == "two" and real.stat().st_mode & 0o777 == 0o640
    assert sorted(tmp_path.iterdir()) == [real, link]


def test_the_ignore_file(repo):
    text = "# clients\r\nAçovale  # old\r\n\r\nHalden Freight, Globex\r\n"
    (repo / ".distillignore").write_bytes(text.encode("utf-16"))
    assert repository.denied_terms(repo) == ["Açovale", "Halden Freight", "Globex"]


def test_a_folder_gives_its_notes_dated_by_their_names(tmp_path):
    for name in ("2026-03-01.md", "AGENTS.md", "photo.png", ".hidden.md"):
        (tmp_path / name).write_text("- a")
    (found,) = sources.files_of([tmp_path], tmp_path / "AGENTS.md")
    assert [each.day for each in sources.sessions_in("", found)] == [date(2026, 3, 1)]


def test_the_invented_notes_leak_nothing_and_give_no_plan(tmp_path):
    ours, asked, by_session = quality.scores(
        quality.load("tuning"), quality.make_repository(tmp_path)
    )
    assert ours.leaks == asked.leaks == [] and ours.count("plan") == 0 < ours.count("memory")
    assert ours.count("off-topic", "private") < by_session.count("off-topic", "private") / 10
    assert ours.count("memory") >= 0.85 * (ours.count("memory") + len(ours.missed))


def test_a_term_or_a_tag_that_is_wrapped_in_a_narrow_paragraph_still_counts():
    text = "Fixed the parser for Acme\nCorp and timed the parser.\nTuned the parser.\n\n"
    text += "Met [Ana\nQuintela](pieces://persons/1).\n\nFixed the parser for Quintela."
    assert funnel(text, deny=["Acme Corp"]).run().kept == ["Tuned the parser."]


@pytest.mark.parametrize(
    "tag",
    [
        {"text": "Met [Ana Quintela][1]\n\n[1]: pieces://persons/1"},
        {"text": "Met [Quintela, Ana](pieces://persons/1)"},
        {"text": "Met [Ana (Parser) Quintela, Parser](pieces://persons/1)"},
        {"text": "Met [Ana Quintela](pieces://person/1)"},
        {"text": "", "people": ["[Ana Quintela](pieces://persons/1)"]},
    ],
)
def test_each_form_of_a_tag_gives_the_whole_name(tag):
    lines = "- Fixed the parser for Ana\n- Fixed the parser for Quintela\n- Timed the Parser"
    assert funnel(json.dumps([tag, {"text": lines}])).run().kept == ["Timed the Parser"]


def test_a_target_in_windows_1252_stays_so_and_loses_its_denied_terms():
    old = f"Olá\n{BEGIN}\n- Fixed it for Açovale\n{END}\n".encode("cp1252")
    line = "- Corrigi a validação do parser"
    new = updated(line, old).data
    assert line.encode("cp1252") in new and b"ovale" not in new
    assert updated(line, new) == (new, [], [], [])
    assert b"ovale" not in updated(line, "é".encode() + old).data  # in two encodings
    with pytest.raises(KbfsError, match='Windows-1252, which has no "→"'):
        updated("- Fixed the parser → tests", old)


def test_a_denied_line_takes_no_code_and_no_other_row_of_a_table_with_it():
    mine = "```sh\nmake\n{}make test\n```\n\n| a |\n|-|\n{}| mine |\n"
    inside = "- Sold to Acovale\n" + mine.format("ssh acovale\n", "| Acovale |\n")
    new = updated("", f"{BEGIN}\n{inside}{END}\n".encode()).data
    assert new.decode() == f"{BEGIN}\n{mine.format('', '')}{END}\n"
