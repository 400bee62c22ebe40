"""A base's settings and links, in Chromium."""

from playwright.sync_api import expect

from tests.web.browsing import press, shows


def test_the_form_sets_all_that_base_set_can_and_only_what_was_changed(store, page):
    store.seed({"a": "1"})
    store.cli("base", "set", "kb", "--deny", "Acme", "--deny", "Initech")
    page.goto("/b/kb/settings")
    store.cli("base", "set", "kb", "--max-delete", "7")
    page.get_by_label("largest document").fill("lots")
    page.get_by_label("keep history").fill("2w")
    page.get_by_label("Denied terms").fill("ACME\n\n Globex ")
    page.get_by_label("Keys, tokens").select_option("Refuse them")
    press(page, "Save the settings")
    shows(page, 'has been set to "7"')
    press(page, "Save the settings")
    shows(page, 'The largest document cannot be "lots"')
    expect(page.get_by_label("keep history")).to_have_value("2w")
    page.get_by_label("largest document").fill("1 MB")
    store.cli("base", "set", "kb", "--retention", "1d")
    press(page, "Save the settings")
    shows(page, 'has been set to "1 day"')
    press(page, "Save the settings")
    (base,) = store.json("base", "list")
    wanted = {"max_size": 2**20, "max_delete": "7", "retention": 14 * 86400}
    assert base == base | wanted | {"deny": ["Acme", "Globex"], "block_secrets": True}


def test_the_form_sets_all_that_link_can_and_keeps_its_values(store, page):
    store.seed({"notes/a": "1", "b": "2"}, agents=())
    page.goto("/b/kb/link")
    page.get_by_label("Agent").fill("a/b")
    page.get_by_label("Its changes").select_option("Wait for review")
    page.get_by_label("It may write").select_option("Only in these folders")
    page.get_by_label("Folders, one").fill("notes/")
    page.get_by_label("name in its runs").fill("handbook")
    press(page, "Link")
    shows(page, "cannot name an agent")
    page.get_by_label("Agent").fill("cy")
    press(page, "Link")
    terms = {"review": True, "write": ["notes"], "folder": "handbook", "may_empty": False}
    (link,) = store.json("agent", "list")
    assert link == link | {"agent": "cy", "base": "kb", "read_only": False} | terms

    store.rm("notes")  # a scope that is in the trash must not turn into the whole base
    press(page, "Change the link of cy")
    page.get_by_label("Access").select_option("Read only")
    press(page, "Save")
    shows(page, "stops at once")
    assert store.json("agent", "list") == [
        link | {"read_only": True, "write": [], "deleted": ["notes"]}
    ]
    press(page, "Change the link of cy")
    store.cli("unlink", "cy", "kb")
    press(page, "Save")
    shows(page, "unlinked since")
    assert store.json("agent", "list") == []


def test_after_back_a_choice_is_never_passed_over_in_silence(store, page):
    store.seed({"a": "1"}, agents=["cy"], read_only=True)
    page.goto("/b/kb/link?agent=cy")
    page.get_by_label("Access").select_option("Read and write")
    press(page, "Save")
    page.go_back()
    page.get_by_label("Access").select_option("Read only")
    press(page, "Save")
    is_applied = store.json("agent", "list")[0]["read_only"]
    assert is_applied != ("Nothing was changed" in page.inner_text("main"))
