"""Runs, versions, the trash and searches, as the page tells them."""

import html
import re
from urllib.parse import quote

import kbfs


def hrefs(answer):
    return [html.unescape(each) for each in re.findall('href="(.*?)"', answer.text)]


def test_a_run_shows_each_document_s_net_change_once(store, site):
    store.seed({"log": "0\n"})
    saves = "for n in $(seq 60); do echo $n >> log; echo $n > f$n; done; echo last >> f1"
    run = store.turn(saves)
    with kbfs.connect(store.url) as api:
        first = api.browse_changes(run)
        second = api.browse_changes(run, after=first.next)
        assert sorted(first.items + second.items) == sorted(api.run_details(run).changes)
    assert (len(first.items), len(second.items), second.next) == (50, 11, None)
    (link,) = [each for each in hrefs(site.ask(f"/runs/{run}")) if "/history/log" in each]
    shown = site.ask(link).text
    assert "From version 1 to version 61" in shown and shown.count('class="line right"') == 60
    assert site.ask("/b/kb/history/log?from=9&version=4").text.count('class="line left"') == 5


def test_a_run_says_what_became_of_it_with_links_both_ways(store, site):
    store.seed({"a": "1"})
    store.seed({"b": "2"}, "other")
    held = store.turn("rm a")
    assert "was held" in site.ask(f"/runs/{held}").text
    assert "/holds/1" in hrefs(site.ask(f"/runs/{held}"))
    decider = store.json("holds", "confirm", "1")["run"]
    assert f"/runs/{decider}" in hrefs(site.ask("/holds/1"))
    assert "/holds/1" in hrefs(site.ask(f"/runs/{decider}"))

    run = store.turn("echo more >> ../other/b")
    assert "other/b" in site.ask("/runs").text
    assert "No document changed here" in site.ask("/b/kb/runs").text
    undo = store.json("undo", run)["run"]
    page = site.ask(f"/runs/{run}")
    assert "Undo this run" not in page.text and f"/runs/{undo}" in hrefs(page)
    assert f"/runs/{run}" in hrefs(site.ask(f"/runs/{undo}"))
    store.cli("undo", undo)
    assert "Undo this run" in site.ask(f"/runs/{run}").text


def test_deleting_a_folder_counts_it_and_restoring_stays_in_the_trash(store, site):
    store.seed({"d/a": "1", "d/e/b": "2", "keep": "3"})
    assert "with 2 documents in it" in site.ask("/b/kb/delete/d").text
    id = store.ls()["d/a"].id
    store.rm("d")
    landed = site.post("/b/kb/restore/d/a", id=id).headers["location"]
    assert landed.startswith("/b/kb/trash?") and "/b/kb/files/d/a" in hrefs(site.ask(landed))
    for address in ("/b/kb", "/b/kb/"):
        assert site.ask(address).headers["location"] == "/b/kb/files"


def test_searching_by_words_by_wrapped_text_and_by_path(store, site):
    store.seed(
        {
            "library/os.md": "Miscellaneous operating\n   system interfaces",
            "library/os.path.md": "Paths to a re\u0301sume\u0301",
            "howto/os.md": "Deployed <b> systems".encode("utf-16"),
        }
        | {f"many/{n}": "common" for n in range(25)}
    )

    def found(query, within, more=""):
        rows = site.ask(f"/b/kb/search?q={quote(query)}&in={within}{more}").text
        return re.findall(r'href="/b/kb/files/(.*?)"', rows.partition('class="rows')[2])

    assert found("library/os.md", "names") == ["library/os.md"]
    assert found("brary/OS", "names") == ["library/os.md", "library/os.path.md"]
    assert found("library/os.md", "words")[0] == "library/os.md"
    assert found("operating system", "text") == ["library/os.md"]
    assert found("Résumé", "text") == ["library/os.path.md"]
    assert found("deployed <b>", "text") == ["howto/os.md"]
    assert found("deploying a system", "words") == ["howto/os.md", "library/os.md"]
    passage = "<mark>Deployed</mark> &lt;b&gt; <mark>systems</mark>"
    assert passage in site.ask("/b/kb/search?q=deploy+system&in=words").text
    assert len({*found("common", "words"), *found("common", "words", "&after=20")}) == 25
