"""Who wrote each line, on the page."""

import re

from playwright.sync_api import expect

from tests.web.browsing import press, shows


def test_each_line_leads_to_its_run_and_its_version(store, scriptless):
    store.seed({"a.md": b"first\r\n"}, review=True)
    store.turn("echo '<b>second</b>' >> a.md")
    run = store.json("proposals", "approve", "1")["run"]
    page = scriptless
    page.goto("/b/kb/files/a.md")
    press(page, "Blame")
    first, second = page.locator(".blamed").all()
    expect(first).to_contain_text(re.compile(r"version 1.*first\s*$", re.DOTALL))
    expect(second).to_contain_text(re.compile("ann, approved by .*<b>second</b>", re.DOTALL))
    expect(second.get_by_role("link", name="ann")).to_have_attribute("href", f"/runs/{run}")
    press(page, "version 2")
    shows(page, "What version 2 changed")


def test_a_long_document_comes_in_pages_of_one_version(store, site):
    text = "".join(f"line {number}\n" for number in range(1, 601))
    store.seed({"long": text + "x" * 100_000, "binary": b"\0", "empty": ""})
    first = site.ask("/b/kb/blame/long").text
    assert first.count('class="line"') == 500
    store.put("long", "another text")
    second = site.ask(re.search('rel="next" href="(.*?)"', first)[1].replace("&amp;", "&")).text
    assert second.count('class="line"') == 101 and len(second) < 30_000
    assert ">line 501<" in second and "The newest is 2" in second
    assert "is binary" in site.ask("/b/kb/blame/binary").text
    assert "Blame" not in site.ask("/b/kb/files/binary").text
    assert "is empty" in site.ask("/b/kb/blame/empty").text
