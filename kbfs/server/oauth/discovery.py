"""Tells a client where to sign in: the protected-resource metadata of RFC 9728, and the challenge
that leads to it."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kbfs.server.oauth.terms import MCP, Terms

PREFIX = "/.well-known/"
_METADATA = f"{PREFIX}oauth-protected-resource"
_TO_ANY_PAGE = {"access-control-allow-origin": "*", "access-control-allow-headers": "*"}


def well_known(terms: Terms | None) -> ASGIApp:
    """With no provider every address is a plain 404, since some clients drop the token that they
    were given once discovery answers."""

    def answer(method: str, path: str) -> Response:
        if not terms or path not in (_METADATA, _METADATA + MCP):
            return PlainTextResponse("There is nothing at this address.\n", 404)
        if method not in ("GET", "HEAD", "OPTIONS"):
            return Response(None, 405, {"allow": "GET, HEAD, OPTIONS"})
        metadata = {
            "resource": terms.resource,
            "resource_name": "kbfs",
            "authorization_servers": [terms.issuer],
            "bearer_methods_supported": ["header"],
        }
        scopes = {"scopes_supported": terms.scopes} if terms.scopes else {}
        return JSONResponse(metadata | scopes, headers=_TO_ANY_PAGE)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await answer(scope["method"], scope["path"])(scope, receive, send)

    return app


def challenging(app: ASGIApp, terms: Terms | None) -> ASGIApp:
    """The application, with the way to the metadata in each of its 401s."""
    if not terms:
        return app
    challenge = f'Bearer resource_metadata="{terms.origin}{_METADATA}{MCP}"'
    if terms.scopes:
        challenge += f', scope="{" ".join(terms.scopes)}"'

    async def challenged(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_on(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 401:
                error = ', error="invalid_token"' * ("authorization" in Headers(scope=scope))
                MutableHeaders(scope=message)["www-authenticate"] = challenge + error
            await send(message)

        await app(scope, receive, send_on)

    return challenged
