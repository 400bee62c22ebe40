"""Reads the past of a base."""

import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from operator import itemgetter

from kbfs.core import diffs, merge
from kbfs.core.content import Content
from kbfs.core.errors import Unknown
from kbfs.core.history import NodeEvent, action_between, by_path
from kbfs.core.nodes import Node
from kbfs.core.records import RunInfo
from kbfs.core.remedies import Remedy
from kbfs.core.trash import TrashNode
from kbfs.store import wire
from kbfs.store.database import Database
from kbfs.store.reader import WHOLE_BASE, Reader

Read = Callable[[Content], Awaitable[bytes]]

LAST_ID = "ffffffff-ffff-ffff-ffff-ffffffffffff"
# What the history keeps of a node, named as in the store's answers.
_STATE = ("parent", "name", "kind", "version", "size", "content", "mode", "mtime")
_WAS = tuple(f"was_{name}" for name in _STATE)
_state_of, _state_before = itemgetter(*_STATE), itemgetter(*_WAS)
_node: Callable[..., Node] = Node


async def runs(
    database: Database,
    *,
    base: str | None = None,
    agent: str | None = None,
    last: int | None = None,
    only: str | None = None,
    before: str | None = None,
    live: bool = False,
) -> list[RunInfo]:
    """Lists runs, oldest first."""
    rows = await database.rows(
        f"select {wire.columns(RunInfo)} from kbfs_api.runs($1, $2, $3, $4, $5, $6)",
        *(only, base, agent, last, before, live),
        patience=600,
    )
    return [wire.record(RunInfo, row, bases=json.loads(row["bases"])) for row in reversed(rows)]


async def run(database: Database, run_id: str) -> RunInfo:
    if found := await runs(database, only=run_id):
        return found[0]
    raise Unknown(f'There is no run "{run_id}".').advising(Remedy.LIST_RUNS)


async def undos_of(database: Database, run_id: str) -> list[str]:
    return [undo for (undo,) in await database.rows("select kbfs_api.undos_of($1)", run_id)]


async def events(
    reader: Reader,
    *,
    since: int | None = None,
    run: str | None = None,
    node: str | None = None,
    after: tuple[int, str] | tuple[None, None] = (None, None),
    limit: int = 0,
) -> list[NodeEvent]:
    """Those of a run, those of a node, or a page from `after`, which is a revision and a node,
    of all runs or of one. It fails if any after the revision `since` may have been pruned."""
    call = "kbfs_api.events($1, $2, $3, $4, $5, $6, $7)"
    return await _events(reader, call, since, run, node, *after, limit)


async def events_by_node(
    reader: Reader, run: str, after: tuple[int, str], limit: int
) -> list[NodeEvent]:
    """All that a run did to each of the next nodes, taken in the order of their first changes."""
    return await _events(reader, "kbfs_api.events_by_node($1, $2, $3, $4, $5)", run, *after, limit)


async def _events(reader: Reader, call: str, *args: object) -> list[NodeEvent]:
    rows = await reader.database.rows(
        f"""select revision, at, run, author, action, wrote, node, {", ".join(_STATE + _WAS)},
            was_live, was_by from {call}""",
        *(reader.base.id, *args),
        patience=WHOLE_BASE,
    )
    found = []
    for row in rows:
        action, by = row["action"], row["run"]
        now = _node(row["node"], *_state_of(row), action not in ("delete", "erase"))
        was = _node(row["node"], *_state_before(row), row["was_live"]) if row["was_kind"] else None
        if action == "change":
            action = action_between(was or now, now, wrote=row["wrote"])
        continues = row["was_by"] == by
        found.append(
            NodeEvent(row["revision"], row["at"], by, row["author"], action, was, now, continues)
        )
    found.sort(key=lambda event: (event.revision, event.after.id))
    return await _with_paths(reader, found) if found else []


async def _with_paths(reader: Reader, found: Sequence[NodeEvent]) -> list[NodeEvent]:
    def folders(event: NodeEvent) -> tuple[tuple[str | None, int], tuple[str | None, int]]:
        was = (event.before or event.after).parent, event.revision - bool(event.before)
        return (event.after.parent, event.revision) if event.after.live else was, was

    asked = list({each for event in found for each in folders(event)})
    rows = await reader.database.rows(
        "select kbfs_api.paths($1, $2)", reader.base.id, wire.dumps(asked), patience=WHOLE_BASE
    )
    prefixes = {folder: row[0] for folder, row in zip(asked, rows, strict=True)}
    named = []
    for event in found:
        now, was = folders(event)
        old_path = prefixes[was] + (event.before or event.after).name
        named.append(event._replace(path=prefixes[now] + event.after.name, old_path=old_path))
    return named


async def horizon(reader: Reader) -> int:
    """The oldest revision at which the base is still known."""
    rows = await reader.database.rows(
        "select pruned from kbfs_api.bases() where name = $1", reader.base.name
    )
    return int(rows[0][0])


async def revision_at(reader: Reader, moment: datetime) -> int:
    rows = await reader.database.rows(
        "select kbfs_api.revision_at($1, $2)", reader.base.id, moment, patience=WHOLE_BASE
    )
    if not (revision := int(rows[0][0])):
        raise Unknown(
            f"{reader.base.name} has no history as early as {moment:%Y-%m-%d %H:%M:%S %z}; name a "
            "later time."
        )
    return revision


async def _nodes_at(reader: Reader, revision: int) -> list[tuple[Node, tuple[datetime, str, str]]]:
    rows = await reader.database.rows(
        f"select at, run, author, id, {', '.join(_STATE)} from kbfs_api.nodes_at($1, $2)",
        *(reader.base.id, revision),
        patience=WHOLE_BASE,
    )
    return [(Node(*fields), (at, run, author)) for at, run, author, *fields in rows]


async def tree_at(reader: Reader, revision: int) -> dict[str, Node]:
    return by_path(reader.base.root.id, (node for node, _ in await _nodes_at(reader, revision)))


async def as_creations(reader: Reader, revision: int) -> list[NodeEvent]:
    """The base as it stood, each node credited to the last who had changed it."""
    found = await _nodes_at(reader, revision)
    credits = {node.id: credit for node, credit in found}
    return [
        NodeEvent(revision, *credits[node.id], "create", None, node, False, path)
        for path, node in by_path(reader.base.root.id, (node for node, _ in found)).items()
    ]


async def trash(reader: Reader, names: Iterable[str]) -> list[TrashNode]:
    """What is in the trash at and below a path, with the folders around it, by path and age."""
    rows = await reader.database.rows(
        f"select path, author, at, {wire.columns(Node, 'node')} from kbfs_api.trash_around($1, $2)",
        *(reader.base.id, wire.dumps(list(names))),
        patience=WHOLE_BASE,
    )
    return [TrashNode(path, wire.node(fields), author, at) for path, author, at, *fields in rows]


async def diff(
    read: Read, old: Content | None, new: Content | None, old_name: str, new_name: str
) -> str:
    """Compares two contents. None stands for no document."""
    before, after = old or Content.of(b""), new or Content.of(b"")
    if before == after:
        return ""
    if merge.is_too_large(before.size, after.size):
        return diffs.summary(before.size, after.size, old_name, new_name, "too large")
    return diffs.unified(await read(before), await read(after), old_name, new_name)
