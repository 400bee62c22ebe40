"""Reads a request's body whole, before any work starts.

So a slow client keeps neither a connection to Postgres nor one of its token's turns, and a request
that is cut short changes nothing.
"""

import contextlib
import hashlib
import re
from collections.abc import AsyncIterator
from typing import IO

import trio
from starlette.requests import Request
from starlette.types import Message, Receive

from kbfs import checks
from kbfs.model.names import check_size
from kbfs.rest import PREFIX
from kbfs.rest.problems import Failure
from kbfs.server.callers import Caller
from kbfs.server.limits import TO_TRANSFER

LARGEST_JSON = 1_000_000  # bytes
_DOCUMENT = re.compile(f"{PREFIX}/bases/([^/]+)/documents/")


async def has_left(receive: Receive) -> bool:
    """Whether the client has gone, once the body is read. Sending would not tell."""
    with trio.move_on_after(0.001):
        return bool((await receive())["type"] == "http.disconnect")
    return False


async def read_body(request: Request, caller: Caller, body: IO[bytes]) -> bytes:
    """Copies the request's body into a file, and gives a hash of all that the request asks."""
    limit = None
    if request.method == "PUT" and (document := _DOCUMENT.match(request.scope["path"])):
        async with caller.share.turns:
            await caller.database.try_again()
            limit = (await caller.database.base(checks.text(document[1], "base"))).max_size

    def check(size: int) -> None:
        if limit is not None:
            check_size(size, limit)
        elif size > LARGEST_JSON:
            raise Failure(413, f"Such a request has at most {LARGEST_JSON:,} bytes.")

    if request.headers.get("content-encoding", "identity") != "identity":
        raise Failure(415, "A body is taken as it is; send it without Content-Encoding.")
    if "content-range" in request.headers:
        raise Failure(400, "A document is stored whole; send it without Content-Range.")
    check(int(request.headers.get("content-length", 0)))
    conditions = [request.headers.get(name) for name in ("if-match", "if-none-match")]
    asked = request.method, request.scope["path"], request.scope["query_string"], conditions
    digest = hashlib.sha256(ascii(asked).encode())
    async with contextlib.aclosing(request.stream()) as blocks:
        while block := await _next_block(blocks):
            check(body.tell() + len(block))
            body.write(block)
            digest.update(block)
    body.seek(0)
    return digest.digest()


async def _next_block(blocks: AsyncIterator[bytes]) -> bytes:
    with trio.move_on_after(TO_TRANSFER):
        return await anext(blocks)
    raise Failure(408, "The request did not arrive whole, so nothing was changed.")


async def replay(body: IO[bytes]) -> Message:
    """Gives FastAPI a JSON body. The route that stores a document takes the file itself."""
    return {"type": "http.request", "body": body.read(LARGEST_JSON)}
