"""Admits a request as its caller, within their limits, and answers whatever fails on the way."""

import contextlib
import logging
import math
import tempfile
import time
from functools import partial
from urllib.parse import unquote_to_bytes

import trio
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kbfs.api.conversations import Conversations
from kbfs.model.errors import Denied, KbfsError
from kbfs.rest import PREFIX, repeats
from kbfs.rest.bodies import LARGEST_JSON, has_left, read_body, replay
from kbfs.rest.problems import Failure
from kbfs.server.callers import Callers, NoRole
from kbfs.server.limits import TO_TRANSFER, Busy
from kbfs.server.meter import Meter

log = logging.getLogger(__name__)

_DESCRIPTION = f"{PREFIX}/openapi.json"
# The parts of an address before a document's path or a member's name, the empty first one included.
_FIXED_PARTS = len(f"{PREFIX}/bases/BASE/documents".split("/"))
# The page has this origin too, so no answer may ever run in a browser.
_HEADERS = {
    "content-security-policy": "default-src 'none'; sandbox",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Gate:
    """The ASGI application for the addresses under `PREFIX`."""

    def __init__(
        self, app: ASGIApp, callers: Callers, conversations: Conversations, meter: Meter
    ) -> None:
        self._app = app
        self._callers = callers
        self._conversations = conversations
        self._meter = meter

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.monotonic(), 0

        async def send_guarded(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            whole.relative_deadline = TO_TRANSFER  # for a client that has stopped reading
            await send(message)
            whole.deadline = math.inf

        with self._meter.under_way(), trio.CancelScope() as whole:
            request, scope["has_left"] = Request(scope, receive), partial(has_left, receive)
            failure = await self._attempt(request, send_guarded)
            # If the answer has begun, it is left short of its length, which tells the client.
            if failure and not status:
                await failure.response()(scope, receive, send_guarded)
        self._meter.count("api", str(status), started)

    async def _attempt(self, request: Request, send: Send) -> Failure | None:
        try:
            await self._answer(request, send)
        except Busy:
            return Failure(429, "This token is past the server's limits; ask less often.")
        except ClientDisconnect:
            return Failure(400, "The request did not arrive whole, so nothing was changed.")
        except Failure as failure:
            return failure
        except KbfsError as error:
            return await failure_for(request, error)
        except Exception:
            log.exception("a request failed unexpectedly")
            return Failure(500, "The server failed; see its log.")
        return None

    async def _answer(self, request: Request, send: Send) -> None:
        scope = request.scope
        if scope["path"] == _DESCRIPTION:
            await self._app(scope, request.receive, send)
            return
        caller = await self._callers.identify(request.headers.get("authorization", ""))
        scope["user"], scope["conversations"] = caller, self._conversations
        _check_address(scope)
        with caller.share.admitting(), tempfile.SpooledTemporaryFile(LARGEST_JSON) as body:
            fingerprint = await read_body(request, caller, body)
            scope["body"] = body
            async with contextlib.AsyncExitStack() as turn:
                await turn.enter_async_context(caller.share.turns)

                async def send_after_turn(message: Message) -> None:
                    await turn.aclose()
                    await send(message)

                await caller.database.try_again()
                work = partial(self._app, scope, partial(replay, body))
                await repeats.answer_once(request, fingerprint, work, send_after_turn)


async def failure_for(request: Request, error: KbfsError) -> Failure:
    """The answer to an error. A denial is a 401 if the token itself is of no use."""
    if isinstance(error, Denied):
        if "user" not in request.scope:
            return Failure.of(error, 403 if isinstance(error, NoRole) else 401)
        try:
            await request.user.database.own_token()
        except KbfsError as ended:
            return Failure.of(ended, 401 if isinstance(ended, Denied) else None)
    return Failure.of(error)


def _check_address(scope: Scope) -> None:
    """The router sees the address decoded. There, bytes that are not UTF-8 would have become
    another name, and a slash in a name would lead to another route."""
    try:
        unquote_to_bytes(scope["raw_path"] + b"?" + scope["query_string"]).decode()
    except UnicodeDecodeError:
        raise Failure(400, "The address must be percent-encoded UTF-8.") from None
    if scope["raw_path"].startswith(f"{PREFIX}/agents/".encode()):
        return  # that is one route, and an agent may be named BASE/NAME
    if any(b"%2f" in part.lower() for part in scope["raw_path"].split(b"/")[:_FIXED_PARTS]):
        raise Failure(404, 'No name of a base, and no id, has a "/".')
