"""What an owner's backend does over the HTTP API, beside what the command line says."""

from datetime import datetime

from kbfs import AsyncStore
from tests.rest.support import everything, ok, problem


def same(value):
    """JSON in which a time compares as a time, however its zone is spelt."""
    if isinstance(value, list):
        return [*map(same, value)]
    if not isinstance(value, dict):
        return value
    times = ("at", "started_at", "ended_at", "created", "expires")
    return {k: datetime.fromisoformat(v) if k in times and v else same(v) for k, v in value.items()}


def test_each_list_has_what_the_command_line_has(store, owner):
    store.seed({f"many/{n:02}": f"word {n}\nword again\n" for n in range(21)})
    store.seed({"x": "1"}, "second", review=True)
    store.seed({"x": "1"}, "third", agents=["eve"])
    for n in range(3):
        store.put("a.md", f"{n}")
        store.put("long", "line\n" * (n + 3))
        store.rm(f"many/{n:02}")
        store.cli("put", "kb/a.md", "--expect", "1", stdin=f"stale {n}", code=3)
        store.api(AsyncStore.add_member, f"p/{n}", "kb", "viewer")
        store.turn(f"echo {n} > ../second/new{n}")
        store.cli("run", "eve", "--at", store.mount_point(), "--", "rm", "third/x", code=3)
        store.token(agent="ann")
    newest_first = ("conflicts", "holds", "proposals", "runs")
    for address, command in {
        **{f"/{name}": [name] for name in newest_first},
        "/bases": ["base", "list"],
        "/links": ["agent", "list"],
        "/members": ["member", "list"],
        "/tokens": ["token", "list"],
        "/bases/kb/versions/a.md": ["log", "kb/a.md"],
        "/bases/kb/blame/long": ["blame", "kb/long"],
        "/bases/kb/log": ["log", "kb"],
        "/bases/kb/trash": ["trash", "kb"],
    }.items():
        expected = store.json(*command)
        order = -1 if command[0] in (*newest_first, "trash") else 1
        assert len(expected) > 2 and same(everything(owner, address))[::order] == same(expected)
    assert same(everything(owner, "/bases/kb/log", 5, since=2)) == same(
        store.json("log", "kb", "--since", "2")
    )
    assert everything(owner, "/bases/kb/grep", 5, pattern="wor+d") == store.json(
        "grep", "-n", "wor+d", "kb"
    )
    only = {"query": "word", "include": "many/*1*", "exclude": "*0*", "where": "draft!=true"}
    flags = [f"--{name}={value}" for name, value in only.items() if name != "query"]
    assert (some := everything(owner, "/bases/kb/search", 1, **only))
    assert some == store.json("search", "word", "kb", "-n", "99", *flags)
    assert all("1" in hit["path"] and "0" not in hit["path"] for hit in some)
    assert everything(owner, "/bases/kb/search", 5, query="word", where="draft") == []
    assert everything(owner, "/bases/kb/search", 5, query="word", folder="many") == store.json(
        "search", "word", "kb/many", "-n", "99"
    )
    assert same(ok(owner.get("/conflicts/1"))) == same(store.json("conflicts", "show", "1"))
    assert same(ok(owner.get("/proposals/1"))) == same(
        store.json("proposals", "show", "1") | {"next": None}
    )
    assert ok(owner.get("/bases/kb/diff/a.md")) == store.json("diff", "kb/a.md")


