"""gc and purge. Each step that needs the base's lock is short, so runs go on beside them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from kbfs.core.names import Ref
from kbfs.core.retention import Prunable
from kbfs.store import index, wire
from kbfs.store.database import Database
from kbfs.store.reader import WHOLE_BASE, Reader
from kbfs.store.writer import Writer

_AT_ONCE = 2000


@dataclass
class Pruned:
    """What gc took from one base."""

    base: str
    horizon: int = 0  # the oldest revision that is still known
    versions: int = 0
    trashed: int = 0
    conflicts: int = 0
    bytes: int = 0


class Purged(NamedTuple):
    """What a purge erased, and where some of the same content still is."""

    documents: int
    versions: int
    conflicts: int
    copies: list[str]  # the paths of other documents or conflicts with some of the same content
    other_conflicts: list[int]  # refused at that path, for a document that has since moved away
    other_bases: list[str]  # those with some of the same content


async def _value(database: Database, sql: str, *args: object) -> Any:
    return (await database.rows(sql, *args, patience=WHOLE_BASE))[0][0]


async def prunable(reader: Reader, seconds: int) -> Prunable:
    (row,) = await reader.database.rows(
        f"select {wire.columns(Prunable)} from kbfs.prunable($1, make_interval(secs => $2))",
        *(reader.base.id, seconds),
        patience=WHOLE_BASE,
    )
    return wire.record(Prunable, row)


async def prune(reader: Reader) -> Pruned:
    database, base = reader.database, reader.base.id
    await index.tidy(reader)  # the horizon does not pass what the index has yet to take in
    horizon = await _value(database, "select kbfs.advance_horizon($1)", base)
    done = Pruned(reader.base.name, horizon)
    done.trashed = await _prune_trash(database, base, horizon)
    done.versions = await _value(database, "select kbfs.prune_history($1, $2)", base, horizon)
    done.conflicts = await _value(database, "select kbfs.prune_logs($1)", base)
    done.bytes = await sweep(reader)
    await index.tidy(reader)
    return done


async def _prune_trash(database: Database, base: int, horizon: int) -> int:
    """A folder goes in the round after the last thing in it."""
    documents, went = 0, True
    while went:
        rows = await database.rows(
            """select id::text from kbfs.nodes
               where base_id = $1 and live is null and revision <= $2""",
            *(base, horizon),
            patience=WHOLE_BASE,
        )
        went = False
        for start in range(0, len(rows), _AT_ONCE):
            nodes = wire.dumps([row[0] for row in rows[start : start + _AT_ONCE]])
            (counts,) = await database.rows(
                "select nodes, documents from kbfs.prune_trash($1, $2, $3)",
                base,
                horizon,
                nodes,
                patience=60,
            )
            went, documents = went or counts["nodes"] > 0, documents + counts["documents"]
    return documents


async def sweep(reader: Reader) -> int:
    """Frees the content that nothing needs, lists before their parts, and says how many bytes."""
    database, base = reader.database, reader.base.id
    rows = await database.rows(
        """select (select revision from kbfs.bases where id = $1), encode(hash, 'hex')
           from kbfs.blobs b
           where base_id = $1 and not exists (select from kbfs.needed($1, 0) n where n = b.hash)
           order by depth desc""",
        base,
        patience=WHOLE_BASE,
    )
    freed = 0
    for start in range(0, len(rows), _AT_ONCE):
        hashes = wire.dumps([row[1] for row in rows[start : start + _AT_ONCE]])
        freed += await _value(database, "select kbfs.sweep($1, $2, $3)", base, rows[0][0], hashes)
    return freed


async def purge(writer: Writer, ref: Ref) -> Purged:
    raw = await writer.database.json(
        "select kbfs.purge($1, $2, $3)",
        *(writer.base.id, writer.run, wire.dumps(ref.names)),
        patience=WHOLE_BASE,
    )
    await sweep(writer)
    await index.tidy(writer)  # the documents that shared a segment with it are queued again
    return wire.record(Purged, raw)
