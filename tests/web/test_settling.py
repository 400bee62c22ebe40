"""Filtering decisions, and settling several at once."""

import contextlib
import re

from playwright.sync_api import expect

import kbfs
from tests.support import TEXT
from tests.web.browsing import press, shows

THEIRS = TEXT.replace("line 2\n", "theirs\n")


def refuse(api, ref, text, expect=1):
    with contextlib.suppress(kbfs.Refused):
        api.write(ref, text.encode(), expect=expect)


def test_merges_are_shown_and_what_has_changed_since_is_left(store, page):
    names = ("notes/a", "notes/b", "notes/clash", "notes/late", "other")
    store.seed(dict.fromkeys(names, TEXT))
    with kbfs.connect(store.url, author="bo") as api:
        for name in names:
            store.put(name, THEIRS)
            refuse(
                api,
                f"kb/{name}",
                TEXT.replace("line 2\n" if "clash" in name else "line 9\n", "mine\n"),
            )
        refuse(api, "kb/notes/a", TEXT.replace("line 15\n", "second\n"))
    page.goto("/decisions")
    page.get_by_label("path has").fill("kb/NOTES/")
    press(page, "Filter")
    press(page, "Merge both…")
    shows(page, "Nothing is ticked")
    page.get_by_label("For all that match").check()
    press(page, "Merge both…")
    shows(page, "its two sides do not merge")
    shows(page, "changes the same document first")
    expect(page.locator(".line.right")).to_have_text(["15second", "9mine", "9mine"])
    store.put("notes/late", THEIRS + "later\n")
    press(page, "Settle what is ticked")
    shows(page, "Settled 2 decisions.")
    shows(page, "kb/notes/late has changed since it was shown")
    assert store.text("notes/b") == THEIRS.replace("line 9\n", "mine\n")
    assert [each.path for each in store.conflicts()] == [
        "notes/a",
        "notes/clash",
        "notes/late",
        "other",
    ]
    expect(page.get_by_role("checkbox", name="Conflict")).to_have_count(3)


def test_conflicts_holds_and_proposals_are_settled_together(store, page):
    store.seed({"a": "1\n"})
    store.seed({"p": "1\n"}, "reviewed", agents=["cy"], review=True)
    store.seed({"h": "1\n"}, "held", agents=["di"])
    for button, texts in (
        ("Keep what is stored…", [{"a": "1\n"}, {"p": "1\n"}, {"h": "1\n"}]),
        ("Make the changes…", [{"a": "2\n"}, {"p": "1\n2\n"}, {}]),
    ):
        with kbfs.connect(store.url) as api:
            refuse(api, "kb/a", "2\n", expect=0)
            with api.tools("cy") as cy, api.tools("di") as di:
                cy.append("reviewed/p", "2\n")
                di.delete("held/h")
        page.goto("/decisions")
        for box in page.locator("[name=item]").all():
            box.check()
        press(page, button)
        press(page, "Settle what is ticked")
        shows(page, "Settled 3 decisions.")
        shows(page, "Nothing is waiting")
        assert [store.texts(base) for base in ("kb", "reviewed", "held")] == texts
        page.go_back()
        page.reload()
        shows(page, "closed already")


def test_filters_hold_across_pages_and_for_all_that_match(store, site):
    store.seed({"a": "1"})
    store.seed({"a": "1"}, "other")
    with kbfs.connect(store.url) as api:
        for number in range(55):
            refuse(api.acting_as("bo"), "kb/a", f"text {number // 2}", expect=0)
        refuse(api.acting_as("cy"), "kb/a", "x", expect=0)
        refuse(api.acting_as("bo"), "other/a", "x", expect=0)
    first = site.ask("/decisions?base=kb&agent=bo").text
    after = re.search(r'name="after" value="(.*?)"', first)[1]
    following = f"/decisions?base=kb&agent=bo&after={after}"
    assert [page.count('href="/conflicts/') for page in (first, site.ask(following).text)] == [
        50,
        5,
    ]
    assert "Nothing matches" in site.ask("/decisions?kind=hold").text
    shown = site.ask("/decisions/settle?base=kb&agent=bo&every=on&way=keep").text
    items = [("item", each) for each in re.findall('name="item" value="(.*?)"', shown)]
    done = site.ask("/decisions/settle", [("key", site.key), ("way", "keep"), *items])
    assert "Settled 55 decisions" in site.ask(done.headers["location"]).text
    (left,) = store.json("conflicts", "--base", "other")
    store.cli("conflicts", "resolve", str(left["id"]), "--keep", "refused")
    late = site.post("/decisions/settle", way="keep", item=f"conflict:{left['id']}:")
    assert "was resolved already" in site.ask(late.headers["location"]).text
    assert [(each.base, each.agent) for each in store.conflicts()] == [("kb", "cy")]


def test_a_rename_survives_a_conflict_that_is_settled_by_hand(store, page):
    store.seed({"a": "old\n"}, review=True)
    store.turn("mv a z; echo mine > z")
    store.put("a", "theirs\n")
    store.cli("proposals", "approve", "1", code=3)
    page.goto("/conflicts/1")
    shows(page, "also renames it to z")
    press(page, "Edit by hand")
    page.locator("textarea").fill("both\n")
    press(page, "Save")
    shows(page, "Saved as version 3")
    assert (store.texts(), store.conflicts()) == ({"z": "both\n"}, [])


def test_approve_is_offered_only_for_what_is_shown_whole(store, site):
    prose = "".join(f"Paragraph {n}.\n\n" for n in range(2500))
    store.seed({"prose": prose}, review=True)
    store.turn("sed -i 's/ph 3\\./ph three./; s/ph 2490\\./ph last./' prose")
    store.turn("seq 3000 > long")
    store.turn("printf 'a\\0b' > binary; echo text > plain")
    short = site.ask("/proposals/1").text
    assert "ph last." in short and "Approve what" in short and short.count('class="line') < 30
    cut, whole = site.ask("/proposals/2").text, site.ask("/proposals/2?whole=1").text
    assert "Approve what" not in cut and 'formaction="/proposals/2?whole=1"' in cut
    assert "Approve what" in whole and ">3000<" in whole
    boxes = re.findall(r'<input type="checkbox" name="id"[^>]*>', site.ask("/proposals/3").text)
    assert ["checked" in box for box in boxes] == [False, True]
    together = site.ask("/decisions/settle?way=apply&every=1").text
    assert together.count("not all of it can be shown") == 2
