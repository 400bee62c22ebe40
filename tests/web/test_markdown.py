"""What a document's page makes of Markdown, and where its links lead."""

import re
import sys
import unicodedata
from html.parser import HTMLParser
from pathlib import Path

import pytest

import kbfs
from kbfs.web.markdown.parsing import pieces_of
from kbfs.web.markdown.pieces import MOST_MEMORY, Job
from tests.web.reading import links


def test_links_lead_where_their_writers_meant(store, shown, tmp_path):
    decomposed = unicodedata.normalize("NFD", "Ação.md")
    names = (
        "top.md", "d/b c.md", "d/notes/plan.md", "far/Release plan.md", "far/away/Release plan.md",
        f"d/{decomposed}", "far/índice.md", "d/guide/index.md", "d/guide/api.md", "d/v1.2.md",
        "en/Home.md", "d/deep/Home.md", "d/Plugins/x.md", "far/Plugins.md", "far/map.pdf",
        "d/public/logo.svg",
    )  # fmt: skip
    store.seed(dict.fromkeys(names, "x"))
    (tmp_path / "links").mkdir()
    for name, target in (("short", "d/notes"), ("again", "short"), ("loop", "loop")):
        (tmp_path / "links" / name).symlink_to(target)
    store.cli("import", "kb", tmp_path / "links")
    cases = {
        "[x](<b c.md>)": "/d/b c.md",
        "[x](b%20c.md?x)": "/d/b c.md",
        "[x](/top.md)": "/top.md",
        "[x](..)": "",
        "[x](notes)": "/d/notes",
        "[x](notes/plan)": "/d/notes/plan.md",
        "[x](./notes/plan.html#The%20End)": "/d/notes/plan.md#md-the-end",
        "[x](#Part)": "#md-part",
        "[x](/guide/)": "/d/guide/index.md",
        "[x](/guide/api)": "/d/guide/api.md",
        "[x](/logo.svg)": "/d/public/logo.svg",
        "[x](/Plugins.md)": "?/Plugins.md",
        "[x](top.md)": "?/d/top.md",
        "[x](plan.md)": "?/d/plan.md",
        "[x](Notes/PLAN.md)": "/d/notes/plan.md",
        "[x](Ação.md)": f"/d/{decomposed}",
        "[x](../again/plan.md)": "/d/notes/plan.md",
        "[x](../loop/plan.md)": "?/loop/plan.md",
        "[x](./top.md)": "?/d/top.md",
        "[[release PLAN]]": "/far/Release plan.md",
        "[[away/Release plan#A#Next steps|label]]": "/far/away/Release plan.md#md-next-steps",
        "[[ação]]": f"/d/{decomposed}",
        "[[Índice]]": "/far/índice.md",
        "[[v1.2]]": "/d/v1.2.md",
        "[[Home]]": "/d/deep/Home.md",
        "[[Plugins]]": "/far/Plugins.md",
        "[[top#^Block]]": "/top.md#md-^block",
        "[[#Here]]": "#md-here",
        "![[map.pdf]]": "/far/map.pdf",
        "[[Unwritten]]": "?/d/Unwritten.md",
        "[[other/Release plan]]": "?/other/Release plan.md",
        "| a |\n|---|\n| [[top\\|label]] |": "/top.md",
        "see https://example.com/a_b.": "https://example.com/a_b",
        "[x](mailto:a@example.com)": "mailto:a@example.com",
    }
    assert dict(zip(cases, links(shown("\n\n".join(cases))), strict=True)) == cases
    assert links(shown("`[[top]]`\n\n    [[top]]\n\n\\\\[[]] [[ ]]")) == []


def test_nothing_leads_out_of_the_base_or_loads_from_elsewhere(shown):
    for written in (
        "../../other/delete",
        "%2e%2e/%2e%2e/x",
        "//other.invalid/x",
        "JaVaScRiPt:alert(1)",
        "java&#x73;cript:alert(1)",
        "data:image/png;base64,AAAA",
        "file:///etc/passwd",
    ):
        page = shown(f"[x](<{written}>) ![x](<{written}>)")
        assert links(page) == [] and "src=" not in page, written
    evil = '<form>"onclick=x'
    page = shown(
        f"[[{evil}#{evil}|{evil}]] ![[{evil}|{evil}]] [x](a%00b)\n\n> [!{evil}] {evil}\n\n"
        f"> [!note] {evil}\n\n```html {evil}\n{evil}\n```\n\n```{evil}\n```\n\n[^{evil}]\n\n"
        f"[^{evil}]: {evil}"
    )
    parser, seen = HTMLParser(), set()
    parser.handle_starttag = lambda tag, attributes: seen.update([tag, *dict(attributes)])
    parser.feed(page)
    assert "href" in seen and seen.isdisjoint({"form", "onclick"})


