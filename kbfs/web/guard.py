"""Decides who may ask: whoever has the token, and the people whom a proxy vouches for."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kbfs.web import leaving
from kbfs.web.access import Access, matches
from kbfs.web.entrance import ADDRESS, Entrance
from kbfs.web.templating import problem

_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",  # or Back would show it to whoever comes after a sign-out
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access, entrance: Entrance) -> None:
        self._app = app
        self._access = access
        self._entrance = entrance

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if scope["path"].startswith("/static/"):
                    headers.setdefault("cache-control", "private, no-cache")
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
        known = filter(None, (self._access.metrics_token, self._access.token))
        if scheme.lower() == "bearer" and any(matches(token.strip(), each) for each in known):
            return None
        instead = self._check_browser(request)
        if instead.status_code >= 400 if instead else not request.user.has_token:
            advice = "Send the server's $KBFS_METRICS_TOKEN as `Authorization: Bearer TOKEN`.\n"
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
            return self._entrance.by_address(request)
        caller = request.scope["user"] = access.caller(request)
        if not (caller.person or caller.has_token or path in (ADDRESS, leaving.ADDRESS)):
            return self._turn_away(is_reading)
        if not is_reading and not access.is_same_origin(request.headers):
            return problem(403, "Nothing was changed", "That request came from another site.")
        return None

    def _turn_away(self, is_reading: bool) -> Response:
        title = "Open the link with the token"
        text = (
            "`kbfs serve` prints a link each time that it starts. Open that link in this browser."
        )
        if proxy := self._access.proxy:
            title = "You are not signed in"
            text = (
                f"Come through the proxy, which must send its secret and one `{proxy.header}` "
                "header."
            )
        if not is_reading:
            text += " Then go back: what you typed is still there."
        return problem(401, title, text, onward=("Or enter the token", ADDRESS))
