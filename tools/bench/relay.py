"""A distant server: relays that delay what passes."""

import contextlib
import queue
import socket
import struct
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

_SOCKET = ".s.PGSQL.5432"
_HEADER = struct.Struct("!cI")
_REQUESTS = (b"E", b"Q")  # the messages that run a statement


class _Delay:
    """Passes each connection of a listener on to an address of the same family, and back."""

    def __init__(
        self, listener: socket.socket, upstream: str | tuple[str, int], round_trip: float
    ) -> None:
        self._listener = listener
        self._upstream = upstream
        self._delay = round_trip / 2
        self._sockets = [listener]
        _start(self._accept)

    def close(self) -> None:
        for each in self._sockets:
            _hang_up(each)
            each.close()

    def _accept(self) -> None:
        while True:
            client, server = self._listener.accept()[0], socket.socket(self._listener.family)
            self._sockets += [client, server]
            server.connect(self._upstream)
            if client.family == socket.AF_INET:
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            _start(self._pass_on, self._sent_by(client), server)
            _start(self._pass_on, _received(server), client)

    def _sent_by(self, client: socket.socket) -> Iterator[bytes]:
        raise NotImplementedError

    def _pass_on(self, blocks: Iterator[bytes], to: socket.socket) -> None:
        waiting: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

        def send() -> None:
            for due, block in iter(waiting.get, (0, b"")):
                time.sleep(max(due - time.monotonic(), 0))
                to.sendall(block)
            _hang_up(to)

        _start(send)
        try:
            for block in blocks:
                waiting.put((time.monotonic() + self._delay, block))
        finally:
            waiting.put((0, b""))


class Relay(_Delay):
    """Stands before the Postgres whose socket is in the folder `sockets`, and counts requests."""

    def __init__(self, sockets: Path, url: str, round_trip: float) -> None:
        self.requests = 0
        self._folder = tempfile.TemporaryDirectory()
        self.url = f"{url.partition('?')[0]}?host={quote(self._folder.name)}&port=5432"
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"{self._folder.name}/{_SOCKET}")
        listener.listen()
        super().__init__(listener, str(sockets / _SOCKET), round_trip)

    def close(self) -> None:
        super().close()
        self._folder.cleanup()

    def _sent_by(self, client: socket.socket) -> Iterator[bytes]:
        unread = bytearray(b"\0")  # the first message alone has no type
        for block in _received(client):
            unread += block
            while len(unread) >= _HEADER.size:
                kind, size = _HEADER.unpack_from(unread)
                if len(unread) <= size:
                    break
                self.requests += kind in _REQUESTS
                del unread[: size + 1]
            yield block


class TcpRelay(_Delay):
    """Stands before a port on loopback. It reads nothing of what passes, so that may be TLS."""

    def __init__(self, port: int, round_trip: float) -> None:
        listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = listener.getsockname()[1]
        super().__init__(listener, ("127.0.0.1", port), round_trip)

    def _sent_by(self, client: socket.socket) -> Iterator[bytes]:
        time.sleep(2 * self._delay)  # TCP's own handshake
        yield from _received(client)


def _received(source: socket.socket) -> Iterator[bytes]:
    return iter(lambda: source.recv(2**20), b"")


def _start(work: Callable[..., None], *args: object) -> None:
    def until_closed() -> None:
        with contextlib.suppress(OSError):
            work(*args)

    threading.Thread(target=until_closed, daemon=True).start()


def _hang_up(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
