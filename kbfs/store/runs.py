"""Starting, watching and ending runs."""

import json
import secrets
from typing import Literal, NamedTuple

from kbfs.core.records import Report
from kbfs.core.rules import Rules
from kbfs.core.schema import FORMAT
from kbfs.store import process, wire
from kbfs.store.database import Database
from kbfs.store.writer import Writer

DEFAULT_LEASE = 60.0


class Link(NamedTuple):
    """A base as a run may use it now."""

    revision: int
    read_only: bool
    max_size: int
    rules: Rules | None


async def start(
    database: Database,
    mode: Literal["mount", "copy", "command"],
    *,
    agent: str | None = None,
    bases: list[str] | None = None,
    author: str | None = None,
    label: str | None = None,
    lease: float = DEFAULT_LEASE,
) -> tuple[str, list[Writer]]:
    run = secrets.token_hex(8)
    details = {
        "client": FORMAT,
        "mode": mode,
        "author": author,
        "label": label,
        "lease": lease,
        "process": process.identity(),
    }
    raw = await database.json(
        "select kbfs_api.start_run($1, $2, $3, $4)",
        run,
        agent,
        bases and wire.dumps(bases),
        wire.dumps(details),
    )
    return run, [Writer(database, wire.base(each), run) for each in raw]


async def poll(database: Database, run: str) -> dict[int, Link]:
    """Renews the lease, and tells by base id which links still hold."""
    rows = await database.probe(f"select base, {wire.columns(Link)} from kbfs_api.poll($1)", run)
    return {
        row["base"]: wire.record(Link, row, rules=wire.rules(json.loads(row["rules"] or "null")))
        for row in rows
    }


async def finish(database: Database, run: str) -> None:
    await database.rows("select kbfs_api.finish_run($1)", run, patience=60)


async def report(database: Database, run: str) -> Report:
    raw = await database.json("select kbfs_api.report($1)", run, patience=60)
    return wire.record(Report, raw, run=run)


async def recover(database: Database) -> list[str]:
    """Turns the journals of dead runs into holds, and names those runs."""
    here = await database.rows(
        "select run, process from kbfs_api.running_on($1)", process.machine()
    )
    dead = [run for run, identity in here if process.is_dead(identity)]
    rows = await database.rows("select kbfs_api.recover($1)", dead, patience=60)
    return [row[0] for row in rows]
