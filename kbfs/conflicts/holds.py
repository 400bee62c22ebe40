"""Lists holds, and carries out a person's decision about one."""

from typing import Any, NamedTuple

from kbfs import checks
from kbfs.model.change import Changeset, Create, Delete, Update
from kbfs.model.errors import Remedy, Unknown
from kbfs.model.journal import Journal, JournalEntry
from kbfs.model.pages import Page, page_of
from kbfs.model.records import Hold, Pending
from kbfs.planners.plan import plan
from kbfs.run.command import command
from kbfs.store import guard, lookups
from kbfs.store.calls import Database
from kbfs.store.planning import retry_on_race, survey_for
from kbfs.store.writer import Writer


class Confirmed(NamedTuple):
    """What confirming a hold did."""

    hold: int
    run: str
    deleted: int
    renamed: int
    conflicts: list[int]


async def holds(
    database: Database, *, base: str | None = None, run: str | None = None, closed_too: bool = False
) -> list[Hold]:
    """The deletions that wait for a decision, oldest first."""
    base, run = checks.optional_text(base, "base"), checks.optional_text(run, "run")
    await lookups.check_filters(database, base, run)
    return await database.holds(base=base, run=run, closed_too=closed_too)


async def browse_holds(
    database: Database,
    *,
    base: str | None = None,
    run: str | None = None,
    closed_too: bool = False,
    after: str | None = None,
    limit: int = checks.PAGE_SIZE,
) -> Page[Hold]:
    """The open holds, the newest first."""
    base, run = checks.optional_text(base, "base"), checks.optional_text(run, "run")
    before, last = checks.serial_key(after), checks.page_size(limit) + 1
    found = await database.holds(
        base=base, run=run, closed_too=closed_too, before=before, last=last
    )
    return page_of(found[::-1], limit, lambda each: str(each.id))


async def hold(database: Database, id: int) -> Hold:
    """One hold, open or closed."""
    if found := await database.holds(only=checks.serial(id), closed_too=True):
        return found[0]
    raise Unknown(f"There is no hold {id}.").advising(Remedy.LIST_HOLDS)


async def hold_entries(database: Database, id: int) -> list[Pending]:
    """What confirming a hold would do."""
    found = await hold(database, id)
    return _pending(found, await _journal(database, found))


async def browse_hold(
    database: Database, id: int, *, after: str | None = None, limit: int = checks.PAGE_SIZE
) -> Page[Pending]:
    """What confirming a hold would do, a page at a time."""
    found, (node,) = (
        await hold(database, id),
        checks.page_key(after, checks.KEY_ID, checks.FIRST_ID),
    )
    base = await database.base(found.base)
    entries = await database.browse_journal(base.id, found.run, node, checks.page_size(limit) + 1)
    page = page_of(entries, limit, lambda entry: entry.node)
    return Page(_pending(found, page.items), page.next)


async def _journal(database: Database, found: Hold) -> list[JournalEntry]:
    entries = await database.journal((await database.base(found.base)).id, found.run)
    return sorted(entries, key=lambda entry: entry.path)


def _pending(found: Hold, entries: list[JournalEntry]) -> list[Pending]:
    facts: list[dict[str, Any]] = [entry.as_json() for entry in entries]
    return sorted((Pending(found.base, **each) for each in facts), key=lambda each: each.path)


async def confirm_hold(database: Database, id: int) -> Confirmed:
    """Applies a hold. A document that was changed since stays, as a conflict."""
    found = await undecided(database, id)
    async with command(database, found.base, f"holds confirm {id}") as writer:
        return await confirm_in(writer, found)


async def confirm_in(writer: Writer, found: Hold) -> Confirmed:
    """Confirms an open hold, in a run that has been started."""
    id, journal = found.id, Journal(await _journal(writer.database, found))

    async def attempt() -> Confirmed:
        survey = await survey_for(writer.survey, journal)
        while journal.merge_twins(survey.occupant):
            survey = await survey_for(writer.survey, journal)
        decided = plan(journal, survey, found.run, guarded=False)
        for step in decided.steps:
            if isinstance(step, Create | Update) and step.target:
                guard.check_name(writer.rules, step.target.name)
        refusals = list(decided.refusals.values())
        outcome = await writer.commit(
            Changeset(decided.steps, refusals=refusals, decides=(id, "confirmed"), quiet=True)
        )
        deleted = sum(
            isinstance(step, Delete) and not survey.nodes[step.node].is_folder
            for step in decided.steps
        )
        renamed = sum(isinstance(step, Update) for step in decided.steps)
        return Confirmed(id, writer.run, deleted, renamed, outcome.conflicts)

    return await retry_on_race(attempt)


async def dismiss_hold(database: Database, id: int) -> Hold:
    """Drops a hold, and keeps the documents as they are."""
    found = await undecided(database, id)
    async with command(database, found.base, f"holds dismiss {id}") as writer:
        await dismiss_in(writer, found)
    return await hold(database, id)


async def dismiss_in(writer: Writer, found: Hold) -> None:
    await writer.commit(Changeset(decides=(found.id, "dismissed")))


async def undecided(database: Database, id: int) -> Hold:
    found = await hold(database, id)
    if found.state != "open":
        raise Unknown(f"Hold {found.id} was {found.state} already.").advising(Remedy.LIST_HOLDS)
    return found
