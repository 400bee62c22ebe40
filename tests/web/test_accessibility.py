"""axe-core's verdict on each kind of page, light and dark, wide and at a phone's width."""

from pathlib import Path

import pytest

import kbfs
import kbfs.web
from tests.node import programs
from tests.support import TEXT
from tests.web.browsing import press

AXE = programs.HERE / "node_modules/axe-core/axe.min.js"
TEMPLATES = Path(kbfs.web.__file__).parent / "templates"
# The server then ends each page with a comment that names its template.
NAMING = """import jinja2
render = jinja2.Template.render
jinja2.Template.render = lambda self, *values: f"{render(self, *values)}<!--{self.name}-->"
"""
GUIDE = """# Guide

A [link](a.md), a [[missing]] one, ![far](https://a.invalid/x.png), $x^2$ and a note.[^1]

!!! warning
    === "One"
        ```python title="a.py"
        import os  # a comment that is long enough to scroll sideways at the width of a phone
        print("text", 1)
        ```
    === "Two"
        Text

> [!tip]- Folded
> Text

::: danger
With `code` and a [link](a.md)
:::

| a | b |
|---|---|
| 1 | 2 |

- [x] A task

```mermaid
graph LR
A --> B
```

![[a]]

[^1]: Its text.
"""


def addresses(run):
    yield from ("/", "/token", "/nowhere", "/decisions", "/runs", f"/runs/{run}")
    yield from ("/conflicts/1", "/holds/1", "/proposals/1", "/tokens")
    for page in (
        *("files", "files/d", "files/guide.md", "files/guide.md?source=1", "files/absent.md"),
        *("search", "search?q=line", "search?q=uid", "new", "upload", "mkdir", "rename/a.md"),
        *("delete/d", "history/a.md", "trash", "runs", "settings", "link", "token?agent=cy"),
        *("blame/a.md", "snapshots", "since?name=then", "rewind?name=then"),
    ):
        yield f"/b/kb/{page}"


def answers(store, page):
    """Goes to each page that only a form leads to, and stops there."""
    page.goto("/b/kb/edit/guide.md")
    yield
    yield press(page, "Preview")
    page.get_by_label("Text").fill("mine")
    store.put("guide.md", "theirs")
    yield press(page, "Save")
    page.goto("/b/kb/trash")
    yield press(page, "Restore gone.md")
    page.goto("/b/kb/upload")
    page.get_by_label("Files").set_input_files({"name": "a.md", "mimeType": "", "buffer": b"new"})
    yield press(page, "Upload")
    page.goto("/b/kb/settings")
    page.get_by_label("The time to keep history").fill("1d")
    yield press(page, "Save the settings")
    page.goto("/decisions")
    for box in page.locator("[name=item]").all():
        box.check()
    yield press(page, "Make the changes…")
    page.goto("/new-webhook")
    yield
    page.get_by_label("URL").fill(page.url.replace("new-webhook", "healthz"))
    yield press(page, "Add")
    page.goto("/b/kb/redact")
    yield
    page.get_by_label("Terms").fill("proposed\ncy")
    yield press(page, "Look for it")
    yield press(page, "Sign out")


def faults(page):
    page.evaluate(AXE.read_text())
    for scheme, width in (("light", 1200), ("dark", 380)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        checked = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        assert checked["passes"]
        for rule in checked["violations"]:
            for node in rule["nodes"]:
                yield f"{page.url}, {scheme}: {rule['id']}: {node['html'][:150]}"
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            yield f"{page.url} is wider than {width} pixels"


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("site", [{"fork": False, "KBFS_TEST_PATCH": NAMING}], indirect=True)
def test_every_kind_of_page_is_accessible(store, page):
    store.seed({"a.md": TEXT, "d/b.md": "x", "guide.md": GUIDE, "gone.md": "x"})
    store.cli("snapshot", "create", "kb", "then")
    run = store.turn("echo more >> a.md; rm gone.md")
    store.put("gone.md", "another")
    store.turn("rm -r *")
    store.cli("link", "cy", "kb", "--review")
    with kbfs.connect(store.url) as api:
        with api.tools("cy") as tools:
            tools.append("kb/d/b.md", "proposed")
        with pytest.raises(kbfs.Refused):
            api.write("kb/a.md", b"late\n", expect=1)
    page.on("dialog", lambda leaving: leaving.accept())

    found, seen = [], set()
    for visits in (map(page.goto, addresses(run)), answers(store, page)):
        for _ in visits:
            seen.add(page.evaluate("document.lastChild.data"))
            found += faults(page)
    assert not found, "\n".join(found)
    pages = {each.name for each in TEMPLATES.iterdir() if "{% extends" in each.read_text()}
    assert seen == pages, "Each template needs a visit, in `addresses` or in `answers`."
