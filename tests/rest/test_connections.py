"""Clients that leave, stop reading, or are still sending when they are refused."""

import contextlib
import http.client
import os
import re
import socket
import struct

import httpx2
import pytest
import trio

from kbfs.rest.bodies import has_left
from kbfs.rest.downloads import Download
from kbfs.server.callers import Caller
from kbfs.server.limits import Share
from tests.remote.support import locked
from tests.rest.support import ok
from tests.support import wait_for

BIG = "/bases/kb/documents/big"
RESET_AT_CLOSE = struct.pack("ii", 1, 0)
UNKNOWN = f"Bearer kbfs_{'0' * 12}_{'0' * 48}"


@contextlib.contextmanager
def stalled(server, client, address):
    """A request of whose answer only the start is read."""
    head = f"Host: x\r\nAuthorization: {client.headers['authorization']}"
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", server.port))
        connection.sendall(f"GET /api/v1{address} HTTP/1.1\r\n{head}\r\n\r\n".encode())
        answer = b""
        while not answer.partition(b"\r\n\r\n")[2]:
            answer += connection.recv(4096) or pytest.fail("The server has hung up.")
        yield


def test_a_connection_that_its_client_has_closed_is_let_go(server, owner):
    def files():
        return len(os.listdir(f"/proc/{server.process.pid}/fd"))

    before = files()
    for _ in range(60):
        with stalled(server, owner, "/bases"):
            pass
    wait_for(lambda: files() < before + 20)


def test_a_refusal_reaches_a_client_that_sends_all_before_it_reads(server):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, 30)) as line:
        for path in ("/store/commit", "/mcp", "/api/v1/bases", "/b/kb/upload"):
            line.request("POST", path, bytes(2**25), {"authorization": UNKNOWN})
            answer = line.getresponse()
            assert (answer.status, bool(answer.read())) == (401, True), path


def test_a_client_that_is_refused_in_the_middle_of_its_body_and_leaves_is_let_go(store, server):
    """The lock delays the check of the token, so that the unread body piles up meanwhile."""

    def under_way():
        owner = {"authorization": f"Bearer {server.page_token}"}
        metrics = httpx2.get(f"{server.url}/metrics", headers=owner, timeout=60).text
        return float(re.findall("(?m)^kbfs_requests_under_way (.*)", metrics)[0])

    head = f"POST /store/commit HTTP/1.1\r\nHost: x\r\nAuthorization: {UNKNOWN}\r\n"
    pieces = "1\r\nx\r\n" * 100
    with (
        locked(store, "lock table kbfs.tokens"),
        socket.create_connection(("127.0.0.1", server.port)) as connection,
    ):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_AT_CLOSE)
        connection.sendall(f"{head}Transfer-Encoding: chunked\r\n\r\n{pieces}".encode())
        # The server has taken that request once it has answered a later one.
        ok(httpx2.get(f"{server.url}/api/v1/openapi.json", timeout=60))
    wait_for(lambda: under_way() == 0)


@pytest.mark.long
def test_a_client_that_has_stopped_reading_does_not_keep_the_server_from_stopping(store, owner):
    ok(owner.put(BIG, content=bytes(2**24)), 201)
    server = store.serve(env={"KBFS_TIMEOUT": "2"})
    with stalled(server, owner, BIG):
        server.process.terminate()
        wait_for(lambda: server.process.poll() is not None)
    assert server.process.wait() == 0


def test_a_download_ends_when_its_client_has_left():
    fetched = []

    async def more():
        fetched.append(bytes(2**20))
        return fetched[-1:] if len(fetched) <= 100 else None

    async def receive():
        return {"type": "http.disconnect"} if len(fetched) == 2 else await trio.sleep_forever()

    async def send(message):
        pass

    caller = Caller(None, None, Share(1))
    scope = {"method": "GET", "user": caller, "has_left": lambda: has_left(receive)}
    trio.run(Download(more, 100 * 2**20), scope, receive, send)
    assert len(fetched) == 2


@pytest.mark.long
def test_a_head_does_not_wait_for_other_downloads(server, owner):
    ok(owner.put(BIG, content=bytes(2**24)), 201)
    with contextlib.ExitStack() as stack:
        for _ in range(16):
            stack.enter_context(stalled(server, owner, BIG))
        assert owner.head(BIG).headers["content-length"] == str(2**24)
        ok(owner.get("/bases", timeout=20))  # on the same connection
