"""Documents over the HTTP API: bytes, ETags, and what an agent's token meets."""

import random
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from kbfs import AsyncStore
from tests.rest.support import everything, ok, problem

DOCUMENTS = "/bases/kb/documents"
A = f"{DOCUMENTS}/a.md"


def matching(response):
    return {"if-match": response.headers["etag"]}


def test_a_document_is_made_read_replaced_and_deleted(store, owner):
    address = f"{DOCUMENTS}/new/c.md"
    made = owner.put(address, content=b"\xff\0first", params={"author": "Zoë"})
    assert ok(made, 201)["version"] == 1
    read = owner.get(address)
    assert (read.content, read.headers["etag"]) == (b"\xff\0first", made.headers["etag"])
    assert owner.get(address, headers={"if-none-match": read.headers["etag"]}).status_code == 304
    head = owner.head(address)
    assert (head.content, head.headers["content-length"]) == (b"", "7")
    second = owner.put(address, content=b"", headers=matching(read))
    assert ok(second)["version"] == 2 and owner.get(address).content == b""
    assert owner.get(address, params={"version": 1}).content == read.content
    assert store.json("log", "kb/new/c.md")[0]["author"] == "Zoë"
    problem(owner.delete(address, headers=matching(read)), 412)
    assert ok(owner.delete(address, headers=matching(second)))["deleted"] == 1
    problem(owner.get(address), 404)
    assert store.conflicts() == []


def test_a_stale_write_is_refused_and_kept_as_a_conflict(store, owner):
    read = owner.get(A)
    store.put("a.md", "theirs\n")
    refused = problem(owner.put(A, content=b"mine\n", headers=matching(read)), 412)
    assert (refused["code"], refused["version"], store.text("a.md")) == ("Refused", 2, "theirs\n")
    assert owner.get(f"/conflicts/{refused['conflict']}/bytes").content == b"mine\n"


def test_an_etag_does_not_fit_another_document_with_the_same_name_and_version(store, owner):
    read = owner.get(A)
    store.rm("a.md")
    assert problem(owner.put(A, content=b"mine", headers=matching(read)), 412)["version"] == 0
    assert store.put("a.md", "another").version == 1
    assert problem(owner.put(A, content=b"mine", headers=matching(read)), 412)["conflict"]
    problem(owner.delete(A, headers=matching(read)), 412)
    assert store.text("a.md") == "another"


def test_replacing_needs_a_condition(store, owner):
    assert "If-Match" in problem(owner.put(A, content=b"x"), 428)["detail"]
    tag = owner.get(A).headers["etag"]
    for headers, status in (
        ({"if-none-match": "*"}, 412),
        ({"if-match": "1"}, 412),
        ({"if-match": ""}, 412),
        ({"if-match": f"{tag}, {tag}"}, 400),
        ({"if-none-match": tag}, 400),
        ({"if-match": tag, "content-encoding": "gzip"}, 415),
        ({"if-match": tag, "content-range": "bytes 0-0/9"}, 400),
    ):
        problem(owner.put(A, content=b"x", headers=headers), status)
    problem(owner.put(f"{DOCUMENTS}/absent", content=b"x", headers={"if-match": "*"}), 412)
    assert store.texts() == {"a.md": "one\n", "d/b.md": "two\n"}
    ok(owner.put(A, content=b"weak", headers={"if-match": f"W/{tag}"}))
    ok(owner.put(A, content=b"any", headers={"if-match": "*"}))
    assert store.text("a.md") == "any"


@pytest.mark.parametrize("holder", [{"owner": True}, {"agent": "ann"}], ids=str)
def test_of_writers_with_one_etag_one_lands_and_no_text_is_lost(store, client, holder):
    api = client(**holder)
    headers = matching(api.get(A))
    with ThreadPoolExecutor(8) as pool:
        answers = [*pool.map(lambda n: api.put(A, content=f"{n}", headers=headers), range(8))]
    assert sorted(each.status_code for each in answers) == [200] + [412] * 7
    kept = [store.text("a.md"), *(store.refused(each).decode() for each in store.conflicts())]
    assert sorted(kept) == [*"01234567"]


def test_a_write_whose_answer_was_lost_can_be_sent_again(store, owner):
    headers = matching(owner.get(A))
    first, again = (owner.put(A, content=b"new", headers=headers) for _ in range(2))
    assert ok(first) == ok(again) and store.conflicts() == []


@pytest.mark.parametrize("name", ["ação 100%.md", "a?b#c", "line\nbreak\n", "d/documents/x", "%2F"])
def test_any_name_survives_its_address(store, owner, name):
    for safe in ("/", ""):  # generated clients encode the slashes too
        ok(owner.put(f"{DOCUMENTS}/{quote(name, safe)}", content=b"x"), 201)
    assert store.text(name) == "x"


def test_an_address_cannot_mean_something_else(store, owner):
    before = store.rows()
    problem(owner.put(f"{DOCUMENTS}/caf%E9.md", content=b"x"), 400)
    problem(owner.put(f"{DOCUMENTS}/a%00b", content=b"x"), 400)
    problem(owner.put(f"{DOCUMENTS}/d%2F..%2Fx", content=b"x"), 400)
    problem(owner.put(f"{DOCUMENTS}/d", content=b"x"), 409)
    problem(owner.delete("/bases/kb%2Fdocuments%2Fa.md"), 404)
    problem(owner.delete(f"{DOCUMENTS}/../../kb"), 400)
    problem(owner.delete(f"{DOCUMENTS}/"), 404)
    assert "recursive=true" in problem(owner.delete(f"{DOCUMENTS}/d"), 409)["detail"]
    assert store.rows() == before


