"""Serves a run's tools over MCP, on standard input and output."""

import contextlib
import logging
import math
from collections.abc import AsyncIterator
from typing import Any

import mcp_types as types
import trio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from kbfs.api.tool_runs import ToolRun, on_loop_async
from kbfs.mcp.messages import as_result, as_tool
from kbfs.model.errors import KbfsError
from kbfs.model.schema import RELEASE

log = logging.getLogger(__name__)


async def serve(run: ToolRun, idle: float) -> None:
    """Returns when standard input closes. A checkpoint follows `idle` seconds with no call."""
    due = math.inf

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*map(as_tool, run.definitions)])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        nonlocal due
        due = math.inf
        try:
            result = await on_loop_async(run, lambda t: t.call(call.name, call.arguments or {}))
        finally:
            due = trio.current_time() + idle
        return as_result(result)

    async def make_checkpoints() -> None:
        nonlocal due
        while True:
            await trio.sleep_until(min(due, trio.current_time() + idle))
            if due <= trio.current_time():
                due = math.inf
                try:
                    await on_loop_async(run, lambda toolset: toolset.checkpoint())
                except KbfsError as error:
                    log.warning("A checkpoint failed, and will be tried again: %s", error)
                    due = trio.current_time() + idle

    server: Server[Any] = Server(
        "kbfs",
        version=RELEASE,
        instructions=run.prompt,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (received, sent), trio.open_nursery() as nursery:
        if idle:
            nursery.start_soon(make_checkpoints)
        async with _in_order(received, sent) as streams:
            await server.run(*streams, server.create_initialization_options())
        nursery.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def _in_order(received: Any, sent: Any) -> AsyncIterator[tuple[Any, Any]]:
    """Streams on which nothing follows a call of a tool until that is answered. The SDK would run
    calls in any order, and drop those that are under way when its input ends."""
    to_server, requests = trio.open_memory_channel[Any](0)
    answers, from_server = trio.open_memory_channel[Any](0)
    awaited: dict[object, trio.Event] = {}

    async def pass_requests() -> None:
        async with to_server:
            async for each in received:
                message, answered = getattr(each, "message", None), trio.Event()
                if isinstance(message, types.JSONRPCRequest) and message.method == "tools/call":
                    awaited[message.id] = answered
                else:
                    answered.set()
                await to_server.send(each)
                await answered.wait()

    async def pass_answers() -> None:
        async for each in from_server:
            await sent.send(each)
            if (request := getattr(each.message, "id", None)) in awaited:
                awaited.pop(request).set()

    async with sent, trio.open_nursery() as nursery:
        nursery.start_soon(pass_requests)
        nursery.start_soon(pass_answers)
        async with answers:
            yield requests, answers
