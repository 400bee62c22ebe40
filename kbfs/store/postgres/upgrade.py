"""Upgrades a store that is behind this kbfs.

`sql/migrations/` has the numbered changes to the tables, each applied once. `sql/functions/` has
the current functions with their rights and settings, and is applied whole whenever it has changed.
"""

import asyncio
import functools
import hashlib
from pathlib import Path

import asyncpg

from kbfs.model.errors import Denied, KbfsError
from kbfs.model.schema import FORMAT, RELEASE, Schema, needs_upgrade
from kbfs.store.postgres.backend import statement
from kbfs.store.postgres.connection import Connection
from kbfs.store.postgres.pool import Pool

_UPGRADE_LOCK = int.from_bytes(b"kbfs")
_OLDEST_POSTGRES = 14
_ATTEMPTS = 30
# Writers queue behind an upgrade that waits for a table, as it does during a backup, and behind
# one whose client is paused. So it soon gives way in both cases. What it creates must belong to
# the store's owner, even if a superuser runs it.
_BEGIN = f"""
    select pg_advisory_xact_lock({_UPGRADE_LOCK});
    set local lock_timeout = '500ms';
    set local idle_in_transaction_session_timeout = '3s';
    select set_config('role', pg_get_userbyid(nspowner), true) from pg_namespace
    where nspname = 'kbfs'"""
_FIRST_TABLE = """
    create schema if not exists kbfs;
    create table if not exists kbfs.migrations (
        version integer primary key, at timestamptz not null default now())"""


async def upgrade_if_behind(pool: Pool) -> None:
    if await is_behind(pool):
        await pool.call(_upgrade, patience=600)


async def is_behind(pool: Pool) -> bool:
    """Whether the store needs an upgrade. It is an error if it no longer serves this kbfs."""
    return needs_upgrade(await pool.call(_stored), _digest())


async def _stored(connection: Connection) -> Schema:
    try:
        (row,) = await connection.fetch(statement("schema"))
    except (asyncpg.InvalidSchemaNameError, asyncpg.UndefinedFunctionError):
        return Schema()  # the database is empty, or has format 1
    return Schema(**row)


@functools.cache
def _scripts(folder: str) -> list[str]:
    files = (Path(__file__).parents[1] / "sql" / folder).iterdir()
    return [file.read_text("utf-8") for file in sorted(files, key=lambda file: file.name)]


@functools.cache
def _digest() -> str:
    return hashlib.sha256("".join(_scripts("functions")).encode()).hexdigest()


async def _upgrade(connection: Connection) -> None:
    if connection.get_server_version().major < _OLDEST_POSTGRES:
        raise KbfsError(f"kbfs needs Postgres {_OLDEST_POSTGRES} or later; upgrade the server.")
    if connection.get_settings().server_encoding != "UTF8":
        raise KbfsError("kbfs needs a UTF8 database; create one with `createdb -E UTF8`.")
    for _ in range(_ATTEMPTS):
        try:
            async with connection.transaction(isolation="read_committed"):
                return await _apply(connection)
        except asyncpg.LockNotAvailableError:
            await asyncio.sleep(1)
        except asyncpg.InsufficientPrivilegeError as error:
            raise Denied(
                f"The store is not set up for kbfs {RELEASE}, and this credential may not do that "
                f"({error}); run any command of this kbfs as the store's owner."
            ) from None
    raise KbfsError(
        "The store cannot be upgraded while a long transaction, such as a backup, uses its "
        "tables; try again when that has ended."
    )


async def _apply(connection: Connection) -> None:
    await connection.execute(f"{_BEGIN}; {_FIRST_TABLE}")
    done = await connection.fetchval("select coalesce(max(version), 0) from kbfs.migrations")
    # Another command may have made the upgrade while this one waited for the lock.
    if done >= FORMAT and not needs_upgrade(await _stored(connection), _digest()):
        return
    for number, script in enumerate(_scripts("migrations")[done:], done + 1):
        await connection.execute(f"insert into kbfs.migrations values ({number}); {script}")
    await connection.execute("".join(_scripts("functions")) + "delete from kbfs.functions")
    await connection.execute("insert into kbfs.functions values ($1, $2)", RELEASE, _digest())
