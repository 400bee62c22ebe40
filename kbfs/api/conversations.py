"""Conversations: runs of tools whose calls may each land on another replica of the server.

A conversation is the same `Toolset` as any other run of tools, but between its calls it lives in
the store (`turns.py`). Its id is all that a caller keeps. Each method takes the database of one
caller, with that token's rights.

Nobody need say that a conversation is over. Once it is idle it rests: a server ends its run
cleanly, so its journal is reconciled, its proposal is made, and it can be undone. It can still
read. Its next change wakes the same run, which knows all that it knew. Only `finish` ends it for
good.
"""

import contextlib
import logging
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, NoReturn, TypeVar

import trio

from kbfs import checks
from kbfs.api.tooling import MAX_BYTES
from kbfs.api.turns import Loaded, Taken, Turns
from kbfs.frontends.tools import repeats
from kbfs.frontends.tools.calls import Effect, for_a_model
from kbfs.frontends.tools.definitions import ToolDefinition, ToolResult, checked
from kbfs.frontends.tools.tools import DEFINITIONS, Toolset, offered
from kbfs.model import wording
from kbfs.model.access import Access, paths_of
from kbfs.model.errors import Invalid, KbfsError, Unavailable, Unknown
from kbfs.model.nodes import Base
from kbfs.model.reports import Report
from kbfs.run import LiveRun
from kbfs.store import runs
from kbfs.store.cache import Cache
from kbfs.store.calls import Database
from kbfs.store.messages import Purpose
from kbfs.store.writer import Writer

log = logging.getLogger(__name__)

T = TypeVar("T")

TOOLS = {name: repeats.with_argument(tool) for name, tool in DEFINITIONS.items()}

_LONGEST_LABEL = 1000
_NO_RUN = "0" * 16
_BETWEEN_LOOKS = 5.0  # seconds, at most, for conversations that are due to rest


class Conversation(NamedTuple):
    """A conversation that has started."""

    id: str  # of its run
    prompt: str
    definitions: tuple[ToolDefinition, ...]


class Conversations:
    """One replica's way to all conversations. Whoever has one must also run `keep_resting`."""

    def __init__(self, rest_after: float) -> None:
        """Those that start here rest after this many seconds with no call."""
        self._rest_after = rest_after
        self._turns = Turns()

    async def start(
        self, database: Database, agent: str | None = None, label: str | None = None
    ) -> Conversation:
        """Starts a run of the token's agent or person. An owner's token names the `agent`."""
        agent, label = checks.optional_text(agent, "agent"), checks.optional_text(label, "label")
        if label and len(label) > _LONGEST_LABEL:
            raise Invalid(f"A label has at most {_LONGEST_LABEL:,} characters.")
        await database.try_again()
        run, bases = await runs.start_conversation(database, agent, label, self._rest_after)
        access = [
            Access(b.folder, b.read_only, b.review, paths_of(b.scopes), b.continues, b.pinned_at)
            for b in bases
        ]
        return Conversation(run, wording.tools_prompt(access), _definitions(bases))

    async def definitions(self, database: Database) -> tuple[ToolDefinition, ...]:
        """The tools that a new conversation of the token's agent or person would have."""
        await database.try_again()
        return _definitions(await database.own_bases())

    async def call(
        self,
        database: Database,
        run: str | None,
        name: str,
        arguments: Mapping[str, object],
        max_bytes: int = MAX_BYTES,
    ) -> ToolResult:
        """Makes a call as a model asks for it. Whatever the model got wrong is in the result. It
        raises if the caller has no such conversation, or if the store does not answer. With no
        `run`, a tool may only read, and what it shows counts for no conversation."""
        try:
            if name not in TOOLS:
                raise Unknown(f"There is no such tool; use one of {', '.join(TOOLS)}.")
            given = checked(TOOLS[name], arguments)
        except KbfsError as error:
            return ToolResult(str(error), is_error=True)
        if TOOLS[name].read_only:
            return await self.read(database, run, lambda tools: tools.call(name, given), max_bytes)
        receipt = repeats.receipt_for(name, given, time.time())

        async def change(loaded: Loaded) -> ToolResult:
            toolset, receipts = loaded.toolset, loaded.receipts
            if receipt and await receipts.is_repeat(receipt, given, toolset.documents):
                return ToolResult(repeats.answer_to_a_repeat(given))
            toolset.max_bytes = max_bytes
            result = await toolset.call(name, given | {repeats.ARGUMENT: None})
            if receipt and not result.is_error:
                await receipts.add(receipt, given, toolset.documents)
            return result

        try:
            return await self._turns.take(database, _checked(run), "change", change, receipt)
        except Unavailable as error:
            raise error.reworded(for_a_model(error, Effect.CHANGES)) from None

    async def read(
        self,
        database: Database,
        run: str | None,
        work: Callable[[Toolset], Awaitable[T]],
        max_bytes: int = MAX_BYTES,
    ) -> T:
        """Does work that only reads, with a conversation's tools. With no `run`, they show the
        caller's bases as they are stored, and leave no trace."""

        async def in_turn(loaded: Loaded) -> T:
            loaded.toolset.max_bytes = max_bytes
            return await work(loaded.toolset)

        try:
            if run is not None:
                return await self._turns.take(database, _checked(run), "read", in_turn)
            await database.try_again()
            writers = [Writer(database, base, _NO_RUN) for base in await database.own_bases()]
        except Unavailable as error:
            raise error.reworded(for_a_model(error, Effect.READS)) from None
        live = LiveRun(database, _NO_RUN, writers, Cache())
        return await work(Toolset(live, max_bytes, has_news=False))

    async def finish(self, database: Database, run: str) -> Report:
        """Ends a conversation for good. Asked again, it gives the report again."""
        return await self._end(database, _checked(run), "finish")

    async def rest(self, database: Database, run: str) -> None:
        """Lets a conversation rest, unless a call or another replica has come first."""
        with contextlib.suppress(Taken):
            await self._end(database, run, "rest")

    async def keep_resting(self, database: Database) -> NoReturn:
        """Lets idle conversations rest, until cancelled. It takes the owner's database."""
        while True:
            await trio.sleep(min(self._rest_after / 4, _BETWEEN_LOOKS))
            try:
                await database.try_again()
                idle = await database.idle_conversations()
            except KbfsError:  # the server's monitor tells of an outage
                continue
            for run in idle:
                try:
                    await self.rest(database, run)
                except Exception as error:
                    is_bug = not isinstance(error, KbfsError)
                    log.warning("run %s cannot rest yet: %s", run, error, exc_info=is_bug)

    async def _end(self, database: Database, run: str, purpose: Purpose) -> Report:
        async def end(loaded: Loaded) -> Report:
            if not loaded.is_running:
                return await loaded.toolset.run.conclude([], [])
            if purpose == "rest":  # a run that goes on must hear what became of its journal
                await loaded.toolset.checkpoint()
            return await loaded.toolset.finish()

        return await self._turns.take(database, run, purpose, end)


def _definitions(bases: Sequence[Base]) -> tuple[ToolDefinition, ...]:
    return tuple(TOOLS[each.name] for each in offered(read_only=all(b.read_only for b in bases)))


def _checked(run: str | None) -> str:
    if run is None or not re.fullmatch("[0-9a-f]{16}", run):
        raise Unknown("There is no such run; start a new one.")
    return run
