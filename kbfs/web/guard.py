"""Decides who may ask: whoever has the token, and the people whom a proxy vouches for."""

import base64
import contextlib
import hashlib
import hmac
import ipaddress
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kbfs.core.names import NAME_MAX
from kbfs.web.templating import problem

_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    # With no-store, a browser's Back button would forget what was typed.
    "cache-control": "private, no-cache",
}
_MONTH = 30 * 86400


class Caller(NamedTuple):
    """Who has sent a request. The guard leaves this in its scope, as `user`."""

    person: str | None  # as the proxy names them
    has_token: bool


@dataclass(frozen=True)
class Proxy:
    """A server in front of this one, at which people sign in."""

    header: str
    secret: str

    def person(self, headers: Headers) -> str | None:
        """With two names, one may be the browser's own, so neither is believed."""
        names = headers.getlist(self.header)
        if len(names) != 1 or not self._is_sender(headers):
            return None
        try:
            name = unicodedata.normalize("NFC", names[0].encode("latin-1").decode()).strip()
        except UnicodeError:
            return None
        return name if name.isprintable() and 0 < len(name) <= NAME_MAX else None

    def _is_sender(self, headers: Headers) -> bool:
        """oauth2-proxy's flags can add no header, but can add a password."""
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        with contextlib.suppress(ValueError):
            if scheme == "Basic" and matches(
                base64.b64decode(credentials).decode().partition(":")[2], self.secret
            ):
                return True
        return matches(headers.get("kbfs-proxy-secret"), self.secret)


@dataclass(frozen=True)
class Access:
    token: str
    host: str
    port: int
    public: str | None = None  # the origin of a proxy in front of it
    proxy: Proxy | None = None

    @property
    def cookie(self) -> str:
        """Browsers share cookies between a host's ports."""
        return f"kbfs-{self.port}"

    def secret(self, purpose: str) -> str:
        return hmac.new(self.token.encode(), purpose.encode(), hashlib.sha256).hexdigest()

    def knows_host(self, header: str) -> bool:
        """Another site can point a name of its own at this address, and so become its origin."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
            if name in ("localhost", self.host.lower(), urlsplit(self.public or "").hostname):
                return "@" not in header
            return ipaddress.ip_address(name).is_loopback or self.host in ("0.0.0.0", "::")
        except ValueError:
            return False

    def is_same_origin(self, headers: Headers) -> bool:
        own = (f"http://{headers['host']}", self.public, None)
        site = headers.get("sec-fetch-site")
        return headers.get("origin") in own and site in ("same-origin", "none", None)


def matches(given: str | None, secret: str) -> bool:
    return hmac.compare_digest((given or "").encode(errors="replace"), secret.encode())


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        instead = self._check(Request(scope)) if scope["type"] == "http" else None
        await (instead or self._app)(scope, receive, send_guarded)

    def _check(self, request: Request) -> Response | None:
        """Probes and scrapers come under any host name. That is safe, as health tells nothing, and
        a browser sends no bearer token by itself."""
        path = request.scope["path"]
        if path == "/healthz":
            return None
        if path != "/metrics":
            return self._check_browser(request)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and matches(token.strip(), self._access.token):
            return None
        instead = self._check_browser(request)
        if instead.status_code >= 400 if instead else not request.user.has_token:
            advice = "Send the token of `kbfs serve` as `Authorization: Bearer TOKEN`.\n"
            return PlainTextResponse(advice, 401, {"www-authenticate": "Bearer"})
        return instead

    def _check_browser(self, request: Request) -> Response | None:
        access, path = self._access, request.scope["path"]
        if not access.knows_host(request.headers.get("host", "")):
            return problem(
                400,
                "This is not its address",
                "Use the address that `kbfs serve` printed. Behind a proxy, start it with "
                "`--public-url`.",
            )
        is_reading = request.method in ("GET", "HEAD")
        if is_reading and path.startswith("/static/"):
            return None
        if is_reading and matches(request.query_params.get("token"), access.token):
            return self._let_in(request)
        caller = request.scope["user"] = Caller(
            access.proxy.person(request.headers) if access.proxy else None,
            matches(request.cookies.get(access.cookie), access.secret("cookie")),
        )
        if not any(caller) and access.proxy:
            return problem(
                401,
                "You are not signed in",
                "Come through the proxy, which must send its secret and one "
                f"`{access.proxy.header}` header. Or open the link that `kbfs serve` printed.",
            )
        if not any(caller):
            return problem(
                401,
                "Open the link with the token",
                "`kbfs serve` prints a link each time that it starts. Open that link in this "
                "browser."
                + ("" if is_reading else " Then go back: what you typed is still there."),
            )
        if not is_reading and not access.is_same_origin(request.headers):
            return problem(403, "Nothing was changed", "That request came from another site.")
        return None

    def _let_in(self, request: Request) -> Response:
        """The token leaves the address, and so the browser's history."""
        access, query = self._access, request.url.remove_query_params("token").query
        path = request.scope["raw_path"].decode("latin-1").lstrip("/\\")
        response = RedirectResponse(f"/{path}?{query}".removesuffix("?"), 303)
        secure = f"https://{request.headers['host'].lower()}" == access.public
        response.set_cookie(
            access.cookie, access.secret("cookie"), _MONTH, httponly=True, secure=secure
        )
        return response
