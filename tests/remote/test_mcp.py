"""/mcp on real servers, with the official client. As a hosted client does, it connects anew for
each call."""

import contextlib
import itertools
import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import httpx2
import pytest
import trio

from kbfs import AsyncStore
from tests.extraction import files
from tests.oauth.provider import free_port
from tests.remote.support import backends, base_locked
from tests.support import wait_for

HEADERS = {"accept": "application/json, text/event-stream"}
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


class Model:
    """One conversation. Its calls go to the servers in turn."""

    def __init__(self, token, *servers, mode="auto"):
        self.token, self.mode, self.servers = token, mode, itertools.cycle(servers)
        self.handle = {}

    def session(self, work, server=None):
        import mcp  # it is slow to import, and each worker collects this file
        from mcp.client.streamable_http import streamable_http_client

        url = f"{(server or next(self.servers)).url}/mcp"

        async def connected():
            headers = {"authorization": f"Bearer {self.token}"}
            async with (
                httpx2.AsyncClient(headers=headers, timeout=60) as http,
                mcp.Client(streamable_http_client(url, http_client=http), mode=self.mode) as client,
            ):
                return await work(client)

        return trio.run(connected)

    def tools(self):
        return {each.name: each for each in self.session(lambda client: client.list_tools()).tools}

    def call(self, name, server=None, **arguments):
        return self.session(lambda client: client.call_tool(name, self.handle | arguments), server)

    def ok(self, name, **arguments):
        result = self.call(name, **arguments)
        assert not result.is_error, result.content
        return result.content[0].text

    def fails(self, name, **arguments):
        result = self.call(name, **arguments)
        assert result.is_error, result.content
        return result.content[0].text

    def start(self):
        self.prompt = self.ok("start", topic="shopping")
        self.run = re.search(r'conversation="(\w+)"', self.prompt)[1]
        self.handle = {"conversation": self.run}
        return self


def post(server, token, message=PING, path="/mcp", **headers):
    headers = HEADERS | headers | ({"authorization": f"Bearer {token}"} if token else {})
    body = {"content": message} if isinstance(message, bytes) else {"json": message}
    headers["content-type"] = "application/json"
    return httpx2.post(server.url + path, headers=headers, timeout=60, **body)


def request(name, **arguments):
    return PING | {"method": "tools/call", "params": {"name": name, "arguments": arguments}}


@pytest.fixture
def token(store):
    store.seed({"list": "milk\n", "a": "1\n", "b": "2\n"})
    return store.token(agent="ann")


def has_rested(store, model):
    return store.api(AsyncStore.run_info, model.run).state == "finished"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_conversation_on_two_replicas_in_turn_is_one_run(store, token, mode):
    servers, before = [store.serve("--rest-after", "1") for _ in range(2)], store.texts()
    model = Model(token, *servers, mode=mode).start()

    async def version(client):
        return client.protocol_version

    assert (model.session(version) == "2026-07-28") == (mode == "auto")
    assert "Your knowledge bases are: kb." in model.prompt
    assert model.ok("read", path="kb/list") == "     1\tmilk"
    store.put("list", "milk\nchá\n")
    assert "| +chá" in model.fails("write", path="kb/list", content="rice\n")
    model.ok("read", path="kb/list")
    assert "none of it" in Model(token, *servers).start().fails("write", path="kb/list", content="")
    model.ok("write", path="kb/list", content="rice\nchá\n")
    model.ok("move", source="kb/a", destination="kb/c")
    model.ok("delete", path="kb/b")
    wait_for(lambda: has_rested(store, model))
    assert (store.texts(), store.holds()) == ({"list": "rice\nchá\n", "c": "1\n"}, [])
    assert store.kinds() == [("stale-write", "list", "retried")]
    assert store.api(AsyncStore.run_info, model.run).label == "mcp: shopping"
    store.cli("undo", model.run)
    assert store.texts() == before | {"list": "milk\nchá\n"}


def test_deleting_all_one_call_at_a_time_is_held(store, token):
    model = Model(token, store.serve("--rest-after", "3600")).start()
    for name in ("list", "a", "b"):
        model.ok("delete", path=f"kb/{name}")
    store.serve("--rest-after", "0.2")
    store.sql("update kbfs.conversations set rests_after = '0'")
    wait_for(lambda: has_rested(store, model))
    assert [(each.reason, each.deletions) for each in store.holds()] == [("would-empty", 3)]