def test_a_base_is_set_up_and_taken_down(store, owner, client):
    assert ok(owner.post("/bases", json={"name": "new"}), 201)["documents"] == 0
    problem(owner.post("/bases", json={"name": "new"}), 409)
    changed = ok(owner.patch("/bases/new", json={"max_delete": "20%", "retention": 3600}))
    assert (changed["max_delete"], changed["retention"]) == ("20%", 3600)
    assert ok(owner.put("/bases/new/links/eve", json={"read_only": True}))["read_only"]
    assert ok(owner.put("/bases/new/links/eve", json={"folder": "f"}))["read_only"]
    assert "/kb/f" in ok(owner.get("/agents/eve/prompt", params={"at": "/kb"}))["prompt"]
    made = ok(owner.post("/tokens", json={"agent": "eve", "expires": 60}), 201)
    eve = client(token=made["token"])
    assert [each["name"] for each in everything(eve, "/bases")] == ["new"]
    ok(owner.delete("/bases/new/links/eve"), 204)
    assert everything(eve, "/bases") == []
    ok(owner.delete(f"/tokens/{made['id']}"))
    assert "revoked" in problem(eve.get("/bases"), 401)["detail"]
    problem(owner.delete("/bases/new", params={"erase": "kb"}), 400)
    ok(owner.delete("/bases/new", params={"erase": "new"}), 204)
    problem(owner.get("/bases/new"), 404)


def test_a_base_s_owner_has_an_agent_of_its_own(store, client):
    store.cli("member", "add", "pat", "kb", "--role", "owner")
    pat, link = client(user="pat"), "/bases/kb/links/kb%2Fwriter"
    before = ok(pat.put(link, json={"review": True}))
    ok(pat.delete(link), 204)
    assert ok(pat.put(link, json={"as_before": True})) == before
    assert "proposals" in ok(pat.get("/agents/kb%2Fwriter/prompt"))["prompt"]
    made = ok(pat.post("/tokens", json={"agent": "kb/writer"}), 201)
    assert ok(pat.delete(f"/tokens/{made['id']}"))["maker"] == "pat"
    problem(pat.put("/bases/kb/links/writer", json={}), 403)


def test_a_run_is_read_and_undone(store, owner):
    run = store.turn(r"printf 'caf\351\n' > a.md; rm d/b.md")
    report = ok(owner.get(f"/runs/{run}/report"))
    assert (report["written"], report["deleted"]) == (1, 1)
    assert everything(owner, f"/runs/{run}/changes") == store.json("runs", "show", run)["changes"]
    assert ok(owner.get(f"/runs/{run}/diff")) == store.json("diff", run)
    assert [each["id"] for each in everything(owner, "/runs", agent="ann")] == [run]
    for body in ({"dryRun": True}, {"dry_run": "yes"}):
        problem(owner.post(f"/runs/{run}/undo", json=body), 400)
    assert "JSON" in problem(owner.post(f"/runs/{run}/undo", data={"dry_run": 1}), 400)["detail"]
    planned = ok(owner.post(f"/runs/{run}/undo", json={"dry_run": True}))
    assert planned == store.json("undo", run, "--dry-run") and len(store.ls()) == 1
    ok(owner.post(f"/runs/{run}/undo"))
    assert store.texts() == {"a.md": "one\n", "d/b.md": "two\n"}


def test_a_decision_is_made_once(store, owner):
    store.put("a.md", "theirs\n")
    store.cli("put", "kb/a.md", "--expect", "1", stdin="mine\n", code=3)
    store.turn("rm -r *")
    store.api(AsyncStore.link, "ann", "kb", review=True)
    store.turn("echo 1 > x; echo 2 > y; echo 3 > z")
    clash = problem(owner.post("/conflicts/1/resolve", json={"keep": "merged"}), 409)
    assert clash["code"] == "Clash" and "theirs" in clash["text"] and "mine" in clash["text"]
    assert len(everything(owner, "/holds/1/journal")) == 3
    proposed = everything(owner, "/proposals/1", key="documents")
    assert [each["diff"][-3:] for each in proposed] == ["+1\n", "+2\n", "+3\n"]
    problem(owner.post("/proposals/1/approve", json={"expect": "other"}), 409)
    for address, body in {
        "/conflicts/{}/resolve": {"keep": "refused"},
        "/holds/{}/dismiss": None,
        "/proposals/{}/approve": {"only": ["y"]},
    }.items():
        ok(owner.post(address.format(1), json=body))
        problem(owner.post(address.format(1), json=body), 409)
        problem(owner.post(address.format(9), json=body), 404)
    assert store.texts() == {"a.md": "mine\n", "d/b.md": "two\n", "y": "2\n"}
    for name in ("conflicts", "holds", "proposals"):
        assert everything(owner, f"/{name}") == []
        assert len(everything(owner, f"/{name}", all=True, base="kb")) == 1
        problem(owner.get(f"/{name}", params={"base": "misspelt"}), 404)


