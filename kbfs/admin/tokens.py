"""Makes, lists and revokes tokens."""

import dataclasses
import re
import secrets
from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from kbfs import checks
from kbfs.model.errors import Invalid, Unknown
from kbfs.model.quantities import LONGEST_RETENTION
from kbfs.model.tokens import FORM, NewToken, TokenInfo, digest
from kbfs.run.command import author
from kbfs.store.calls import Database
from kbfs.store.messages import Grant


async def create_token(
    database: Database,
    *,
    agent: str | None = None,
    user: str | None = None,
    owner: bool = False,
    bases: Sequence[str] | None = None,
    read_only: bool = False,
    expires: timedelta | int | Literal["never"] = timedelta(days=1),
) -> NewToken:
    """Makes a token for an `agent`, for a `user` with their roles, or for the store's `owner`.

    `bases` and `read_only` narrow what its holder may do. An `expires` that is a number is in
    seconds.
    """
    if (agent is not None) + (user is not None) + bool(owner) != 1:
        raise Invalid("A token has one holder; give one of agent, user and owner.")
    names = None if bases is None else checks.texts(bases, "bases")
    if names == []:
        raise Invalid("bases names no base; name one, or leave it out for all.")
    grant = Grant(
        agent=checks.optional_text(agent, "agent"),
        user=None if user is None else checks.person(user, "user"),
        bases=None if names is None else [(await database.base(name)).id for name in names],
        read_only=bool(read_only),
        seconds=_seconds(expires),
    )
    id = secrets.token_hex(6)
    token = f"kbfs_{id}_{secrets.token_hex(24)}"
    await database.create_token(id, digest(token), grant, author())
    return NewToken(id, token, (await _find(database, id)).expires)


async def tokens(database: Database, *, ended_too: bool = False) -> list[TokenInfo]:
    """The valid tokens, oldest first. `ended_too` adds those that have expired or were revoked."""
    return await database.tokens(None, ended_too=bool(ended_too))


async def revoke_token(database: Database, id: str) -> TokenInfo:
    """Ends a token, given by its id or whole. Its runs are cut off, and their journals held."""
    if re.fullmatch(FORM, id := checks.text(id, "id").strip()):
        id = id.split("_")[1]
    token = await _find(database, id)  # first, since it may be the caller's own
    await database.revoke_token(id, author())
    return dataclasses.replace(token, state="revoked")


async def use_token(database: Database, token: checks.Token) -> None:
    """Goes on with another token, or the one in a `Path`. So do this store's runs as tools."""
    await database.use_token(checks.token(token))


async def _find(database: Database, id: str) -> TokenInfo:
    if found := await database.tokens(id, ended_too=True):
        return found[0]
    raise Unknown("There is no token with that id; take one from the list of tokens.")


def _seconds(expires: timedelta | int | Literal["never"]) -> int | None:
    if expires == "never":
        return None
    seconds = expires // timedelta(seconds=1) if isinstance(expires, timedelta) else expires
    return checks.number(seconds, "expires", LONGEST_RETENTION, least=1)
