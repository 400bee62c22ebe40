"""Routes for conversations: runs of tools, whose calls a backend passes on from its model."""

from typing import Annotated, Any

from fastapi import Body as Whole, Depends, Query, Request
from pydantic import Field, create_model

import kbfs
from kbfs.api.conversations import Conversations
from kbfs.api.tooling import MAX_BYTES, MAX_BYTES_RANGE
from kbfs.rest.parameters import Calling, Changing, router
from kbfs.rest.runs import Report
from kbfs.rest.shapes import Body, Shape, shape_of

routes = router("conversations")
_ANSWER_SIZE = Query(ge=MAX_BYTES_RANGE[0], le=MAX_BYTES_RANGE[1], description="Of the answer.")
ToolDefinition = shape_of(kbfs.ToolDefinition)
ToolResult = shape_of(kbfs.ToolResult)
Conversation = create_model(
    "Conversation",
    __base__=Shape,
    id=(str, Field(description="Of its run.")),
    prompt=(str, Field(description="A paragraph for the model's system prompt.")),
    definitions=list[ToolDefinition],  # type: ignore[valid-type]
)


class NewConversation(Body):
    agent: str | None = Field(None, description="An owner's token names it.")
    label: str | None = None


async def _conversations(request: Request, _: Changing) -> Conversations:
    conversations: Conversations = request.scope["conversations"]  # from the gate
    return conversations


Conversing = Annotated[Conversations, Depends(_conversations)]


@routes.post("/runs", status_code=201, response_model=Conversation)
async def start_run(
    caller: Calling, runs: Conversing, body: NewConversation | None = None
) -> object:
    """Starts a run of tools, which any replica can go on with."""
    return await runs.start(caller.database, **body.model_dump() if body else {})


@routes.post("/runs/{run}/tools/{name}", response_model=ToolResult)
async def call_tool(
    caller: Calling,
    runs: Conversing,
    run: str,
    name: str,
    arguments: Annotated[dict[str, Any], Whole()],
    max_bytes: Annotated[int, _ANSWER_SIZE] = MAX_BYTES,
) -> object:
    """Makes a call as the model asks for it. What the model got wrong is in the result."""
    return await runs.call(caller.database, run, name, arguments, max_bytes)


@routes.post("/runs/{run}/finish", response_model=Report)
async def finish_run(caller: Calling, runs: Conversing, run: str) -> object:
    """Ends a run of tools, and reconciles its journal. Asked again, it gives the report again."""
    return await runs.finish(caller.database, run)
