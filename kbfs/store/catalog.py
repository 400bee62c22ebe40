"""Bases, agents and links. Only the store's owner can change them."""

import errno
import json
import time
from typing import Literal, NamedTuple

from kbfs.core.errors import Errno, Unknown
from kbfs.core.links import paths_of
from kbfs.core.names import check_title
from kbfs.core.nodes import new_id
from kbfs.core.remedies import Remedy
from kbfs.store import wire
from kbfs.store.database import Connection, Database
from kbfs.store.reader import WHOLE_BASE, Reader


class BaseInfo(NamedTuple):
    """A base, with its size and its settings."""

    name: str
    documents: int
    revision: int
    max_size: int
    max_delete: str | None
    retention: int | None  # in seconds
    pruned: int
    size: int  # of its documents, in bytes
    deny: tuple[str, ...]
    block_secrets: bool


class LinkInfo(NamedTuple):
    """An agent's access to a base."""

    agent: str
    base: str
    read_only: bool
    may_empty: bool
    review: bool = False
    write: tuple[str, ...] | None = None  # the folders that it may write in, or None for all
    folder: str = ""  # the base's name in the agent's runs


async def bases(database: Database) -> list[BaseInfo]:
    rows = await database.rows(f"select {wire.columns(BaseInfo)} from kbfs_api.bases()")
    return [wire.record(BaseInfo, row, deny=tuple(json.loads(row["deny"]))) for row in rows]


async def links(database: Database, agent: str | None = None) -> list[LinkInfo]:
    rows = await database.rows(
        "select agent, base, read_only, may_empty, review, scopes, folder "
        "from kbfs_api.link_terms($1)",
        agent,
    )
    return [wire.record(LinkInfo, row, write=paths_of(wire.loads(row["scopes"]))) for row in rows]


async def create_base(database: Database, name: str, *, exist_ok: bool = False) -> None:
    root = new_id()
    await database.rows(
        """with base as (
               insert into kbfs.bases (name, root) values ($1, $2)
               on conflict do nothing returning id, root)
           insert into kbfs.nodes (base_id, id, name, kind, live, version, size, mode, mtime,
                                   revision, written, placed)
           select id, root, '', 'folder', true, 0, 0, $3, $4, 0, 0, 0 from base""",
        *(check_title(name, "a base"), root, 0o755, time.time_ns()),
    )
    if not exist_ok and (await Reader.open(database, name)).base.root.id != root:
        raise Errno(errno.EEXIST, f'A base "{name}" exists already; choose another name.')


async def delete_base(database: Database, name: str) -> None:
    base = (await Reader.open(database, name)).base.id

    async def delete(connection: Connection) -> None:
        async with connection.transaction():
            for table, key in (
                ("run_bases", "base_id"),
                ("bases", "id"),
                ("journal", "base_id"),
                ("history", "base_id"),
                ("nodes", "base_id"),
                ("blobs", "base_id"),
            ):
                await connection.execute(f"delete from kbfs.{table} where {key} = $1", base)

    await database.call(delete, patience=WHOLE_BASE)


async def set_max_size(database: Database, name: str, size: int) -> None:
    base = (await Reader.open(database, name)).base.id
    await database.rows("update kbfs.bases set max_size = $2 where id = $1", base, size)


async def set_max_delete(database: Database, name: str, limit: int | None, percent: bool) -> None:
    base = (await Reader.open(database, name)).base.id
    await database.rows(
        "update kbfs.bases set max_delete = $2, max_delete_is_percent = $3 where id = $1",
        *(base, limit, percent),
    )


async def set_retention(database: Database, name: str, seconds: int | None) -> None:
    base = (await Reader.open(database, name)).base.id
    await database.rows(
        "update kbfs.bases set retention = make_interval(secs => $2) where id = $1", base, seconds
    )


async def set_rules(
    database: Database, name: str, deny: list[str], allow: list[str], block_secrets: bool | None
) -> None:
    """One statement, so that two at once lose no term."""
    base = (await Reader.open(database, name)).base.id
    await database.rows(
        """update kbfs.bases set block_secrets = coalesce($4, block_secrets), deny = array(
               (select unnest(deny) union select jsonb_array_elements_text($2))
               except select jsonb_array_elements_text($3) order by 1)
           where id = $1""",
        *(base, json.dumps(deny), json.dumps(allow), block_secrets),
    )


async def link(
    database: Database,
    agent: str,
    name: str,
    *,
    read_only: bool | None = None,
    may_empty: bool | None = None,
    review: bool | None = None,
    scopes: list[str] | Literal["all"] | None = None,
    folder: str | None = None,
) -> None:
    """`scopes` are the ids of folders. A term that is None stays as it is."""
    base = (await Reader.open(database, name)).base.id
    switches = {"read_only": read_only, "may_empty": may_empty, "review": review}
    terms: dict[str, object] = {name: bool(on) for name, on in switches.items() if on is not None}
    if scopes is not None:
        terms["scopes"] = None if scopes == "all" else scopes
    if folder is not None:
        terms["alias"] = check_title(folder, "a base's folder")
    await database.rows(
        "select kbfs.link($1, $2, $3)", check_title(agent, "an agent"), base, wire.dumps(terms)
    )


async def unlink(database: Database, agent: str, name: str) -> None:
    base = (await Reader.open(database, name)).base.id
    if not await database.rows(
        """delete from kbfs.links
           where base_id = $2 and agent_id = (select id from kbfs.agents where name = $1)
           returning 1""",
        *(agent, base),
    ):
        raise Unknown(f'Agent "{agent}" is not linked to "{name}".').advising(Remedy.LIST_LINKS)