def test_without_its_id_a_model_can_read_and_change_nothing(store, token, server):
    model, before = Model(token, server), store.api(AsyncStore.runs)
    tools = model.tools()
    assert len(tools) == 13 and next(iter(tools)) == "start"
    assert {n for n, t in tools.items() if "conversation" not in t.input_schema["required"]} == {
        *["start", "search", "fetch"]
    }
    assert model.ok("read", path="kb/a").startswith("     1\t1\n\n[This call had no `conversation`")
    assert "call `start`" in model.fails("delete", path="kb/a")
    for wrong in ("new", "0" * 16, 7, before[0].id):
        assert "call `start`" in model.fails("append", path="kb/a", content="x", conversation=wrong)
    assert "no such tool" in model.fails("remove", path="kb/a")
    assert store.api(AsyncStore.runs) == before


@pytest.mark.long
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_call_whose_replica_ends_is_sent_again_and_lands_once(store, token, ending):
    first = store.serve(env={"KBFS_LEASE": "6"})
    model = Model(token, first).start()
    model.ok("read", path="kb/list")
    model.ok("delete", path="kb/b")
    append = request("append", path="kb/a", content="x\n", **model.handle)
    with ThreadPoolExecutor() as pool, base_locked(store):
        sent = pool.submit(post, first, token, append)
        wait_for(lambda: backends(store, "wait_event_type = 'Lock'"))
        first.process.send_signal(ending)
    assert bool(sent.exception()) == (ending == signal.SIGKILL)
    first.process.wait()
    store.cli("recover")
    model.servers = itertools.repeat(store.serve("--rest-after", "0.2"))
    model.ok("append", path="kb/a", content="x\n")
    model.ok("write", path="kb/list", content="rice\n")
    store.sql("update kbfs.conversations set rests_after = '0'")
    wait_for(lambda: has_rested(store, model))
    assert (store.texts(), store.holds()) == ({"list": "rice\n", "a": "1\nx\n"}, [])


@pytest.mark.parametrize("version", ["2025-06-18", "2026-07-28"])
def test_a_call_goes_on_when_its_client_leaves(store, token, server, version):
    model = Model(token, server).start()
    append, headers = request("append", path="kb/a", content="x\n", **model.handle), {}
    if version == "2026-07-28":
        meta = {"protocolVersion": version, "clientCapabilities": {}}
        append["params"]["_meta"] = {f"io.modelcontextprotocol/{k}": v for k, v in meta.items()}
        headers = {"mcp-method": "tools/call", "mcp-name": "append"}
    headers |= HEADERS | {"mcp-protocol-version": version, "content-type": "application/json"}
    with base_locked(store), contextlib.closing(HTTPConnection("127.0.0.1", server.port)) as client:
        headers["authorization"] = f"Bearer {token}"
        client.request("POST", "/mcp", json.dumps(append), headers)
        wait_for(lambda: backends(store, "wait_event_type = 'Lock'"))
        client.close()
        assert post(server, token).status_code == 200
    wait_for(lambda: store.sql("select from kbfs.conversations where saved_by is not null"))
    assert "Done already" in model.ok("append", path="kb/a", content="x\n")
    assert store.text("a") == "1\nx\n"


@pytest.mark.long
def test_a_slow_call_keeps_its_turn(store, token):
    first, second = (store.serve(env={"KBFS_LEASE": "12"}) for _ in range(2))
    handle = Model(token, first).start().handle
    append = request("append", path="kb/a", content="x\n", **handle)
    with ThreadPoolExecutor() as pool, base_locked(store):
        slow = pool.submit(post, first, token, append)
        wait_for(lambda: backends(store, "wait_event_type = 'Lock'"))
        read = pool.submit(post, second, token, request("read", path="kb/a", **handle))
        wait_for(lambda: store.sql("select from kbfs.conversations where now() - called_at > '3s'"))
    assert "Appended" in slow.result().text and "2\\tx" in read.result().text


@pytest.mark.long
def test_an_outage_is_the_tool_s_error_and_the_conversation_goes_on(store, token, proxy):
    quick = {"KBFS_TIMEOUT": "1", "KBFS_LEASE": "12"}
    server = store.serve(env={"KBFS_DATABASE_URL": proxy.url} | quick)
    model = Model(token, server, mode="legacy").start()
    model.ok("read", path="kb/a")
    proxy.cut_answer_to(b"lands once", stay_down=True)
    assert "may not have been made" in model.fails("append", path="kb/b", content="lands once\n")
    assert "Nothing is lost" in model.fails("read", path="kb/b")
    assert post(server, store.token(agent="bob")).status_code == 503
    proxy.down = False
    assert "Done already" in model.ok("append", path="kb/b", content="lands once\n")
    model.ok("write", path="kb/a", content="new\n")
    assert store.text("b") == "2\nlands once\n"


def test_parallel_calls_land_on_both_replicas(store, token, server):
    servers = [server, store.serve()]
    model = Model(token, server).start()

    def append(n):
        message = request("append", path="kb/log", content=f"{n // 2}\n", **model.handle)
        return post(servers[n % 2], token, message).json()["result"]["isError"]

    with ThreadPoolExecutor(12) as pool:
        assert not any(pool.map(append, range(24)))
    assert sorted(map(int, store.text("log").split())) == [*range(12)]


