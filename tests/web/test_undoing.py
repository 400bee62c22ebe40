"""Taking back a part of a run."""

from playwright.sync_api import expect

import kbfs
from tests.web.browsing import press, shows


def test_only_what_is_ticked_is_taken_back_and_then_the_rest(store, scriptless):
    store.seed({"a": "1\n", "b": "1\n", "c": "1\n"})
    page, run = scriptless, store.turn("echo 2 >> a; echo 2 >> b; rm c")
    page.goto(f"/runs/{run}")
    press(page, "Undo what is ticked")
    shows(page, "No change is chosen")
    page.go_back()
    for path in ("kb/a", "kb/c"):
        page.get_by_label(path).check()
    press(page, "Undo what is ticked")
    assert store.texts() == {"a": "1\n", "b": "1\n2\n", "c": "1\n"}
    shows(page, "Not taken back: 1 of 3 changes")
    expect(page.get_by_label("kb/a")).to_be_disabled()
    press(page, "Undo the rest")
    assert store.text("b") == "1\n"
    page.goto(f"/runs/{run}")
    shows(page, "owner undid this run")
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)


def test_what_clashed_stays_shown_and_can_be_tried_again(store, site):
    store.seed({"a": "1\n", "b": "1\n"})
    run = store.turn("echo 2 > a; echo 2 > b")
    store.put("a", "3\n")
    page = site.follow(site.click_twice(f"/runs/{run}/undo")).text
    assert "Took back 1 change. 1 change could not" in page
    page = site.ask(f"/runs/{run}").text
    assert "kb/a was left: it was edited since, and the two edits clash." in page
    assert "Undo the rest" in page
    store.put("a", "2\n")
    site.post(f"/runs/{run}/undo")
    assert store.texts() == {"a": "1\n", "b": "1\n"}
    assert "was left" not in site.ask(f"/runs/{run}").text


def test_an_approval_that_is_partly_undone_says_so(store, site):
    store.seed({}, review=True)
    store.turn("echo 1 > a; echo 1 > b")
    with kbfs.connect(store.url) as api:
        api.undo(api.approve(1).run, only=["kb/a"])
    assert "undid a part of this approval" in site.ask("/proposals/1").text


def test_an_undo_from_before_the_records_counts_as_whole(store, site):
    store.seed({"a": "1"})
    store.cli("undo", run := store.turn("echo 2 > a"))
    store.sql("delete from kbfs.undos")
    page = site.ask(f"/runs/{run}").text
    assert "undid this run" in page and "/undo" not in page


def test_ticks_go_along_from_page_to_page(store, scriptless):
    store.seed({"kept": "1"})
    page, run = scriptless, store.turn("for n in $(seq 100 219); do echo 1 > $n; done")
    page.goto(f"/runs/{run}")
    boxes, chosen = page.get_by_role("checkbox"), []
    for button in ("Next page", "Next page", "First page"):
        for box in (boxes.first, boxes.last):
            box.check()
            chosen.append(box.get_attribute("aria-label").removeprefix("kb/"))
        press(page, button)
    shows(page, "4 changes on other pages are ticked too.")
    expect(boxes.last).to_be_checked()
    boxes.first.uncheck()
    press(page, "Next page")
    press(page, "Undo what is ticked")
    shows(page, "Took back 5 changes.")
    assert {*map(str, range(100, 220))} - store.texts().keys() == {*chosen[1:]}
    expect(page.locator("main")).not_to_contain_text("ticked too")
