"""Lets go of a client that has left, or has stopped reading.

Hypercorn keeps a connection that its client has closed for all of the keep-alive time, so short
connections use up the server's files. And nothing can cancel its sending, so a client that reads no
more keeps its answer in memory for good, and the server from stopping. It has no setting for
either, so `install` replaces its class for a connection.
"""

import contextlib

import hypercorn.trio.run
import trio
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.trio.tcp_server import TCPServer

from kbfs.server.limits import TO_TRANSFER


class _Connection(TCPServer):
    _has_ended = False

    async def _read_data(self) -> None:
        await super()._read_data()
        self._has_ended = True
        await self.idle_task.stop()

    async def protocol_send(self, event: Event) -> None:
        if isinstance(event, RawData):
            async with self.send_lock:
                if not await _send(self.stream.socket, event.data):
                    self.stream.socket.close()
                    # Telling the application can wait for it to read, and this may be its task.
                    self._task_group.spawn(self.protocol.handle, Closed())
        # An update would start the wait for a next request again.
        elif not (self._has_ended and isinstance(event, Updated)):
            await super().protocol_send(event)


async def _send(socket: trio.socket.SocketType, data: bytes) -> bool:
    """Says whether all was sent. A part of it would garble the connection, so cancelling counts
    only once the client has taken nothing for a second."""
    rest, idle_seconds = memoryview(data), 0
    with contextlib.suppress(OSError, trio.ClosedResourceError):
        while rest and idle_seconds < TO_TRANSFER:
            idle_seconds += 1
            with trio.move_on_after(1, shield=True):
                rest, idle_seconds = rest[await socket.send(rest) :], 0
            if idle_seconds and trio.current_effective_deadline() <= trio.current_time():
                break
    return not rest


def install() -> None:
    """Has Hypercorn use these connections."""
    vars(hypercorn.trio.run)["TCPServer"] = _Connection