def test_search_and_fetch_are_as_research_needs_them(store):
    long = "".join(f"Zebra number {n}.\n" for n in range(7000))
    store.seed({"zoo/a b#.md": "Zebras have stripes.\n", "long": long}, "handbook", folder="kb")
    server = store.serve("--public-url", "https://kb.example.org", port=free_port())
    model = Model(store.token(agent="ann", read_only=True), server)
    tools = model.tools()
    assert all(each.annotations.read_only_hint for each in tools.values()) and "start" not in tools
    assert [tools[name].input_schema["required"] for name in ("search", "fetch")] == [
        ["query"],
        ["id"],
    ]
    found = model.call("search", query="stripes")
    about = {"id": "kb/zoo/a b#.md", "title": "kb/zoo/a b#.md"}
    about["url"] = "https://kb.example.org/b/handbook/files/zoo/a%20b%23.md"
    results = {"results": [about | {"text": "Zebras have stripes."}]}
    assert found.structured_content == json.loads(found.content[0].text) == results
    fetched = json.loads(model.ok("fetch", id=about["id"]))
    assert fetched == about | {"text": "Zebras have stripes.\n", "metadata": {"version": "1"}}
    first = json.loads(model.ok("fetch", id="kb/long"))
    assert (
        first["text"] + json.loads(model.ok("fetch", id=first["metadata"]["next"]))["text"] == long
    )
    for only in ({"include": ["*.pdf"]}, {"exclude": ["*"]}, {"where": ["draft"]}):
        assert json.loads(model.ok("search", query="stripes", **only)) == {"results": []}
    assert json.loads(model.ok("search", query="giraffe")) == {"results": []}
    assert "There is no kb/none" in model.fails("fetch", id="kb/none")
    assert "`id` is missing" in model.fails("fetch")


def test_search_fetch_and_read_give_an_extracted_text_that_allows_no_write(store, token, server):
    store.put("a.pdf", files.pdf("First", "Zebras have stripes."))
    store.put("shut.pdf", files.pdf("x", encrypted=True))
    store.put("menu.html", files.HTML)
    store.api(AsyncStore.extract, "kb")
    model = Model(token, server).start()
    found = model.call("search", query="stripes").structured_content
    assert found["results"][0]["text"] == "[page 2] Zebras have stripes."
    assert "kb/shut.pdf (encrypted)" in found["notice"]
    assert "[page 2]" in model.ok("fetch", id="kb/a.pdf")
    assert "serves cold soup" in model.ok("fetch", id="kb/menu.html")
    assert "     4\tZebras have stripes." in model.ok("read", path="kb/a.pdf")
    assert "not plain text" in model.fails("write", path="kb/a.pdf", content="x")
    assert "none of it" in model.fails("write", path="kb/menu.html", content="x")


def test_a_person_acts_under_their_own_name(store, token, server):
    store.api(AsyncStore.add_member, "pat", "kb", "editor")
    model = Model(store.token(user="pat"), server).start()
    model.ok("fetch", id="kb/a")
    assert "none of it" in model.fails("write", path="kb/a", content="x")
    model.ok("edit", path="kb/a", old="1", new="one")
    assert "Version 2 by pat" in model.ok("history", path="kb/a")
    store.api(AsyncStore.add_member, "pat", "kb", "viewer")
    assert "read-only" in model.fails("edit", path="kb/a", old="one", new="1")
    assert "edit" not in model.tools()


def test_who_is_turned_away(store, token, server):
    for given in (None, "wrong", f"kbfs_{'0' * 12}_{'0' * 48}"):
        answer = post(server, given)
        assert answer.status_code == 401 and answer.headers["www-authenticate"].startswith("Bearer")
    assert post(server, store.token(owner=True)).status_code == 403
    assert post(server, token, origin=server.url).status_code == 200
    rebound = {
        "origin": f"http://evil.example:{server.port}",
        "host": f"evil.example:{server.port}",
    }
    assert post(server, token, **rebound).status_code == 403
    assert post(server, token, path="/mcp/more").status_code == 404
    assert post(server, token, b"{").status_code == 400
    assert post(server, token, b" " * (4 * 2**20 + 1)).status_code == 413
    handle = Model(token, server).start().handle
    store.cli("token", "revoke", token.split("_")[1])
    for message in (PING, PING | {"method": "tools/list"}, request("list", **handle)):
        assert post(server, token, message).status_code == 401


def test_a_token_has_its_rate(store, token):
    server = store.serve("--rate", "1")
    with ThreadPoolExecutor(8) as pool:
        answers = [*pool.map(lambda _: post(server, token), range(24))]
    assert {each.status_code for each in answers} == {200, 429}
    assert post(server, store.token(agent="bob")).status_code == 200
