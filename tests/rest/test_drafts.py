"""Documents over the HTTP API, for an agent whose changes go on from its draft."""

import pytest

from tests.rest.support import ok, problem
from tests.rest.test_documents import DOCUMENTS, A, matching
from tests.support import TEXT


@pytest.fixture
def ann(owner, client):
    ok(owner.put("/bases/kb/links/ann", json={"review": True, "continues": True}))
    return client(agent="ann")


def add(ann, address, line):
    read = ann.get(address)
    return ok(ann.put(address, content=read.text + line, headers=matching(read)), 202)


def test_each_edit_is_made_from_the_draft(store, owner, ann):
    new = f"{DOCUMENTS}/e/new.md"
    ok(ann.put(new, content="0\n"), 202)
    ok(ann.post("/bases/kb/move", json={"path": "d", "target": "moved"}), 202)
    for line in ("1\n", "2\n"):
        for address in (A, new):
            add(ann, address, line)
    runs = store.sql("select id from kbfs.runs")
    problem(ann.get(f"{DOCUMENTS}/d/b.md"), 404)
    assert ann.get(f"{DOCUMENTS}/moved/b.md").text == "two\n"
    assert ann.get(A, params={"version": 1}).text == owner.get(A).text == "one\n"
    assert ann.get(A, headers={"if-none-match": ann.get(A).headers["etag"]}).status_code == 304
    assert store.sql("select id from kbfs.runs") == runs
    last = ok(ann.put(new, content=ann.get(new).text + "3\n", headers={"if-match": "*"}), 202)
    ok(owner.post(f"/proposals/{last['proposal']}/approve"))
    assert store.conflicts() == []
    assert store.texts() == {
        "a.md": "one\n1\n2\n",
        "e/new.md": "0\n1\n2\n3\n",
        "moved/b.md": "two\n",
    }


def test_an_earlier_text_of_the_draft_is_stale_though_it_had_the_same_version(owner, ann):
    first = add(ann, A, "1\n")
    read = ann.get(A)
    add(ann, A, "2\n")
    assert ann.get(A, headers={"if-none-match": read.headers["etag"]}).status_code == 200
    for stale in (matching(read), {"if-match": f'"{first["id"]}.{first["version"]}"'}):
        assert problem(ann.put(A, content="lost", headers=stale), 412)["conflict"]
        problem(ann.delete(A, headers=stale), 412)
    problem(owner.put(A, content="lost", headers=matching(read)), 412)
    assert ann.get(A).text == "one\n1\n2\n"
    ok(ann.delete(A, headers=matching(ann.get(A))), 202)


def test_a_tag_fits_its_text_through_a_merge_and_an_approval(store, owner, ann):
    store.put("a.md", TEXT)
    ok(ann.put(A, content=TEXT + "mine\n", headers=matching(owner.get(A))), 202)
    store.put("a.md", "theirs\n" + TEXT)
    proposal = add(ann, A, "more\n")["proposal"]
    read = ann.get(A)
    assert read.text == f"theirs\n{TEXT}mine\nmore\n"
    ok(owner.post(f"/proposals/{proposal}/approve"))
    ok(ann.put(A, content="last\n", headers=matching(read)), 202)
