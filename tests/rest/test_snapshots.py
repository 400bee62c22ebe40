"""Snapshots and pinned links over the HTTP API."""

from kbfs import AsyncStore
from tests.rest.support import everything, ok, problem


def test_an_owner_pins_an_agent_whose_token_then_sees_the_past(store, client):
    store.api(AsyncStore.add_member, "pat", "kb", "owner")
    pat, ann = client(user="pat"), client(agent="ann")
    made = ok(pat.post("/bases/kb/snapshots", json={"name": "then"}), 201)
    assert (made["revision"], made["author"]) == (2, "pat")
    problem(pat.post("/bases/kb/snapshots", json={"name": "then"}), 409)
    problem(pat.post("/bases/kb/snapshots", json={"name": "2026"}), 400)
    problem(ann.post("/bases/kb/snapshots", json={"name": "mine"}), 403)
    ok(pat.post("/bases/kb/snapshots", json={"name": "first", "at": 1}), 201)
    assert [each["name"] for each in everything(pat, "/bases/kb/snapshots", 1)] == ["first", "then"]
    store.put("a.md", "later\n")
    store.put("new.md", "later one\n")
    assert ok(pat.put("/bases/kb/links/ann", json={"at": "then"}))["snapshot"] == "then"
    problem(pat.delete("/bases/kb/snapshots/then"), 409)

    assert ann.get("/bases/kb/documents/a.md").text == "one\n"
    problem(ann.get("/bases/kb/documents/new.md"), 404)
    problem(ann.put("/bases/kb/documents/mine.md", content="x"), 403)
    assert [e["path"] for e in everything(ann, "/bases/kb/search", query="one later")] == ["a.md"]
    assert [e["path"] for e in everything(ann, "/bases/kb/grep", pattern="one|later")] == ["a.md"]
    turn = ok(ann.post("/runs", json={}), 201)
    read = ok(ann.post(f"/runs/{turn['id']}/tools/read", json={"path": "kb/a.md"}))
    assert "pinned" in turn["prompt"] and read["text"].endswith("one")
    store.sql("update kbfs.conversations set saved_by = null")  # as on another replica
    assert ok(ann.post(f"/runs/{turn['id']}/tools/read", json={"path": "kb/a.md"})) == read
    ok(ann.post(f"/runs/{turn['id']}/finish"))
    ok(ann.get(f"/runs/{turn['id']}/report"))

    assert "-one\n+later\n" in ok(pat.get("/bases/kb/patch", params={"at": "then"}))["diff"]
    done = ok(pat.post("/bases/kb/restore", json={"path": "", "at": "then"}))
    assert (done["restored"], done["removed"]) == (["a.md"], ["new.md"])
    assert not ok(pat.put("/bases/kb/links/ann", json={"unpin": True}))["read_only"]
    ok(pat.delete("/bases/kb/snapshots/then"), 204)
