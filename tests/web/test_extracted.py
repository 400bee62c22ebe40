"""The page shows the text of documents that are not plain text."""

from playwright.sync_api import expect

from kbfs import AsyncStore
from tests.extraction import files


def test_a_hit_leads_to_its_page_and_html_keeps_its_source(store, page):
    pdf = files.pdf("First", "A <b>walrus</b> may ask.")
    store.seed({"a.pdf": pdf, "shut.pdf": files.pdf("x", encrypted=True), "menu.html": files.HTML})
    store.api(AsyncStore.extract, "kb")
    page.goto("/b/kb/search?q=walrus&in=text")
    expect(page.locator("main")).to_contain_text("[page 2] A <b>walrus</b>")
    page.goto("/b/kb/search?q=walrus&in=words")
    expect(page.locator("main")).to_contain_text("could not be read: shut.pdf (encrypted)")
    page.get_by_role("link", name="page 2").click()
    expect(page.locator(":target")).to_contain_text("A <b>walrus</b> may ask.")
    expect(page.get_by_role("link", name="Edit")).to_have_count(0)
    page.goto("/b/kb/files/shut.pdf")
    expect(page.locator("main")).to_contain_text("it is encrypted")
    page.goto("/b/kb/files/menu.html")
    expect(page.locator("main")).to_contain_text("The café serves cold soup.")
    page.get_by_role("link", name="Source").click()
    expect(page.locator("main")).to_contain_text("caf&eacute;")
