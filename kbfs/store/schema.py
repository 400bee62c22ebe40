"""Opens a store, and brings its schema up to this program's version."""

import contextlib
from collections.abc import AsyncIterator
from importlib import resources

from kbfs.core.errors import KbfsError
from kbfs.store.database import DEFAULT_TIMEOUT, Connection, Database
from kbfs.store.failures import NoSchema

# Each migration is a folder migrations/NNNN, whose files run in the order of their names.
SCHEMA_VERSION = 1
_MIGRATION_LOCK = int.from_bytes(b"kbfs")
_OLDEST_POSTGRES = 14


@contextlib.asynccontextmanager
async def open_store(url: str, timeout: float = DEFAULT_TIMEOUT) -> AsyncIterator[Database]:
    database = Database(url, timeout)
    try:
        if await stored_version(database) < SCHEMA_VERSION:
            await database.call(_migrate, patience=600)
        yield database
    finally:
        database.close()


async def stored_version(database: Database) -> int:
    try:
        version: int = (await database.rows("select kbfs_api.schema_version()"))[0][0]
    except NoSchema:
        return 0
    if version > SCHEMA_VERSION:
        raise KbfsError(
            f"The store has schema version {version} and this kbfs knows only {SCHEMA_VERSION}; "
            "upgrade kbfs."
        )
    return version


async def _migrate(connection: Connection) -> None:
    if connection.get_server_version().major < _OLDEST_POSTGRES:
        raise KbfsError(f"kbfs needs Postgres {_OLDEST_POSTGRES} or later; upgrade the server.")
    if connection.get_settings().server_encoding != "UTF8":
        raise KbfsError("kbfs needs a UTF8 database; create one with `createdb -E UTF8`.")
    async with connection.transaction(isolation="read_committed"):
        await connection.execute(f"""
            select pg_advisory_xact_lock({_MIGRATION_LOCK});
            create schema if not exists kbfs;
            create table if not exists kbfs.migrations (
                version integer primary key, at timestamptz not null default now())""")
        done = await connection.fetchval("select coalesce(max(version), 0) from kbfs.migrations")
        for version in range(done + 1, SCHEMA_VERSION + 1):
            folder = resources.files("kbfs.store") / "migrations" / f"{version:04}"
            for script in sorted(folder.iterdir(), key=lambda file: file.name):
                await connection.execute(script.read_text("utf-8"))
            await connection.execute("insert into kbfs.migrations values ($1)", version)
