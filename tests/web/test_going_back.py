"""The editor after Back, Forward and a reload, in Chromium and in Firefox."""

import pytest

from tests.support import TEXT, wait_for
from tests.web import tabs


@pytest.fixture(params=["chromium", "chromium with its cache", "firefox"])
def tab(request, store, site, tmp_path):
    store.seed({"f.md": TEXT})
    if request.param == "firefox":
        opened = tabs.firefox(tmp_path / "profile")
    else:
        opened = tabs.chromium(cached="cache" in request.param)
    with opened as tab:
        tab.has_cache = request.param != "chromium"
        tab.goto(site.url)
        tab.goto("/b/kb/files/f.md")
        tab.press("Edit")
        yield tab


def has(tab, text):
    """A browser puts typed text back a moment after the page has loaded."""
    wait_for(lambda: tab.value("text") == text)


def test_a_text_is_never_sent_with_a_version_that_it_was_not_made_from(store, tab):
    tab.fill("text", "first try\n")
    tab.press("Cancel")
    store.put("f.md", "theirs\n")
    tab.press("Edit")
    tab.fill("text", "theirs\nsecond try\n")
    tab.go(-1, -1)
    assert tab.value("version") == "1"
    has(tab, "first try\n")
    tab.go(1, 1)
    has(tab, "theirs\nsecond try\n")
    tab.reload()
    has(tab, "theirs\nsecond try\n")
    assert tab.value("version") == "2"
    tab.go(-1, -1)
    tab.press("Save")
    assert "Not saved yet" in tab.shown() and store.text("f.md") == "theirs\n"
    assert bool(tab.cache_hits) == tab.has_cache


def test_back_from_a_merge_has_the_person_s_own_text(store, tab):
    tab.fill("text", mine := TEXT.replace("line 2\n", "mine\n"))
    store.put("f.md", TEXT.replace("line 2\n", "theirs\n"))
    tab.press("Save")
    tab.press("Merge by hand")
    tab.fill("text", tab.value("text") + "more\n")
    tab.go(-1)
    has(tab, mine)
    tab.press("Save mine over theirs")
    assert store.text("f.md") == mine


def test_a_draft_that_was_settled_or_is_another_s_does_not_return(store, tab):
    tab.fill("text", TEXT.replace("line 2\n", "mine\n"))
    store.put("f.md", TEXT.replace("line 9\n", "theirs\n"))
    tab.press("Save")
    tab.goto("/conflicts/1")
    tab.press("Merge both")
    tab.goto("/b/kb/edit/f.md")
    assert tab.value("text") == store.text("f.md")

    tab.goto("/b/kb/new")
    tab.fill("name", "f.md")
    tab.fill("text", "abandoned")
    tab.goto("/b/kb/files/other.md")
    tab.press("Create it")
    assert tab.value("text") == ""
    tab.goto("/b/kb/new")
    has(tab, "abandoned")
    tab.press("Save")
    tab.fill("name", "g.md")
    tab.press("Save")
    tab.goto("/b/kb/new")
    assert (tab.value("text"), store.text("g.md")) == ("", "abandoned")


def test_back_after_signing_out_shows_no_document(tab):
    tab.fill("text", "line 1, and a draft")
    tab.press("Cancel")
    tab.press("History")
    tab.press("Sign out")
    assert "You are signed out" in tab.shown()
    for _ in range(3):
        tab.go(-1)
        wait_for(lambda: "Open the link with the token" in tab.shown())
