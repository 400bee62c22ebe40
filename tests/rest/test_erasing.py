"""Scanning, redacting, purging and splitting over HTTP."""

from kbfs import AsyncStore
from tests.dumps import holding


def test_a_base_s_owner_finds_a_term_and_takes_it_out(store, client):
    store.put("Acme.md", "for Acme\n")
    for person, role in (("pat", "owner"), ("sam", "editor")):
        store.api(AsyncStore.add_member, person, "kb", role)
    pat, sam = client(user="pat"), client(user="sam")
    found = pat.post("/bases/kb/scan", json={"deny": ["acme"]}).json()["items"]
    assert [(each["path"], each["line"]) for each in found] == [("Acme.md", None), ("Acme.md", 1)]
    asked = {"terms": ["acme"], "dry_run": True}
    assert sam.post("/bases/kb/redact", json=asked).status_code == 403
    assert pat.post("/bases/kb/redact", json={"terms": ["acme"]}).status_code in (400, 422)
    dry = pat.post("/bases/kb/redact", json=asked, headers={"idempotency-key": "1"}).json()
    assert (len(dry["found"]), store.text("Acme.md")) == (2, "for Acme\n")
    done = pat.post("/bases/kb/redact", json=asked | {"dry_run": False}).json()
    assert (done["left"], store.text("[redacted].md", 1)) == ([], "for [redacted]\n")
    assert store.sql("select count(answer) from kbfs.answers") == [(0,)]
    assert holding(store.url, "for acme") == set()


def test_the_store_s_owner_splits_and_purges(store, owner):
    made = owner.post("/bases/kb/split", json={"path": "d", "name": "new"})
    assert (made.status_code, made.json()["documents"]) == (201, 1)
    assert owner.post("/bases/kb/purge", json={"path": "a.md"}).json()["paths"] == ["a.md"]
    assert (store.texts(), store.texts("new")) == ({}, {"b.md": "two\n"})
