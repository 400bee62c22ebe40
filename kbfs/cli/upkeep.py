"""`kbfs upkeep`, and the upkeep that the owner's other commands do where no server runs."""

import contextlib

import click

import kbfs
from kbfs.cli import output
from kbfs.cli.common import given_url, with_store
from kbfs.model.errors import KbfsError
from kbfs.model.phrases import count

_AFTER_A_CHANGE = 2  # seconds
_BEFORE_A_SEARCH = 3
# A ranked search takes about a second for this many documents that no index speaks for.
_SLOW_TO_SCAN = 1000


async def _by_the_way(
    store: "kbfs.AsyncStore",
    base: str | None,
    seconds: int | None,
    progress: output.Stages,
    *,
    unless_served: bool = True,
) -> None:
    """The command's own work must not fail by this. An agent's credential is refused here, and
    `doctor` tells of any other failure."""
    from kbfs import settings  # inside a run, the commands that import this module need none

    if settings.is_server(settings.named_url(given_url()) or ""):
        return  # that server does it
    with contextlib.suppress(KbfsError):
        await store.upkeep(
            base,
            seconds=seconds,
            for_search=base is not None,
            unless_served=unless_served,
            progress=progress,
        )


async def after_a_change(store: "kbfs.AsyncStore") -> None:
    with output.stages() as progress:
        await _by_the_way(store, None, _AFTER_A_CHANGE, progress)


async def after_an_import(store: "kbfs.AsyncStore", base: str, progress: output.Stages) -> None:
    """A search is likely to come next, so this takes as long as it needs, server or not."""
    await _by_the_way(store, base, None, progress, unless_served=False)


async def before_a_search(store: "kbfs.AsyncStore", base: str) -> None:
    """A search is made to wait only if it would be slow anyway, or would miss some text."""
    if await store.unindexed(base) >= _SLOW_TO_SCAN:
        with output.stages() as progress:
            await _by_the_way(store, base, _BEFORE_A_SEARCH, progress)
    else:
        await before_a_grep(store, base)


async def before_a_grep(store: "kbfs.AsyncStore", base: str) -> None:
    if any(each.cause is None for each in await store.unread(base)):
        with output.stages() as progress:
            await _by_the_way(store, base, _BEFORE_A_SEARCH, progress)


@click.command()
@click.option("--base", metavar="B", help="Only this base.")
@with_store
async def upkeep(store: "kbfs.AsyncStore", base: str | None) -> None:
    """Do all the upkeep that is due now: recovery, extraction, indexing and gc.

    You rarely need this. `kbfs serve` does it all the time, and without one, each of your commands
    that changes a base does a little. Exits 1 if a job fails.
    """
    with output.stages() as progress:
        done = await store.upkeep(base, progress=progress)
    rows = ((each.job, each.base, each.error or "done") for each in done)
    output.listing(
        done, ("JOB", "BASE", "RESULT"), rows, "Nothing is due that others are not doing."
    )
    for lag in await store.lags(base):
        if lag.cause != "failed":
            output.note(lag.sentence)
    if failed := sum(each.error is not None for each in done):
        raise KbfsError(f"{count(failed, 'job')} failed; mend the cause, and run this again.")
