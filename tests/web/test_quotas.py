"""A base's quota, on the page."""

from playwright.sync_api import expect

from kbfs import AsyncStore
from tests.web.browsing import press, shows
from tests.web.test_forms import upload
from tests.web.test_people import SECRET, person


def test_the_quota_is_set_and_shown_and_a_save_past_it_keeps_its_text(store, scriptless):
    store.seed({"a.md": "short"})
    page = scriptless
    page.goto("/b/kb/settings")
    page.get_by_label("What one run").fill("off")
    for typed, words in (("lots", 'The quota cannot be "lots"'), ("20K", "of 20 KiB")):
        page.get_by_role("textbox", name="The quota").fill(typed)
        press(page, "Save the settings")
        shows(page, words)
    info = store.api(AsyncStore.base, "kb")
    assert (info.quota, info.run_quota) == (20 * 1024, None)
    press(page, "Bases")
    expect(page.get_by_role("meter")).to_have_attribute("value", str(info.used))
    page.goto("/b/kb/edit/a.md")
    page.get_by_label("Text").fill(text := "long " * 5000)
    press(page, "Save")
    shows(page, 'Not saved. The base "kb" has no room for that in its quota')
    shows(page, "Whoever runs kbfs can raise the quota.")
    expect(page.get_by_label("Text")).to_have_value(text)
    store.api(AsyncStore.configure_base, "kb", quota="off")
    press(page, "Save")
    assert store.text("a.md").strip() == text.strip()


def test_a_full_base_says_so_for_each_way_to_add(store, site):
    store.seed({"a": "1"})
    store.api(AsyncStore.configure_base, "kb", quota=1)
    assert ">Full<" in site.ask("/").text
    created = site.post("/b/kb/new", name="n", version=0, text="typed")
    assert created.status == 507 and "typed</textarea>" in created.text
    for answer in (
        created,
        site.follow(upload(site, "/b/kb/upload")),
        upload(site, "/b/kb/upload/a", id=store.ls()["a"].id, version=1),
    ):
        assert "has no room" in answer.text and "raise the quota" in answer.text
    assert store.texts() == {"a": "1"}


def test_an_owner_sees_the_quota_and_changes_only_the_other_settings(store, serve):
    store.seed({"a": "1"})
    store.api(AsyncStore.configure_base, "kb", quota=2**20)
    store.api(AsyncStore.add_member, "pat", "kb", "owner")
    pat = person(serve("--user-header", "X-Forwarded-Email", KBFS_PROXY_SECRET=SECRET), "pat")
    page = pat.ask("/b/kb/settings").text
    assert "The quota is 1 MiB." in page and 'name="quota"' not in page
    assert pat.post("/b/kb/settings", quota="off").status == 403
    assert pat.post("/b/kb/settings", run_quota="5M").status == 303
    info = store.api(AsyncStore.base, "kb")
    assert (info.quota, info.run_quota) == (2**20, 5 * 2**20)
