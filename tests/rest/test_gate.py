"""What every request of the HTTP API meets: its token, its limits, and the guard on repeats."""

import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx2
import trio

from kbfs.rest.app import api
from kbfs.rest.gate import Gate
from kbfs.server.callers import Caller
from kbfs.server.limits import Share
from kbfs.server.meter import Meter
from tests.faults.test_connection import holding
from tests.rest.support import everything, ok, problem

KEY = {"idempotency-key": "b1946ac9"}


def test_every_route_needs_a_token_and_the_page_s_will_not_do(server):
    with httpx2.Client(base_url=server.url, trust_env=False, timeout=60) as browser:
        browser.get(f"/?token={server.page_token}")
        assert browser.cookies
        assert ok(browser.get("/api/v1/openapi.json")) == api.openapi()
        for address, methods in api.openapi()["paths"].items():
            for method in methods:
                answer = browser.request(method, re.sub("{.*?}", "1", address))
                problem(answer, 401)
                assert answer.headers["www-authenticate"].startswith("Bearer")


def test_a_wrong_request_is_a_problem(owner):
    problem(owner.get("/nothing"), 404)
    answer = owner.post("/bases/kb/documents/a.md")
    assert problem(answer, 405) and answer.headers["allow"] == "DELETE, GET, HEAD, PUT"
    for query in ({"after": "*"}, {"after": "eA"}, {"limit": 0}, {"base": "\0"}):
        problem(owner.get("/conflicts", params=query), 400)
    as_json = {"content-type": "application/json"}
    for body in (b"{", b"\xff", rb'{"name": "\ud800"}', b"[" * 100_000):
        problem(owner.post("/bases", content=body, headers=as_json), 400)
    problem(owner.post("/bases", json={"name": "x" * 10**6}), 413)
    assert "fixed=true" in problem(owner.get("/bases/kb/grep?pattern=("), 400)["detail"]


def test_a_token_s_rate_is_limited(store, client):
    server = store.serve("--rate", "1")
    greedy, other = client(server, owner=True), client(server, owner=True)
    refused = next(each for _ in range(200) if (each := greedy.get("/bases")).is_error)
    assert problem(refused, 429) and refused.headers["retry-after"]
    ok(other.get("/bases"))


def test_a_repeat_acts_once_on_any_replica_and_its_secret_is_not_stored(store, client):
    token = store.token(owner=True)
    replicas = [client(token=token), client(store.serve(), token=token)]

    def attempt(number):
        return replicas[number % 2].post("/tokens", json={"agent": "ann"}, headers=KEY)

    with ThreadPoolExecutor(6) as pool:
        assert {each.status_code for each in pool.map(attempt, range(6))} <= {201, 409}
    made = ok(attempt(0), 201)
    assert ok(attempt(1), 201) == made
    assert [each["agent"] for each in everything(replicas[0], "/tokens")] == [None, "ann"]
    ((kept,),) = store.sql("select answer from kbfs.answers")
    assert made["token"].encode() not in kept
    problem(replicas[0].post("/tokens", json={"agent": "bob"}, headers=KEY), 422)
    assert ok(client(owner=True).post("/tokens", json={"agent": "ann"}, headers=KEY), 201) != made


def test_a_repeat_does_not_touch_what_came_since(store, owner):
    address = "/bases/kb/documents/a.md"
    first = ok(owner.delete(address, headers=KEY))
    store.put("a.md", "a new one")
    assert ok(owner.delete(address, headers=KEY)) == first and store.text("a.md") == "a new one"
    stale = {"if-none-match": "*", "idempotency-key": "another"}
    refusals = [problem(owner.put(address, content=b"x", headers=stale), 412) for _ in range(2)]
    assert refusals[0] == refusals[1] and len(store.conflicts()) == 1


def test_a_parameter_or_a_condition_is_never_passed_over(store, owner):
    ok(owner.put("/bases/kb/documents/c.md", content=b"three"), 201)
    run, before = ok(owner.get("/runs"))["items"][0]["id"], store.texts()
    assert "'dry_run'" in problem(owner.post(f"/runs/{run}/undo?dry_run=true"), 400)["detail"]
    assert "types" in problem(owner.get("/events?type=proposal"), 400)["detail"]
    move = {"path": "a.md", "target": "z.md"}
    problem(owner.post("/bases/kb/move", json=move, headers={"if-match": '"stale"'}), 400)
    for condition in ({"if-none-match": "*"}, {"if-unmodified-since": "Sat, 01 Jan 2000"}):
        problem(owner.delete("/bases/kb/documents/a.md", headers=condition), 400)
    assert store.texts() == before
    ok(owner.get("/conflicts?all=true", headers={"if-none-match": '"cached"'}))


def test_a_token_that_revokes_itself_is_told_that_it_has(store, client):
    token = store.token(owner=True)
    leaving = client(token=token)
    assert ok(leaving.delete(f"/tokens/{token.split('_')[1]}"))["state"] == "revoked"
    problem(leaving.get("/bases"), 401)


def test_an_outage_neither_hides_an_answer_nor_is_kept_as_one(store, client):
    owner = client(store.serve(env={"KBFS_TIMEOUT": "2"}), owner=True)
    with holding(store, "lock table kbfs.webhooks"):
        problem(owner.delete("/webhooks/1", headers=KEY), 503)
    assert problem(owner.delete("/webhooks/1", headers=KEY), 409)["code"] == "Unanswered"
    store.sql("alter table kbfs.answers add check (answer is null)")
    ok(owner.post("/bases", json={"name": "new"}, headers={"idempotency-key": "another"}), 201)


def test_a_filter_that_is_no_base_s_name_does_not_look_as_if_nothing_waited(owner):
    for address in ("/conflicts", "/holds", "/proposals"):
        for base in ("kb/", "kb/d", "absent"):
            problem(owner.get(address, params={"base": base}), 404)


def test_an_unexpected_failure_is_a_problem_too(caplog):
    async def identify(_):
        return Caller(None, SimpleNamespace(try_again=trio.lowlevel.checkpoint), Share(1))

    async def ask():
        gate = Gate(api, SimpleNamespace(identify=identify), None, Meter())
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(gate)) as client:
            return await client.get("http://x/api/v1/bases")

    problem(trio.run(ask), 500)
    assert "AttributeError" in caplog.text
