"""The page shows the text of documents that are not plain text."""

import re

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


def test_office_files_show_their_text_part_by_part(store, site):
    store.seed(
        {
            "a.docx": files.word(Refunds="Five days.", Shipping="Free."),
            "a.xlsx": files.workbook(Prices=[["Tea", 3]], Staff=[["Ann"]]),
            "a.pptx": files.slides("Plan", "Dates"),
        }
    )
    for name, parts in {
        "a.docx": ["# Refunds\nFive days.", "# Shipping\nFree."],
        "a.xlsx": ["[sheet Prices]\nTea\t3", "[sheet Staff]\nAnn"],
        "a.pptx": ["[slide 1]\nPlan", "[slide 2]\nDates"],
    }.items():
        page = site.ask(f"/b/kb/files/{name}").text
        assert re.findall(r"(?s)<pre[^>]*>\s*(.*?)\s*</pre>", page) == parts


def test_an_office_file_without_words_says_so(store, site):
    store.seed({"blank.docx": files.word(), "bytes": b"\0"})
    assert "found no text" in site.ask("/b/kb/files/blank.docx").text
    assert "found no text" not in site.ask("/b/kb/files/bytes").text
