"""Signing out: of the token's cookie, and then of the proxy.

A page that holds a document is never stored by the browser, except for one on which a person types
or ticks (`visit.py`). Signing out asks the browser to forget those too.
"""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from kbfs.web import templating
from kbfs.web.access import Access

ADDRESS = "/sign-out"
_OF_OAUTH2_PROXY = "/oauth2/sign_out"


class Exit:
    def __init__(self, access: Access) -> None:
        self._access = access

    def routes(self) -> list[Route]:
        """They need no store, so that a person can leave in an outage too."""
        return [
            Route(ADDRESS, self._sign_out, methods=["POST"]),
            Route(_OF_OAUTH2_PROXY, self._missed),
        ]

    async def _sign_out(self, request: Request) -> Response:
        onward = self._access.sign_out or (_OF_OAUTH2_PROXY if self._access.proxy else None)
        response = templating.page("signed_out", onward=onward)
        response.delete_cookie(self._access.cookie, httponly=True)
        response.headers["clear-site-data"] = '"cache"'
        if onward:  # the policy would bar a form's redirect on its way to the provider
            response.headers["refresh"] = f"0; url={onward}"
        return response

    async def _missed(self, request: Request) -> Response:
        """oauth2-proxy answers this address itself, so the proxy is another."""
        return templating.problem(
            404,
            "You are still signed in",
            "The proxy has another address for signing out. Whoever runs kbfs can give that to "
            "`kbfs serve --sign-out-url`. Until then, sign out at the proxy.",
        )
