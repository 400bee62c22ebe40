"""Serves the hosted tools over Streamable HTTP, to callers with tokens.

The SDK speaks the protocol, in its current form and with the older handshake. It keeps no session,
so any replica can answer any request. This module decides who gets that far.
"""

import contextlib
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

import mcp_types as types
import trio
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from kbfs.mcp.empty import answer_the_rest
from kbfs.mcp.hosted import INSTRUCTIONS, HostedTools
from kbfs.model.errors import Denied, KbfsError, Unavailable
from kbfs.model.schema import RELEASE
from kbfs.server.callers import Caller, Callers, NoRole
from kbfs.server.limits import TO_TRANSFER, Busy
from kbfs.server.meter import Meter

PATH = "/mcp"

_LARGEST_BODY = 4 * 2**20
_VISIT = "kbfs.visit"


@dataclass
class _Visit:
    """One request's caller."""

    caller: Caller
    is_checked: bool = False  # the store has taken the token during this request


class McpApp:
    """The ASGI application at `PATH`. It answers only inside `running`."""

    def __init__(
        self,
        callers: Callers,
        tools: HostedTools,
        meter: Meter,
        is_own_origin: Callable[[str], bool],
    ) -> None:
        self._callers = callers
        self._tools = tools
        self._meter = meter
        self._is_own_origin = is_own_origin
        server: Server[Any] = Server(
            "kbfs",
            version=RELEASE,
            instructions=INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            # No argument travels in a header. Without this, each call would list the tools first.
            get_tool_input_schema=lambda name: None,
        )
        answer_the_rest(server)
        self._manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=_LARGEST_BODY
        )

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._manager.run():
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.monotonic()
        try:
            with self._meter.under_way():
                refusal = await self._answer(scope, receive, send)
        except NoRole as error:
            refusal = _refusal(403, str(error))
        except Denied as error:
            refusal = _refusal(401, str(error), self._challenge(Headers(scope=scope)))
        except Busy:
            refusal = _refusal(429, "This token is past the server's limits.", {"retry-after": "1"})
        except KbfsError:
            refusal = _refusal(503, "The token cannot be checked now.", {"retry-after": "1"})
        if refusal:
            await refusal(scope, receive, send)
        self._meter.count("mcp", str(refusal.status_code) if refusal else "ok", started)

    def _challenge(self, headers: Headers) -> dict[str, str]:
        error = ', error="invalid_token"' if "authorization" in headers else ""
        return {"www-authenticate": f'Bearer realm="kbfs"{error}'}

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> Response | None:
        """Lets the SDK answer a request, or else gives the response that turns it away."""
        headers = Headers(scope=scope)
        if not all(map(self._is_own_origin, headers.getlist("origin"))):
            return _refusal(403, "No page of another site may call this server.")
        if scope["path"].removesuffix("/") != PATH:
            return _refusal(404, f"MCP is served at {PATH}.")
        caller = await self._callers.identify(headers.get("authorization", ""))
        visit, answer = _Visit(caller), list[Message]()

        async def keep(message: Message) -> None:
            answer.append(message)

        async def receive_in_time() -> Message:
            with trio.move_on_after(TO_TRANSFER):
                return await receive()
            return {"type": "http.disconnect"}

        with caller.share.admitting():
            is_owner = not (caller.token.agent or caller.token.user)
            if not is_owner:
                await self._manager.handle_request({**scope, _VISIT: visit}, receive_in_time, keep)
            # A token may have ended since it was first met. Its client must then get a 401, which
            # makes it sign in again, and not a tool's error.
            if not visit.is_checked:
                await _check(caller, may_fail=bool(answer))
            if is_owner:
                return _refusal(
                    403,
                    "The owner's token is not for a model; make one with `kbfs token create "
                    "--agent` or `--user`.",
                )
            for message in answer:
                await send(message)
        return None

    async def _list_tools(self, context: ServerRequestContext[Any], _: object) -> Any:
        visit = _visit(context)
        try:
            async with visit.caller.share.turns:
                tools = await self._tools.list(visit.caller)
        except KbfsError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        visit.is_checked = True
        return types.ListToolsResult(tools=tools)

    async def _call_tool(
        self, context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        visit = _visit(context)
        async with visit.caller.share.turns:
            result = await self._tools.call(visit.caller, call.name, call.arguments or {})
        visit.is_checked = not result.is_error
        return result


async def _check(caller: Caller, *, may_fail: bool) -> None:
    """Raises `Denied` if a token has ended. In an outage, a tool's own error says more."""
    with contextlib.suppress(*[Unavailable] * may_fail):
        async with caller.share.turns:
            await caller.database.own_token()


def _visit(context: ServerRequestContext[Any]) -> _Visit:
    assert context.request
    visit: _Visit = context.request.scope[_VISIT]
    return visit


def _refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    error = {"code": types.INVALID_REQUEST, "message": message}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status, headers)
