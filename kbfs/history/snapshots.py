"""Makes, lists and deletes snapshots."""

from kbfs import checks
from kbfs.model import moments
from kbfs.model.errors import Refused, Remedy
from kbfs.model.moments import At, Snapshot, When
from kbfs.run.command import author
from kbfs.store.calls import Database


async def snapshots(database: Database, base: str) -> list[Snapshot]:
    """A base's snapshots, those of the earliest revision first."""
    return await database.snapshots((await database.base(checks.text(base, "base"))).id)


async def create_snapshot(
    database: Database, base: str, name: str, *, at: At | None = None
) -> Snapshot:
    """Names the base as it is, or as it was `at` a time, a revision or the start of a run. It
    copies nothing, and gc keeps all that it shows."""
    name = moments.check_name(checks.text(name, "name"))
    when = When() if at is None else checks.when(at)
    found = await database.base(checks.text(base, "base"))
    if not await database.create_snapshot(found.id, name, when, author()):
        taken = Refused(f'{base} has a snapshot "{name}" already.')
        raise taken.advising(Remedy.LIST_SNAPSHOTS, base=base)
    return next(each for each in await database.snapshots(found.id) if each.name == name)


async def delete_snapshot(database: Database, base: str, name: str) -> None:
    """Deletes a snapshot that no link and no live run uses. gc may then prune what it showed."""
    name = moments.check_name(checks.text(name, "name"))
    found = await database.base(checks.text(base, "base"))
    await database.delete_snapshot(found.id, name, author())
