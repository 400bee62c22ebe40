"""The document commands as a live run answers them, from its workspace."""

from collections.abc import Mapping

from kbfs.commands import paths
from kbfs.core.errors import Unknown
from kbfs.core.names import Ref
from kbfs.core.nodes import Place
from kbfs.store.search import OnDocument, Query
from kbfs.store.source import Source
from kbfs.workspace import Workspace


async def search(
    workspace: Workspace, ref: Ref, query: Query, found: OnDocument, unsaved: Mapping[Place, Source]
) -> None:
    """Hands over the documents at or below `ref` that may match."""
    workspace.check_link()
    nodes = await paths.walk(workspace, ref)
    if 0 < len(ref.names) <= len(nodes):
        place = Place(nodes[len(ref.names) - 1].id, ref.names[-1])
        if place in unsaved:
            return await found(ref.path, unsaved[place])
    if len(nodes) <= len(ref.names):
        raise Unknown(f"There is no {ref} in this run; check the path.")
    if nodes[-1].is_folder:
        await workspace.search(nodes[-1], ref.path, query, found, unsaved)
    elif nodes[-1].kind == "document":
        await found(ref.path, workspace.contents.source(nodes[-1].content))
    return None
