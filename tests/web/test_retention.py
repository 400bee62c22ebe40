"""How a retention is read, and what shortening it says, on the page and on the command line."""

import pytest
from playwright.sync_api import expect

import kbfs
from kbfs.model.quantities import LONGEST_RETENTION, parse_retention, retention_as_typed
from tests.web.browsing import press, shows

DAY = 86400
LOST = "2 old versions, 1 deleted document and 1 closed conflict"


@pytest.mark.parametrize(
    ("texts", "seconds"),
    [
        (("6M", "6m", "6 m", "6ms", "6", "1.5y", "-1d", "months", "", "99999 years"), None),
        (("6 months", "6 Months", "6mo"), 186 * DAY),
        (("1y", "1 year"), 366 * DAY),
        (("2w", "14d", "14 days", "336 hours"), 14 * DAY),
        (("6 minutes", "6min", "360s"), 360),
        (("0", "0 days"), 0),
    ],
)
def test_a_time_has_one_meaning_or_is_refused(texts, seconds):
    assert {parse_retention(text) for text in texts} == {seconds}


def test_what_is_shown_can_be_typed():
    times = [0, 1, 60, 100_001, DAY, 31 * DAY, LONGEST_RETENTION - 1, LONGEST_RETENTION]
    assert [parse_retention(retention_as_typed(each)) for each in times] == times


@pytest.fixture
def past(store):
    """A base with a year-old past, one version that was replaced today, and an open conflict."""
    with kbfs.connect(store.url) as api:
        api.create_base("kb")
        for path, versions in (("a", 3), ("d/gone", 2), ("contested", 2)):
            for number in range(versions):
                api.write(f"kb/{path}", b"%d" % number, force=True)
        api.remove("kb/d", recursive=True)
        for path in ("a", "contested"):
            with pytest.raises(kbfs.Refused):
                api.write(f"kb/{path}", b"late", expect=0)
        api.resolve(1, "stored")
        store.sql("update kbfs.history set at = at - interval '1 year'")
        store.sql("update kbfs.conflicts set closed_at = closed_at - interval '1 year'")
        api.write("kb/a", b"today", force=True)


def test_the_command_says_what_gc_then_erases(store, past):
    assert "6 months" in store.cli("base", "set", "kb", "--retention", "6M", code=2).err
    done = store.cli("base", "set", "kb", "--retention", "6 months")
    assert "retention 186 days" in done.out
    assert LOST in done.err and '--retention "forever"' in done.err
    (pruned,) = store.json("gc")
    assert (pruned["versions"], pruned["trashed"], pruned["conflicts"]) == (2, 1, 1)
    assert store.cli("base", "set", "kb", "--retention", "1y").err == ""
    assert "none yet" in store.cli("base", "set", "kb", "--retention", "1d").err
    assert "is 1 old version." in store.cli("base", "set", "kb", "--retention", "0").err


def test_the_page_asks_before_it_shortens(store, past, page):
    def stored():
        (base,) = store.json("base", "list")
        return base["retention"], base["deny"]

    def save(retention):
        page.get_by_label("keep history").fill(retention)
        press(page, "Save the settings")

    page.goto("/b/kb/settings")
    page.get_by_label("Denied terms").fill("Acme\nGlobex")
    save("6M")
    shows(page, 'cannot be "6M"; spell out a time')
    save("0")
    shows(page, "Keep no history?")
    press(page, "Back to the settings")
    expect(page.get_by_label("Denied terms")).to_have_value("Acme\nGlobex")
    save("6 months")
    shows(page, LOST)
    assert stored() == (None, [])
    store.cli("base", "set", "kb", "--deny", "Initech")
    press(page, "Shorten it, and save")
    assert stored() == (186 * DAY, ["Acme", "Globex", "Initech"])
    save("1y")
    assert stored()[0] == 366 * DAY


def test_a_confirmation_holds_only_for_the_time_that_it_named(store, past, site):
    assert site.post("/b/kb/settings", retention="0", shortens=DAY).status == 409
    assert site.post("/b/kb/settings", retention="1d", shortens=DAY).status == 303
    assert store.json("base", "list")[0]["retention"] == DAY
