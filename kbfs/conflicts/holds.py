"""A person's decision about a hold."""

from typing import NamedTuple

from kbfs.model.change import Changeset
from kbfs.model.errors import Unknown
from kbfs.model.journal import Journal, JournalEntry
from kbfs.model.records import Hold
from kbfs.model.remedies import Remedy
from kbfs.model.steps import Create, Delete, Update
from kbfs.planners.plan import plan
from kbfs.run.command import command
from kbfs.store import guard, lookups
from kbfs.store.calls import Database
from kbfs.store.planning import retry_on_race, survey_for


class Confirmed(NamedTuple):
    """What confirming a hold did."""

    hold: int
    run: str
    deleted: int
    renamed: int
    conflicts: list[int]


async def show(database: Database, number: int) -> tuple[Hold, list[JournalEntry]]:
    hold = await lookups.hold(database, number)
    entries = await database.journal((await database.base(hold.base)).id, hold.run)
    return hold, sorted(entries, key=lambda entry: entry.path)


async def confirm(database: Database, number: int) -> Confirmed:
    """Applies a hold through the planner, so what was edited meanwhile stays."""
    hold, entries = await show(database, number)
    _check_open(hold)
    journal = Journal(entries)

    async def attempt() -> Confirmed:
        survey = await survey_for(writer.survey, journal)
        while journal.merge_twins(survey.occupant):
            survey = await survey_for(writer.survey, journal)
        decided = plan(journal, survey, hold.run, guarded=False)
        for step in decided.steps:
            if isinstance(step, Create | Update) and step.target:
                guard.check_name(writer.rules, step.target.name)
        refusals = list(decided.refusals.values())
        outcome = await writer.commit(
            Changeset(decided.steps, refusals=refusals, decides=(number, "confirmed"), quiet=True)
        )
        deleted = sum(
            isinstance(step, Delete) and not survey.nodes[step.node].is_folder
            for step in decided.steps
        )
        renamed = sum(isinstance(step, Update) for step in decided.steps)
        return Confirmed(number, writer.run, deleted, renamed, outcome.conflicts)

    async with command(database, hold.base, f"holds confirm {number}") as writer:
        return await retry_on_race(attempt)


async def dismiss(database: Database, number: int) -> Hold:
    hold = await lookups.hold(database, number)
    _check_open(hold)
    async with command(database, hold.base, f"holds dismiss {number}") as writer:
        await writer.commit(Changeset(decides=(number, "dismissed")))
    return await lookups.hold(database, number)


def _check_open(hold: Hold) -> None:
    if hold.state != "open":
        raise Unknown(f"Hold {hold.id} was {hold.state} already.").advising(Remedy.LIST_HOLDS)