def test_stored_html_cannot_run(store, owner):
    store.put("x.html", "<script>alert(1)</script>")
    headers = owner.get(f"{DOCUMENTS}/x.html").headers
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"] == "attachment"
    assert headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in headers["content-security-policy"]


def test_a_large_document_streams_both_ways_up_to_its_base_s_limit(store, owner):
    data = random.Random(0).randbytes(9 * 2**20)
    store.api(AsyncStore.configure_base, "kb", max_size=len(data))

    def in_parts(data):
        return (data[n : n + 2**16] for n in range(0, len(data), 2**16))

    ok(owner.put(f"{DOCUMENTS}/big", content=in_parts(data)), 201)
    assert owner.get(f"{DOCUMENTS}/big").content == data
    store.api(AsyncStore.configure_base, "kb", max_size=10)
    for content in (b"x" * 11, in_parts(b"x" * 11)):
        assert problem(owner.put(f"{DOCUMENTS}/more", content=content), 413)["code"] == "TooLarge"


def test_a_body_that_is_cut_short_stores_nothing(store, server, owner):
    head = f"PUT /api/v1{A} HTTP/1.1\r\nHost: x\r\nIf-Match: *\r\nContent-Length: 100\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(
            f"{head}Authorization: {owner.headers['authorization']}\r\n\r\nhalf".encode()
        )
        connection.shutdown(socket.SHUT_WR)
        assert b" 20" not in connection.recv(12)
    assert owner.get(A).content == b"one\n"


def test_a_base_s_rules_are_kept(store, owner):
    ok(owner.patch("/bases/kb", json={"deny": ["Globex"]}))
    blocked = problem(owner.put(f"{DOCUMENTS}/x", content=b"\nfor globex"), 422)
    assert (blocked["code"], blocked["line"]) == ("Blocked", 2)
    problem(owner.post("/bases/kb/move", json={"path": "a.md", "target": "globex.md"}), 422)


def test_documents_are_moved_listed_and_restored(store, owner):
    assert (
        ok(owner.post("/bases/kb/move", json={"path": "a.md", "target": "e/"}))["path"] == "e/a.md"
    )
    problem(owner.post("/bases/kb/move", json={"path": "e/a.md", "target": "d/b.md"}), 409)
    ok(owner.post("/bases/kb/folders", json={"path": "f & g"}), 201)
    store.put("z", "")
    assert [each["path"] for each in everything(owner, DOCUMENTS, 1)] == ["d", "e", "f & g", "z"]
    assert everything(owner, DOCUMENTS, folder="e") == [ok(owner.get("/bases/kb/entries/e/a.md"))]
    ok(owner.delete(f"{DOCUMENTS}/d", params={"recursive": True}))
    assert ok(owner.post("/bases/kb/restore", json={"path": "d"}))["restored"] == ["d/b.md"]


def test_an_agent_s_token_meets_its_scopes(store, client):
    store.api(AsyncStore.link, "ann", "kb", write=["d"], folder="alias")
    store.seed({"x": "1"}, "other", agents=["bob"])
    ann = client(agent="ann")
    ok(ann.put(f"{DOCUMENTS}/d/c.md", content=b"x", params={"author": "the boss"}), 201)
    assert store.json("log", "kb/d/c.md")[0]["author"] == "ann"
    problem(ann.put(A, content=b"x", headers={"if-match": "*"}), 403)
    problem(ann.delete(A), 403)
    problem(ann.post("/bases/kb/move", json={"path": "d/b.md", "target": "b.md"}), 403)
    problem(ann.get("/bases/other/documents/x"), 404)
    problem(ann.delete("/bases/other/documents/x"), 404)
    assert sorted(store.ls()) == ["a.md", "d/b.md", "d/c.md"]
    assert everything(ann, "/runs", live=True) == []


def test_an_agent_s_change_under_review_becomes_a_proposal(store, client, owner):
    store.api(AsyncStore.link, "ann", "kb", review=True)
    ann, before = client(agent="ann"), store.texts()
    answers = [
        ann.put(A, content=b"proposed\n", headers=matching(ann.get(A))),
        ann.post("/bases/kb/move", json={"path": "d", "target": "e"}),
    ]
    assert [ok(each, 202)["proposal"] for each in answers] == [1, 2]
    assert "etag" not in answers[0].headers and store.texts() == before
    problem(ann.post("/proposals/1/approve"), 403)
    for number in (1, 2):
        ok(owner.post(f"/proposals/{number}/approve"))
    assert store.texts() == {"a.md": "proposed\n", "e/b.md": "two\n"}


def test_an_agent_s_deletion_meets_listing_safety(store, client, owner):
    ann = client(agent="ann")
    assert ok(ann.delete(A))["deleted"] == 1
    held = ok(ann.delete(f"{DOCUMENTS}/d", params={"recursive": True}), 202)
    assert (held["deleted"], held["hold"], [*store.ls()]) == (0, 1, ["d/b.md"])
    problem(ann.post("/holds/1/confirm"), 403)
    assert ok(owner.post("/holds/1/confirm"))["deleted"] == 1