def test_a_person_has_their_role(store, client, owner):
    pat, address = client(user="pat"), "/bases/kb/documents/new"
    problem(pat.get("/bases/kb/documents/a.md"), 404)
    ok(owner.put("/bases/kb/members/pat", json={"role": "viewer"}))
    problem(pat.put(address, content=b"x"), 403)
    ok(owner.put("/bases/kb/members/pat", json={"role": "editor"}))
    ok(pat.put(address, content=b"x", params={"author": "the boss"}), 201)
    (version,) = everything(pat, "/bases/kb/versions/new")
    assert version["author"] == "pat"
    assert ok(pat.get(f"/runs/{store.turn('echo 1 > y')}/report"))["written"] == 1
    problem(pat.post(f"/runs/{version['run']}/undo"), 403)
    problem(pat.post("/tokens", json={"owner": True}), 403)
    ok(owner.delete("/bases/kb/members/pat"), 204)
    problem(pat.get(f"/runs/{version['run']}/report"), 404)


def test_events_are_read_by_cursor_and_webhooks_are_managed(store, server, owner, client):
    start = ok(owner.get("/events", params={"after": "now"}))
    ok(owner.put("/bases/kb/links/ann", json={"review": True}, params={"author": "pat"}))
    store.turn("echo 1 > x")
    query = {"after": start["next"], "types": ["link", "proposal"]}
    page = ok(owner.get("/events", params=query))
    told = [(each["type"], each["author"]) for each in page["items"]]
    assert start["items"] == [] and told == [("link.changed", "pat"), ("proposal.opened", "ann")]
    assert ok(owner.get("/events", params=query | {"after": page["next"]}))["items"] == []
    assert same(ok(owner.get("/events?limit=999"))["items"]) == same(store.json("events"))
    problem(owner.get("/events", params={"base": "misspelt"}), 404)
    receiver = {"url": f"{server.url}/nothing", "types": ["hold"]}
    problem(client(agent="ann").post("/webhooks", json=receiver), 403)
    made = ok(owner.post("/webhooks", json=receiver), 201)
    (listed,) = everything(owner, "/webhooks")
    assert listed["id"] == made["id"] and made["secret"] not in str(listed)
    ok(owner.delete(f"/webhooks/{made['id']}"), 204)
    assert everything(owner, "/webhooks") == []


def test_a_page_of_hits_misses_none_when_the_base_changes(store, owner):
    for name in "pqrs":
        store.put(name, "needle\n")
    queries = {"/bases/kb/grep": {"pattern": "needle"}, "/bases/kb/search": {"query": "needle"}}
    for address, query in queries.items():
        first = ok(owner.get(address, params=query | {"limit": 1}))
        second = query | {"limit": 1, "after": first["next"]}
        store.put("unrelated", address)
        assert (
            ok(owner.get(address, params=second))["items"]
            == everything(owner, address, **query)[1:2]
        )
        store.rm(first["items"][0]["path"])
        problem(owner.get(address, params=second), 409)


def test_a_part_of_a_run_is_undone(store, owner):
    run = store.turn("echo 1 > a.md; echo 2 > d/b.md; echo 3 > c.md")
    problem(owner.post(f"/runs/{run}/undo", json={"only": ["absent"]}), 404)
    ok(owner.post(f"/runs/{run}/undo", json={"only": ["d"]}))
    assert store.texts() == {"a.md": "1\n", "d/b.md": "two\n", "c.md": "3\n"}
    told = sorted(everything(owner, f"/runs/{run}/undo"), key=lambda each: each["path"])
    assert same(told) == same(store.json("runs", "show", run)["undo"])
    assert [each["state"] for each in told] == ["untried", "untried", "undone"]
