"""A search of a base as the run sees it. It opens nothing, so it moves no basis."""

from typing import NamedTuple

from kbfs.core.errors import Errno, Unknown
from kbfs.core.moving import prefixes
from kbfs.core.names import Ref
from kbfs.core.nodes import Place
from kbfs.store import search as stored
from kbfs.workspace.base import RunBase
from kbfs.workspace.items import File, FileOrFolder, Folder


class _Shown(NamedTuple):
    base: RunBase
    file: File

    @property
    def size(self) -> int:
        return self.file.size

    async def read(self, offset: int, length: int) -> bytes:
        return await self.base.read(self.file, offset, length)


async def search(
    base: RunBase, ref: Ref, query: stored.Query, on_document: stored.OnDocument
) -> None:
    await base.await_releases()
    top, view = await _find(base, ref), base.view
    if isinstance(top, File):
        if top.node.kind == "document":
            await on_document(ref.path, _Shown(base, top))
        return
    entries = list(view.journal)
    arrivals = [entry.node for entry in entries if entry.kind == "folder" and entry.target]
    places = await stored.folders_below(base.writer, [top.node.id, *arrivals])
    for entry in entries:
        places.pop(entry.node, None)
        if entry.kind == "folder" and entry.target and view.node(entry.node):
            places[entry.node] = entry.target
    folders = prefixes(top.node.id, ref.path, places)
    # At these names, the run may show something other than what the store has.
    differing = {entry.target for entry in entries if entry.target}
    differing.update(view.place_of(file) for file in view.unsaved())
    differing.update(view.place_of(file) for file in view.writing if file.is_dirty)
    journaled = {entry.node for entry in entries}

    def is_hidden(node: str, place: Place) -> bool:
        return node in journaled or place in differing

    await stored.search(base.writer, base.contents, folders, query, on_document, is_hidden)
    for place in sorted(place for place in differing if place.parent in folders):
        file = await view.lookup(place)
        if isinstance(file, File) and file.node.kind == "document":
            await on_document(folders[place.parent] + place.name, _Shown(base, file))


async def _find(base: RunBase, ref: Ref) -> FileOrFolder:
    base.check_link()
    missing = Unknown(f"There is no {ref} in this run; check the path.")
    item: FileOrFolder = base.root
    for name in ref.names:
        if not isinstance(item, Folder):
            raise missing
        try:
            item = await base.lookup(item, name)
        except Errno:
            raise missing from None
    return item
