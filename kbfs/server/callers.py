"""Finds out whose a request is, for every way in that takes a token."""

import re
from typing import NamedTuple

import trio
from cachetools import LRUCache

from kbfs.model import tokens
from kbfs.model.errors import Denied
from kbfs.model.tokens import TokenInfo
from kbfs.server.limits import CONNECTIONS, RATE, Share
from kbfs.store.calls import Database
from kbfs.store.postgres.backend import Postgres


class Caller(NamedTuple):
    """Whoever holds one token."""

    token: TokenInfo  # as it was at its first request; Postgres checks it again in each call
    database: Postgres  # with only the token's rights
    share: Share


class Callers:
    """The callers of one replica. A token has one share of it, whichever way it comes in."""

    def __init__(self, database: Postgres, rate: float) -> None:
        self._database = database
        self._rate = rate
        self._known: LRUCache[bytes, Caller] = LRUCache(100_000)
        self._strangers = trio.CapacityLimiter(2)

    async def identify(self, authorization: str) -> Caller:
        """The caller who has sent this Authorization header. If there is none, it raises
        `Denied`."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not re.fullmatch(tokens.FORM, token):
            raise Denied(
                "No token has reached the server; set KBFS_TOKEN, and let the proxy pass the "
                "Authorization header on."
            )
        digest = tokens.digest(token)
        return self._known.get(digest) or await self._meet(digest)

    async def _meet(self, digest: bytes) -> Caller:
        """Only a real token gets a share, so made-up ones cannot multiply a caller's limits."""
        database = self._database.as_token(digest)
        async with self._strangers:
            await database.try_again()
            token = await database.own_token()
        assert token
        return self._known.setdefault(digest, Caller(token, database, Share(self._rate)))


def callers_of(database: Database, rate: float | None) -> Callers | None:
    """There are none for a page that itself reaches the store through a server."""
    if not isinstance(database, Postgres):
        return None
    database.pool.widen(CONNECTIONS)
    return Callers(database, rate or RATE)
