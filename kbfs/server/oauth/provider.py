"""Keeps the identity provider's public keys, and checks access tokens with them.

The keys are fetched when they have grown old, and when a token names one that is not among them,
as after a rotation. Anybody can send such a token, so fetches keep a pause between them, and all
the requests that wait share the next. While the provider is down, the keys in hand serve on for a
time. Past that the answer is `Unavailable`, because `Denied` would make clients drop good tokens.
"""

import logging
import math
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import jwt
import msgspec
import trio
from cachetools import TTLCache

from kbfs.model.errors import Denied, KbfsError, Unavailable
from kbfs.server.oauth import claims
from kbfs.server.oauth.terms import Terms, is_safe

log = logging.getLogger(__name__)
T = TypeVar("T")

# In seconds.
_FRESH = 300  # for which keys are used without asking
_USABLE = 3600  # for which they are used if the provider does not answer
_PAUSE = 2  # from one fetch to the next
_PAUSE_WITH_KEY = 30  # the same, for a request that could do without
_TIMEOUT = 5


class _Metadata(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


class _Unfit(Exception):
    """The provider's answer is not what kbfs asked for."""


class Provider:
    """The team's identity provider, as one replica knows it."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = -math.inf
        self._failure: str | None = None  # of the last try
        self._fetching = trio.Lock()
        self._logged: TTLCache[str, bool] = TTLCache(100, 60)

    async def person(self, token: str) -> str:
        """Whom an access token names. It raises `Denied` or `Unavailable`."""
        try:
            keys = await self._keys_of(claims.signer_of(token, self.terms))
            return claims.person_in(token, keys, self.terms)
        except Denied as error:
            if not isinstance(error, claims.Expired):
                self.log(error)
            raise

    def log(self, error: KbfsError) -> None:
        """Hosted clients show no reason for a failed sign-in, so the server's log has each, at
        most once a minute."""
        if str(error) not in self._logged and len(self._logged) < self._logged.maxsize:
            self._logged[str(error)] = True
            log.warning("OAuth: %s", error)

    async def refresh(self) -> None:
        """Fetches the keys, or waits for a fetch that somebody else has asked for."""
        asked_at = trio.current_time()
        async with self._fetching:
            if self._tried_at >= asked_at:
                return
            await trio.sleep_until(self._tried_at + _PAUSE)
            try:
                self._keys = await _published_keys(self.terms.issuer)
                self._fetched_at, self._failure = trio.current_time(), None
            except Unavailable as error:
                self._failure = str(error)
                self.log(error)
            self._tried_at = trio.current_time()

    async def _keys_of(self, signer: claims.Signer) -> list[jwt.PyJWK]:
        due_at = max(self._fetched_at + _FRESH, self._tried_at + _PAUSE_WITH_KEY)
        is_due = trio.current_time() > due_at and not self._fetching.locked()
        if is_due or not self._in_hand(signer):
            await self.refresh()
        keys = self._in_hand(signer)
        if not keys and self._failure:
            raise Unavailable(self._failure)
        return keys

    def _in_hand(self, signer: claims.Signer) -> list[jwt.PyJWK]:
        return signer.among(self._keys) if trio.current_time() < self._fetched_at + _USABLE else []


async def _published_keys(issuer: str) -> list[jwt.PyJWK]:
    try:
        with trio.fail_after(_TIMEOUT, shield=True):  # other requests wait for this one's fetch
            # A proxy in the environment could change what a plain request brings.
            async with httpx2.AsyncClient(trust_env=issuer.startswith("https:")) as client:
                key_set = await _get(client, await _address_of_keys(client, issuer), _KeySet)
        if keys := list(claims.signing_keys(key_set.keys)):
            return keys
        why = "it publishes no signing key that kbfs accepts"
    except (trio.TooSlowError, httpx2.TimeoutException):
        why = "no answer in time"
    except (_Unfit, httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        why = _reason(error)
    raise Unavailable(
        f"The keys of the identity provider {issuer} cannot be fetched ({why}); try again later, "
        "or check --oauth-issuer."
    )


def _reason(error: BaseException | None) -> str:
    """An error of TLS has its words only in what caused it."""
    while error and not str(error):
        error = error.__cause__ or error.__context__
    return str(error or "the connection was lost")


async def _address_of_keys(client: httpx2.AsyncClient, issuer: str) -> str:
    """Asks where OpenID Connect has a provider's metadata, and then where RFC 8414 has it."""
    parts = urlsplit(issuer.rstrip("/"))
    try:
        found = await _get(client, f"{parts.geturl()}/.well-known/openid-configuration", _Metadata)
    except _Unfit as first:
        other = parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}")
        try:
            found = await _get(client, other.geturl(), _Metadata)
        except _Unfit:
            raise first from None
    if found.issuer != issuer:
        raise _Unfit(f"it calls itself {found.issuer[:200]!r}")
    if not is_safe(found.jwks_uri) or urlsplit(found.jwks_uri).scheme not in (
        "https",
        parts.scheme,
    ):
        raise _Unfit("its jwks_uri is not https://")
    return found.jwks_uri


async def _get(client: httpx2.AsyncClient, url: str, kind: type[T]) -> T:
    response = await client.get(url, headers={"accept": "application/json"})
    if response.status_code != 200:
        raise _Unfit(f"{url} answered {response.status_code}")
    try:
        return msgspec.json.decode(response.content, type=kind)
    except msgspec.DecodeError as error:
        raise _Unfit(f"{url} is not understood: {error}") from None
