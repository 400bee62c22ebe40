"""The server's secrets and addresses, and whom a request is from."""

import base64
import contextlib
import hashlib
import hmac
import ipaddress
import json
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request

from kbfs.model.names import NAME_MAX
from kbfs.web import peers

# Where sign-in proxies name a person. These give no right. They only tell one person at a browser
# from the next.
_NAMING_HEADERS = (
    "cf-access-authenticated-user-email",
    "remote-user",
    "x-auth-request-email",
    "x-auth-request-user",
    "x-forwarded-email",
    "x-forwarded-user",
)


class Caller(NamedTuple):
    """Who has sent a request. The guard leaves this in its scope, as `user`."""

    person: str | None  # as the proxy names them
    has_token: bool
    seat: str  # differs between two people who use one browser in turn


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
        """oauth2-proxy's flags can add no header, but can add a password. The name before that is
        the provider's, and may have colons, so the password is sought at the end."""
        secret = self.secret.encode()
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        with contextlib.suppress(ValueError):
            ending = base64.b64decode(credentials)[-len(secret) - 1 :]
            if scheme.lower() == "basic" and hmac.compare_digest(ending, b":" + secret):
                return True
        return hmac.compare_digest(headers.get("kbfs-proxy-secret", "").encode("latin-1"), secret)


@dataclass(frozen=True)
class Access:
    token: str
    host: str
    port: int
    public: str | None = None  # the origin of a proxy in front of it
    proxy: Proxy | None = None
    metrics_token: str | None = None
    sign_out: str | None = None  # the address at which the proxy ends a sign-in

    @property
    def is_proxied(self) -> bool:
        return bool(self.public or self.proxy)

    @property
    def cookie(self) -> str:
        """Browsers share cookies between a host's ports."""
        return f"kbfs-{self.port}"

    def secret(self, purpose: str) -> str:
        return hmac.new(self.token.encode(), purpose.encode(), hashlib.sha256).hexdigest()

    def caller(self, request: Request) -> Caller:
        has_token = matches(request.cookies.get(self.cookie), self.cookie_for(request))
        return Caller(self._person(request), has_token, self._signed_in(request))

    def cookie_for(self, request: Request) -> str:
        """The proof that this caller has given the token. It is worth nothing to the next person
        who signs in at that browser, or to another account's server that the browser shows it."""
        ends = request.scope.get("client"), request.scope.get("server")
        account = None if self.public else peers.account(*ends)
        return self.secret(f"cookie of {account} {self._signed_in(request)}")

    def form_key(self, caller: Caller) -> str:
        """Each person has their own, so that nobody can make a form for another."""
        return self.secret("form" if caller.person is None else f"form of {caller.person}")

    def _person(self, request: Request) -> str | None:
        return self.proxy.person(request.headers) if self.proxy else None

    def _signed_in(self, request: Request) -> str:
        """A name that is not believed counts too, as a proxy may be set up wrongly."""
        if person := self._person(request):
            return json.dumps(person)
        own = [self.proxy.header] if self.proxy else []
        return json.dumps([request.headers.getlist(each) for each in (*own, *_NAMING_HEADERS)])

    def knows_host(self, header: str) -> bool:
        """Another site can point a name of its own at this address, and so become its origin."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
            if name in ("localhost", self.host.lower(), urlsplit(self.public or "").hostname):
                return "@" not in header
            return ipaddress.ip_address(name).is_loopback or self.host in ("0.0.0.0", "::")
        except ValueError:
            return False

    @property
    def local_host(self) -> str:
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)

    @property
    def origin(self) -> str:
        """Where a browser finds the page."""
        host = f"[{self.local_host}]" if ":" in self.local_host else self.local_host
        return self.public or f"http://{host}:{self.port}"

    def is_own_origin(self, origin: str) -> bool:
        """The Host header is not asked, since another site can point its name at this address."""
        local = (f"http://{host}:{self.port}" for host in ("localhost", "127.0.0.1", "[::1]"))
        return origin in (self.origin, *local)

    def is_over_tls(self, headers: Headers) -> bool:
        """A proxy may send its upstream's name as the host, and then only the origin tells."""
        origins = f"https://{headers['host'].lower()}", headers.get("origin", "")
        return self.public in origins and str(self.public).startswith("https:")

    def is_same_origin(self, headers: Headers) -> bool:
        own = (f"http://{headers['host']}", self.public, None)
        site = headers.get("sec-fetch-site")
        return headers.get("origin") in own and site in ("same-origin", "none", None)


def matches(given: str | None, secret: str) -> bool:
    return hmac.compare_digest((given or "").encode(errors="replace"), secret.encode())
