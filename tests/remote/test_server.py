"""The server's limits and its end, and a client behind a proxy that fails."""

import contextlib
import hashlib
import http.client
import http.server
import random
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import kbfs
from kbfs.model.schema import FORMAT
from kbfs.store.calls import CALLS
from kbfs.store.http import protocol
from tests.remote.support import backends, base_locked
from tests.support import call, wait_for

PASS, LOSE_ANSWER, CUT_ANSWER = "pass", "lose the answer", "cut the answer short"


class Front(http.server.ThreadingHTTPServer):
    """Stands in for a reverse proxy. `fault` says by a request's path what becomes of it: one of
    the values above, or the status of a page that is sent in its place."""

    def __init__(self, *ports):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.url, self.ports = f"http://127.0.0.1:{self.server_port}", ports
        self.fault, self.sizes = lambda path: PASS, []


class _Forward(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.sizes.append(len(body))
        if isinstance(fault := self.server.fault(self.path), int):
            self._send(fault, "text/html", b"<h1>Please sign in</h1>")
            return
        port = self.server.ports[len(self.server.sizes) % len(self.server.ports)]
        status, kind, answer = post(port, self.path, body, dict(self.headers))
        if fault != LOSE_ANSWER:
            self._send(status, kind, answer[:-1] if fault == CUT_ANSWER else answer)

    def _send(self, status, kind, body):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def post(port, path, body, headers, method="POST"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as line:
        line.request(method, path, body, headers)
        answer = line.getresponse()
        return answer.status, answer.headers["content-type"], answer.read()


def ask(server, token, name="bases", body=None, **headers):
    headers = {"authorization": f"Bearer {token}", "kbfs-format": str(FORMAT)} | headers
    body = protocol.request(CALLS[name], None, ()) if body is None else body
    return post(server.port, f"/store/{name}", body, headers)


@pytest.fixture
def front(store, server):
    """It sends each request to the next of two replicas."""
    with Front(server.port, store.serve().port) as front:
        threading.Thread(target=front.serve_forever, args=[0.01]).start()
        store.seed({"a": "1\n", "b": "2\n"})
        store.env |= {"KBFS_URL": front.url, "KBFS_TOKEN": store.token(agent="ann")}
        yield front
        front.fault = lambda path: PASS
        store.close()
        front.shutdown()


def test_every_append_lands_once_whatever_the_proxy_does(store, front):
    mount, chance = store.mount(), random.Random(1)
    faults = [PASS] * 7 + [LOSE_ANSWER, CUT_ANSWER, 502, 429, 200]
    front.fault = lambda path: chance.choice(faults)
    mount.sh("for n in $(seq 40); do echo $n >> log; done; mv b c")
    assert mount.unmount().exit_code == 0
    assert store.texts() == {
        "a": "1\n",
        "c": "2\n",
        "log": "".join(f"{n + 1}\n" for n in range(40)),
    }


def test_a_run_s_log_does_not_grow_with_its_requests(store):
    store.seed({"a": "1\n"})
    store.go_remote(agent="ann")
    mount = store.mount()
    before = mount.log()
    mount.sh("for n in 1 2 3; do echo $n >> a; done")
    assert mount.run in before and mount.log() == before


@pytest.mark.parametrize("status", [200, 302, 403, 404, 502])
def test_a_proxy_s_page_is_an_outage_and_no_empty_listing(store, front, status):
    store.put("folder/doc", "3\n")
    mount = store.mount(env={"KBFS_TIMEOUT": "1"})
    front.fault = lambda path: status
    assert "Input/output error" in mount.sh("ls folder", ok=False)
    assert str(status) in store.cli("ls", "kb", env={"KBFS_TIMEOUT": "1"}, code=1).err
    front.fault = lambda path: PASS
    wait_for(lambda: mount.sh("ls folder", ok=None) == "doc\n")
    assert mount.unmount().deleted == 0


def test_a_last_attempt_that_runs_out_of_time_hides_no_earlier_cause(store, front):
    is_over = threading.Event()

    def fault(path):
        if len(front.sizes) > 1:
            is_over.wait()
        return LOSE_ANSWER if is_over.is_set() else 502

    front.fault = fault
    try:
        assert "502" in store.cli("ls", "kb", env={"KBFS_TIMEOUT": "2"}, code=1).err
    finally:
        is_over.set()


def test_an_owner_s_call_whose_answer_is_lost_is_made_once(store, front):
    chance = iter([LOSE_ANSWER, PASS] * 99)
    once = {f"/store/{name}" for name, row in CALLS.items() if row.is_once}
    front.fault = lambda path: next(chance) if path in once else PASS
    with kbfs.connect(front.url, token=store.token(owner=True)) as api:
        api.add_member("pat", "kb", "owner")
        api.remove_member("pat", "kb")
        api.unlink("bob", "kb")
        assert api.credential("ann") and api.revoke_credential("ann")
        assert api.purge("kb/a").versions == 1


def test_a_late_copy_of_a_request_undoes_no_later_one(store, server):
    store.seed({"a": "1"})
    token, body = (
        store.token(owner=True),
        protocol.request(CALLS["add_member"], None, (1, "pat", "owner", "olga")),
    )
    first = ask(server, token, "add_member", body, **{"kbfs-request": f"{'1' * 32} 0"})
    store.cli("member", "remove", "pat", "kb")
    assert ask(server, token, "add_member", body, **{"kbfs-request": f"{'1' * 32} 0"}) == first
    assert store.json("member", "list") == []


def test_a_large_change_goes_in_bounded_requests(store, front):
    data, lost = random.Random(1).randbytes(9_000_000), iter([LOSE_ANSWER, 502] * 2)
    front.fault = lambda path: next(lost, PASS) if "stage" in path or "/2" in path else PASS
    store.cli("put", "kb/large", stdin=data)
    assert hashlib.md5(store.cli("cat", "kb/large").stdout).digest() == hashlib.md5(data).digest()
    assert max(front.sizes) == protocol.PART < 2**20
    assert store.sql("select from kbfs.parts") == []


def waiting_for_locks(store):
    return backends(store, "wait_event_type = 'Lock'")


def test_a_slow_call_outlasts_the_timeout_and_sigterm_waits_for_it(store, server, monkeypatch):
    store.seed({"a": "1"})
    monkeypatch.setenv("KBFS_TIMEOUT", "2")
    slept = "wait_event_type = 'Lock' and query_start < now() - interval '3 s'"
    with (
        kbfs.connect(server.url, token=store.token(owner=True)) as api,
        ThreadPoolExecutor() as threads,
    ):
        with base_locked(store):
            deleted = threads.submit(api.delete_base, "kb")
            wait_for(lambda: backends(store, slept))
            server.process.send_signal(signal.SIGTERM)
        assert deleted.result() is None and server.process.wait() == 0


def test_a_client_that_stops_halfway_keeps_nothing_locked(store, server, connect):
    store.seed({"a": "1"})
    head = (
        f"POST /store/commit HTTP/1.1\r\nhost: x\r\nkbfs-format: {FORMAT}\r\ncontent-length: 99\r\n"
    )
    head += f"authorization: Bearer {store.token(agent='ann')}\r\n\r\n"
    with contextlib.ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(
                head.encode()
            )
        assert connect(agent="bob").write("kb/a", b"2", expect=1).version == 2
        assert backends(store, "state like 'idle in%'") == 0


def test_one_caller_cannot_take_all_the_connections(store, connect):
    store.seed({"a": "1"})
    store.seed({"a": "1"}, "other")
    greedy = connect(agent="ann")
    with ThreadPoolExecutor(30) as threads, base_locked(store):
        writes = [threads.submit(greedy.write, f"kb/{n}", b"x") for n in range(30)]
        wait_for(lambda: waiting_for_locks(store) == 4)
        assert connect(agent="bob").write("other/a", b"2", expect=1).version == 2
        assert waiting_for_locks(store) == 4 and not any(each.done() for each in writes)
    assert all(each.result() for each in writes)


def test_a_caller_past_its_rate_is_refused_alone_and_its_client_waits(store, client):
    server = store.serve("--rate", "2")
    token, other = store.token(owner=True), store.token(owner=True)
    assert wait_for(lambda: ask(server, token)[0] == 429)
    assert ask(server, other)[0] == 200
    assert call(client(token, server.url).bases) == []
    metrics = post(
        server.port, "/metrics", None, {"authorization": f"Bearer {server.page_token}"}, "GET"
    )[2]
    assert b'kbfs_requests_total{call="bases",outcome="Busy"}' in metrics


def test_bad_requests_are_refused_with_their_cause(store, server):
    token, chance = store.token(owner=True), random.Random(1)
    for (status, _, body), wanted, words in [
        (ask(server, ""), 401, b"No token"),
        (ask(server, server.page_token), 401, b"No token"),
        (ask(server, token, **{"kbfs-format": "1"}), 400, b"same release"),
        (ask(server, token, "perform", b""), 404, b"no such call"),
        (ask(server, token, body=b"", **{"content-length": str(2**30)}), 413, b"at most"),
        (ask(server, token, **{"kbfs-request": "x"}), 400, b"not understood"),
        (ask(server, token, **{"kbfs-request": f"{'0' * 32} 3"}), 200, b"were lost"),
    ]:
        assert (status, words in body) == (wanted, True), body
    for name in CALLS:
        for body in (b"", chance.randbytes(40), b"\x91" * 5000, b"\x92\xc0\x91\xa1\x00"):
            with pytest.raises(kbfs.KbfsError) as caught:
                protocol.read_answer(None, ask(server, token, name, body)[2])
                raise kbfs.KbfsError("it took a NUL")
            assert "server failed" not in str(caught.value), name
