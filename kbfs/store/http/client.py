"""The store's calls as a client of `kbfs serve` makes them.

Every call may be repeated, and a commit lands once under its id. So whatever is not a whole answer
from the server itself is tried again: a lost connection, a proxy's error page, a 429. When the
timeout has passed with no sign of life, the call raises `Unavailable`.
"""

import contextlib
import math
import random
import secrets
import ssl
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx2
import msgspec
import trio

from kbfs.model.errors import Invalid, KbfsError, TooLarge, Unavailable
from kbfs.model.schema import FORMAT, RELEASE
from kbfs.store.calls import CALLS, Call, Database, viewpoint
from kbfs.store.http import protocol
from kbfs.store.http.address import Token, read_token, server_url
from kbfs.store.together import each

_LIMITS = httpx2.Limits(max_connections=16, max_keepalive_connections=8, keepalive_expiry=50)
_PARTS_AT_ONCE = 4
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
# A transfer that always breaks halfway shows life each time, and would be begun again for ever.
_MOST_RESTARTS = 3


class _NoAnswer(Exception):
    """One attempt has failed. It `may_pass` unless it looks like a wrong URL."""

    def __init__(self, why: str, *, may_pass: bool = True, pause: float = 0) -> None:
        super().__init__(why)
        self.may_pass = may_pass
        self.pause = pause


class _Silence(_NoAnswer):
    """An attempt's time has run out. A late one has so little that this tells nothing new."""


@dataclass
class _Request:
    """A call on its way, through all its attempts."""

    call: Call
    body: bytes
    deadline: float
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    token: str = ""
    parts_sent: set[int] = field(default_factory=set)
    alive_at: float | None = None  # when the server last took or gave bytes, in this attempt


class Http(Database):
    """The store behind a server's URL. Close it with `aclose`."""

    def __init__(self, url: str, token: Token, timeout: float, ca_file: Path | None) -> None:
        self._url = server_url(url)
        self._token = token
        self._timeout = timeout
        self._client = _client(self._url, ca_file)
        self._answered_at = -math.inf
        self._outage: Unavailable | None = None
        self.requests = 0

    async def perform(self, call: Call, args: tuple[Any, ...]) -> Any:
        if self._outage and not call.probes:
            raise Unavailable(str(self._outage))
        return await self._persist(call, args, self._token)

    async def try_again(self) -> None:
        if self._outage:
            with contextlib.suppress(KbfsError):  # the next call meets it again
                await self._persist(CALLS["schema"], (), self._token)

    async def use_token(self, token: Token, run: str | None = None) -> None:
        name, args = ("poll_links", (run,)) if run else ("schema", ())
        await self._persist(CALLS[name], args, token)
        self._token = token

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True, deadline=trio.current_time() + 1):
            await self._client.aclose()

    async def _persist(self, call: Call, args: tuple[Any, ...], token: Token) -> Any:
        body = protocol.request(call, viewpoint.get(), args)
        if len(body) > protocol.PART * protocol.MOST_PARTS:
            raise TooLarge(
                f"A request to the server has at most {protocol.MOST_PARTS} MB; make the change in "
                "smaller steps."
            )
        request = _Request(call, body, trio.current_time() + self._timeout)
        pause, restarts, why = _FIRST_PAUSE, 0, ""
        while True:
            try:
                request.token, request.alive_at = self._read(token), None
                return await self._send(request)
            except Unavailable as error:  # the server has waited for Postgres already
                failure, wait = error, pause
            except _NoAnswer as error:
                why = why if why and isinstance(error, _Silence) else str(error)
                failure = Unavailable(
                    f"The kbfs server at {self._url} cannot be reached ({why}); check that it is "
                    "running, and that KBFS_URL and any proxy are right."
                )
                if not error.may_pass and self._answered_at == -math.inf:
                    raise failure from None
                if request.alive_at and (restarts := restarts + 1) <= _MOST_RESTARTS:
                    request.deadline = request.alive_at + self._timeout
                wait = max(pause, error.pause)
            if trio.current_time() + wait >= request.deadline:
                # If other calls got answers meanwhile, this was one slow call and no outage.
                if self._timeout / 2 < trio.current_time() - self._answered_at < math.inf:
                    self._outage = failure
                raise failure
            await trio.sleep(random.uniform(wait / 2, wait))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _read(self, token: Token) -> str:
        try:
            return read_token(token)
        except Invalid as error:
            if (
                token is self._token and self._answered_at > -math.inf
            ):  # its file is being rewritten
                raise Unavailable(str(error)) from None
            raise

    async def _send(self, request: _Request) -> Any:
        """Makes one attempt: any parts that must go ahead, and then the call with the last part."""
        count = (len(request.body) - 1) // protocol.PART
        # A later attempt has only the time that is left, unless it makes progress.
        seconds = max(request.deadline - trio.current_time(), 0.1)
        if count:
            numbers = iter(sorted({*range(count)} - request.parts_sent))
            await each(*(self._send_parts(request, numbers) for _ in range(_PARTS_AT_ONCE)))
            request.parts_sent.clear()  # the server takes them when it gets the last
            seconds = self._timeout
        last, kind = request.body[count * protocol.PART :], request.call.signature.return_annotation
        return await self._post(request, request.call.name, last, kind, seconds)

    async def _send_parts(self, request: _Request, numbers: Iterator[int]) -> None:
        for number in numbers:
            part = request.body[number * protocol.PART : (number + 1) * protocol.PART]
            await self._post(request, f"parts/{request.id}/{number}", part, None, self._timeout)
            request.parts_sent.add(number)

    async def _post(
        self, request: _Request, path: str, body: bytes, kind: Any, seconds: float
    ) -> Any:
        self.requests += 1
        headers = {
            "authorization": f"Bearer {request.token}",
            protocol.REQUEST_HEADER: f"{request.id} {(len(request.body) - 1) // protocol.PART}",
        }
        # A proxy nearby may take a whole body at once, and hide how slowly it goes on from there.
        timeout = httpx2.Timeout(seconds + len(body) / 50_000, connect=seconds, pool=None)
        blocks = []
        try:
            async with self._client.stream(
                "POST", path, content=body, headers=headers, timeout=timeout
            ) as response:
                _check_is_answer(response)
                async with contextlib.aclosing(response.aiter_bytes()) as arriving:
                    async for block in arriving:
                        request.alive_at = trio.current_time()
                        blocks.append(block)
        except (httpx2.RequestError, OSError) as error:
            raise _of_transport(error) from None
        try:
            result = protocol.read_answer(kind, b"".join(blocks))
        except msgspec.ValidationError as error:
            raise KbfsError(f"The server's answer is not understood ({error}).") from None
        except msgspec.DecodeError:
            raise _NoAnswer("its answer was cut short") from None
        except Unavailable:
            raise
        except KbfsError:
            self._note_answer()
            raise
        self._note_answer()
        return result

    def _note_answer(self) -> None:
        self._answered_at, self._outage = trio.current_time(), None


