"""The daemon's side of its socket. A connection carries one request, which is a line of JSON and
perhaps a body. Root, the daemon's user and the agent's may ask, but the agent may not unmount."""

import contextlib
import dataclasses
import json
import logging
import os
import socket
import struct
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import trio

from kbfs.frontends.daemon import protocol
from kbfs.model.errors import Denied, KbfsError, Unknown, as_message
from kbfs.model.names import Ref
from kbfs.model.nodes import Node
from kbfs.model.reports import Report
from kbfs.model.texts import Text
from kbfs.run import Frontend, Workspace, documents, paths
from kbfs.run.documents import Expected
from kbfs.store.source import Source, read_all, spooled

log = logging.getLogger(__name__)

_LONGEST_REQUEST = 2**20
_BY_PATH = ("search", "rank", "tally", "unread", "read", "text", "list", "put", "rm", "mv", "saw")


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
                    answer = as_message(error)
                except (trio.BrokenResourceError, OSError):
                    return
                except Exception:
                    log.exception("a request failed unexpectedly")
                    answer = as_message(KbfsError("The daemon failed; see the run's log."))
                await stream.send_all(protocol.encode(answer))

    async def _handle(
        self, request: dict[str, Any], body: bytes, stream: trio.SocketStream
    ) -> dict[str, Any]:
        _, uid, _ = struct.unpack(
            "iII", stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
        is_owner, do = uid in (0, os.geteuid()), request.get("do")
        if not is_owner and (uid != self._agent_uid or do in ("unmount", "token")):
            raise Denied("This mount belongs to another user; run the command as that user.")
        if do == "unmount":
            return dataclasses.asdict(await self._end())
        if do == "token":
            run = self._frontend.run
            await run.database.use_token(request["token"] or Path(request["token_file"]), run.id)
            await run.follow()  # the old one may have expired, which has unlinked its bases
            return {"run": run.id}
        if do in ("status", "news"):
            return (await self._frontend.status(only_new=do == "news")).as_json()
        if do == "checkpoint":
            return dataclasses.asdict(await self._frontend.checkpoint())
        if do == "bases":
            return {"bases": list(self._frontend.run.bases)}
        if do == "empty":
            return {"deleted": await self._frontend.empty(self._base(request["base"]).name)}
        if do not in _BY_PATH:
            raise _not_understood()
        ref = Ref.parse(request["ref"])
        workspace = self._base(ref.base)
        await workspace.look(now=do in ("put", "rm", "mv"))
        workspace.check_link()
        await self._frontend.catch_up()
        if do in ("search", "rank", "tally", "unread", "read"):
            from kbfs.frontends.daemon import searches  # a run starts sooner without it

            if do != "read":
                return await searches.answer(workspace, ref, request, stream)
            source = await self._read(workspace, ref, request["version"])
            async with searches.sending(stream) as send:
                await send(ref.path, source)
            return {}
        if do == "text":
            return {"text": await _text(workspace, ref, request["version"])}
        if do == "list":
            found = await paths.documents_below(workspace, ref)
            return {"items": [_item(path, node) for path, node in found.items()]}
        if do == "rm":
            async with self._frontend.changing(ref.base):
                deleted = await documents.remove(workspace, ref, Expected(), request["recursive"])
            return {"deleted": deleted}
        if do == "mv":
            new, expected = Ref.parse(request["to"]), Expected(force=request["force"])
            async with self._frontend.changing(ref.base):
                node, new = await documents.move(workspace, ref, new, expected)
            return {"item": _item(new.path, node)}
        unread = [body] if body else []

        async def read() -> bytes:
            return unread.pop() if unread else await stream.receive_some()

        async with spooled(read, workspace.max_size) as source:
            if do == "saw":
                data = await read_all(source)
                shown = data.decode() if request["is_text"] else data
                return {"found": bool(await documents.saw(workspace, ref, shown))}
            if source.size != request["size"]:
                raise KbfsError("Only a part of the text arrived, so nothing was stored.")
            async with self._frontend.changing(ref.base):
                node = await documents.put(workspace, ref, source, Expected(*request["expected"]))
            return {"item": _item(ref.path, node)}

    async def _read(self, workspace: Workspace, ref: Ref, version: int | None) -> Source:
        """Opens a document as the run sees it, which counts as a read, or else a stored version."""
        if version is not None:
            node = await paths.find_version_in_run(workspace, ref, version)
            return workspace.contents.source(node.content)
        node = await paths.find_document(workspace, ref)
        workspace.showed(node)
        if workspace.awaits_read(node.id):
            # This read moves the basis, so a copy must have this version before the agent edits it.
            async with self._frontend.changing(ref.base):
                path = await paths.walk(workspace, ref)
                if await workspace.observer.make_way(ref.names, path, ()):
                    workspace.saw(node)
        return workspace.contents.source(node.content)

    def _base(self, name: str) -> Workspace:
        if base := self._frontend.run.bases.get(name):
            return base
        raise Unknown(f'There is no base "{name}" in this run; name one of its folders.')


async def _text(workspace: Workspace, ref: Ref, version: int | None) -> Text:
    """This counts as no read, since a text is not the bytes that a save would replace."""
    from kbfs.extraction import viewing  # few runs need it, and each would start later

    if version is None:
        node = await paths.find_document(workspace, ref)
    else:
        node = await paths.find_version_in_run(workspace, ref, version)
    await paths.check_no_symlink(workspace, ref, node)
    return await viewing.text(workspace.reader, workspace.contents, ref, node)


async def _receive(stream: trio.SocketStream) -> tuple[dict[str, Any], bytes]:
    """Reads a request, and returns it with as much of its body as has arrived."""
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


def _item(path: str, node: Node) -> tuple[object, ...]:
    """The fields of the API's `Item`."""
    return node.id, path, node.version, node.size, node.kind


def _not_understood() -> KbfsError:
    return KbfsError("The daemon does not know that request; use the kbfs that mounted it.")
