"""Settings that two owners change at once, and terms that are typed as a list."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import kbfs
from kbfs.text.terms import separated
from tests.web.browsing import press, shows


def shown(site, address):
    """The form at an address, as it is sent if nothing is typed."""
    twins = re.findall(r'(?s)name="was_(\w+)" value="(.*?)"', site.ask(address).text)
    return {start + name: html.unescape(value) for name, value in twins for start in ("", "was_")}


def denied(store):
    return store.json("base", "list")[0]["deny"]


def test_each_owner_s_terms_stay_and_each_name_of_a_list_is_blocked(store, page):
    store.seed({"a": "1"})
    store.cli("base", "set", "kb", "--deny", "Old", "--deny", "Older")
    other = page.context.new_page()
    for tab, terms in ((page, "Old\nAcme"), (other, "Older\nOld\nGlobex, Initech")):
        tab.goto("/b/kb/settings")
        tab.get_by_label("Denied terms").fill(terms)
    press(page, "Save the settings")
    shows(page, 'Now denied: "Acme". No longer denied: "Older".')
    other.get_by_label("largest document").fill("lots")  # the form that comes back has both lists
    press(other, "Save the settings")
    other.get_by_label("largest document").fill("1M")
    press(other, "Save the settings")
    assert denied(store) == ["Acme", "Globex", "Initech", "Old"]
    for name in ("Acme", "Globex", "Initech"):
        store.cli("put", "kb/b", stdin=f"We met {name}.", code=3)


def test_forms_that_are_sent_together_lose_nothing(store, site):
    store.seed({"a": "1"})
    form, names = shown(site, "/b/kb/settings"), [f"Client {each}" for each in "ABCDEF"]

    def statuses(field, values):
        def send(value):
            return site.post("/b/kb/settings", **form | {field: value}).status

        with ThreadPoolExecutor(len(values)) as pool:
            return sorted(pool.map(send, values))

    assert statuses("deny", names) == [303] * 6 and denied(store) == names
    assert statuses("max_delete", "123456") == [303] + [409] * 5


def test_a_refusal_names_every_field_that_saving_again_would_replace(store, site):
    store.seed({"a": "1"})
    form = shown(site, "/b/kb/settings") | {"max_size": "1M", "max_delete": "9"}
    store.cli("base", "set", "kb", "--max-size", "2M", "--max-delete", "7")
    text = html.unescape(site.post("/b/kb/settings", **form).text)
    assert 'document has been set to "2M", and the most deletions has been set to "7"' in text


def test_a_link_s_folders_are_merged_and_its_limits_outlast_an_unlink(store, page):
    store.seed({f"{folder}/x": "1" for folder in "abcd"}, agents=())
    store.cli("link", "cy", "kb", "--review", "--write", "a", "--write", "b")
    page.goto("/b/kb/link?agent=cy")
    page.get_by_label("Folders, one").fill("a\nb\nd")
    store.cli("link", "cy", "kb", "--write", "a", "--write", "c")
    press(page, "Save")
    shows(page, 'its list of folders has been set to "a", "c"')
    press(page, "Save")
    (link,) = store.json("agent", "list")
    assert link["write"] == ["a", "c", "d"] and link["review"]

    press(page, "Change the link of cy")
    store.cli("unlink", "cy", "kb")
    press(page, "Save")
    press(page, "Link")
    assert store.json("agent", "list") == [link]


@pytest.mark.parametrize(
    ("typed", "terms"),
    [
        ("Globex, Initech", ["Globex", "Initech"]),
        ("Globex;Initech\tAcme Corp | Hooli / Umbrella,", None),
        ("東京電力、日立", ["東京電力", "日立"]),
        ("Acme, Inc., Incitec", ["Acme, Inc.", "Incitec"]),
        ("10,000 Maniacs", ["10,000 Maniacs"]),
        ("AC/DC", ["AC/DC"]),
    ],
)
def test_a_list_is_parted_and_a_name_is_not(typed, terms):
    assert separated([typed]) == (terms or ["Globex", "Initech", "Acme Corp", "Hooli", "Umbrella"])


def test_a_list_is_parted_by_every_way_in(store, site):
    store.seed({"a": "Initech"})
    store.cli("base", "scan", "kb", "--deny", "Globex, Initech", code=3)
    store.cli("base", "set", "kb", "--deny", "Globex, Initech; Hooli")
    assert denied(store) == ["Globex", "Hooli", "Initech"]
    with kbfs.connect(store.url) as api:
        assert api.configure_base("kb", allow=["globex, hooli"]).deny == ("Initech",)
    # A stored term that has a comma stays one until somebody types it anew.
    store.sql("update kbfs.bases set deny = array['Black, Decker']")
    for typed, terms in (
        ("Black, Decker\nAcme", ["Acme", "Black, Decker"]),
        ("Black; Decker", ["Black", "Decker"]),
    ):
        site.post("/b/kb/settings", **shown(site, "/b/kb/settings") | {"deny": typed})
        assert denied(store) == terms
    for typed in ("Black\nDecker\n!!", "Black\nDecker\nSmith, J"):
        answer = site.post("/b/kb/settings", **shown(site, "/b/kb/settings") | {"deny": typed})
        assert "is no term" in answer.text and denied(store) == terms
