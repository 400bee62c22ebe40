"""The part of a base that a search covers: a stored folder, with a run's own changes on top."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from kbfs.model.nodes import Place
from kbfs.planners.moving import prefixes
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.store.source import Source

Moved = Mapping[str, Place | None]  # a run's place for some folders; None for one that is gone


@dataclass
class Area:
    """A folder and all below it, but for git's own folders. One of those may be the top."""

    reader: Reader
    contents: Contents
    top: str
    path: str  # of the top, in the base
    moved: Moved = field(default_factory=dict)
    # The stored documents that the run does not show, and what it shows instead:
    hidden: Collection[str] = ()
    hidden_places: Collection[Place] = ()
    own: Mapping[Place, Source] = field(default_factory=dict)

    @property
    def is_whole_base(self) -> bool:
        return self.top == self.reader.base.root.id

    async def folders(self) -> dict[str, str]:
        """The path prefix of each folder in the area, by its id, in the order of a walk."""
        return self._prefixes(await folders_below(self.reader, self.top, self.moved))

    async def some_folders(self, wanted: Iterable[str]) -> dict[str, str]:
        """Like `folders`, for only these and those above them. It costs the same in any base."""
        targets = (place.parent for place in self.moved.values() if place)
        asked = {*wanted, *targets} - {self.top}
        nodes = (await self.reader.survey(asked)).nodes.values() if asked else ()
        stored = {node.id: node.place for node in nodes if node.live and node.parent}
        return self._prefixes(_under(stored, self.moved))

    def _prefixes(self, places: Mapping[str, Place]) -> dict[str, str]:
        searched = {folder: place for folder, place in places.items() if place.name != ".git"}
        return prefixes(self.top, self.path, searched)


async def folders_below(reader: Reader, top: str, moved: Moved | None = None) -> dict[str, Place]:
    """The place of each folder below `top`, and perhaps of some others."""
    tops = [top, *(folder for folder, place in (moved or {}).items() if place)]
    rows = await reader.database.folders_below(reader.base.id, tops)
    return _under({folder: Place(parent, name) for folder, parent, name in rows}, moved or {})


def _under(stored: Mapping[str, Place], moved: Moved) -> dict[str, Place]:
    return {folder: place for folder, place in {**stored, **moved}.items() if place}
