"""Starts runs, and recovers those that have died."""

import secrets

from kbfs.model.nodes import Base
from kbfs.model.schema import FORMAT
from kbfs.store import process
from kbfs.store.calls import Database
from kbfs.store.messages import Mode, RunStart
from kbfs.store.writer import Writer

DEFAULT_LEASE = 60.0


async def start(
    database: Database,
    mode: Mode,
    *,
    agent: str | None = None,
    bases: list[str] | None = None,
    author: str | None = None,
    label: str | None = None,
    lease: float = DEFAULT_LEASE,
    recovers: bool = False,
) -> tuple[str, list[Writer]]:
    """Gives the new run's id, and its bases. With `recovers`, it also does what `recover` does."""
    run, machine = secrets.token_hex(8), process.machine() if recovers else None
    details = RunStart(
        client=FORMAT,
        mode=mode,
        author=author,
        label=label,
        lease=lease,
        process=process.identity(),
    )
    started = await database.start_run(run, agent, bases, details, machine)
    await _recover_dead(database, started.running)
    return run, [Writer(database, base, run) for base in started.bases]


async def start_conversation(
    database: Database, agent: str | None, label: str | None, rests_after: float
) -> tuple[str, list[Base]]:
    """Starts a run that no process owns. A server ends it when it is idle, so its lease runs out
    only if there has been no server for a day."""
    run, label = secrets.token_hex(8), await allowed_label(database, label, agent)
    details = RunStart(
        client=FORMAT, mode="tools", author=None, label=label, lease=86400, process=None
    )
    details["rests_after"] = rests_after
    return run, (await database.start_run(run, agent, None, details, None)).bases


async def allowed_label(database: Database, label: str | None, agent: str | None) -> str | None:
    """A run's label without the terms that its bases deny. It is often a user's own words, and a
    turn must not fail for those."""
    if not label or not (denying := [each for each in await database.bases() if each.deny]):
        return label
    from kbfs.text.redacting import Redactor  # its patterns would slow every command's start
    from kbfs.text.terms import Terms

    linked = {each.base for each in await database.links(agent)} if agent else None
    own = [each for each in denying if linked is None or each.name in linked]
    return Redactor(Terms(term for each in own for term in each.deny)).label(label)


async def recover(database: Database) -> list[str]:
    """Turns the journals of dead runs into holds, and names those runs."""
    ended, running = await database.recover([], process.machine())
    return sorted(ended + await _recover_dead(database, running))


async def _recover_dead(database: Database, running: dict[str, str]) -> list[str]:
    """Recovers those of this machine's runs whose process is gone, though their lease is not."""
    dead = [run for run, identity in running.items() if process.is_dead(identity)]
    return (await database.recover(dead, None)).ended if dead else []
