"""Reads a base's history: its events, with the paths of their time, and its tree at a revision."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from kbfs.history.effects import Effect, NodeEvent, action_between, by_path, effects
from kbfs.model.errors import Unknown
from kbfs.model.nodes import Node
from kbfs.model.records import RunInfo
from kbfs.store.messages import StoredEvent
from kbfs.store.reader import Reader

LAST_ID = "ffffffff-ffff-ffff-ffff-ffffffffffff"


async def events(
    reader: Reader,
    *,
    since: int | None = None,
    run: str | None = None,
    node: str | None = None,
    after: tuple[int, str] | tuple[None, None] = (None, None),
    limit: int = 0,
) -> list[NodeEvent]:
    """The events of a `run`, those of a `node`, or a page of `limit` events (of all runs or of one)
    from `after`, which is a revision and a node id. It fails if any event after the revision
    `since` may have been pruned."""
    rows = await reader.database.events(reader.base.id, since, run, node, after[0], after[1], limit)
    return await _events(reader, rows)


async def events_by_node(
    reader: Reader, run: str, after: tuple[int, str], limit: int
) -> list[NodeEvent]:
    """A run's events for the next `limit` nodes, in the order of their first changes."""
    rows = await reader.database.events_by_node(reader.base.id, run, *after, limit)
    return await _events(reader, rows)


def _event(row: StoredEvent) -> NodeEvent:
    now = Node(row.node, *row.after, row.action not in ("delete", "erase"))
    was = Node(row.node, *row.before, bool(row.was_live)) if row.before else None
    action = (
        action_between(was or now, now, wrote=row.wrote) if row.action == "change" else row.action
    )
    return NodeEvent(
        row.revision, row.at, row.run, row.author, action, was, now, row.was_by == row.run
    )


async def _events(reader: Reader, rows: Iterable[StoredEvent]) -> list[NodeEvent]:
    found = sorted(map(_event, rows), key=lambda event: (event.revision, event.after.id))
    return await _with_paths(reader, found) if found else []


async def _with_paths(reader: Reader, found: Sequence[NodeEvent]) -> list[NodeEvent]:
    def folders(event: NodeEvent) -> tuple[tuple[str | None, int], tuple[str | None, int]]:
        was = (event.before or event.after).parent, event.revision - bool(event.before)
        return (event.after.parent, event.revision) if event.after.live else was, was

    asked = list({each for event in found for each in folders(event)})
    prefixes = dict(zip(asked, await reader.database.paths(reader.base.id, asked), strict=True))
    named = []
    for event in found:
        now, was = folders(event)
        old_path = prefixes[was] + (event.before or event.after).name
        named.append(event._replace(path=prefixes[now] + event.after.name, old_path=old_path))
    return named


async def horizon(reader: Reader) -> int:
    """The oldest revision at which the base is still known."""
    bases = await reader.database.bases()
    return next(each.pruned for each in bases if each.name == reader.base.name)


async def revision_at(reader: Reader, moment: datetime) -> int:
    if not (revision := await reader.database.revision_at(reader.base.id, moment.astimezone())):
        raise Unknown(
            f"{reader.base.name} has no history as early as {moment:%Y-%m-%d %H:%M:%S %z}; name a "
            "later time."
        )
    return revision


async def tree_at(reader: Reader, revision: int) -> dict[str, Node]:
    found = await reader.database.nodes_at(reader.base.id, revision)
    return by_path(reader.base.root.id, (Node(each.id, *each.state) for each in found))


async def as_creations(reader: Reader, revision: int) -> list[NodeEvent]:
    """The tree at a revision as "create" events, each credited to the node's last author."""
    found = await reader.database.nodes_at(reader.base.id, revision)
    credits = {each.id: (each.at, each.run, each.author) for each in found}
    tree = by_path(reader.base.root.id, (Node(each.id, *each.state) for each in found))
    return [
        NodeEvent(revision, *credits[node.id], "create", None, node, False, path)
        for path, node in tree.items()
    ]


async def effects_of(reader: Reader, run: RunInfo, *, whole: bool = True) -> list[Effect]:
    """What a run did to each node of a base. With `whole`, it fails if some may be pruned."""
    since = run.bases[reader.base.name] if whole else None
    return effects(await events(reader, since=since, run=run.id))
