"""Gives a job its turn on each base that is due, so that only one keeper works there at a time.

A keeper is a replica of `kbfs serve`, or a command. It claims the job on a base for the length of a
lease, in a row of the store, and renews that claim while it works. If it dies or hangs, the claim
runs out, and the next keeper takes over. If it finds that it has lost the claim, it stops. Nothing
rests on a session, so this works behind a pooler.
"""

import contextlib
import functools
import logging
import math
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

import trio

from kbfs import settings
from kbfs.model.errors import KbfsError
from kbfs.store.calls import Database
from kbfs.store.messages import UpkeepClaim, UpkeepEnd
from kbfs.store.reader import Reader

log = logging.getLogger(__name__)

WHOLE_STORE = 0  # in the place of a base's id

_LONGEST_TURN = 60.0  # on a server, before the next base has one
_GRACE = 3.0  # for the step that is under way when a command's time is up
_PAUSE_IF_CUT = 3600.0  # so that a step that is too long does not hold up every command
_TO_RECORD = 2.0

Progress = Callable[[str, int, int], None]  # is told a job's title, how much is done, and of what


class Job(NamedTuple):
    """A kind of upkeep."""

    name: str
    title: str  # of its progress
    due: Callable[["Keeper"], Awaitable[list[int]]]  # the ids of the bases that need it
    work: Callable[["Turn"], Awaitable[None]]
    pause: float = 0  # the seconds from a finished turn to the next on the same base
    is_for_search: bool = False  # `import` and `search` do it for their base


class _Yielded(Exception):
    """The turn's time is up. Its job is still due, and goes on in a later one."""


@dataclass
class Turn:
    """What a job's work is given."""

    database: Database
    base: int
    hurries: bool  # somebody waits, so each step should take about a second at most
    progress: Callable[[int, int], None]
    _rests: bool
    _ends_at: float
    _rested_at: float

    async def reader(self) -> Reader:
        return Reader(self.database, await self.database.base_of(self.base))

    async def rest(self) -> None:
        """On a server, waits as long as the last step took, so that requests come first."""
        if self._rests:
            await trio.sleep(trio.current_time() - self._rested_at)
        self._rested_at = trio.current_time()

    async def step(self, done: int, total: int) -> None:
        """Tells the progress, and rests. If the turn's time is up, it ends the work here."""
        self.progress(done, total)
        await self.rest()
        if trio.current_time() >= self._ends_at:
            raise _Yielded


@dataclass
class Keeper:
    """Whoever does the upkeep."""

    database: Database
    is_server: bool = False
    deadline: float = math.inf  # on trio's clock; no turn or step starts after it
    progress: Progress = lambda title, done, total: None

    async def do(self, job: Job, only: int | None = None) -> dict[int, str | None]:
        """Gives the job a turn on each base that is due and free. The result has those bases, each
        with its error if it failed."""
        due = {base for base in await job.due(self) if only in (None, base)}
        errors: dict[int, str | None] = {}
        while (left := due - errors.keys()) and trio.current_time() < self.deadline:
            claim = secrets.token_hex(8)
            terms = UpkeepClaim(
                bases=sorted(left),
                seconds=settings.lease(),
                is_server=self.is_server,
                insists=not self.is_server and self.deadline == math.inf,
            )
            if (base := await self.database.claim_upkeep(job.name, claim, terms)) is None:
                break
            errors[base] = await self._take_turn(job, base, claim)
        return errors

    async def _take_turn(self, job: Job, base: int, claim: str) -> str | None:
        end = UpkeepEnd(is_done=False, error=None, seconds=0)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._renew, base, claim, nursery.cancel_scope)
                end = await self._work(job, base)
                nursery.cancel_scope.cancel()
        except BaseExceptionGroup as group:  # only a Ctrl-C, which callers expect bare
            raise group.exceptions[0] from None
        finally:
            # A keeper that is stopped frees its claim, so that the next need not wait for it.
            with trio.move_on_after(_TO_RECORD, shield=True), contextlib.suppress(KbfsError):
                await self.database.end_upkeep(base, claim, end)
        return end["error"]

    async def _work(self, job: Job, base: int) -> UpkeepEnd:
        now, hurries = trio.current_time(), self.deadline < math.inf
        ends_at = now + _LONGEST_TURN if self.is_server else self.deadline
        progress = functools.partial(self.progress, job.title)
        turn = Turn(self.database, base, hurries, progress, self.is_server, ends_at, now)
        try:
            with trio.move_on_at(self.deadline + _GRACE):
                await job.work(turn)
                return UpkeepEnd(is_done=True, error=None, seconds=job.pause)
        except _Yielded:
            return UpkeepEnd(is_done=False, error=None, seconds=0)
        except KbfsError as error:
            return UpkeepEnd(is_done=False, error=str(error), seconds=0)
        except Exception as error:  # a bug must stop neither the other bases nor the server
            log.exception("the %s job failed unexpectedly", job.name)
            return UpkeepEnd(is_done=False, error=f"It raised {type(error).__name__}.", seconds=0)
        too_long = "It takes longer than a command may wait."
        return UpkeepEnd(is_done=False, error=too_long, seconds=_PAUSE_IF_CUT)

    async def _renew(self, base: int, claim: str, work: trio.CancelScope) -> None:
        while True:
            await trio.sleep(settings.lease() / 4)
            with contextlib.suppress(KbfsError):  # the work meets an outage by itself
                if not await self.database.renew_upkeep(base, claim, settings.lease()):
                    work.cancel()
