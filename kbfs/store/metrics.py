"""Counts what a monitor watches."""

import json
from dataclasses import dataclass

from kbfs.store import wire
from kbfs.store.database import Database


@dataclass(frozen=True)
class Metrics:
    """The store at one moment. An age is 0 while nothing of its kind is open."""

    live_runs: int  # mounts and copies
    open_conflicts: int
    oldest_conflict_seconds: float
    open_holds: int
    oldest_hold_seconds: float
    commits: dict[str, int]  # each base's revision, by its name


async def metrics(database: Database) -> Metrics:
    (row,) = await database.rows(f"select {wire.columns(Metrics)} from kbfs_api.metrics()")
    return wire.record(Metrics, row, commits=json.loads(row["commits"]))
