"""An agent's credential: a Postgres role that can call kbfs_api, and nothing else."""

import base64
import contextlib
import hashlib
import hmac
import logging
import secrets
from collections.abc import Callable

import asyncpg

from kbfs.model.errors import Remedy, Unknown
from kbfs.store.postgres import url
from kbfs.store.postgres.connection import Connection
from kbfs.store.postgres.pool import Pool

log = logging.getLogger(__name__)

_SCRAM_ROUNDS = 4096
_NEON_REFUSES = "only supports being given plaintext passwords"


async def issue(pool: Pool, agent: str, author: str, *, rotate: bool = False) -> str:
    """The agent's database URL. Makes its role if it has none, or if a restore left it out."""

    async def work(connection: Connection) -> str:
        try:
            return await make(connection, _verifier)
        except asyncpg.PostgresError as error:
            if _NEON_REFUSES not in str(error):
                raise
        # Neon objects only at the commit, so all of it is done again.
        return await make(connection, str)

    async def make(connection: Connection, as_sent: Callable[[str], str]) -> str:
        left = None
        async with connection.transaction():
            role, password = await _lock_agent(connection, agent)
            if role is None or password is None or rotate:
                left = await _drop_role(connection, role)
                role, password = f"kbfs_agent_{secrets.token_hex(8)}", secrets.token_hex(24)
                await _set_credential(connection, agent, role, password)
                await _add_event(connection, "credential.created", agent, author)
            if not await _role_exists(connection, role):
                await _execute(
                    connection, "create role %I login password %L", role, as_sent(password)
                )
                # A transaction left open after a commit call would keep its base locked.
                await _execute(
                    connection,
                    "alter role %I set idle_in_transaction_session_timeout = '10s'",
                    role,
                )
            await _execute(connection, "grant usage on schema kbfs_api to %I", role)
            ((name, owner),) = await connection.fetch("select current_database(), session_user")
        _tell_of(left)
        user = role + _tenant(url.read(pool.url).options.get("user", ""), owner)
        return url.with_login(pool.url, name, user, password)

    return await pool.call(work)


async def revoke(pool: Pool, agent: str, author: str) -> bool:
    """Takes effect on open connections too. Says whether there was a credential."""

    async def work(connection: Connection) -> bool:
        async with connection.transaction():
            role, _ = await _lock_agent(connection, agent)
            await _set_credential(connection, agent, None, None)
            if role is not None:
                await _add_event(connection, "credential.revoked", agent, author)
            left = await _drop_role(connection, role)
        _tell_of(left)
        return role is not None

    return await pool.call(work)


def _tenant(login: str, role: str) -> str:
    """What a pooler takes off a user's name to find the database, as in Supavisor's
    ROLE.PROJECT. A dot that is part of the role's own name is none."""
    return login.removeprefix(role) if login.startswith(f"{role}.") else ""


async def _lock_agent(connection: Connection, agent: str) -> tuple[str | None, str | None]:
    # Two grants on one schema at once fail, so the lock covers every agent.
    await connection.execute("lock table kbfs.migrations in share row exclusive mode")
    row = await connection.fetchrow("select role, password from kbfs.agents where name = $1", agent)
    if row is None:
        raise Unknown(f'There is no agent "{agent}".').advising(Remedy.CREATE_AGENT, agent=agent)
    return row[0], row[1]


async def _set_credential(
    connection: Connection, agent: str, role: str | None, password: str | None
) -> None:
    await connection.execute(
        "update kbfs.agents set role = $2, password = $3 where name = $1", agent, role, password
    )


async def _add_event(connection: Connection, type: str, agent: str, author: str) -> None:
    await connection.execute(
        "select kbfs.add_event($1, $2, null, $3)", type, author, {"agent": agent}
    )


async def _role_exists(connection: Connection, role: str) -> bool:
    return bool(await connection.fetchval("select true from pg_roles where rolname = $1", role))


async def _drop_role(connection: Connection, role: str | None) -> str | None:
    """Gives the role back if it can still log in.

    The store refuses any role that `agents` does not name, so this only tidies up, and nothing
    here may hold up a revocation. Since Postgres 16 only a role's maker can alter it, and a role
    that owns something, a temporary table say, cannot be dropped.
    """
    if role is None or not await _role_exists(connection, role):
        return None
    await _attempt(connection, "revoke all on schema kbfs_api from %I", role)
    is_locked = await _attempt(connection, "alter role %I nologin password null", role)
    is_gone = await _attempt(connection, "drop role %I", role)
    return None if is_locked or is_gone else role


def _tell_of(left: str | None) -> None:
    if left:
        log.warning(
            "The old credential has lost all access to the store, but its role can still log in "
            "to Postgres; have the role's maker or a superuser run: DROP ROLE %s",
            left,
        )


async def _attempt(connection: Connection, template: str, role: str) -> bool:
    with contextlib.suppress(
        asyncpg.InsufficientPrivilegeError, asyncpg.DependentObjectsStillExistError
    ):
        async with connection.transaction():
            await _execute(connection, template, role)
        return True
    return False


async def _execute(connection: Connection, template: str, *values: str) -> None:
    """Statements about roles take no parameters, so the server's own `format` quotes them."""
    sql = await connection.fetchval("select format($1, variadic $2::text[])", template, values)
    await connection.execute(sql)


def _verifier(password: str) -> str:
    """RFC 5802's stored form, so that the password itself is in no statement that may be logged."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, _SCRAM_ROUNDS)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server = hmac.digest(salted, b"Server Key", "sha256")
    salt64, stored64, server64 = (base64.b64encode(x).decode() for x in (salt, stored, server))
    return f"SCRAM-SHA-256${_SCRAM_ROUNDS}:{salt64}${stored64}:{server64}"
