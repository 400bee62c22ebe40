"""A tool's definition and its result, as MCP's messages."""

from typing import Any

import mcp_types as types

from kbfs.frontends.tools.definitions import ToolDefinition, ToolResult


def as_tool(tool: ToolDefinition, output_schema: dict[str, Any] | None = None) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool.read_only, destructive_hint=tool.destructive, open_world_hint=False
    )
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.input_schema,
        output_schema=output_schema,
        annotations=hints,
    )


def as_result(result: ToolResult) -> types.CallToolResult:
    text = types.TextContent(type="text", text=result.text)
    return types.CallToolResult(content=[text], is_error=result.is_error)
