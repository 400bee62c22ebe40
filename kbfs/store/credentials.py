"""An agent's credential: a Postgres role that can call kbfs_api, and nothing else."""

import base64
import contextlib
import hashlib
import hmac
import secrets

import asyncpg

from kbfs.core.errors import Unknown
from kbfs.core.remedies import Remedy
from kbfs.store import url
from kbfs.store.database import Connection, Database

_SCRAM_ROUNDS = 4096


async def issue(database: Database, agent: str, *, rotate: bool = False) -> str:
    """The agent's database URL. Makes its role if it has none, or if a restore left it out."""

    async def work(connection: Connection) -> str:
        async with connection.transaction():
            role, password = await _lock_agent(connection, agent)
            if role is None or password is None or rotate:
                await _drop_role(connection, role)
                role, password = f"kbfs_agent_{secrets.token_hex(8)}", secrets.token_hex(24)
                await _set_credential(connection, agent, role, password)
            if not await _role_exists(connection, role):
                await _execute(
                    connection, "create role %I login password %L", role, _verifier(password)
                )
                # A transaction left open after a commit call would keep its base locked.
                await _execute(
                    connection,
                    "alter role %I set idle_in_transaction_session_timeout = '10s'",
                    role,
                )
            await _execute(connection, "grant usage on schema kbfs_api to %I", role)
            name = await connection.fetchval("select current_database()")
            return url.with_login(database.url, name, role, password)

    return await database.call(work)


async def revoke(database: Database, agent: str) -> bool:
    """Takes effect on open connections too. Says whether there was a credential."""

    async def work(connection: Connection) -> bool:
        async with connection.transaction():
            role, _ = await _lock_agent(connection, agent)
            await _set_credential(connection, agent, None, None)
            await _drop_role(connection, role)
            return role is not None

    return await database.call(work)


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


async def _role_exists(connection: Connection, role: str) -> bool:
    return bool(await connection.fetchval("select true from pg_roles where rolname = $1", role))


async def _drop_role(connection: Connection, role: str | None) -> None:
    if role is None or not await _role_exists(connection, role):
        return
    await _execute(connection, "revoke all on schema kbfs_api from %I", role)
    await _execute(connection, "alter role %I nologin password null", role)
    # A role that owns something, a temporary table say, cannot be dropped, and must not be able
    # to hold up its own revocation that way.
    with contextlib.suppress(asyncpg.DependentObjectsStillExistError):
        async with connection.transaction():
            await _execute(connection, "drop role %I", role)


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
