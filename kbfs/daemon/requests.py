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
from kbfs.commands.documents import Expected
from kbfs.commands.local import spooled
from kbfs.core.errors import Denied, KbfsError, Unknown
from kbfs.core.globs import PathFilter
from kbfs.core.names import Ref
from kbfs.core.records import Report
from kbfs.core.sieve import Sieve
from kbfs.core.tallies import Tally
from kbfs.daemon import protocol
from kbfs.store.search import Query
from kbfs.store.source import Source, blocks, read_all
from kbfs.workspace import Frontend, Workspace

log = logging.getLogger(__name__)

_LONGEST_REQUEST = 2**20
_SEND_AT = 2**18


class Requests:
    """Answers the requests that commands send to a live run."""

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
                    answer = await self._handle(*await _receive(stream), stream)
                except KbfsError as error:
                    answer = protocol.failure(error)
                except (trio.BrokenResourceError, OSError):
                    return
                except Exception:
                    log.exception("a request failed unexpectedly")
                    answer = protocol.failure(KbfsError("The daemon failed; see the run's log."))
                await stream.send_all(protocol.encode(answer))

    async def _handle(
        self, request: dict[str, Any], body: bytes, stream: trio.SocketStream
    ) -> dict[str, Any]:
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
        if do == "checkpoint":
            return dataclasses.asdict(await self._frontend.checkpoint())
        if do == "bases":
            return {"bases": list(self._frontend.run.bases)}
        if do == "empty":
            base = self._base(request["base"])
            return {"base": base.name, "deleted": await self._frontend.empty(base.name)}
        if do not in ("search", "rank", "tally", "read", "list", "put", "rm", "mv", "saw"):
            raise _not_understood()
        ref = Ref.parse(request["ref"])
        workspace = self._base(ref.base)
        await workspace.look()
        workspace.check_link()
        await self._frontend.catch_up()
        if do in ("search", "read"):
            await self._send_documents(workspace, ref, request, stream)
            return {}
        if do == "rank":
            query, unsaved = request["query"], self._frontend.unsaved(ref.base)
            limit, among = request["limit"], [Tally(*each) for each in request["among"]]
            return {"hits": await in_run.rank(workspace, ref, query, limit, unsaved, among)}
        if do == "tally":
            query, unsaved = request["query"], self._frontend.unsaved(ref.base)
            return {"tally": await in_run.tally(workspace, ref, query, unsaved)}
        if do not in ("put", "saw"):
            return await in_run.answer(self._frontend, ref, request)
        unread = [body] if body else []

        async def read() -> bytes:
            return unread.pop() if unread else await stream.receive_some()

        async with spooled(read, workspace.max_size) as source:
            if do == "saw":
                data = await read_all(source)
                shown = data.decode() if request["is_text"] else data
                return {"found": bool(await in_run.saw(workspace, ref, shown))}
            expected = Expected(request["version"], request["force"], request["id"])
            return {"replaces": await in_run.prepare_put(self._frontend, ref, source, expected)}

    def _base(self, name: str) -> Workspace:
        if base := self._frontend.run.bases.get(name):
            return base
        raise Unknown(f'There is no base "{name}" in this run; name one of its folders.')

    async def _send_documents(
        self, workspace: Workspace, ref: Ref, request: dict[str, Any], stream: trio.SocketStream
    ) -> None:
        """Each document goes as blocks, and each block after a line with its size."""
        unsent = bytearray()

        async def send(path: str, source: Source) -> None:
            async for block in blocks(source):
                unsent.extend(protocol.encode({"size": len(block)}) + block)
                if len(unsent) >= _SEND_AT:
                    await stream.send_all(unsent)
                    unsent.clear()
            unsent.extend(protocol.encode({"path": path}))

        if request["do"] == "read":
            await send(ref.path, await in_run.read(self._frontend, ref, request["version"]))
        else:
            sieve = Sieve([*map(bytes.fromhex, request["needles"])], request["ignore_case"])
            query = Query(sieve, request["names_all"], PathFilter(*request["paths"]))
            await in_run.search(workspace, ref, query, send, self._frontend.unsaved(ref.base))
        await stream.send_all(unsent)


async def _receive(stream: trio.SocketStream) -> tuple[dict[str, Any], bytes]:
    """A request, and what has come of its body so far."""
    received = b""
    while b"\n" not in received and len(received) < _LONGEST_REQUEST:
        if not (more := await stream.receive_some()):
            break
        received += more
    line, _, body = received.partition(b"\n")
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(request := json.loads(line), dict):
            return request, body
    raise _not_understood()


def _not_understood() -> KbfsError:
    return KbfsError("The daemon does not know that request; use the kbfs that mounted it.")
