"""Stands between kbfs and the tests' own Postgres, to break, slow or alter connections."""

import contextlib
import socket
import tempfile
import threading
import time
from urllib.parse import quote

SOCKET = ".s.PGSQL.5432"


class Proxy:
    def __init__(self, server, url):
        self._folder = tempfile.TemporaryDirectory()
        self._upstream = str(server.sockets / SOCKET)
        self.url = f"{url.partition('?')[0]}?host={quote(self._folder.name)}&port=5432"
        self.folder = self._folder.name
        self.down = False
        self.silent = False  # it takes connections and requests, and passes nothing on
        self.rate = None  # bytes a second, for each connection and direction
        self.rewrite = lambda request: request
        self.cuts = 0
        self._trigger = None
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{self._folder.name}/{SOCKET}")
        self._listener.listen()
        self._sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_answer_to(self, marker, *, keep=0, stay_down=False):
        """The next request with these bytes is served, but only `keep` bytes come back."""
        self._trigger = (marker, keep, stay_down)

    def cut_all(self):
        _hang_up(*self._sockets)

    def close(self):
        for each in (self._listener, *self._sockets):
            _hang_up(each)
            each.close()
        self._folder.cleanup()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                self._sockets += [client, server]
                server.connect(self._upstream)
                doom = []
                for pump in (self._requests, self._answers):
                    threading.Thread(target=pump, args=(client, server, doom), daemon=True).start()

    def _receive(self, source):
        data = source.recv(self.rate // 20 if self.rate else 1 << 20)
        if rate := self.rate:
            time.sleep(len(data) / rate)
        return data

    def _requests(self, client, server, doom):
        with contextlib.suppress(OSError):
            while (data := self._receive(client)) and not self.down:
                if self.silent:
                    continue
                if self._trigger and self._trigger[0] in data:
                    doom.append(self._trigger)
                    self._trigger = None
                server.sendall(self.rewrite(data))
        _hang_up(client, server)

    def _answers(self, client, server, doom):
        with contextlib.suppress(OSError):
            while data := self._receive(server):
                if doom:
                    _, keep, stay_down = doom[0]
                    client.sendall(data[:keep])
                    self.down |= stay_down
                    self.cuts += 1
                    break
                client.sendall(data)
        _hang_up(client, server)


def _hang_up(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
