"""An agent's turn as tool calls over the HTTP API."""

from tests.rest.support import everything, ok, problem


def test_a_turn_goes_on_at_any_replica_and_is_one_run(store, client):
    store.put("stays", "")
    token = store.token(agent="ann")
    one, other = client(token=token), client(store.serve(), token=token)
    turn = ok(one.post("/runs", json={"label": "tidying"}), 201)
    assert "write" in [each["name"] for each in turn["definitions"]]
    run = f"/runs/{turn['id']}"

    def call(replica, name, **arguments):
        return ok(replica.post(f"{run}/tools/{name}", json=arguments))

    assert "one" in call(other, "read", path="kb/a.md")["text"]
    store.put("a.md", "theirs\n")
    assert call(one, "write", path="kb/a.md", content="mine\n")["is_error"]
    assert not call(other, "delete", path="kb/d/b.md")["is_error"]
    assert call(one, "nothing")["is_error"] and "d/b.md" in store.ls()
    problem(client(agent="bob").post(f"{run}/tools/list", json={}), 403)
    report = ok(one.post(f"{run}/finish"))
    assert (report["deleted"], report["conflicts"]) == (1, 1)
    assert ok(other.post(f"{run}/finish")) == report == ok(one.get(f"{run}/report"))
    assert [each["path"] for each in everything(one, "/conflicts", run=turn["id"])] == ["a.md"]
    assert store.texts() == {"a.md": "theirs\n", "stays": ""}


def test_only_the_owner_starts_another_s_turn(client, owner):
    ok(owner.post("/runs", json={"agent": "bob"}), 201)
    assert "name the agent" in problem(owner.post("/runs"), 404)["detail"]
    problem(client(agent="ann").post("/runs", json={"agent": "bob"}), 403)
