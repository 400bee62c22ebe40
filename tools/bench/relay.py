"""A distant database: a relay that delays what passes, and counts the requests."""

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


class Relay:
    """Stands before the server whose socket is in the folder `sockets`."""

    def __init__(self, sockets: Path, url: str, round_trip: float) -> None:
        self.requests = 0
        self._upstream = str(sockets / _SOCKET)
        self._delay = round_trip / 2
        self._folder = tempfile.TemporaryDirectory()
        self.url = f"{url.partition('?')[0]}?host={quote(self._folder.name)}&port=5432"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{self._folder.name}/{_SOCKET}")
        self._listener.listen()
        self._sockets = [self._listener]
        _start(self._accept)

    def close(self) -> None:
        for each in self._sockets:
            _hang_up(each)
            each.close()
        self._folder.cleanup()

    def _accept(self) -> None:
        while True:
            client, server = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
            self._sockets += [client, server]
            server.connect(self._upstream)
            _start(self._pass_on, self._counted(_received(client)), server)
            _start(self._pass_on, _received(server), client)

    def _counted(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        unread = bytearray(b"\0")  # the first message alone has no type
        for block in blocks:
            unread += block
            while len(unread) >= _HEADER.size:
                kind, size = _HEADER.unpack_from(unread)
                if len(unread) <= size:
                    break
                self.requests += kind in _REQUESTS
                del unread[: size + 1]
            yield block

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
