"""Admonitions, tabs, HTML, formulas and diagrams."""

import base64
import random
import re
from html.parser import HTMLParser

import pytest
from playwright.sync_api import expect

from kbfs.web.markdown.parsing import pieces_of
from kbfs.web.markdown.pieces import Job, NotRendered
from tests.web.reading import links


def rendered(source):
    pieces = pieces_of(Job(source))
    return "".join(each if isinstance(each, str) else "[REF]" for each in pieces).replace("\n", "")


def elements(page):
    parser, seen = HTMLParser(), []
    parser.handle_starttag = lambda tag, attributes: seen.append((tag, dict(attributes)))
    parser.feed(page)
    return seen


NOTE = '<div class="callout note"><p class="title">Note</p>'
CASES = {
    "!!! note\n\n    One\n\n\n    Two\n\nOut": f"{NOTE}<p>One</p><p>Two</p></div><p>Out</p>",
    "!!! note\r\n\tOne\r\nOut": f"{NOTE}<p>One</p></div><p>Out</p>",
    "- a\n\n  !!! note\n      One\n- b": f"{NOTE}<p>One</p></div></li><li><p>b</p>",
    "> !!! note\n>     One\n\nOut": f"{NOTE}<p>One</p></div></blockquote>",
    '!!! danger "Mind `this`"\n    x': 'bad"><p class="title">Mind <code>this</code></p><p>x</p>',
    '!!! tip ""\n    x': '<div class="callout good"><p>x</p></div>',
    "???+ note\n    x": '<details class="callout note" open=""><summary class="title">Note<',
    "??? what is this": "<p>??? what is this</p>",
    "Title\n===": '<h1 id="md-title">',
    "## Title { #own }": '<h2 id="md-own">',
    '```toml title="<a>.toml"\nx\n```': '<p class="caption">&lt;a&gt;.toml</p><pre',
    "| a |\n|---|\n| b<br>c |": "<td>b<br>c</td>",
    "a <!-- gone --> b\n\n<!--\ngone\n-->": "<p>a  b</p>",
    "<!-- never closed\n\nkept": "kept",
    "<details><summary>S</summary>\n\n*x*\n\n</details>": "<p><em>x</em></p></details>",
    '<p align="center" class="notice" style="x">a &amp; b</p>': '<p align="center">a &amp; b</p>',
    '<table><td colspan=2 rowspan="+900">': '<td colspan="2">',
    "List<T>, Box<U>, <your name>": "List&lt;T&gt;, Box&lt;U&gt;, &lt;your name&gt;",
    "<rules>\n- one\n\n</rules>": "<p>&lt;rules&gt;</p><ul><li>one</li>",
    '<a name="main"></a>': '<span id="md-main"></span>',
    "<script>\nalert(1)\n</script>": "<summary>A script, which is not used</summary><pre",
    '<iframe src="https://a.invalid/"></iframe>': '<a class="elsewhere" href="https://a.invalid/">',
    "$x^2$": "<math><msup><mi>x</mi><mn>2</mn></msup></math>",
    "$$\n- z\n$$": '<math display="block">',
    "so $$ a $$ holds": '<math display="block"><mi>a</mi></math>',
    "```math\na\n```": '<math display="block"><mi>a</mi></math>',
    "the $n$th": "</math>th",
    "$$\\begin{aligned}a&=b\\end{aligned}$$": '<mtd class="right"><mi>a</mi>',
    "$\\text{<b>}$": "<mtext>&lt;b&gt;</mtext>",
    "$\\nosuch <b>$": ">$\\nosuch &lt;b&gt;$</code>",
    "$5 and $10, $5-$10, or *$6*": "$5 and $10, $5-$10, or <em>$6</em>",
    "$5, or `$x`": "$5, or <code>$x</code>",
    "$HOME/bin:$PATH and ${A}/${B}": "$HOME/bin:$PATH and ${A}/${B}",
}


@pytest.mark.parametrize("source", CASES, ids=lambda source: source[:30])
def test_what_a_text_becomes(source):
    assert CASES[source] in rendered(source)


def test_links_and_pictures_in_html_lead_where_markdown_s_do(store, shown):
    store.seed({"d/b c.md": "x", "map.svg": "<svg/>"})
    page = shown(
        '<p><a href="b%20c.md#Part" target="_top"><img src="../map.svg" alt="Map" width="75"></a>\n'
        "<a HREF=gone.md>x</a> <img src='https://a.invalid/x.png' alt=Far width=9></p>"
    )
    assert links(page) == ["/d/b c.md#md-part", "?/d/gone.md", "https://a.invalid/x.png"]
    assert '<img src="/b/kb/raw/map.svg" alt="Map" loading="lazy" width="75"></a>' in page
    assert "Image: Far</a>" in page


FRAGMENTS = [
    *("</article>", "</div>", "</section>", "</main>", "<div>", "<li>", "<table>", "<td>", "</a>"),
    *("\n", "\n\n", "`", "$", '"', "<", ">", "<!--", "-->", "[x](a.md)", "![[a]]", "!!! note\n"),
    *('<p id="main" class="notice good" style="color: red" onclick="x" data-saved="x">', "<math>"),
    *('<form class="editor" action="/b/kb/empty">', "<button>", '<input name="key">', "<label>"),
    *('<a href="javascript:x">', '<a href=" //a.invalid">', '<a data-gap="7">', "<svg>", "<style>"),
    *('<img src="//a.invalid/x" srcset="//a.invalid/y" name="forms">', '<base href="//a.invalid">'),
    *("<b title='<img data-gap=\"9\">'>", '<video poster="//a.invalid/x">', "<plaintext>"),
]


