"""Gives one call at a time a conversation's tools, on whichever replica that call has landed.

A call takes the conversation's turn in the store, which also tells it what a poll would. If this
replica had the last turn, it still has the run in memory. If not, it builds the run anew from what
the store remembers (`model/memory.py`). After the call it saves the rows that have changed, and
that ends the turn. So a call costs two requests beside its own.

A turn that does not end in time is broken, as when its replica was killed. The store then refuses
its later commits, and the next call goes on from the last turn that ended. What the broken one has
written stays, as if someone else had written it. Under review it is taken back.
"""

import contextlib
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakValueDictionary

import trio
from cachetools import TTLCache

from kbfs import settings
from kbfs.frontends.tools.repeats import Receipt, Receipts
from kbfs.frontends.tools.tools import Toolset
from kbfs.model import memory_rows
from kbfs.model.errors import KbfsError, Unavailable
from kbfs.model.memory_rows import Memory
from kbfs.run import LiveRun
from kbfs.store.cache import Cache
from kbfs.store.calls import Database
from kbfs.store.messages import Promise, Purpose, Turn
from kbfs.store.writer import Writer

T = TypeVar("T")

_KEPT = 128  # runs in memory
_KEPT_SECONDS = 600
_LONGEST_WAIT = 50  # seconds for a turn; clients give up after a minute
_LONGEST_PAUSE = 0.05


@dataclass
class Loaded:
    """A conversation in one replica's memory."""

    toolset: Toolset
    receipts: Receipts
    memory: Memory
    cache: Cache
    is_running: bool = True
    saved_by: str = ""  # the last turn that it had


Work = Callable[[Loaded], Awaitable[T]]


class Turns:
    """The turns that one replica takes."""

    def __init__(self) -> None:
        self._seconds = settings.lease() / 6
        self._loaded: TTLCache[str, Loaded] = TTLCache(_KEPT, _KEPT_SECONDS)
        # Calls on one replica wait here, in their order, and not by asking the store again.
        self._queues = WeakValueDictionary[str, trio.StrictFIFOLock]()

    async def take(
        self,
        database: Database,
        run: str,
        purpose: Purpose,
        work: Work[T],
        receipt: Receipt | None = None,
    ) -> T:
        """Does a call's work in its turn. The conversation keeps the `receipt` if the turn breaks
        after a write. If the work raises, the turn counts as broken."""
        name = secrets.token_hex(8)
        async with self._queues.setdefault(run, trio.StrictFIFOLock()):
            turn = await self._wait(database, run, name, purpose, receipt)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._keep, database, run, name)
                try:
                    return await self._use(database, run, name, purpose, turn, work)
                except Exception as error:
                    failure = error  # raised below, or the nursery would wrap it in a group
                finally:
                    nursery.cancel_scope.cancel()
            with contextlib.suppress(KbfsError):  # or else it breaks when its time is over
                await database.keep_turn(run, name, 0)
            raise failure

    async def _wait(
        self, database: Database, run: str, name: str, purpose: Purpose, receipt: Receipt | None
    ) -> Turn:
        promise, pause = _promise(receipt) if receipt else None, 0.002
        deadline = trio.current_time() + _LONGEST_WAIT * (purpose != "rest")
        await database.try_again()
        while not (turn := await database.take_turn(run, name, purpose, self._seconds, promise)):
            if trio.current_time() >= deadline:
                raise Taken(f"Another call of run {run} is still under way; try again.")
            await trio.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
        return turn

    async def _keep(self, database: Database, run: str, name: str) -> None:
        while True:
            await trio.sleep(self._seconds / 4)
            with contextlib.suppress(KbfsError):
                await database.keep_turn(run, name, self._seconds)

    async def _use(
        self, database: Database, run: str, name: str, purpose: Purpose, turn: Turn, work: Work[T]
    ) -> T:
        # It is put back only if the turn ends, as otherwise it is ahead of the store.
        loaded = self._loaded.pop(run, None)
        if loaded is None or loaded.saved_by != turn.saved_by:
            loaded = await _load(database, run, turn, loaded.cache if loaded else Cache())
        live, loaded.is_running = loaded.toolset.run, turn.is_running
        live.use(database)
        await live.take_in({link.base: link for link in turn.links})
        if turn.is_broken and turn.is_running:
            await loaded.toolset.settle()
        result = await work(loaded)
        ends = purpose in ("rest", "finish")
        if turn.is_running and not ends:
            await loaded.toolset.settle()
        # A crash of Postgres may lose the last rows, and the run then merely knows less. But under
        # review they are the run's changes.
        is_reviewed = any(each.base.review for each in live.bases.values())
        is_durable = ends or (purpose == "change" and is_reviewed)
        rows = loaded.memory.changes()
        keys, parts, values = [r.key for r in rows], [r.part for r in rows], [r.value for r in rows]
        closes = purpose == "finish"
        if not await database.end_turn(run, name, keys, parts, values, is_durable, closes):
            raise Unavailable("The call took so long that another has gone on without it.")
        if not ends:
            loaded.saved_by, self._loaded[run] = name, loaded
        return result


class Taken(KbfsError):
    """Another call has the turn. This one has done nothing."""


async def _load(database: Database, run: str, turn: Turn, cache: Cache) -> Loaded:
    standings = sorted(await database.standings(run), key=lambda each: each.base.folder)
    writers = [Writer(database, each.base, run) for each in standings]
    toolset, receipts = Toolset(LiveRun(database, run, writers, cache), 0), Receipts()
    remembered = Memory(toolset.parts() | {"receipts": receipts}, await database.memories(run))
    revisions = {link.base: link.revision for link in turn.links}
    for each in standings:
        await toolset.run.bases[each.base.folder].go_on(
            each, revisions.get(each.base.id, 0), is_broken=turn.is_broken and turn.is_running
        )
    return Loaded(toolset, receipts, remembered, cache)


def _promise(receipt: Receipt) -> Promise:
    key, part, value = memory_rows.row("receipts.made_at", receipt.digest, receipt.at)
    assert value
    return Promise(key=key.hex(), part=part, value=value.hex())
