"""Moves a folder to a new base, with its history."""

from kbfs import checks
from kbfs.admin.redacting import catch_up, live_runs
from kbfs.model.errors import Invalid
from kbfs.model.names import check_title
from kbfs.model.redaction import Split
from kbfs.run.command import command
from kbfs.store.calls import Database


async def split_base(database: Database, folder: str, name: str) -> Split:
    """Moves BASE/FOLDER to a new base, with its history, trash, conflicts, holds and proposals, and
    leaves nothing of it in the old one. The new base has the old one's settings, and no links or
    members. This cannot be undone."""
    where = checks.ref(folder)
    check_title(checks.text(name, "name"), "a base")
    if not where.names:
        raise Invalid(f"{where} is a whole base; give a folder in it, as {where.base}/FOLDER.")
    async with command(database, where.base, "base split") as writer:
        done = await database.split(writer.base.id, writer.run, [*where.names], name)
        await catch_up(writer)
    return done._replace(live_runs=await live_runs(database, where.base))
