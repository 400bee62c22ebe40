"""Answers the requests of `store/http/protocol.py`, by making each call in Postgres as its token.

Postgres decides every right. The server adds what SQL cannot do: it holds a base's rules against a
commit, and limits each caller. A request is read whole before its one statement starts, so a slow
or paused client never keeps a lock.
"""

import contextlib
import logging
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from functools import partial

import trio
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from kbfs.model.errors import Denied, Invalid, KbfsError, TooLarge, Unavailable, Unknown
from kbfs.model.schema import FORMAT, RELEASE
from kbfs.server import denying
from kbfs.server.callers import Callers, NoRole
from kbfs.server.limits import TO_TRANSFER, Busy
from kbfs.server.meter import Meter
from kbfs.store import runs
from kbfs.store.calls import CALLS, Call, seen_from
from kbfs.store.http import protocol
from kbfs.store.postgres.backend import Postgres

log = logging.getLogger(__name__)

PREFIX = "/store/"
_PART = re.compile(r"parts/([0-9a-f]{32})/([0-9]{1,3})")
_REQUEST = re.compile(r"([0-9a-f]{32}) ([0-9]{1,3})")
_MOST_WAITING = 4 * protocol.MOST_PARTS * protocol.PART  # bytes of parts, for each token
_LARGE = 8  # parts; a token has only one request with more in memory at a time
_STATUS = {Invalid: 400, Denied: 401, NoRole: 403, Unknown: 404, TooLarge: 413, Unavailable: 503}
_HEADERS = [
    (b"content-type", protocol.MEDIA_TYPE.encode()),
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
]


class StoreApp:
    """The ASGI application for the addresses under `PREFIX`."""

    def __init__(self, callers: Callers, meter: Meter) -> None:
        self._callers = callers
        self._meter = meter

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name, started = scope["path"].removeprefix(PREFIX), time.monotonic()
        with self._meter.under_way():
            try:
                outcome = await self._answer(name, scope, receive, send)
            except Busy:
                outcome = "Busy"
                busy = Unavailable("This token is past the server's limits; ask less often.")
                await _respond(send, 429, protocol.failure(busy), (b"retry-after", b"1"))
            except KbfsError as error:
                outcome = type(error).__name__
                await _respond(send, _STATUS.get(type(error), 400), protocol.failure(error))
        kind = name if name in CALLS else "parts" if _PART.fullmatch(name) else "unknown"
        self._meter.count(kind, outcome, started)

    async def _answer(self, name: str, scope: Scope, receive: Receive, send: Send) -> str:
        """Answers, and says how the call ended. It raises to turn a request away."""
        headers, part = Headers(scope=scope), _PART.fullmatch(name)
        _, database, share = await self._callers.identify(headers.get("authorization", ""))
        if headers.get(protocol.FORMAT_HEADER) != str(FORMAT):
            raise Invalid(f"The server has kbfs {RELEASE}; use the same release.")
        if scope["method"] != "POST" or not (
            part or (name in CALLS and not CALLS[name].server_only)
        ):
            raise Unknown("The server has no such call.")
        if not (
            request := _REQUEST.fullmatch(
                headers.get(protocol.REQUEST_HEADER) or f"{secrets.token_hex(16)} 0"
            )
        ):
            raise Invalid(f"{protocol.REQUEST_HEADER} is not understood.")
        with share.admitting():
            body = await _body(headers, receive)
            async with contextlib.AsyncExitStack() as held:

                async def work() -> bytes:
                    if not part and int(request[2]) > _LARGE:
                        await held.enter_async_context(share.large_request)
                    await held.enter_async_context(share.turns)
                    await database.try_again()
                    if part:
                        return await _keep_part(database, part[1], int(part[2]), body)
                    whole = await _joined(database, request[1], int(request[2]), body)
                    perform = partial(_perform, database, CALLS[name], whole)
                    return await (
                        _once(database, request[1], perform) if CALLS[name].is_once else perform()
                    )

                return await _with_heartbeats(send, work)


