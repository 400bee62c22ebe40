"""Webhooks, from a real `kbfs serve` to a receiver of the test's own."""

import base64
import contextlib
import hmac
import json
import signal
import socket
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

import pytest
import standardwebhooks

import kbfs
from kbfs.events.sending import pause_after
from tests.support import call, wait_for

QUICK = """
from kbfs.events import sending
sending._POLL_INTERVAL, sending._LONGEST_PAUSE = 0.02, 0.05
"""
SCRAPER = "a-token-for-the-scraper"


class Receiver(ThreadingHTTPServer):
    """Answers with `status`, once `may_answer` is set."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}/hook?key=1"
        self.requests, self.status, self.location = [], 204, None
        self.may_answer = threading.Event()
        self.may_answer.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.may_answer.set()
        self.shutdown()
        self.server_close()

    def events(self, count):
        wait_for(lambda: len(self.requests) >= count)
        return [json.loads(body)["data"] for _, body in self.requests]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        status = self.server.status
        self.server.requests.append((dict(self.headers), body))
        self.server.may_answer.wait()
        self.send_response(status)
        self.send_header("content-length", "0")
        if self.server.location:
            self.send_header("location", self.server.location)
        self.end_headers()

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


@pytest.fixture
def listen():
    with contextlib.ExitStack() as stack:
        yield lambda tls=None: stack.enter_context(contextlib.closing(Receiver(tls)))


@pytest.fixture
def serve(store):
    def start(patch="", **env):
        env |= {"KBFS_METRICS_TOKEN": SCRAPER} | store.with_patch(QUICK + patch)
        return store.serve(env=env)

    return start


def is_idle(api):
    return all(each.seconds_behind == 0 and not each.failures for each in api.webhooks())


def metrics(server):
    request = Request(f"{server.url}/metrics", headers={"authorization": f"Bearer {SCRAPER}"})
    with urlopen(request) as answer:
        lines = answer.read().decode().splitlines()
    return dict(line.rsplit(" ", 1) for line in lines if line[0] != "#")


def test_events_come_signed_and_the_secret_is_shown_once(store, api, listen, serve):
    api.create_base("earlier")
    receiver = listen()
    made = store.json("webhook", "add", receiver.url)
    api.create_base("café")
    serve()
    assert receiver.events(2) == [each.as_json() for each in api.events().items[1:]]
    key = base64.b64decode(made["secret"].removeprefix("whsec_"))
    for headers, body in receiver.requests:
        message = standardwebhooks.Webhook(made["secret"]).verify(body, headers)
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{signature}"
        assert abs(int(headers["webhook-timestamp"]) - time.time()) < 60
        data = message.pop("data")
        assert message == {"type": data["type"], "timestamp": data["at"]}
        assert headers["webhook-id"] == data["id"]
    wait_for(lambda: is_idle(api))
    (listed,) = store.json("webhook", "list")
    assert (listed["id"], listed["url"], bool(listed["delivered"])) == (
        made["id"],
        receiver.url,
        True,
    )
    shown = repr((listed, store.cli("webhook", "list").out, store.json("events")))
    assert made["secret"] not in shown and receiver.url not in repr(store.json("events"))
    store.cli("webhook", "remove", made["id"])
    assert api.webhooks() == [] and api.events().items[-1].type == "webhook.removed"


def test_a_failure_shows_and_is_tried_again_in_order(store, api, listen, serve):
    receiver, elsewhere = listen(), listen()
    receiver.status, receiver.location = 307, elsewhere.url
    api.add_webhook(receiver.url, types=["base"])
    server = serve()
    for name in "abc":
        api.create_base(name)
    wait_for(lambda: api.webhooks()[0].failures >= 2)
    assert "redirects are not followed" in store.cli("webhook", "list").out
    receiver.status = 500
    wait_for(lambda: "500" in api.webhooks()[0].error)
    found = metrics(server)
    assert (
        found["kbfs_failing_webhooks"] == "1.0"
        and float(found["kbfs_oldest_undelivered_seconds"]) > 0
    )
    check = store.json("doctor", code=1)[-1]
    assert not check["ok"] and "The answer was 500" in check["detail"]
    receiver.status = 200
    wait_for(lambda: is_idle(api))
    *attempts, second, third = receiver.events(5)
    assert len({each["id"] for each in attempts}) == 1
    assert [each["base"] for each in (attempts[0], second, third)] == ["a", "b", "c"]
    assert elsewhere.requests == [] and metrics(server)["kbfs_failing_webhooks"] == "0.0"
    assert api.webhooks()[0].error is None


def test_the_pause_doubles_up_to_five_minutes_and_the_store_keeps_it(store, api, listen, serve):
    assert [*map(pause_after, (1, 2, 3, 9, 10, 10**6))] == [1, 2, 4, 256, 300, 300]
    receiver = listen()
    receiver.status = 503
    api.add_webhook(receiver.url)
    store.sql("update kbfs.webhooks set failures = 20")
    serve("sending._LONGEST_PAUSE = 300")
    wait_for(lambda: api.webhooks()[0].failures == 21)
    assert store.sql("select due_at > now() + '4 min' from kbfs.webhooks") == [(True,)]
    assert call(store.database.claim_webhooks, "another", 30) == []
    assert len(receiver.requests) == 1 and api.webhooks()[0].next_attempt


def test_a_dead_or_slow_receiver_holds_up_no_other(api, listen, serve):
    slow, well = listen(), listen()
    slow.may_answer.clear()
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # it is ours, and does not listen
        for url in (slow.url, f"http://127.0.0.1:{dead.getsockname()[1]}", well.url):
            api.add_webhook(url, types=["base.created"])
        serve("sending._TO_ANSWER = 600")
        for count, name in enumerate("abc", 1):
            api.create_base(name)
            assert well.events(count)[-1]["base"] == name
        assert len(slow.events(1)) == 1
        assert "refused" in wait_for(lambda: api.webhooks()[1].error)


def test_a_receiver_s_certificate_must_be_trusted(api, listen, serve, tmp_path):
    command = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=receiver"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    receiver = listen(tls)
    api.add_webhook(receiver.url)
    doubting = serve(no_proxy="*")
    assert "certificate verify failed" in wait_for(lambda: api.webhooks()[0].error)
    doubting.process.send_signal(signal.SIGTERM)
    assert doubting.process.wait() == 0 and receiver.requests == []
    serve(no_proxy="*", SSL_CERT_FILE=str(tmp_path / "cert"))
    assert receiver.events(1)[0]["type"] == "webhook.added"


def test_a_receiver_that_never_answers_has_failed(api, listen, serve):
    receiver = listen()
    receiver.may_answer.clear()
    api.add_webhook(receiver.url)
    serve("sending._TO_ANSWER = 0.2")
    assert "no answer within" in wait_for(lambda: api.webhooks()[0].error)


@pytest.mark.long
def test_replicas_that_come_and_go_deliver_each_event_once(api, listen, serve):
    receiver = listen()
    api.create_base("kb")
    api.create_base("other")
    api.add_webhook(receiver.url, base="kb")
    for round in range(3):
        replicas = serve(), serve()
        for number in range(30):
            api.write(f"kb/{round}-{number}", b"x")
            api.write(f"other/{round}-{number}", b"x")
        receiver.may_answer.clear()
        api.write(f"kb/{round}", b"x")
        wait_for(lambda: len(receiver.requests) > 31 * round)  # noqa: B023
        for each in replicas:
            each.process.send_signal(signal.SIGTERM)
        receiver.may_answer.set()
        assert [each.process.wait() for each in replicas] == [0, 0]
    serve()
    wait_for(lambda: is_idle(api))
    assert [each["revision"] for each in receiver.events(93)] == [*range(1, 94)]


def test_another_replica_takes_over_from_a_killed_one(store, api, listen, serve):
    receiver = listen()
    receiver.may_answer.clear()
    api.add_webhook(receiver.url)
    api.create_base("kb")
    first = serve()
    receiver.events(1)
    first.stop()
    receiver.may_answer.set()
    ((claim,),) = store.sql("select claim from kbfs.webhooks")
    assert call(store.database.claim_webhooks, "another", 30) == []
    store.sql("update kbfs.webhooks set due_at = now()")  # the claim has run out
    serve()
    added, again, created = receiver.events(3)
    assert added == again and created["type"] == "base.created"
    late = {"sent": 0, "delivered": True, "error": None, "goes_on": True, "seconds": 30}
    assert not call(store.database.record_progress, added["webhook"], claim, late)


@pytest.mark.long
def test_sending_outlives_an_outage(api, listen, serve, proxy):
    receiver = listen()
    api.add_webhook(receiver.url, types=["base"])
    server = serve("sending._CLAIM_SECONDS = 1", KBFS_DATABASE_URL=proxy.url, KBFS_TIMEOUT="1")
    proxy.cut_answer_to(b"kbfs.record_progress", stay_down=True)
    api.create_base("a")
    wait_for(lambda: "waits for the store" in server._log.read_text())  # noqa: SLF001
    api.create_base("b")
    proxy.down = False
    wait_for(lambda: is_idle(api))
    # The first comes again if the store had not heard that it was taken.
    assert [each["base"] for each in receiver.events(2)] in (["a", "b"], ["a", "a", "b"])


def test_gc_keeps_what_a_webhook_lacks_and_doctor_misses_the_server(store, api, listen):
    api.create_base("earlier")
    made = api.add_webhook(listen().url)
    api.events()
    store.sql("update kbfs.events set at = at - interval '31 days'")
    api.gc()
    assert [each.type for each in api.events().items] == ["webhook.added"]
    assert "`kbfs serve` runs" in store.json("doctor", code=1)[-1]["detail"]
    api.remove_webhook(made.id)
    api.gc()
    assert [each.type for each in api.events().items] == ["webhook.removed"]


def test_only_the_store_s_owner_has_webhooks(store, api, listen, serve):
    store.seed({})
    api.add_member("pat", "kb", "owner")
    url, server = listen().url, serve()
    made = api.add_webhook(url)
    grants = {"agent": "ann"}, {"user": "pat"}, {"owner": True, "bases": ["kb"]}
    ways = [(server.url, store.token(**grant)) for grant in grants] + [
        (api.credential("ann"), None)
    ]
    for address, token in ways:
        with kbfs.connect(address, token=token) as other:
            for work in (
                lambda: other.add_webhook(url, base="kb"),
                other.webhooks,
                lambda: other.remove_webhook(made.id),
            ):
                with pytest.raises(kbfs.Denied):
                    work()
    with kbfs.connect(server.url, token=store.token(owner=True)) as owner:
        owner.remove_webhook(made.id)
        assert [owner.add_webhook(url).id] == [each.id for each in owner.webhooks()]


def test_bad_input_adds_nothing(api, listen):
    """No server runs here, so nothing is sent even if a check fails."""
    good = listen().url
    for url in (
        *("", "hook", "http://", good.replace("http", "ftp"), good.replace("//", "//me:secret@")),
        *(f"{good} x", f"{good}\n", f"{good}#x", good + "x" * 2000, good.replace("/hook", "9999/")),
        good.replace("127.", "127.."),
    ):
        with pytest.raises(kbfs.Invalid):
            api.add_webhook(url)
    with pytest.raises(kbfs.Invalid):
        api.add_webhook(good, types=["proposals"])
    for work in (lambda: api.add_webhook(good, base="none"), lambda: api.remove_webhook("none")):
        with pytest.raises(kbfs.Unknown):
            work()
    assert api.webhooks() == []
