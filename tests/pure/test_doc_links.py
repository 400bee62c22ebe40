"""Every relative link in the README and the docs leads to a file, and to the heading it names."""

from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

# The plugin names a heading as GitHub does, and numbers one that is repeated.
MARKDOWN = MarkdownIt("commonmark").enable("table").use(anchors_plugin, max_level=6)


@cache
def tokens(page):
    return MARKDOWN.parse(page.read_text())


def anchors(page):
    return {token.attrs["id"] for token in tokens(page) if token.type == "heading_open"}


def broken_links(page):
    for block in tokens(page):
        for token in block.children or ():
            link = token.attrs.get("href") or token.attrs.get("src")
            if not link or (url := urlsplit(link)).scheme or url.netloc:
                continue
            target = page.parent / unquote(url.path) if url.path else page
            anchor = unquote(url.fragment)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield link


def test_every_link_leads_somewhere():
    assert [f"{page.name}: {link}" for page in PAGES for link in broken_links(page)] == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# A base's `gc`\n\n[1](#a-bases-gc) [2](a.md#gone) ![3](b.png) `[4](c.md)`\n\n"
        "| [5](d.md) | [6](https://example.org/#x) |\n|---|---|\n"
    )
    assert list(broken_links(page)) == ["a.md#gone", "b.png", "d.md"]