async def _perform(database: Postgres, call: Call, body: bytes) -> bytes:
    viewpoint, args = protocol.read_request(call, body)
    with seen_from(viewpoint):
        if call.name == "commit":
            await denying.check_all(database, args[0])
        named = dict(zip(call.signature.parameters, args, strict=True))
        if call.name == "start_run" and (details := named["details"])["mode"] != "command":
            details["label"] = await runs.allowed_label(database, details["label"], named["agent"])
        return protocol.answer(await getattr(database, call.name)(**named))


async def _once(database: Postgres, request: str, perform: Callable[[], Awaitable[bytes]]) -> bytes:
    """Makes a call for its first attempt, and gives each later one the same answer."""
    ((is_first, answer),) = await database.for_server("claim_request", request)
    if not is_first:
        if answer is None:
            raise Unavailable("An earlier attempt has no answer yet, so it may or may not be made.")
        return bytes(answer)
    try:
        body = await perform()
    except KbfsError as error:
        body = protocol.failure(error)
    await database.for_server("keep_answer", request, body)
    return body


async def _body(headers: Headers, receive: Receive) -> bytes:
    too_large = TooLarge(f"A request has at most {protocol.PART:,} bytes.")
    if len(length := headers.get("content-length", "0")) > 9 or int(length) > protocol.PART:
        raise too_large
    body = bytearray()
    with trio.move_on_after(TO_TRANSFER):
        while (message := await receive())["type"] == "http.request":
            body += message["body"]
            if len(body) > protocol.PART:
                raise too_large
            if not message.get("more_body"):
                return bytes(body)
    raise Unavailable("The request did not arrive whole.")


async def _keep_part(database: Postgres, upload: str, number: int, data: bytes) -> bytes:
    if number >= protocol.MOST_PARTS - 1:
        raise TooLarge(f"A call has at most {protocol.MOST_PARTS} parts.")
    ((is_kept,),) = await database.for_server("keep_part", upload, number, data, _MOST_WAITING)
    if not is_kept:
        raise Unavailable("This token has too many parts of requests waiting; try again later.")
    return protocol.answer(None)


async def _joined(database: Postgres, upload: str, count: int, last: bytes) -> bytes:
    rows = await database.for_server("take_parts", upload, count) if count else []
    parts = [data for (data,) in rows]
    if len(parts) != count:
        raise Unavailable("The first parts of the request were lost; try again.")
    return b"".join([*parts, last])


async def _with_heartbeats(send: Send, work: Callable[[], Awaitable[bytes]]) -> str:
    """Sends the work's answer or its error, and says which. If the work is slow, the response
    starts early, with heartbeats. The work goes on if the client leaves, as a commit must."""
    done, has_started, body, outcome = trio.Event(), False, b"", "ok"

    async def beat() -> None:
        nonlocal has_started
        while True:
            with trio.move_on_after(1):
                await done.wait()
                return
            if not has_started:
                has_started, headers = True, [*_HEADERS, (b"x-accel-buffering", b"no")]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
            beat = {"type": "http.response.body", "body": protocol.HEARTBEAT, "more_body": True}
            await send(beat)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(beat)
        try:
            body = await work()
        except KbfsError as error:
            body, outcome = protocol.failure(error), type(error).__name__
        except Exception:
            log.exception("a call failed unexpectedly")
            body, outcome = protocol.failure(KbfsError("The server failed; see its log.")), "Failed"
        done.set()
    if not has_started:
        await _start(send, 200, len(body))
    for start in range(0, len(body), protocol.PART):
        piece, more = body[start : start + protocol.PART], start + protocol.PART < len(body)
        with trio.move_on_after(TO_TRANSFER) as waiting:
            await send({"type": "http.response.body", "body": piece, "more_body": more})
        if waiting.cancelled_caught:
            return "Unread"
    return outcome


async def _start(send: Send, status: int, length: int, *more: tuple[bytes, bytes]) -> None:
    headers = [*_HEADERS, (b"content-length", b"%d" % length), *more]
    await send({"type": "http.response.start", "status": status, "headers": headers})


async def _respond(send: Send, status: int, body: bytes, *more: tuple[bytes, bytes]) -> None:
    await _start(send, status, len(body), *more)
    await send({"type": "http.response.body", "body": body})