def test_callouts_footnotes_code_and_pictures(store, shown):
    store.put("pictures/map.svg", "<svg/>")
    page = shown(
        "> [!Warning] Mind **this**\n> Body\n> > [!faq]- Why?\n> > Because.\n\n> Plain\n\n"
        "A claim.[^1]\n\n[^1]: Its source.\n\n```python\nimport os\n```\n\n"
        "![[map.svg|A map|120]] ![Map](../pictures/map.svg)\n\n- one ^first\n- two\n\n"
        "::: tip\nFenced\n:::\n\n## server.port\n\n## Named {#own}\n\n![[map.svg]]^picture"
    )
    for expected in (
        '<div class="callout warning"><p class="title">Mind <strong>this</strong></p><p>Body</p>',
        '<details class="callout warning"><summary class="title">Why?</summary>',
        "</details></div><blockquote><p>Plain</p></blockquote>",
        '<a href="#fn1" id="fnref1">[1]</a>',
        '<span class="hl-kn">import</span>',
        '<img src="/b/kb/raw/pictures/map.svg" alt="A map" loading="lazy" width="120">',
        '<img src="/b/kb/raw/pictures/map.svg" alt="Map"',
        '<li id="md-^first">one</li>',
        '<div class="callout good"><p class="title">Tip</p><p>Fenced</p></div>',
        '<h2 id="md-serverport"><span id="md-server-port"></span>server.port</h2>',
        '<h2 id="md-own">',
        'id="md-^picture"',
    ):
        assert expected in page.replace("\n", "")


def test_an_embed_shows_a_document_a_section_or_a_block(store, shown):
    store.put("far/near.md", "x")
    store.put(
        "far/n.md",
        "---\nfront: matter\n---\n# One\nfirst [x](near.md)\n## Two\nsecond[^n]\n### Below\nbelow\n"
        "## Three\nthird ^b\n\n> quoted\n\n^q\n\nlast\n\n[^n]: noted".encode("utf-16"),
    )
    words = ("matter", "first", "second", "below", "third", "quoted", "last", "noted")
    for part, expected in {
        "": words[1:],
        "#Two": ("second", "below", "noted"),
        "#^b": ("third",),
        "#^q": ("quoted",),
    }.items():
        page = shown(f"![[n{part}]]")
        assert tuple(word for word in words if word in page) == expected
        assert 'id="md-' not in page
    assert "/far/near.md" in links(shown("![[n]]"))
    assert "no such heading" in shown("![[n#Four]]")
    assert shown("# Own\ntwice\n# Other\n![[#Own]]").count("twice") == 2


def test_embeds_that_loop_or_multiply_end(store, shown):
    store.put("d/b.md", "in b ![[a]]")
    page = shown("in a ![[b]]")
    assert (page.count("in a"), page.count("in b")) == (1, 1) and "embeds itself" in page
    for level in range(9):
        store.put(f"l{level}.md", f"level ![[l{level + 1}]] " * 10)
    page = shown("![[l0]]")
    assert "embeds too much" in page and page.count('class="embed"') <= 50
    store.put("wide.md", "wide " * 20_000)
    page = shown("![[wide]]\n\n" * 50)
    assert len(page) < 4.5 * 2**20 and "not shown" in page


# The workers of a fork would not be its children, and would start with the fork server's memory.
@pytest.mark.parametrize("site", [{"fork": False}], ids=["not forked"], indirect=True)
@pytest.mark.long
def test_a_text_past_a_bound_is_plain_and_says_why(store, site, shown):
    nested = "".join(f"{'  ' * n}- item\n" for n in range(100))
    table = "|" + "a|" * 250 + "\n|" + "-|" * 250 + "\n" + "x\n" * 250 + "\n"
    for source, why in (
        (f"[r]: https://example.com/{'x' * 50_000}\n\n" + "[r] " * 20_000, "too (much|long)"),
        (table * 40, "too (much|long)"),
        ("[" * 500_000, "too long"),
        (nested, "too deep"),
        (" ".join(f"[[n{n}]]" for n in range(3001)), "3,000 places"),
        ("word " * 120_000, "512 KiB"),
    ):
        assert re.search(why, shown(source)), source[:20]
    assert "The end" in shown(nested[: nested.index(" " * 22)] + "\nThe end\n")
    tasks = Path(f"/proc/{site.pid}/task").glob("*/children")
    workers = [pid for task in tasks for pid in task.read_text().split()]
    assert len(workers) == 2
    for pid in (site.pid, *workers):
        peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        assert int(peak) * 1024 < MOST_MEMORY


def test_following_links_takes_a_few_requests_however_many(store):
    store.seed({f"f{n % 7}/Note {n}.md": "x" for n in range(200)})
    with kbfs.connect(store.url) as api:
        calls = api._store._session.database.pool  # noqa: SLF001
        before = calls.calls
        found = api.follow("kb/a.md", [f"note {n}" for n in range(201)], wiki=True)
        assert calls.calls - before == 5
    assert (len(found), found["note 9"].path) == (200, "f2/Note 9.md")


def test_headings_of_one_name_cost_linear_work():
    def lines_run(headings):
        count, before = 0, sys.gettrace()

        def trace(*_):
            nonlocal count
            count += 1
            return trace

        sys.settrace(trace)
        try:
            (rendered,) = pieces_of(Job("# Notes\n" * headings))
        finally:
            sys.settrace(before)
        assert len(set(re.findall('id="(.*?)"', rendered))) == headings
        return count

    lines_run(1)  # the first call compiles patterns
    assert lines_run(600) < 2.1 * lines_run(300)
