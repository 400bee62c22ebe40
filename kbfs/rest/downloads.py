"""Stored bytes as an answer. A browser saves them, and never runs them."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from kbfs.model.nodes import CHUNK_SIZE
from kbfs.model.pages import More
from kbfs.server.limits import Share

# How the OpenAPI description gives such a body.
BYTES: dict[str, Any] = {
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
}


class Download(Response):
    """Sends bytes as they are fetched. Their length goes first, so a client can tell if a failure
    has cut them short."""

    def __init__(self, more: More[bytes], size: int, headers: Mapping[str, str] = {}) -> None:
        described = {"content-length": str(size), "content-disposition": "attachment"}
        super().__init__(None, 200, {**headers, **described}, "application/octet-stream")
        self._more = more
        self._size = size

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        share: Share = scope["user"].share
        is_wanted = scope["method"] != "HEAD"
        is_large = is_wanted and self._size > CHUNK_SIZE
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        async with share.downloads if is_large else contextlib.nullcontext():
            while is_wanted:
                if is_large and await scope["has_left"]():  # from the gate
                    return
                if not (blocks := await self._fetch(share)):
                    break
                for block in blocks:
                    await send({"type": "http.response.body", "body": block, "more_body": True})
        await send({"type": "http.response.body"})

    async def _fetch(self, share: Share) -> Sequence[bytes] | None:
        async with share.turns:
            return await self._more()
