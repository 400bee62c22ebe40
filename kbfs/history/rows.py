"""Reads a base's history: its rows, with the paths of their time, and its tree at a revision."""

from collections.abc import Iterable, Sequence

from kbfs.history.effects import Effect, NodeRow, action_between, by_path, effects
from kbfs.model.moments import When
from kbfs.model.names import is_within
from kbfs.model.nodes import Node
from kbfs.model.records import RunInfo
from kbfs.store.messages import StoredRow
from kbfs.store.reader import Reader

LAST_ID = "ffffffff-ffff-ffff-ffff-ffffffffffff"


async def read(
    reader: Reader,
    *,
    since: int | None = None,
    run: str | None = None,
    node: str | None = None,
    after: tuple[int, str] | tuple[None, None] = (None, None),
    limit: int = 0,
) -> list[NodeRow]:
    """The rows of a `run`, those of a `node`, or a page of `limit` rows (of all runs or of one)
    from `after`, which is a revision and a node id. It fails if any row after the revision
    `since` may have been pruned."""
    stored = await reader.database.history(
        reader.base.id, since, run, node, after[0], after[1], limit
    )
    return await _rows(reader, stored)


async def read_by_node(
    reader: Reader, run: str, after: tuple[int, str], limit: int
) -> list[NodeRow]:
    """A run's rows for the next `limit` nodes, in the order of their first changes."""
    stored = await reader.database.history_by_node(reader.base.id, run, *after, limit)
    return await _rows(reader, stored)


def _row(row: StoredRow) -> NodeRow:
    now = Node(row.node, *row.after, row.action not in ("delete", "erase"))
    was = Node(row.node, *row.before, bool(row.was_live)) if row.before else None
    action = (
        action_between(was or now, now, wrote=row.wrote) if row.action == "change" else row.action
    )
    return NodeRow(
        row.revision, row.at, row.run, row.author, action, was, now, row.was_by == row.run
    )


async def _rows(reader: Reader, stored: Iterable[StoredRow]) -> list[NodeRow]:
    found = sorted(map(_row, stored), key=lambda row: (row.revision, row.after.id))
    return await _with_paths(reader, found) if found else []


async def _with_paths(reader: Reader, found: Sequence[NodeRow]) -> list[NodeRow]:
    def folders(row: NodeRow) -> tuple[tuple[str | None, int], tuple[str | None, int]]:
        was = (row.before or row.after).parent, row.revision - bool(row.before)
        return (row.after.parent, row.revision) if row.after.live else was, was

    asked = list({each for row in found for each in folders(row)})
    prefixes = dict(zip(asked, await reader.database.paths(reader.base.id, asked), strict=True))
    named = []
    for row in found:
        now, was = folders(row)
        old_path = prefixes[was] + (row.before or row.after).name
        named.append(row._replace(path=prefixes[now] + row.after.name, old_path=old_path))
    return named


async def horizon(reader: Reader) -> int:
    """The oldest revision at which the base is still known."""
    bases = await reader.database.bases()
    return next(each.pruned for each in bases if each.name == reader.base.name)


async def part_at(reader: Reader, when: When, path: str = "") -> dict[str, Node]:
    """What was at and below a path at some moment, by path. The root itself is left out."""
    moment = await reader.database.moment(reader.base.id, when)
    tree = await tree_at(reader, moment.revision)
    return {each: node for each, node in tree.items() if is_within(each, path)}


async def tree_at(reader: Reader, revision: int) -> dict[str, Node]:
    found = await reader.database.nodes_at(reader.base.id, revision)
    return by_path(reader.base.root.id, (Node(each.id, *each.state) for each in found))


async def as_creations(reader: Reader, revision: int) -> list[NodeRow]:
    """The tree at a revision as "create" rows, each credited to the node's last author."""
    found = await reader.database.nodes_at(reader.base.id, revision)
    credits = {each.id: (each.at, each.run, each.author) for each in found}
    tree = by_path(reader.base.root.id, (Node(each.id, *each.state) for each in found))
    return [
        NodeRow(revision, *credits[node.id], "create", None, node, False, path)
        for path, node in tree.items()
    ]


async def effects_of(reader: Reader, run: RunInfo, *, whole: bool = True) -> list[Effect]:
    """What a run did to each node of a base. With `whole`, it fails if some may be pruned."""
    since = run.bases[reader.base.name] if whole else None
    return effects(await read(reader, since=since, run=run.id))
