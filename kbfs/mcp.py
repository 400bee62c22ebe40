"""Serves a run's tools over MCP, on standard input and output."""

import logging
import math
from typing import Any

import mcp_types as types
import trio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from kbfs.api.tool_runs import ToolRun, on_loop_async
from kbfs.core.errors import KbfsError
from kbfs.core.schema import RELEASE
from kbfs.toolset.definitions import ToolDefinition

log = logging.getLogger(__name__)


async def serve(run: ToolRun, idle: float) -> None:
    """Returns when standard input closes. A checkpoint follows `idle` seconds with no call."""
    due = math.inf

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*map(_as_tool, run.definitions)])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        nonlocal due
        due = math.inf
        try:
            result = await on_loop_async(run, lambda t: t.call(call.name, call.arguments or {}))
        finally:
            due = trio.current_time() + idle
        text = types.TextContent(type="text", text=result.text)
        return types.CallToolResult(content=[text], is_error=result.is_error)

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
        await server.run(received, sent, server.create_initialization_options())
        nursery.cancel_scope.cancel()


def _as_tool(tool: ToolDefinition) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool.read_only, destructive_hint=tool.destructive, open_world_hint=False
    )
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.input_schema,
        annotations=hints,
    )
