"""Redacting a term, on the page."""

import kbfs
from tests.extraction import files
from tests.web.browsing import press, shows
from tests.web.test_people import SECRET, person


def test_a_dry_run_comes_first_and_the_term_is_kept_nowhere(store, scriptless, tmp_path):
    store.seed({"globex.md": "For Globex.\n", "a.pdf": files.pdf("Globex pays.")})
    page, answers = scriptless, []
    page.goto("/b/kb/settings")
    page.on("response", lambda answer: "/static/" in answer.url or answers.append(answer))
    press(page, "Redact…")
    page.get_by_label("Terms").fill("[redacted]")
    press(page, "Look for it")
    shows(page, "Nothing was changed. Give a term")
    page.get_by_label("Terms").fill(" Globex \n\n")
    press(page, "Look for it")
    press(page, "Change the terms")
    press(page, "Look for it")
    for words in ("Nothing has been changed yet", "stay in 1 place", "globex.md"):
        shows(page, words)
    assert store.text("globex.md") == "For Globex.\n"
    addresses = [each.get_attribute("href") for each in page.locator("a").all()] + [page.title()]
    page.get_by_label("This cannot be undone").check()
    press(page, "Redact")
    assert store.text("[redacted].md") == "For [redacted].\n"
    for words in ("Redacted in part", "is still in 1 place", "a.pdf", "cannot edit it out"):
        shows(page, words)
    assert {each.headers["cache-control"] for each in answers} == {"no-store"}
    kept = [*addresses, *(each.url for each in answers), page.content()]
    assert "globex" not in f"{kept}{(tmp_path / 'serve.log').read_text()}".lower()


def test_an_owner_of_one_base_redacts_that_alone_and_once(store, serve):
    for base in ("kb", "other"):
        store.seed({"a": "For Globex.\n"}, base)
    pat = person(serve("--user-header", "X-Forwarded-Email", KBFS_PROXY_SECRET=SECRET), "pat")
    with kbfs.connect(store.url) as api:
        api.add_member("pat", "kb", "owner")
        api.add_member("pat", "other", "editor")
        assert pat.post("/b/other/redact", terms="Globex", sure=1).status == 403
        assert pat.post("/b/kb/redact?terms=Globex", sure=1).status == 400
        done = pat.click_twice("/b/kb/redact", terms="Globex", sure=1)
        assert "It was taken out of" in done.text and "still in" not in done.text
        assert [each.agent for each in api.runs(base="kb") if each.label == "redact"] == ["pat"]
    assert (store.text("a", 1), store.text("a", base="other")) == (
        "For [redacted].\n",
        "For Globex.\n",
    )
