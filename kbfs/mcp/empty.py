"""Says that kbfs has no resources, prompts or log messages.

A client may ask any server for these, as the conformance suite does, and takes "Method not found"
for a failure. Documents are no resources, as only a tool keeps track of what the model has seen.
"""

from typing import Any, NoReturn

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError


def answer_the_rest(server: Server[Any]) -> None:
    def always(method: str, asked: type[types.RequestParams], result: types.Result) -> None:
        async def answer(*_: object) -> types.Result:
            return result.model_copy()

        server.add_request_handler(method, asked, answer)

    page = types.PaginatedRequestParams
    always("prompts/list", page, types.ListPromptsResult(prompts=[]))
    always("resources/list", page, types.ListResourcesResult(resources=[]))
    no_templates = types.ListResourceTemplatesResult(resource_templates=[])
    always("resources/templates/list", page, no_templates)
    always("logging/setLevel", types.SetLevelRequestParams, types.EmptyResult())
    server.add_request_handler("prompts/get", types.GetPromptRequestParams, _no_prompt)
    server.add_request_handler("resources/read", types.ReadResourceRequestParams, _no_resource)


async def _no_prompt(*_: object) -> NoReturn:
    raise MCPError(types.INVALID_PARAMS, "kbfs has no prompts; use its tools.")


async def _no_resource(_: object, asked: types.ReadResourceRequestParams) -> NoReturn:
    message = "kbfs has no resources; use the tool `read`."
    raise MCPError(types.INVALID_PARAMS, message, {"uri": asked.uri})
