"""Reads proposals."""

from kbfs.core.content import Content
from kbfs.core.errors import Unknown
from kbfs.core.nodes import Place
from kbfs.core.proposals import Proposed
from kbfs.core.records import Proposal
from kbfs.core.remedies import Remedy
from kbfs.store import wire
from kbfs.store.database import Database
from kbfs.store.reader import WHOLE_BASE, Reader

_PROPOSED = """proposal, node, kind, origin_parent, origin_name, parent, name, basis, path,
    target_path, content, size, was, was_size, appends, mode, mtime"""


async def proposals(
    database: Database,
    *,
    base: str | None = None,
    run: str | None = None,
    closed_too: bool = False,
    only: int | None = None,
) -> list[Proposal]:
    """Lists proposals, oldest first."""
    call = "kbfs_api.proposals($1, $2, $3, $4)"
    return await database.records(Proposal, call, only, base, run, closed_too)


async def proposal(database: Database, number: int) -> Proposal:
    if found := await proposals(database, only=number, closed_too=True):
        return found[0]
    raise Unknown(f"There is no proposal {number}.").advising(Remedy.LIST_PROPOSALS)


async def proposed(reader: Reader, number: int | None = None) -> list[tuple[int, Proposed]]:
    """A proposal's changes and the folders that its run proposed earlier, or else all that the base
    has. Each comes with its proposal's id, which is 0 while its run is still making it."""
    rows = await reader.database.rows(
        f"select {_PROPOSED} from kbfs_api.proposed($1, $2)",
        *(reader.base.id, number),
        patience=WHOLE_BASE,
    )
    return [(row["proposal"], _proposed(row)) for row in rows]


def _proposed(row: wire.Named) -> Proposed:
    return Proposed(
        node=row["node"],
        kind=row["kind"],
        origin=row["origin_parent"] and Place(row["origin_parent"], row["origin_name"]),
        target=row["parent"] and Place(row["parent"], row["name"]),
        basis=row["basis"],
        path=row["path"],
        target_path=row["target_path"],
        content=row["content"] and Content(row["content"], row["size"]),
        mode=row["mode"],
        mtime=row["mtime"],
        was=None if row["was_size"] is None else Content(row["was"], row["was_size"]),
        appends=row["appends"],
    )
