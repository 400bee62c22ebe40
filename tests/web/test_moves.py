"""Links and addresses after a rename, and the order of a folder."""

import html
import random
import re

import pytest

import kbfs
from tests.web.reading import links

INDEX = "[a](contract.md) [b](../shared/terms%20(new)#x) [[contract]] [[Price list]]"


@pytest.fixture
def api(store):
    others = (
        "acme/contract.md",
        "globex/contract.md",
        "shared/terms (new).md",
        "far/Price list.md",
    )
    store.seed({"acme/index.md": INDEX} | dict.fromkeys(others, "x"))
    with kbfs.connect(store.url) as api:
        yield api


def leads(api, target, path="acme/index.md", wiki=False):
    found = api.follow(f"kb/{path}", [target], wiki=wiki)
    return found[target].path if found else None


def move(api, old, new):
    api.move(f"kb/{old}", f"kb/{new}")


def test_a_link_follows_its_document_and_never_opens_a_namesake(api, site):
    move(api, "acme/contract.md", "acme/agreement.md")
    move(api, "far/Price list.md", "far/Prices.md")
    move(api, "shared", "common")
    assert links(site.ask("/b/kb/files/acme/index.md").text.partition("<article")[2]) == [
        *("/acme/agreement.md", "/common/terms (new).md#md-x"),
        *("/acme/agreement.md", "/far/Prices.md"),
    ]
    move(api, "acme/agreement.md", "far/signed.md")
    api.write("kb/acme/index.md", b"[a](contract.md) edited", expect=1)
    move(api, "acme", "ACME Ltd")
    assert leads(api, "contract.md", "ACME Ltd/index.md") == "far/signed.md"
    assert leads(api, "acme/contract", "top.md") == "far/signed.md"
    api.remove("kb/far/signed.md")
    assert leads(api, "contract.md", "ACME Ltd/index.md") is None
    assert leads(api, "/contract.md", "ACME Ltd/index.md") is None
    assert leads(api, "contract", "ACME Ltd/index.md", wiki=True) == "globex/contract.md"


def test_a_name_means_whoever_has_it_or_had_it_last(api):
    move(api, "acme/contract.md", "acme/first.md")
    api.write("kb/acme/contract.md", b"second")
    assert leads(api, "contract.md") == "acme/contract.md"
    move(api, "acme/contract.md", "acme/second.md")
    assert leads(api, "contract.md") == "acme/second.md"
    api.remove("kb/acme/second.md")
    assert leads(api, "contract.md") is None
    move(api, "globex", "old")
    api.write("kb/globex/other.md", b"in a new folder of the old name")
    assert leads(api, "../globex/contract.md") == "old/contract.md"


def test_a_moved_document_keeps_the_links_that_it_had_and_gains_none(api):
    api.write("kb/acme/old-contract.md", b"x")
    api.write("kb/a/b/keep", b"x")
    move(api, "acme", "a/acme")
    move(api, "a/acme/index.md", "a/b/index.md")
    move(api, "a/b/index.md", "a/b/home.md")
    move(api, "a/acme/contract.md", "a/acme/signed.md")
    api.write("kb/a/acme/contract.md", b"which the link never opened")
    api.write("kb/a/b/home.md", f"{INDEX} [c](old-contract.md)".encode(), expect=1)
    assert leads(api, "contract.md", "a/b/home.md") == "a/acme/signed.md"
    assert leads(api, "../shared/terms (new)", "a/b/home.md") == "shared/terms (new).md"
    assert leads(api, "old-contract.md", "a/b/home.md") is None
    api.write("kb/a/b/contract.md", b"beside it")
    assert leads(api, "contract.md", "a/b/home.md") == "a/b/contract.md"


def test_every_path_that_a_document_has_had_leads_to_it(store):
    chance, had = random.Random(2), {}
    store.seed({f"f{n}/g{n}/d{n}.md": "x" for n in range(4)})
    with kbfs.connect(store.url) as api:
        ids = [api.stat(f"kb/f{n}/g{n}/d{n}.md").id for n in range(4)]
        for step in range(25):
            paths = [api.locate("kb", id).path for id in ids]
            had |= zip(paths, ids, strict=True)
            old, to = (each.split("/") for each in chance.sample(paths, 2))
            old, to = old[: chance.randint(1, len(old))], to[: chance.randrange(len(to))]
            if to[: len(old)] != old:
                move(api, "/".join(old), "/".join([*to, f"n{step}"]))
        assert len(had) > 20
        assert {path: api.trace(f"kb/{path}").id for path in had} == had
        assert api.trace("kb/never.md") is None


def test_an_old_address_leads_on(api, site):
    move(api, "acme/contract.md", "acme/a #1.md")
    move(api, "acme", "new")
    for old, new in {
        "files/acme": "files/new?said=",
        "files/acme/contract.md?version=1": "files/new/a%20%231.md?version=1&said=",
        "history/acme/contract.md": "history/new/a%20%231.md?said=",
        "raw/acme/contract.md?address=x": "raw/new/a%20%231.md?address=x",
    }.items():
        answer = site.ask(f"/b/kb/{old}")
        assert answer.status == 303 and answer.headers["location"].startswith(f"/b/kb/{new}")
    assert "This was at acme" in site.ask(site.ask("/b/kb/files/acme").headers["location"]).text
    assert site.ask("/b/kb/files/new/index.md?version=9").status == 404
    api.remove("kb/new/a #1.md")
    assert site.ask("/b/kb/files/acme/contract.md").status == 404


def test_a_folder_is_in_people_s_order_on_every_page(store, site):
    folders = ["a2", "A10", "Ébauches", "zoo"]
    documents = [
        *("1a" * 127, "02.md", "2.md", "10.md", "2026-9-1.md", "2026-10-1.md", "apple.md"),
        *(
            "Banana.md",
            "banana.md",
            "E\u0301cole.md",
            "élan.md",
            "Ember.md",
        ),
        *(
            "Łódź.md",
            "plan.md",
            "plan 2.md",
            "Plan-3.md",
            "plan_10.md",
            "plans.md",
            "v1.9",
            "v1.10",
        ),
        *("Zebra.md", "арбуз.md", "Банан.md", "ﷺ" * 85),
    ]
    store.seed(dict.fromkeys([*documents, *(f"{each}/x" for each in folders)], "x"))
    with kbfs.connect(store.url) as api:
        for limit in (1, 3):
            pages = [api.browse("kb", limit=limit)]
            while pages[-1].next:
                pages.append(api.browse("kb", limit=limit, after=pages[-1].next))
            assert [each.path for page in pages for each in page.items] == folders + documents
    tree = re.search('(?s)class="tree".*?</nav>', html.unescape(site.ask("/b/kb/files").text))
    assert re.findall(">([^<>]+)</a>", tree[0]) == ["kb", *folders]
