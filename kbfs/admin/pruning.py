"""Erases old history (`gc`) and documents or folders (`purge`).

Each step that needs the base's lock is short, so runs go on meanwhile.
"""

import contextlib
from dataclasses import dataclass, field

from trio.lowlevel import checkpoint

from kbfs import checks, settings
from kbfs.events import reading
from kbfs.model.catalog import Purged
from kbfs.model.errors import Denied, Remedy, Unknown
from kbfs.run.command import command
from kbfs.store import index
from kbfs.store.calls import Database
from kbfs.store.index import Rest
from kbfs.store.reader import Reader

_AT_ONCE = 2000
EVENTS_KEPT = 30 * 86400  # seconds


@dataclass
class Pruned:
    """What gc took from one base."""

    base: str
    horizon: int = 0  # the oldest revision that is still known
    versions: int = 0
    trashed: int = 0
    conflicts: int = 0
    bytes: int = 0
    blocked: list[str] = field(default_factory=list)  # what kept the horizon back, in sentences


async def gc(database: Database, base: str | None = None) -> list[Pruned]:
    """Prunes what is older than each base's retention, or one's, and frees unused content.
    Without a base, it also prunes the events that are older than 30 days. Unlike upkeep, it does
    not wait for a retention that was just shortened."""
    base = checks.optional_text(base, "base")
    names = [each.name for each in await database.bases()] if base is None else [base]
    pruned = []
    for name in names:
        reader = await Reader.open(database, name)
        await database.start_gc(reader.base.id)
        pruned.append(done := await prune(reader))
        done.blocked = [lag.sentence for lag in await database.lags(name) if lag.job == "gc"]
    if base is None:
        with contextlib.suppress(Denied):  # a token for some bases prunes only those
            await prune_events(database)
    return pruned


async def prune_events(database: Database, rest: Rest = checkpoint) -> None:
    await reading.newest(database)  # those that nobody has read have no numbers yet
    while await database.prune_events(EVENTS_KEPT):
        await rest()


async def prune(reader: Reader, rest: Rest = checkpoint, *, hurries: bool = False) -> Pruned:
    """Prunes one base by the retention that is in force. With `hurries`, it spends only two small
    steps on the index."""
    database, base = reader.database, reader.base.id

    async def tend_index() -> None:
        await (database.index_step(base, True) if hurries else index.tidy(reader, rest=rest))

    await tend_index()  # the horizon does not pass what the index has yet to take in
    horizon = await database.advance_horizon(base)
    done = Pruned(reader.base.name, horizon)
    done.trashed = await _prune_trash(database, base, horizon, rest)
    done.versions = await database.prune_history(base, horizon)
    done.conflicts = await database.prune_logs(base)
    await rest()
    done.bytes = await sweep(reader, rest)
    await tend_index()
    return done


async def _prune_trash(database: Database, base: int, horizon: int, rest: Rest) -> int:
    """Erases old trash in rounds, as a folder goes only once it is empty. Counts the documents."""
    documents, went = 0, True
    while went:
        nodes, went = await database.old_trash(base, horizon), False
        for start in range(0, len(nodes), _AT_ONCE):
            pruned = await database.prune_trash(base, horizon, nodes[start : start + _AT_ONCE])
            went, documents = went or pruned.nodes > 0, documents + pruned.documents
            await rest()
    return documents


async def sweep(reader: Reader, rest: Rest = checkpoint) -> int:
    """Frees the content that nothing needs, lists before their parts, and says how many bytes."""
    database, base = reader.database, reader.base.id
    unneeded, freed = await database.unneeded(base), 0
    for start in range(0, len(unneeded), _AT_ONCE):
        hashes = [each.hash for each in unneeded[start : start + _AT_ONCE]]
        freed += await database.sweep(base, unneeded[0].revision, hashes)
        await rest()
    return freed


async def purge(database: Database, ref: str) -> Purged:
    """Erases a document or a folder for good, with its history and conflicts, and clears the cache
    in $KBFS_CACHE. If nothing has the path, it takes what once had it. The result names what else
    has some of the same content."""
    where = checks.ref(ref)
    async with command(database, where.base, "purge") as writer:
        done = await database.purge(writer.base.id, writer.run, [*where.names])
        await sweep(writer)
        # A sweep spares the texts of the newest revision while their contents are there, and
        # erasing what was only proposed makes no revision.
        await sweep(writer)
        await index.tidy(writer)  # the documents that shared a segment with it are queued again
    if not (done.documents or done.conflicts or done.paths):
        missing = Unknown(f"There is no document {where}, not even in the trash.")
        raise missing.advising(Remedy.LIST_DOCUMENTS, base=where.base)
    if cache := settings.cache_file():
        cache.unlink(missing_ok=True)
    return done