def _client(url: str, ca_file: Path | None) -> httpx2.AsyncClient:
    is_secure = url.startswith("https:")
    try:
        verify: ssl.SSLContext | bool = False
        if is_secure:
            verify = (
                ssl.create_default_context(cafile=ca_file)
                if ca_file
                else httpx2.create_ssl_context()
            )
    except OSError as error:
        named = f"{ca_file}, which KBFS_CA_FILE names," if ca_file else "in SSL_CERT_FILE"
        raise Invalid(
            f"The certificates {'in ' * bool(ca_file)}{named} cannot be used ({error.strerror}); "
            "name a file in PEM form."
        ) from None
    try:
        return httpx2.AsyncClient(
            base_url=f"{url}/store/",
            headers={
                "content-type": protocol.MEDIA_TYPE,
                "user-agent": f"kbfs/{RELEASE}",
                protocol.FORMAT_HEADER: str(FORMAT),
            },
            verify=verify,
            trust_env=is_secure,  # a proxy could read the token in a plain request
            limits=_LIMITS,
        )
    except (ValueError, httpx2.InvalidURL):
        raise Invalid(
            "A proxy in the environment cannot be used; check HTTPS_PROXY, ALL_PROXY and NO_PROXY."
        ) from None


def _check_is_answer(response: httpx2.Response) -> None:
    status = response.status_code
    if status == 429 or status >= 500:
        after = response.headers.get("retry-after", "")
        pause = min(int(after[:9]), 5) if after.isascii() and after.isdigit() else 0
        raise _NoAnswer(f"the answer was {status} {response.reason_phrase}", pause=pause)
    if response.headers.get("content-type") != protocol.MEDIA_TYPE:
        why = f"something else answered {status} {response.reason_phrase}"
        raise _NoAnswer(why, may_pass=False)


def _of_transport(error: BaseException) -> Exception:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return _NoAnswer(
                f"its certificate is not trusted: {cause.verify_message}; name its authority's "
                "file in KBFS_CA_FILE",
                may_pass=False,
            )
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, httpx2.TimeoutException):
        return _Silence("no answer in time")
    if isinstance(error, httpx2.ProxyError):
        return _NoAnswer(f"the proxy said {error}", may_pass=str(error).startswith("5"))
    return _NoAnswer(
        str(error) or "the connection was lost", may_pass=not isinstance(error, httpx2.ConnectError)
    )
