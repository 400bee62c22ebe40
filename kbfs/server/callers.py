"""Finds out whose a request is, for every way in that takes a token."""

import re
from typing import NamedTuple

import trio
from cachetools import LRUCache, TTLCache

from kbfs.model import tokens
from kbfs.model.errors import Denied, Invalid
from kbfs.model.tokens import TokenInfo
from kbfs.server.limits import CONNECTIONS, RATE, Share
from kbfs.server.oauth.provider import Provider
from kbfs.store.calls import Database
from kbfs.store.postgres.backend import Postgres


class NoRole(Denied):
    """A person has signed in, and is a member of no base. Signing in again would not help."""


class Caller(NamedTuple):
    """Whoever holds one token; or one person, with any of their access tokens."""

    token: TokenInfo  # as it was at its first request; Postgres checks it again in each call
    database: Postgres  # with only the token's rights
    share: Share


class Callers:
    """The callers of one replica. A token has one share of it, whichever way it comes in."""

    def __init__(self, database: Postgres, rate: float, provider: Provider | None = None) -> None:
        self._database = database
        self._rate = rate
        self._known: LRUCache[bytes, Caller] = LRUCache(100_000)
        self.provider = provider
        self._signed_in: TTLCache[str, bytes] = TTLCache(100_000, 60)
        self._strangers = trio.CapacityLimiter(2)

    async def identify(self, authorization: str) -> Caller:
        """The caller who has sent this Authorization header. If there is none, it raises
        `Denied`; and `Unavailable` if that cannot be told now."""
        scheme, _, token = authorization.partition(" ")
        is_bearer = scheme.lower() == "bearer"
        if is_bearer and re.fullmatch(tokens.FORM, token):
            digest = tokens.digest(token)
        elif is_bearer and token and self.provider:
            person = await self.provider.person(token)
            digest = self._signed_in.get(person) or await self._sign_in(person, self.provider)
        else:
            raise Denied(
                "No token has reached the server; set KBFS_TOKEN, and let the proxy pass the "
                "Authorization header on."
            )
        return self._known.get(digest) or await self._meet(digest)

    async def _sign_in(self, person: str, provider: Provider) -> bytes:
        """Gives what stands for a token's hash in this person's calls."""
        async with self._strangers:
            await self._database.try_again()
            ((digest,),) = await self._database.for_server("sign_in", person)
        if digest is None:
            error = NoRole(
                f"{person} has signed in, but has no role in any base; ask the store's owner to "
                "give one with `kbfs member add`."
            )
            provider.log(error)
            raise error
        return self._signed_in.setdefault(person, digest)

    async def _meet(self, digest: bytes) -> Caller:
        """Only a real token gets a share, so made-up ones cannot multiply a caller's limits."""
        database = self._database.as_token(digest)
        async with self._strangers:
            await database.try_again()
            token = await database.own_token()
        assert token
        return self._known.setdefault(digest, Caller(token, database, Share(self._rate)))


def callers_of(database: Database, rate: float | None, provider: Provider | None) -> Callers | None:
    """There are none for a page that itself reaches the store through a server."""
    if not isinstance(database, Postgres):
        if provider:
            raise Invalid("OAuth needs a server with the store's database; set KBFS_DATABASE_URL.")
        return None
    database.pool.widen(CONNECTIONS)
    return Callers(database, rate or RATE, provider)
