"""The daemon's side of its socket."""

import contextlib
import dataclasses
import json
import logging
import os
import socket
import struct
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from kbfs.commands import in_run
from kbfs.core.errors import Denied, KbfsError, Unknown
from kbfs.core.names import Ref
from kbfs.core.records import Report
from kbfs.core.sieve import Sieve
from kbfs.daemon import protocol
from kbfs.store.search import Query
from kbfs.store.source import Source, blocks
from kbfs.workspace import Frontend, Workspace

log = logging.getLogger(__name__)

_LONGEST_REQUEST = 2**20
_SEND_AT = 2**18


class Requests:
    def __init__(
        self, frontend: Frontend, agent_uid: int, end: Callable[[], Awaitable[Report]]
    ) -> None:
        self._frontend = frontend
        self._agent_uid = agent_uid
        self._end = end

    async def answer(self, stream: trio.SocketStream) -> None:
        with contextlib.suppress(trio.BrokenResourceError, OSError):
            async with stream:
                try:
                    answer = await self._handle(await _receive(stream), stream)
                except KbfsError as error:
                    answer = protocol.failure(error)
                except (trio.BrokenResourceError, OSError):
                    return
                except Exception:
                    log.exception("a request failed unexpectedly")
                    answer = protocol.failure(KbfsError("The daemon failed; see the run's log."))
                await stream.send_all(protocol.encode(answer))

    async def _handle(self, request: dict[str, Any], stream: trio.SocketStream) -> dict[str, Any]:
        _, uid, _ = struct.unpack(
            "iII", stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
        is_owner, do = uid in (0, os.geteuid()), request.get("do")
        if not is_owner and (uid != self._agent_uid or do == "unmount"):
            raise Denied("This mount belongs to another user; run the command as that user.")
        if do == "unmount":
            return dataclasses.asdict(await self._end())
        if do in ("status", "news"):
            return (await self._frontend.status(only_new=do == "news")).as_json()
        if do == "search":
            await self._search(request, stream)
            return {}
        if do == "empty":
            base = self._base(request["base"])
            return {"base": base.name, "deleted": await self._frontend.empty(base.name)}
        raise _not_understood()

    def _base(self, name: str) -> Workspace:
        if base := self._frontend.run.bases.get(name):
            return base
        raise Unknown(f'There is no base "{name}" in this run; name one of its folders.')

    async def _search(self, request: dict[str, Any], stream: trio.SocketStream) -> None:
        """Each document goes as blocks, and each block after a line with its size."""
        ref = Ref.parse(request["ref"])
        sieve = Sieve([*map(bytes.fromhex, request["needles"])], request["ignore_case"])
        base, unsent = self._base(ref.base), bytearray()
        await self._frontend.catch_up()

        async def send(path: str, source: Source) -> None:
            async for block in blocks(source):
                unsent.extend(protocol.encode({"size": len(block)}) + block)
                if len(unsent) >= _SEND_AT:
                    await stream.send_all(unsent)
                    unsent.clear()
            unsent.extend(protocol.encode({"path": path}))

        unsaved = self._frontend.unsaved(base.name)
        await in_run.search(base, ref, Query(sieve, request["names_all"]), send, unsaved)
        await stream.send_all(unsent)


async def _receive(stream: trio.SocketStream) -> dict[str, Any]:
    line = b""
    while not line.endswith(b"\n") and len(line) < _LONGEST_REQUEST:
        if not (more := await stream.receive_some()):
            break
        line += more
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(request := json.loads(line), dict):
            return request
    raise _not_understood()


def _not_understood() -> KbfsError:
    return KbfsError("The daemon does not know that request; use the kbfs that mounted it.")
