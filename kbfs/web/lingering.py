"""Reads a request to its end even if it was answered early, as a refusal is.

Many clients read no answer until they have sent everything, so closing at once would show them only
a broken connection. And Hypercorn cannot end an answer while its queue of the unread body is full:
it would keep that connection for good, and its client would wait.
"""

import trio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_PATIENCE = 5  # seconds, for each next piece of a body that is dropped


async def linger(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Runs the application. Its answer goes out at once, but counts as ended only when the rest of
    the request has been dropped."""
    has_arrived, owes_end = scope["type"] != "http", False

    async def receive_noting_the_end() -> Message:
        nonlocal has_arrived
        message = await receive()
        has_arrived = not message.get("more_body")
        return message

    async def send_without_ending(message: Message) -> None:
        nonlocal owes_end
        is_last = message["type"] == "http.response.body" and not message.get("more_body")
        if is_last and not has_arrived:
            owes_end, message = True, {**message, "more_body": True}
        await send(message)

    try:
        await app(scope, receive_noting_the_end, send_without_ending)
    finally:
        with trio.move_on_after(_PATIENCE) as waiting:
            while not has_arrived:
                await receive_noting_the_end()
                waiting.relative_deadline = _PATIENCE
        if owes_end:
            await send({"type": "http.response.body"})
