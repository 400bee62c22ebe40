"""Reads one base. It needs no run, and writes nothing."""

from collections.abc import Iterable
from typing import NamedTuple

from kbfs.model.nodes import Base, Content, Node, Place
from kbfs.model.records import StoredVersion, TrashNode
from kbfs.model.tracked import Tracked
from kbfs.planners.plan import Survey
from kbfs.store.calls import Database
from kbfs.store.messages import Also as Also, NamedContent, SurveyQuery


class Changes(NamedTuple):
    """What a copy needs to stand at one revision."""

    revision: int
    mark: str | None  # tells this revision from its namesake in a store that was restored
    is_everything: bool
    nodes: dict[str, Node]


class Reader:
    """The store's calls for one base, with their answers in the shapes that planners want."""

    run: str | None = None

    def __init__(self, database: Database, base: Base) -> None:
        self.database = database
        self.base = base
        self.rules = base.rules  # a run keeps these two current
        self.scopes = base.scopes

    @classmethod
    async def open(cls, database: Database, name: str) -> "Reader":
        return cls(database, await database.base(name))

    async def revision(self) -> int:
        return await self.database.revision(self.base.id) or 0

    async def lookup(self, place: Place) -> Node | None:
        return await self.database.node_at(self.base.id, *place)

    async def listing(self, folder: str) -> list[Node]:
        return await self.database.nodes_in(self.base.id, folder)

    async def tree(self, folder: str) -> dict[str, Node]:
        return dict(await self.database.nodes_below(self.base.id, folder))

    async def tracked(self) -> dict[str, Tracked]:
        return {each.path: each for each in await self.database.tracked(self.base.id)}

    async def trash(self, names: Iterable[str]) -> list[TrashNode]:
        return await self.database.trash_around(self.base.id, [*names])

    async def refused_in_sync(self) -> set[str]:
        return {each.node for each in await self.database.refused_in_sync(self.base.id)}

    async def survey(
        self, nodes: Iterable[str] = (), places: Iterable[Place] = (), also: Also | None = None
    ) -> Survey:
        """These nodes, those at these places, and all above them, from one snapshot."""
        query: SurveyQuery = {"nodes": [*nodes], "places": [*places], **(also or Also())}
        found = await self.database.survey(self.run, self.base.id, query)
        return Survey(**found._asdict(), scopes=self.scopes)

    async def changes(
        self, after: int, upto: int, *, folders: list[str] | None = None, limit: int | None = None
    ) -> list[Node]:
        return await self.database.nodes_changed(self.base.id, after, upto, folders, limit)

    async def changes_since(self, after: int | None, mark: str | None, also: list[str]) -> Changes:
        rows = await self.database.nodes_since(self.base.id, after, mark, also)
        return Changes(*rows[0][:3], {row.node.id: row.node for row in rows if row.node})

    async def ever_had(self, asked: Iterable[tuple[str, Content]]) -> list[tuple[str, Content]]:
        """Those pairs of a name and content that the history has."""
        pairs = {NamedContent(name, content.hash): content for name, content in asked}
        had = await self.database.ever_had(self.base.id, [*pairs]) if pairs else ()
        return [(each.name, pairs[each]) for each in had]

    async def versions(self, node: str) -> list[StoredVersion]:
        return await self.database.versions(self.base.id, node)

    async def recent_versions(self, node: Node, most: int) -> list[Node]:
        """The document as each of its last versions, the newest first."""
        found = await self.database.recent_versions(self.base.id, node.id, most)
        return [
            node._replace(version=version, size=size, hash=content, written=revision)
            for version, size, content, revision in found
        ]

    async def pieces(self, content: Content) -> list[Content]:
        return await self.database.pieces(self.base.id, content.hash)

    async def chunks(self, hashes: Iterable[str]) -> list[bytes]:
        return await self.database.chunks(self.base.id, bytes.fromhex("".join(hashes)))
