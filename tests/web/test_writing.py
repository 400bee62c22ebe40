"""A new document's name, the editor's preview, and finding what was written."""

import re

import pytest
from playwright.sync_api import expect

from kbfs.web import searching
from tests.web.browsing import press, shows


def test_a_new_name_with_no_extension_is_markdown(store, site):
    store.seed({})
    for name, text, stored in (
        (" Meeting notes ", "# Agenda", "Meeting notes.md"),
        ("v1.2/Release 2.0", "x", "v1.2/Release 2.0.md"),
        ("list.txt", "x", "list.txt"),
        (".kbfsignore", "x", ".kbfsignore"),
        ("tools/Makefile", "x", "tools/Makefile"),
        ("deploy", "#!/bin/sh", "deploy"),
    ):
        site.post("/b/kb/new", name=name, version=0, text=text)
        assert store.text(stored) == text
    assert ">Agenda</h1>" in site.ask("/b/kb/files/Meeting%20notes.md").text
    again = site.post("/b/kb/new", name="Meeting notes", version=0, text="x")
    assert "already a Meeting notes.md" in again.text


@pytest.mark.parametrize("has_scripts", [True, False])
def test_a_preview_stores_nothing_and_loses_nothing(store, site, browser, has_scripts):
    store.seed({"d/a.md": "stored\n", "d/b.md": "x"})
    page = browser.new_context(
        base_url=f"http://{site.host}", java_script_enabled=has_scripts
    ).new_page()
    page.goto(site.url)
    typed = '\n# Café\n\n=== "Tab"\n    [near](b.md) </textarea> ![[#Café]]\n'
    before = store.rows()
    for address in ("/b/kb/new/d", "/b/kb/edit/d/a.md"):
        page.once("dialog", lambda leaving: leaving.accept())
        page.goto(address)
        page.get_by_label("Text").fill(typed)
        press(page, "Preview")
        near = page.get_by_label("Preview").get_by_role("link", name="near")
        expect(near).to_have_attribute("href", "/b/kb/files/d/b.md")
        expect(page.get_by_label("Text")).to_have_value(typed)
    assert store.rows() == before
    if has_scripts:
        page.goto("/b/kb/new/d")
        expect(page.get_by_label("Text")).to_have_value(typed)
        page.get_by_label("Name").fill("plain.txt")
        press(page, "Preview")
        shows(page, "shown as plain text")
        press(page, "Save")
        assert store.text("d/plain.txt") == typed
    else:
        store.put("d/a.md", "theirs\n")
        press(page, "Preview")
        press(page, "Save")
        shows(page, "saved version 2")
        expect(page.get_by_label("Text")).to_have_value(typed)


@pytest.mark.parametrize("is_large", [False, True])
def test_one_search_finds_parts_of_names_and_of_text(store, serve, is_large):
    store.seed(
        {"guide/Troubleshooting.md": "x", "faq.md": "See troubleshooting.", "b.md": "A shoot."}
        | {f"many/note {n}.md": "x" for n in range(7)}
    )
    patch = f"import {searching.__name__} as s; s._SMALL_BASE = 1" * is_large
    site = serve(KBFS_TEST_PATCH=patch)
    site.enter()

    def found(query):
        page = site.ask(f"/b/kb/search?q={query}").text
        return re.findall('href="/b/kb/files/(.*?)"', page), "All names that contain" in page

    for part in ("troublesh", "BLESHOO"):
        assert found(part) == (["guide/Troubleshooting.md", "faq.md"], False)
    assert found("shoot") == (["guide/Troubleshooting.md"] * (not is_large) + ["b.md"], is_large)
    assert len(found("ote")[0]) == 5 and found("ote")[1]
    assert "Nothing was found" in site.ask("/b/kb/search?q=absent").text