def test_no_text_runs_loads_leaves_its_box_or_takes_the_page_s_names():
    chance, met = random.Random(1), set()
    for _ in range(1500):
        source = "".join(chance.choices(FRAGMENTS, k=12))
        page = rendered(source)
        for tag, attributes in elements(page):
            met.add(tag)
            assert tag not in {"form", "button", "input", "label", "img", "svg", "style", "base"}
            assert attributes.keys() <= {"id", "class", "title", "tabindex", "display"} or (
                tag.startswith("m")
            ), source
            assert attributes.get("id", "md-").startswith("md-"), source
            assert not {"notice", "editor"} & set(attributes.get("class", "").split()), source
        assert page.count("<div") == page.count("</div>") and "</article" not in page, source
    assert met >= {"a", "div", "li", "table", "td", "math"}


@pytest.mark.parametrize(
    "start, repeated, end",
    [
        ("", "<b>", ""),
        ("", "<details open title='</a></a>'><br>", ""),
        ("$$", "\\sqrt{", "x" + "}" * 200 + "$$"),
        ("<table><tr>", "<td colspan=20>", ""),
        ("<table>", "<tr><td colspan=20 rowspan=900><table><tr><td></table>", ""),
        ("<table><tr>" + "<td>" * 900, "<tr><td><tr><td>", ""),
    ],
    ids=["bold", "details", "formula", "columns", "rows that span", "grid"],
)
def test_what_would_hang_a_browser_is_not_rendered(start, repeated, end):
    assert rendered(start + repeated * 40 + end.replace("}" * 160, "", 1))
    with pytest.raises(NotRendered, match=r"too (deep|large)"):
        rendered(start + repeated * 200 + end)


def test_tags_that_need_no_end_do_not_nest():
    assert rendered("a<br><wbr>![](b.png)\n\n---\n\n- [ ] c\n\n" * 200).count("<hr>") == 200


# A forked worker starts with the fork server's memory, which leaves no room to draw.
DRAWING = pytest.mark.parametrize("site", [{"fork": False}], ids=["not forked"], indirect=True)


@DRAWING
def test_a_diagram_is_a_picture_and_only_so_many_are_drawn(shown):
    assert "not drawn. Diagram parse error" in shown("```mermaid\ngraph TD\nA-->\n```")
    assert "It is too large" in shown("```mermaid\ngraph TD\n" + "A-->B\n" * 2000 + "```")
    block = "```mermaid\ngraph LR\nFirst --> Second\n```\n"
    svg = base64.b64decode(re.search('base64,(.*?)"', shown(block))[1]).decode()
    assert svg.startswith("<svg") and "Second" in svg
    page = shown(block * 150)
    assert 30 < page.count("<img") < 150 and page.count("First --&gt; Second") == 150


@DRAWING
def test_tabs_formulas_and_diagrams_work_in_a_browser(store, page):
    store.seed({"item.md": "<li>inside</li>"})
    store.put(
        "a.md",
        '=== "Linux"\n\n    apt\n\n    === "Old"\n        dpkg\n\n=== "macOS"\n\n    brew\n\n'
        '===! "Apart"\n    alone\n\n::: code-group\n```sh [npm]\nby-npm\n```\n'
        "```sh [yarn]\nby-yarn\n```\n:::\n\n$$\\begin{cases}a&\\color{red}b\\end{cases}$$\n\n"
        '```mermaid\ngraph LR\nA["<img src=https://a.invalid/x.png>"] --> B\n```\n\n'
        "- ![[item]]\n\n</div></article>\n\nThe end",
    )
    page.goto("/b/kb/files/a.md")

    def visible():
        text = page.locator("article").inner_text()
        return re.findall("apt|dpkg|brew|alone|by-npm|by-yarn|The end", text)

    assert visible() == ["apt", "dpkg", "alone", "by-npm", "The end"]
    page.get_by_text("yarn", exact=True).click()
    page.get_by_label("Linux").press("ArrowRight")
    assert visible() == ["brew", "alone", "by-yarn", "The end"]
    expect(page.locator("math")).to_be_visible()
    assert page.get_by_alt_text("A diagram").evaluate("each => each.naturalHeight") > 0


@DRAWING
def test_a_diagram_can_be_read_in_a_dark_theme_of_its_own_and_on_a_phone(store, page):
    chain = "```mermaid\n%s\ngraph LR\nA --> B --> C --> D --> E --> F\n```\n"
    store.seed({"a.md": chain % "" + chain % "%%{init: {'theme': 'dark'}}%%"})
    page.set_viewport_size({"width": 375, "height": 800})
    page.goto("/b/kb/files/a.md")
    plain, dark = page.get_by_alt_text("A diagram").all()
    for scheme, ground in (("light", "rgba(0, 0, 0, 0)"), ("dark", "rgb(242, 241, 238)")):
        page.emulate_media(color_scheme=scheme)
        expect(plain).to_have_css("background-color", ground)
        expect(dark).to_have_css("background-color", "rgb(30, 33, 37)")
    assert plain.bounding_box()["width"] > 600
    assert page.evaluate("document.documentElement.scrollWidth") == 375
