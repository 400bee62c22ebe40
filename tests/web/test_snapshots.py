"""Snapshots and pinned links, on the page."""

import re

import pytest
from playwright.sync_api import expect

import kbfs
from kbfs.store.writer import Writer
from tests.web.browsing import press, shows


@pytest.fixture
def api(store):
    with kbfs.connect(store.url) as api:
        yield api


def test_a_snapshot_is_made_compared_restored_and_deleted(store, api, scriptless):
    store.seed(then := {"a": "1\n", "d/b": "2\n", "d/c": "3\n"})
    page = scriptless
    page.goto("/b/kb/snapshots")
    for name, words in (("two words", "cannot name a snapshot"), ("één", "Made the snapshot")):
        page.get_by_label("Name").fill(name)
        press(page, "Make the snapshot")
        shows(page, words)
    store.turn("echo more >> a; rm d/b; mv d/c d/e; echo 4 > d/new")
    press(page, "Changes since één")
    shows(page, "4 documents have changed")
    press(page, "kb/a")
    expect(page.locator(".line.right")).to_have_text(["2more"])
    page.go_back()
    page.get_by_label("Only this folder").fill("d/")
    press(page, "Filter")
    press(page, "Restore…")
    rows = [r"Comes back\s*d/b", r"Moves back\s*d/e\s*to d/c", r"To the trash\s*d/new"]
    expect(page.get_by_role("listitem")).to_have_text([*map(re.compile, rows)])
    store.put("d/unseen", "5")
    press(page, "Restore")
    shows(page, "Nothing was changed. Documents have changed since you looked.")
    shows(page, "d/unseen")
    store.put("elsewhere", "6")
    press(page, "Restore")
    shows(page, "2 later documents went to the trash")
    assert store.texts() == then | {"a": "1\nmore\n", "elsewhere": "6"}
    press(page, "Snapshots")
    press(page, "Delete één")
    assert api.snapshots("kb") == []


def test_a_double_click_acts_once_and_a_long_list_comes_in_pages(store, api, site):
    store.seed({"first": "1"})
    store.seed({f"d/{number}": "x" for number in range(120)})
    made = site.click_twice("/b/kb/snapshots", name="then", at=1)
    assert "Made the snapshot then, of revision 1." in site.follow(made).text
    page = site.ask("/b/kb/rewind?name=then&after=100").text
    assert page.count("To the trash") == 20 and "120 documents that came since" in page
    seen = re.search('name="expect" value="(.*?)"', page)[1]
    done = site.click_twice("/b/kb/rewind", name="then", expect=seen)
    assert "120 later documents" in site.follow(done).text and store.texts() == {"first": "1"}
    assert "Deleted" in site.follow(site.click_twice("/b/kb/delete-snapshot", name="then")).text


def test_a_pin_comes_and_goes_and_leaves_the_other_terms(store, api, scriptless):
    store.seed({"d/a": "1"}, agents=[])
    api.link("ann", "kb", write=["d"])
    api.create_snapshot("kb", "then")
    page, (before,) = scriptless, api.links()

    def save(label, value, words):
        page.goto("/b/kb/link?agent=ann")
        field = page.get_by_label(label)
        (field.fill if label == "Pinned to" else field.select_option)(value)
        press(page, "Save")
        shows(page, words)

    save("Pinned to", "never-made", "Nothing was changed")
    save("Pinned to", "1", "pinned to revision 1")
    save("Pinned to", "then", "pinned to then")
    save("Its changes", "continues", "pinned to then")
    press(page, "Snapshots")
    shows(page, "pinned for ann, so it cannot be deleted")
    save("Pinned to", "", "Each run goes on from what waits")
    assert api.links() == [before._replace(review=True, continues=True)]
    save("Its changes", "no", "Reads and writes, only in d")
    assert api.links() == [before]


def test_a_new_link_may_be_pinned_and_writes_once_it_is_not(store, api, site):
    store.seed({"a": "1"}, agents=[])
    api.create_snapshot("kb", "then")
    assert site.post("/b/kb/link", is_new=1, agent="judge", access="write", at="then").status == 303
    assert [each.snapshot for each in api.links()] == ["then"]
    site.post("/b/kb/link", agent="judge", at="")
    assert [(each.read_only, each.may_empty) for each in api.links()] == [(False, False)]


@pytest.mark.parametrize("path", ["a", "b", "later/unseen"])
def test_a_save_just_before_a_restore_s_commit_is_not_taken_back(store, api, monkeypatch, path):
    store.seed({"a": "1", "b": "1"})
    api.create_snapshot("kb", "then")
    store.seed({"a": "2", "later/c": "2"})
    shown, commit, saves = api.changes_since("kb", "then"), Writer.commit, [path]

    async def late(writer, change):
        if saves:
            store.cli("put", f"kb/{saves.pop()}", "--force", stdin="late")
        return await commit(writer, change)

    monkeypatch.setattr(Writer, "commit", late)
    if path == "b":  # which the restore does not touch
        api.restore("kb", at="then", changes=shown)
        assert store.texts() == {"a": "1", "b": "late"}
    else:
        with pytest.raises(kbfs.Refused, match="since you looked"):
            api.restore("kb", at="then", changes=shown)
        assert store.texts() == {"a": "2", "b": "1", "later/c": "2", path: "late"}


def test_a_restore_does_and_reports_what_its_preview_said(store, api, scriptless):
    store.seed(then := {"d/a": "1", "d/b": "2"})
    api.create_snapshot("kb", "then")
    store.turn("mv d e; mkdir later; echo 3 > later/c")
    for part, words in (("later", "1 later document went"), ("", "Restored 2 documents")):
        scriptless.goto(f"/b/kb/rewind?name=then&in={part}")
        press(scriptless, "Restore")
        shows(scriptless, words)
        expect(scriptless).to_have_url(re.compile(r"/b/kb/files/?\?"))
    assert store.texts() == then
