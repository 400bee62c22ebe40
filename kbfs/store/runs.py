"""Starting, watching and ending runs."""

import json
import secrets
from typing import Literal, NamedTuple

from kbfs.core.links import Scopes
from kbfs.core.records import Conflict, Hold, Proposal, Report
from kbfs.core.rules import Rules
from kbfs.core.schema import FORMAT
from kbfs.store import logs, process, wire
from kbfs.store.database import Database
from kbfs.store.writer import Writer

DEFAULT_LEASE = 60.0


class Link(NamedTuple):
    """A base as a run may use it now."""

    revision: int
    read_only: bool
    max_size: int
    rules: Rules | None
    scopes: Scopes | None


async def start(
    database: Database,
    mode: Literal["mount", "copy", "tools", "command"],
    *,
    agent: str | None = None,
    bases: list[str] | None = None,
    author: str | None = None,
    label: str | None = None,
    lease: float = DEFAULT_LEASE,
    recovers: bool = False,
) -> tuple[str, list[Writer]]:
    """Gives the new run's id, and its bases. With `recovers`, the same request does what `recover`
    does."""
    run = secrets.token_hex(8)
    details = {
        "client": FORMAT,
        "mode": mode,
        "author": author,
        "label": label,
        "lease": lease,
        "process": process.identity(),
    }
    call, args = (
        "select kbfs_api.start_run($1, $2, $3, $4)",
        [run, agent, bases and wire.dumps(bases)],
    )
    if recovers:
        sql = f"{call}, array(select kbfs_api.recover('{{}}')), ({_running_on('$5')})"
        (row,) = await database.rows(
            sql, *args, wire.dumps(details), process.machine(), patience=60
        )
        await _recover_dead(database, row["here"])
    else:
        (row,) = await database.rows(call, *args, wire.dumps(details))
    return run, [Writer(database, wire.base(each), run) for each in json.loads(row["start_run"])]


async def poll(database: Database, run: str) -> dict[int, Link]:
    """Renews the lease, and tells by base id which links still hold."""
    sql = f"select base, {wire.columns(Link)} from kbfs_api.poll_links($1)"
    return {
        row["base"]: wire.record(
            Link, row, rules=wire.rules(wire.loads(row["rules"])), scopes=wire.loads(row["scopes"])
        )
        for row in await database.probe(sql, run)
    }


async def finish(database: Database, run: str) -> None:
    await database.rows("select kbfs_api.finish_run($1)", run, patience=60)


class Summary(NamedTuple):
    """What the store has recorded of a run."""

    report: Report
    conflicts: list[Conflict]  # the closed ones too
    holds: list[Hold]
    proposals: list[Proposal]  # the open ones


async def summary(database: Database, run: str, *, finishes: bool) -> Summary:
    """With `finishes`, the same request first records the run's end."""
    raw = await database.json("select kbfs_api.summary($1, $2)", run, finishes, patience=60)
    return Summary(wire.record(Report, raw["report"], run=run), *logs.run_log(raw))


async def recover(database: Database) -> list[str]:
    """Turns the journals of dead runs into holds, and names those runs."""
    sql = f"select array(select kbfs_api.recover('{{}}')) as silent, ({_running_on('$1')})"
    (row,) = await database.rows(sql, process.machine(), patience=60)
    return sorted(row["silent"] + await _recover_dead(database, row["here"]))


def _running_on(machine: str) -> str:
    return f"select json_object_agg(run, process) as here from kbfs_api.running_on({machine})"


async def _recover_dead(database: Database, here: str | None) -> list[str]:
    """Recovers those of this machine's runs whose process is gone, though their lease is not."""
    dead = [run for run, identity in json.loads(here or "{}").items() if process.is_dead(identity)]
    rows = await database.rows("select kbfs_api.recover($1)", dead, patience=60) if dead else []
    return [row[0] for row in rows]
