"""Builds a base's text index, and keeps it up. The store does the work, a step for each call."""

import contextlib
import time
from collections.abc import Callable

from kbfs.core.errors import KbfsError
from kbfs.store.reader import WHOLE_BASE, Reader
from kbfs.store.writer import Writer

# A command of this many steps is bulk work, and may spend this many seconds more on the index.
_BULK = 256
_AFTER_BULK = 5.0


async def unindexed(reader: Reader) -> int:
    """How many documents a search must scan."""
    sql = "select kbfs_api.unindexed($1)"
    ((count,),) = await reader.database.rows(sql, reader.base.id, patience=60)
    return int(count)


async def build(reader: Reader, progress: Callable[[int, int], None]) -> int:
    """Gives the base an index if it has none, and brings that up to date. It says how many
    documents were waiting."""
    await reader.database.rows("select kbfs.start_index($1)", reader.base.id, patience=WHOLE_BASE)
    total = await unindexed(reader)
    progress(0, total)
    await tidy(reader, lambda left: progress(max(total - left, 0), total))
    return total


async def tidy(reader: Reader, on_step: Callable[[int], None] = lambda left: None) -> None:
    """Brings an index up to date, joins its small segments, and rewrites the worn ones."""
    database, base = reader.database, reader.base.id
    sql = "select count(*) from kbfs.index_segments where base_id = $1"
    ((spare,),) = await database.rows(sql, base)
    left = await unindexed(reader)
    # Writers may keep giving it something to do, so only so many steps may bring the end no nearer.
    while spare >= 0:
        if not (await database.rows("select kbfs.build_index($1)", base, patience=WHOLE_BASE))[0][
            0
        ]:
            return
        before, left = left, await unindexed(reader)
        spare -= left >= before
        on_step(left)


async def drop(reader: Reader) -> None:
    sql = "delete from kbfs.indexes where base_id = $1"
    await reader.database.rows(sql, reader.base.id, patience=WHOLE_BASE)


async def keep(writer: Writer, *, hurries: bool) -> bool:
    """Takes one step if one is due, and says whether it did. A failure is passed over, since an
    index that is behind only makes searches slower."""
    if writer.base.has_index and writer.steps:
        with contextlib.suppress(KbfsError):
            ((did,),) = await writer.database.rows(
                "select kbfs_api.keep_index($1, $2, $3)",
                *(writer.run, writer.base.id, hurries),
                patience=60 if hurries else WHOLE_BASE,
            )
            return bool(did)
    return False


async def keep_after_command(writer: Writer) -> None:
    end = time.monotonic() + _AFTER_BULK * (writer.steps >= _BULK)
    while await keep(writer, hurries=True) and time.monotonic() < end:
        pass
