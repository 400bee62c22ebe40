"""How the token gets from `kbfs serve` to a browser, and becomes a cookie there.

A proxy logs each address. A sign-in proxy also passes it to its provider, and oauth2-proxy's
sign-in page adds the fragment to that. So the token is in an address only where that leads straight
to this machine. Elsewhere it comes in the body of a form.
"""

import ipaddress
import secrets
import time
from urllib.parse import parse_qs, quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response

from kbfs.web import templating
from kbfs.web.access import Access, matches

ADDRESS = "/token"
_COOKIE_LASTS = 30 * 86400
_CODE_LASTS = 3600
_LONGEST_FORM = 2**16
_EXPOSED = (
    "That address had the token in it, so a proxy may have logged it. Restart `kbfs serve` with "
    "another token, and enter that one here."
)
_WRONG = "That is not the token, or it is a link that has been used already or has expired."


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _show(status: int = 200, error: str | None = None) -> Response:
    return templating.page("token", status, error=error)


class Entrance:
    def __init__(self, access: Access) -> None:
        self._access = access
        self.is_direct = _is_loopback(access.local_host) and not access.is_proxied
        # It stands for the token once. Where people sign in, even that would reach the provider.
        self._code = None if self.is_direct or access.proxy else secrets.token_urlsafe(24)
        self._code_ends = time.monotonic() + _CODE_LASTS

    def link(self) -> str:
        origin = self._access.origin
        if self.is_direct:
            return f"{origin}/?token={quote(self._access.token, safe='')}"
        return f"{origin}{ADDRESS}" + (f"#{self._code}" if self._code else "")

    def by_address(self, request: Request) -> Response:
        """Answers a request that has the token in its query, which then leaves the address."""
        if self._access.is_proxied:
            return RedirectResponse(f"{ADDRESS}?exposed=1", 303)
        query = request.url.remove_query_params("token").query
        path = request.scope["raw_path"].decode("latin-1").lstrip("/\\")
        return self._let_in(request, f"/{path}?{query}".removesuffix("?"))

    async def form(self, request: Request) -> Response:
        return _show(error=_EXPOSED if "exposed" in request.query_params else None)

    async def by_form(self, request: Request) -> Response:
        body = b""
        try:
            async for chunk in request.stream():
                if len(body := body + chunk) > _LONGEST_FORM:
                    return _show(413, _WRONG)
        except ClientDisconnect:
            return Response(status_code=400)
        given = parse_qs(body.decode(errors="replace")).get("token", [""])[0].strip()
        if self._spends_code(given) or matches(given, self._access.token.strip()):
            return self._let_in(request, "/")
        return RedirectResponse("/", 303) if request.user.has_token else _show(401, _WRONG)

    def _spends_code(self, given: str) -> bool:
        if not self._code or time.monotonic() > self._code_ends or not matches(given, self._code):
            return False
        self._code = None
        return True

    def _let_in(self, request: Request, address: str) -> Response:
        access, secure = self._access, self._access.is_over_tls(request.headers)
        response = RedirectResponse(address, 303)
        response.set_cookie(
            access.cookie, access.cookie_for(request), _COOKIE_LASTS, httponly=True, secure=secure
        )
        return response
