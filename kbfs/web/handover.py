"""Carries a new secret from the form that made it to the page that shows it, once.

The browser carries it, in a sealed cookie, so any replica can show that page. An address would be
logged, and showing it in the form's own answer would make another secret at each reload.
"""

import base64
import contextlib

from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from kbfs.web.access import Access

_COOKIE = "kbfs-new"
_SECONDS = 60


class Handover:
    """One request's. Only the person who made a secret can open it."""

    def __init__(self, access: Access, request: Request) -> None:
        key = bytes.fromhex(access.secret(f"handover to {request.user.seat}"))
        self._seal = Fernet(base64.urlsafe_b64encode(key))
        self._request = request
        self._is_secure = access.is_over_tls(request.headers)

    def send(self, secret: str, path: str) -> Response:
        response = RedirectResponse(path, 303)
        sealed = self._seal.encrypt(secret.encode()).decode()
        response.set_cookie(
            _COOKIE, sealed, _SECONDS, path=path, httponly=True, secure=self._is_secure
        )
        return response

    def secret(self) -> str | None:
        with contextlib.suppress(InvalidToken):
            sealed = self._request.cookies.get(_COOKIE, "").encode()
            return self._seal.decrypt(sealed, _SECONDS).decode()
        return None

    def spend(self, response: Response) -> Response:
        if _COOKIE in self._request.cookies:
            response.delete_cookie(_COOKIE, self._request.scope["path"], httponly=True)
        return response
