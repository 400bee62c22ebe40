"""Makes a request with an Idempotency-Key act once, whichever replicas its attempts reach.

The first attempt claims the key in the store, and leaves its answer there. That answer may have a
new token in it. So it is encrypted with a key that is derived from the caller's own token, of which
the store has only a hash.
"""

import base64
import contextlib
import hmac
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import msgspec
from cryptography.fernet import Fernet
from starlette.requests import Request
from starlette.types import Message, Send

from kbfs.model.errors import KbfsError
from kbfs.rest.problems import Failure
from kbfs.server.callers import Caller


class _Answer(NamedTuple):
    fingerprint: bytes  # of the request
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


async def answer_once(
    request: Request, fingerprint: bytes, work: Callable[[Send], Awaitable[None]], send: Send
) -> None:
    """Sends the answer of `work`, or else the one that an earlier attempt got."""
    key = request.headers.get("idempotency-key")
    if key is None or request.method not in ("POST", "PUT", "PATCH", "DELETE"):
        await work(send)
        return
    if not key:
        raise Failure(400, "The Idempotency-Key is empty; give a random one, or none.")
    caller: Caller = request.user
    token = request.headers["authorization"].split()[-1].encode()
    name, secret = (hmac.digest(token, f"{use} {key}".encode(), "sha256") for use in ("id", "key"))
    cipher = Fernet(base64.urlsafe_b64encode(secret))
    ((is_first, kept),) = await caller.database.for_server("claim_request", name.hex())
    if is_first:
        answer = await _collected(work, fingerprint)
        # A 503 is no outcome. Given again, it would tell of an outage that is over.
        if answer.status != 503:
            kept = cipher.encrypt(msgspec.msgpack.encode(answer))
            with contextlib.suppress(KbfsError):  # the change is made, so this attempt must say so
                await caller.database.for_server("keep_answer", name.hex(), kept)
    elif kept is None:
        raise Failure(
            409,
            "An earlier attempt with this Idempotency-Key is under way or was cut off, so it may "
            "or may not be made; ask again, or look at the result.",
            code="Unanswered",
        )
    else:
        answer = msgspec.msgpack.decode(cipher.decrypt(bytes(kept)), type=_Answer)
    if answer.fingerprint != fingerprint:
        raise Failure(422, "This Idempotency-Key was used for another request; make a new one.")
    await send({"type": "http.response.start", "status": answer.status, "headers": answer.headers})
    await send({"type": "http.response.body", "body": answer.body})


async def _collected(work: Callable[[Send], Awaitable[None]], fingerprint: bytes) -> _Answer:
    messages: list[Message] = []

    async def collect(message: Message) -> None:
        messages.append(message)

    await work(collect)
    start, *parts = messages
    body = b"".join(part.get("body", b"") for part in parts)
    return _Answer(fingerprint, start["status"], start["headers"], body)
