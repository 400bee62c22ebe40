"""One connection to Postgres."""

import asyncio
import contextlib
import fcntl
import json
import socket
import termios
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any

import asyncpg
from asyncpg.prepared_stmt import PreparedStatement

from kbfs.model.access import Viewpoint
from kbfs.store.postgres import failures
from kbfs.store.postgres.url import Target

if TYPE_CHECKING:
    _Plain = asyncpg.Connection[asyncpg.Record]
else:
    _Plain = asyncpg.Connection

_TCP_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}
# A client that is paused before its COMMIT must not keep a base locked.
_BEGIN = """
    begin isolation level read committed;
    set local idle_in_transaction_session_timeout = '10s'"""
_NO_LIMITS = """
    select set_config(name, '0', true) from pg_settings
    where name in ('statement_timeout', 'lock_timeout', 'transaction_timeout')"""
# Several statements in one request can have no parameters, so the values come in hexadecimal.
_VIEWPOINT = """
    select set_config('kbfs.person', convert_from(decode('{}', 'hex'), 'UTF8'), true),
           set_config('kbfs.role', convert_from(decode('{}', 'hex'), 'UTF8'), true)"""
_END_SESSION = """
    select pg_terminate_backend(pg_backend_pid())
    where current_setting('default_transaction_read_only') = 'on'"""
_JSON = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False)


class _Meter(asyncio.Protocol):
    """Counts the bytes on their way to asyncpg."""

    def __init__(self, protocol: asyncio.Protocol) -> None:
        self._protocol = protocol
        self.received = 0

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        self._protocol.data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._protocol.connection_lost(exc)

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()


class Connection(_Plain):
    """Remembers the types of each statement, so that asyncpg sends its text and its values in one
    round trip. With no statement cache the statement has no name, and a pooler passes it."""

    def __init__(self, protocol: Any, transport: Any, *args: Any) -> None:
        super().__init__(protocol, transport, *args)
        self._described: dict[str, PreparedStatement[asyncpg.Record]] = {}
        self._line: asyncio.Transport = transport
        self._socket: socket.socket = transport.get_extra_info("socket")
        self._meter = _Meter(protocol)
        transport.set_protocol(self._meter)
        # For one call: sets aside the database's default isolation level and time limits. That
        # takes a transaction, as a pooler keeps no setting, and so two more round trips.
        self.overrides_defaults = False
        self.viewpoint: Viewpoint | None = None  # for one call too, and at the same cost

    def _settings(self) -> str:
        """The statements that set this call's transaction up."""
        statements = [_NO_LIMITS] * self.overrides_defaults
        if self.viewpoint:
            statements.append(_VIEWPOINT.format(*(each.encode().hex() for each in self.viewpoint)))
        return ";".join(statements)

    async def rows(self, sql: str, args: Sequence[object]) -> list[asyncpg.Record]:
        if not (self.overrides_defaults or self.viewpoint):
            return await self._rows(sql, args)
        try:
            await self.execute(f"{_BEGIN}; {self._settings()}")
            rows = await self._rows(sql, args)
        except asyncpg.PostgresError:
            if not self.is_closed():
                await self.execute("rollback")
            raise
        await self.execute("commit")
        return rows

    async def _rows(self, sql: str, args: Sequence[object]) -> list[asyncpg.Record]:
        if sql in self._described:
            return await self._described[sql].fetch(*args)
        self._described[sql] = await self.prepare(sql)
        try:
            return await self._described[sql].fetch(*args)
        except asyncpg.DataError:
            # If asyncpg could not send a value, the transaction that `prepare` began is still open.
            self.terminate()
            raise

    @contextlib.asynccontextmanager
    async def transaction(  # type: ignore[override]
        self, *, isolation: Any = "read_committed", readonly: bool = False
    ) -> AsyncIterator[None]:
        """Unlike asyncpg's, it has a level of its own, and does not wait for a rollback when it
        is cancelled: the server may be frozen, and the connection is closed anyway."""
        transaction = super().transaction(isolation=isolation, readonly=readonly)
        await transaction.start()
        try:
            if settings := self._settings():
                await self.execute(settings)
            yield
        except Exception:
            if not self.is_closed():
                await transaction.rollback()
            raise
        await transaction.commit()

    async def speak_json(self) -> None:
        """Lets JSON come and go as Python values. It takes no request to the server."""
        for name in ("json", "jsonb"):
            await self.set_type_codec(
                name, schema="pg_catalog", encoder=_JSON.encode, decoder=json.loads
            )

    def keep_alive(self, target: Target) -> None:
        if self._socket.family == socket.AF_UNIX:
            return
        is_on = target.number("keepalives", 1) != 0
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, is_on)
        for option, name in _TCP_OPTIONS.items():
            if (value := target.number(option)) > 0 and hasattr(socket, name):
                self._socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def traffic(self) -> object:
        """A value that changes while bytes arrive, or are taken by the other side."""
        if self.is_closed():
            return None
        unsent = None
        with contextlib.suppress(OSError, ValueError):  # not every kernel tells
            unsent = fcntl.ioctl(self._socket.fileno(), termios.TIOCOUTQ, bytes(4))
        return self._meter.received, self._line.get_write_buffer_size(), unsent

    async def retire(self, seconds: float) -> None:
        """Closes when the server has cancelled the statement under way. Merely hanging up would
        leave its backend waiting for a lock, or working for nobody."""
        try:
            with contextlib.suppress(*failures.KINDS):
                async with asyncio.timeout(seconds):
                    await self.close()
        finally:
            self.terminate()
            self._line.abort()  # asyncpg 0.31 leaves it open once a close has begun

    async def leave_read_only(self) -> bool:
        """Ends a session that refused a write, and says whether its server is a standby.

        A session stays read-only after its database is not. A pooler would keep it, and hand it
        out again, so it is ended on the server.
        """
        try:
            if await self.fetchval("select pg_is_in_recovery()"):
                return True
            with contextlib.suppress(*failures.KINDS):
                await self.execute(_END_SESSION)
            return False
        finally:
            self.terminate()
