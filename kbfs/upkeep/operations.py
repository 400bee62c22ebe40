"""Who does the upkeep, and when: a server all the time, or else the owner, on request."""

import contextlib
import logging
import math
from collections.abc import Iterable

import trio

from kbfs import checks
from kbfs.model.errors import Denied, KbfsError
from kbfs.model.upkeep import Kept, Lag
from kbfs.store.calls import Database
from kbfs.upkeep.jobs import JOBS
from kbfs.upkeep.keeper import WHOLE_STORE, Job, Keeper, Progress

log = logging.getLogger(__name__)

_POLL_INTERVAL = 5.0
_PAUSE_IF_DENIED = 60.0  # it is most likely for good, but a login can be refused for a while


async def upkeep(
    database: Database,
    base: str | None = None,
    *,
    seconds: int | None = None,
    for_search: bool = False,
    unless_served: bool = False,
    progress: Progress = lambda title, done, total: None,
) -> list[Kept]:
    """Does the upkeep that is due, in one base or in all: recovery, extraction, indexing and gc.
    It passes over what somebody else is at work on, and a failure stops only that job in that base.

    With `seconds`, it takes small steps, and starts none after that time. `for_search` leaves out
    the jobs that do nothing for searches. With `unless_served`, it does nothing if `kbfs serve`
    runs. It needs the owner's connection to Postgres itself."""
    seconds = checks.optional_number(seconds, "seconds")
    deadline = math.inf if seconds is None else trio.current_time() + seconds
    only = None if base is None else (await database.base(checks.text(base, "base"))).id
    if unless_served and await database.is_served():
        return []
    keeper, done = Keeper(database, False, deadline, progress), list[Kept]()
    for job in JOBS:
        if job.is_for_search or not for_search:
            done += await _named(database, job, (await keeper.do(job, only)).items())
    return done


async def _named(
    database: Database, job: Job, turns: Iterable[tuple[int, str | None]]
) -> list[Kept]:
    named = []
    for base, error in turns:
        with contextlib.suppress(Denied):  # it has been deleted since
            name = None if base == WHOLE_STORE else (await database.base_of(base)).name
            named.append(Kept(name, job.name, error))
    return named


async def lags(database: Database, base: str | None = None) -> list[Lag]:
    """What upkeep is behind with or blocked by, in one base or anywhere."""
    if base is not None:
        await database.base(checks.text(base, "base"))
    return await database.lags(base)


async def keep_up(database: Database) -> None:
    """A server's upkeep, until it is cancelled. Each job has a task, so that a long turn of one
    holds up no other."""
    async with trio.open_nursery() as nursery:
        for job in JOBS:
            nursery.start_soon(_keep_doing, Keeper(database, is_server=True), job)


async def _keep_doing(keeper: Keeper, job: Job) -> None:
    while True:
        pause = _POLL_INTERVAL
        try:
            await keeper.database.try_again()
            failed = [turn for turn in (await keeper.do(job)).items() if turn[1]]
            for base, _, error in await _named(keeper.database, job, failed):
                log.warning("The %s job of %s has failed: %s", job.name, base or "the store", error)
        except Denied:
            pause = _PAUSE_IF_DENIED
        except KbfsError as error:
            log.info("The %s job waits for the store: %s", job.name, error)
        await trio.sleep(pause)
