"""Reads one base. It needs no run, and writes nothing."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from kbfs.core.basis import Departure
from kbfs.core.content import Content
from kbfs.core.nodes import Base, Node, Place
from kbfs.core.plan import Survey
from kbfs.core.records import StoredVersion
from kbfs.core.safety import Safety
from kbfs.core.schema import FORMAT
from kbfs.core.tracking import Tracked, Trashed
from kbfs.store import wire
from kbfs.store.database import Database

# Listing a whole base is bounded by its size, not by the time in which a server should answer.
WHOLE_BASE = 3600
_NODE = wire.columns(Node)
_INNER_NODE = wire.columns(Node, "node")


def patience_for(nodes: int) -> float:
    """A second for each hundred nodes that a call names, which is far more than they take."""
    return nodes // 100


class Changes(NamedTuple):
    """What a copy needs to stand at one revision."""

    revision: int
    mark: str | None  # tells this revision from its namesake in a store that was restored
    is_everything: bool
    nodes: dict[str, Node]


class Also(NamedTuple):
    """What else a survey may ask. `vacated` needs a run."""

    vacated: Place | None = None  # who left this name during the run
    folders: list[str] | None = None  # how much each holds
    moving: list[str] | None = None  # the folders below each
    deleting: list[str] | None = None  # what listing safety needs to know to delete these
    in_sight: Literal[True] | None = None  # one of those is not hidden


class Reader:
    """Reads one base as it is stored."""

    run: str | None = None

    def __init__(self, database: Database, base: Base) -> None:
        self.database = database
        self.base = base
        self.rules = base.rules  # a run keeps these two current
        self.scopes = base.scopes

    @classmethod
    async def open(cls, database: Database, name: str) -> "Reader":
        raw = await database.json("select kbfs_api.base($1, $2)", name, FORMAT)
        return cls(database, wire.base(raw))

    async def revision(self) -> int:
        rows = await self.database.rows("select kbfs_api.revision($1)", self.base.id, urgent=True)
        return int(rows[0][0] or 0)

    async def lookup(self, place: Place) -> Node | None:
        rows = await self.database.rows(
            f"select {_NODE} from kbfs_api.node_at($1, $2, $3)", self.base.id, *place, urgent=True
        )
        return wire.node(rows[0]) if rows else None

    async def lookup_among(self, place: Place, most: int) -> tuple[list[Node], bool]:
        """All of a folder if it has at most `most` nodes, or else the one at this place, if any.
        It also says which of the two."""
        rows = await self.database.rows(
            f"select is_all, {_INNER_NODE} from kbfs_api.nodes_near($1, $2, $3, $4)",
            *(self.base.id, *place, most),
            urgent=True,
        )
        return [wire.node(row[1:]) for row in rows if row["id"]], rows[0]["is_all"]

    async def listing(self, folder: str) -> list[Node]:
        rows = await self.database.rows(
            f"select {_NODE} from kbfs_api.nodes_in($1, $2)", self.base.id, folder, patience=60
        )
        return [*map(wire.node, rows)]

    async def named(self, folders: Sequence[str], needle: str) -> list[Node]:
        """What is no folder in these folders, and has the needle in its name."""
        rows = await self.database.rows(
            f"select {_NODE} from kbfs_api.nodes_named($1, $2, $3)",
            *(self.base.id, wire.dumps(folders), needle),
            patience=60,
        )
        return [*map(wire.node, rows)]

    async def tree(self, folder: str) -> dict[str, Node]:
        """Everything below a folder by its path from there, each folder before what it holds."""
        sql = f"select path, {_INNER_NODE} from kbfs_api.nodes_below($1, $2)"
        rows = await self.database.rows(sql, self.base.id, folder, patience=WHOLE_BASE)
        return {path: wire.node(fields) for path, *fields in rows}

    async def tracked(self) -> dict[str, Tracked]:
        """What the last sync found in its folder, by path."""
        sql = f"select {wire.columns(Tracked)} from kbfs_api.tracked($1)"
        rows = await self.database.rows(sql, self.base.id, patience=WHOLE_BASE)
        return {row["path"]: Tracked._make(row) for row in rows}

    async def trash_named(self, names: Iterable[str]) -> list[Trashed]:
        sql = f"select path, is_synced, {_INNER_NODE} from kbfs_api.trash_named($1, $2)"
        asked = wire.dumps(dict.fromkeys(names))
        rows = await self.database.rows(sql, self.base.id, asked, patience=WHOLE_BASE)
        return [Trashed(path, is_synced, wire.node(fields)) for path, is_synced, *fields in rows]

    async def refused_in_sync(self) -> set[str]:
        """The nodes for whose text or deletion a sync has a conflict open."""
        sql = "select node from kbfs_api.refused_in_sync($1)"
        return {node for (node,) in await self.database.rows(sql, self.base.id)}

    async def survey(
        self, nodes: Iterable[str] = (), places: Iterable[Place] = (), also: Also | None = None
    ) -> Survey:
        """These nodes, those at these places, and all above them, from one snapshot."""
        ask: dict[str, Any] = {"nodes": list(nodes), "places": list(places)}
        raw = await self.database.json(
            "select kbfs_api.survey($1, $2, $3)",
            *(self.run, self.base.id),
            wire.dumps(ask | (wire.fields(also) if also else {})),
            patience=patience_for(len(ask["nodes"]) + len(ask["places"])),
            urgent=True,
        )
        return Survey(
            wire.nodes(raw["nodes"]),
            raw["children"] or {},
            wire.record(Safety, raw["safety"] or {}),
            [wire.record(Departure, each) for each in raw["departures"] or ()],
            bool(raw["is_calm"]),
            self.scopes,
        )

    async def changes(
        self, after: int, upto: int, *, folders: list[str] | None = None, limit: int | None = None
    ) -> list[Node]:
        rows = await self.database.rows(
            f"select {_NODE} from kbfs_api.nodes_changed($1, $2, $3, $4, $5)",
            *(self.base.id, after, upto, folders, limit),
            patience=0 if limit else 60,
        )
        return [*map(wire.node, rows)]

    async def changes_since(self, after: int | None, mark: str | None, also: list[str]) -> Changes:
        """The nodes changed since, and those in `also`; or all, if the feed cannot tell. One
        statement asks for the header and the nodes, so that both come from one snapshot."""
        rows = await self.database.rows(
            f"""select newest, mark, is_everything, {_NODE} from kbfs_api.feed_header($1, $2, $3)
                left join kbfs_api.nodes_since($1, is_everything, $2, $4) on true""",
            *(self.base.id, after, mark, wire.dumps(also)),
            patience=WHOLE_BASE,
        )
        nodes = wire.nodes(row for row in rows if row["id"])
        return Changes(rows[0]["newest"], rows[0]["mark"], rows[0]["is_everything"], nodes)

    async def ever_had(self, asked: Iterable[tuple[str, Content]]) -> list[tuple[str, Content]]:
        """Those pairs of a name and content that the history has. It reads all the history."""
        pairs = {(name, content.hash): content for name, content in asked}
        if not pairs:
            return []
        rows = await self.database.rows(
            "select name, content from kbfs_api.ever_had($1, $2)",
            *(self.base.id, wire.dumps(list(pairs))),
            patience=WHOLE_BASE,
        )
        return [(name, pairs[name, hash]) for name, hash in rows]

    async def versions(self, node: str) -> list[StoredVersion]:
        rows = await self.database.rows(
            f"select size, {wire.columns(StoredVersion)} from kbfs_api.versions($1, $2)",
            *(self.base.id, node),
        )
        return [
            wire.record(StoredVersion, r, content=Content(r["content"], r["size"])) for r in rows
        ]

    async def recent_versions(self, node: Node, most: int) -> list[Node]:
        """The document as each of its last versions, the newest first."""
        rows = await self.database.rows(
            "select version, size, content, revision from kbfs_api.recent_versions($1, $2, $3)",
            *(self.base.id, node.id, most),
        )
        return [
            node._replace(version=version, size=size, hash=content, written=revision)
            for version, size, content, revision in rows
        ]

    async def content_at(self, node: str, revision: int) -> Content | None:
        rows = await self.database.rows(
            "select content, size from kbfs_api.content_at($1, $2, $3)",
            self.base.id,
            node,
            revision,
        )
        return Content(*rows[0]) if rows and rows[0][0] else None

    async def pieces(self, content: Content) -> Sequence[Content]:
        call = "kbfs_api.pieces($1, $2)"
        return await self.database.records(Content, call, self.base.id, content.hash)

    async def chunks(self, hashes: Iterable[str]) -> list[bytes]:
        rows = await self.database.rows(
            "select kbfs_api.chunks($1, $2)", self.base.id, bytes.fromhex("".join(hashes))
        )
        return [row[0] for row in rows]
