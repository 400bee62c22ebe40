"""Whose access tokens the server takes, and what they must say."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from kbfs.model.errors import Invalid
from kbfs.store.http.address import is_loopback

MCP = "/mcp"
_SCOPE = re.compile(r"[!#-\[\]-~]+")  # as RFC 6749 has it, so that a header can quote it


@dataclass(frozen=True)
class Terms:
    issuer: str
    origin: str  # this server's, as clients reach it
    audience: str
    claim: str  # which names the person
    scopes: tuple[str, ...]  # that clients are told to ask for

    @property
    def resource(self) -> str:
        return self.origin + MCP


def terms_of(
    origin: str | None,
    issuer: str | None = None,
    audience: str | None = None,
    claim: str | None = None,
    scopes: str | None = None,
) -> Terms | None:
    """Checks the server's options, and fills in their defaults. With no issuer there are none."""
    if not issuer:
        if audience or claim or scopes:
            raise Invalid("The other --oauth options need a provider; give --oauth-issuer.")
        return None
    if not is_safe(issuer) or "?" in issuer or "#" in issuer or "/.well-known/" in issuer:
        raise Invalid(
            "--oauth-issuer cannot be used; give the https:// URL that the provider's tokens have "
            "as `iss`."
        )
    if not origin or not is_safe(origin):
        raise Invalid(
            "A provider makes its tokens for this server's address, and they must reach it "
            "unread; give --public-url https://HOST."
        )
    asked = tuple(("openid email" if scopes is None else scopes).split())
    if not all(map(_SCOPE.fullmatch, asked)):
        raise Invalid('--oauth-scopes cannot be used; give names with spaces, as "openid email".')
    return Terms(issuer, origin, audience or origin + MCP, claim or "email", asked)


def is_safe(url: str) -> bool:
    """Whether nobody on the way to this URL can read or change what is sent."""
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        return False
    if not host or "@" in parts.netloc or not re.fullmatch("[!-~]+", url):
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host))
