"""The editor after Back, Forward and a reload, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support import TEXT
from tests.web.browsing import press, shows


@pytest.fixture
def editor(store, page):
    store.seed({"f.md": TEXT})
    page.on("dialog", lambda leaving: leaving.accept())
    page.goto("/b/kb/files/f.md")
    press(page, "Edit")
    return page.get_by_role("textbox", name="Text")


def test_a_text_is_never_sent_with_a_version_that_it_was_not_made_from(store, page, editor):
    editor.fill("first try\n")
    press(page, "Cancel")
    store.put("f.md", "theirs\n")
    press(page, "Edit")
    editor.fill("theirs\nsecond try\n")
    page.go_back()
    page.go_back()
    expect(page.locator("[name=version]")).to_have_value("1")
    expect(editor).to_have_value("first try\n")
    page.go_forward()
    page.go_forward()
    expect(editor).to_have_value("theirs\nsecond try\n")
    page.go_back()
    page.go_back()
    press(page, "Save")
    shows(page, "Not saved yet")
    assert store.text("f.md") == "theirs\n"


def test_back_from_a_merge_has_the_person_s_own_text(store, page, editor):
    editor.fill(mine := TEXT.replace("line 2\n", "mine\n"))
    store.put("f.md", TEXT.replace("line 2\n", "theirs\n"))
    press(page, "Save")
    press(page, "Merge by hand")
    editor.fill(editor.input_value() + "more\n")
    page.go_back()
    press(page, "Save mine over theirs")
    assert store.text("f.md") == mine


def test_a_draft_that_was_settled_or_is_another_s_does_not_return(store, page, editor):
    editor.fill(TEXT.replace("line 2\n", "mine\n"))
    store.put("f.md", TEXT.replace("line 9\n", "theirs\n"))
    press(page, "Save")
    page.goto("/conflicts/1")
    press(page, "Merge both")
    page.goto("/b/kb/edit/f.md")
    expect(editor).to_have_value(store.text("f.md"))

    page.goto("/b/kb/new")
    page.get_by_label("Name").fill("f.md")
    editor.fill("abandoned")
    page.goto("/b/kb/files/other.md")
    press(page, "Create it")
    expect(editor).to_have_value("")
    page.goto("/b/kb/new")
    expect(editor).to_have_value("abandoned")
    press(page, "Save")
    page.get_by_label("Name").fill("g.md")
    press(page, "Save")
    page.goto("/b/kb/new")
    expect(editor).to_have_value("")
    assert store.text("g.md") == "abandoned"
