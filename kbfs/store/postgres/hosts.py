"""Opens a connection to the right one of a URL's servers."""

import asyncio
import random
from typing import NamedTuple

import asyncpg
from asyncpg.connect_utils import SessionAttribute

from kbfs.model.errors import KbfsError, Unavailable
from kbfs.store.postgres import failures, url
from kbfs.store.postgres.bridge import HEAD_START, Pinned
from kbfs.store.postgres.connection import Connection
from kbfs.store.postgres.url import Host, Target

_ASK = "select pg_is_in_recovery(), current_setting('transaction_read_only') = 'on'"


class State(NamedTuple):
    """What a server is now."""

    is_standby: bool
    is_read_only: bool

    def __str__(self) -> str:
        return "a standby" if self.is_standby else "read-only" if self.is_read_only else "writable"


def rank(wanted: str, state: State, *, has_seen_primary: bool) -> int | None:
    """How well a server suits `target_session_attrs`: 0 is best, and None is not at all."""
    if wanted == "any":
        if state.is_standby:
            # A standby may lag behind what this client has already seen.
            return None if has_seen_primary else 2
        return int(state.is_read_only)
    if wanted == "prefer-standby":
        return int(not state.is_standby)
    fits = {
        "read-write": not state.is_read_only,
        "read-only": state.is_read_only,
        "primary": not state.is_standby,
        "standby": state.is_standby,
    }
    return 0 if fits[wanted] else None


class _Found(NamedTuple):
    rank: int
    host: Host
    connection: Connection


class Hosts:
    """Tries the servers in turn, the last good one first. One that is slow to answer keeps its
    chance, but does not keep the next from being tried."""

    def __init__(self, target: Target, timeout: float) -> None:
        self._target = target
        self._order = list(target.hosts)
        if target.options.get("load_balance_hosts") == "random":
            random.shuffle(self._order)
        self._wanted = target.options.get("target_session_attrs", "any")
        self._has_choice = len(self._order) > 1 or self._wanted != "any"
        # Among several, a silent server is given up in time to say so, or to try all again.
        usual = timeout / 2 if len(self._order) > 1 else None
        self._limit = max(target.number("connect_timeout"), 0) or usual
        self._timeout = timeout
        self._has_seen_primary = False
        self._has_connected = False
        # A server says at login what it is, but a pooler repeats what it heard long ago.
        self.trusts_greeting = True

    async def connect(self) -> Connection:
        tries: list[asyncio.Task[_Found | KbfsError]] = []
        best = None
        try:
            await self._race(tries)
            if not (found := _found(tries)):
                raise self._failure([each.result() for each in tries if each.done()])
            best = min(found, key=lambda each: each.rank)
        finally:
            for each in tries:
                each.cancel()
            for other in _found(tries):
                if other is not best:
                    other.connection.terminate()
        self._order.sort(key=lambda host: host != best.host)
        self._has_connected = True
        return best.connection

    async def _race(self, tries: list[asyncio.Task[_Found | KbfsError]]) -> None:
        """Returns when a server is as good as can be, or none is left to wait for."""
        untried = list(self._order)
        clock = asyncio.get_running_loop().time
        choose_at = clock() + self._timeout / 2
        while not any(each.rank == 0 for each in _found(tries)):
            if untried:
                tries.append(asyncio.create_task(self._try(untried.pop(0))))
            waiting = [each for each in tries if not each.done()]
            if not waiting or (_found(tries) and not untried and clock() > choose_at):
                return
            await asyncio.wait(waiting, timeout=HEAD_START, return_when=asyncio.FIRST_COMPLETED)

    def _failure(self, results: list[_Found | KbfsError]) -> KbfsError:
        errors = [each for each in results if isinstance(each, KbfsError)]
        away = [each for each in errors if isinstance(each, Unavailable)]
        refusals = [each for each in errors if each not in away]
        # With a URL that has worked, the server that matters may be the one that is away.
        if refusals and not (away and self._has_connected):
            return refusals[0]
        return Unavailable(" ".join(dict.fromkeys(map(str, errors))))

    async def _try(self, host: Host) -> _Found | KbfsError:
        connection = found = None
        try:
            async with asyncio.timeout(self._limit):
                connection = await self._open(host)
                state = await self._state(connection)
            if (suits := self._rank(state)) is None:
                return Unavailable(
                    f"Postgres at {self._target.where(host)} is {state}, and not the kind "
                    "wanted; wait for a failover to end, or check the database URL's hosts and "
                    "target_session_attrs."
                )
            self._has_seen_primary |= not state.is_standby
            found = _Found(suits, host, connection)
            return found
        except failures.KINDS as error:
            return failures.of_connecting(error, self._target, host)
        except (ValueError, OverflowError):  # such as a name that no host could have
            return url.invalid()
        finally:
            if connection and not found:
                connection.terminate()

    def _rank(self, state: State) -> int | None:
        if not self._has_choice:
            return 0
        return rank(self._wanted, state, has_seen_primary=self._has_seen_primary)

    async def _state(self, connection: Connection) -> State:
        greeting = connection.get_settings()
        standby, read_only = (
            getattr(greeting, name, None)
            for name in ("in_hot_standby", "default_transaction_read_only")
        )
        state = State(standby == "on", "on" in (standby, read_only))
        is_certain = self.trusts_greeting and standby and self._rank(state) == 0
        if is_certain or not self._has_choice:
            return state
        return State(*(await connection.fetch(_ASK))[0])

    async def _open(self, host: Host) -> Connection:
        connection = await asyncpg.connect(
            self._target.for_asyncpg,
            host=Pinned(host.name, host.address) if host.address else host.name or None,
            port=host.port or 5432,
            ssl="disable" if host.name.startswith("/") else None,
            direct_tls=False if host.name.startswith("/") else None,
            target_session_attrs=SessionAttribute.any,
            timeout=86400,  # the caller has the deadline
            connection_class=Connection,
            statement_cache_size=0,
            server_settings=self._target.settings,
        )
        try:
            connection.keep_alive(self._target)
        except OSError:
            connection.terminate()
            raise
        await connection.speak_json()
        return connection


def _found(tries: list[asyncio.Task[_Found | KbfsError]]) -> list[_Found]:
    results = (each.result() for each in tries if each.done() and not each.cancelled())
    return [each for each in results if isinstance(each, _Found)]
