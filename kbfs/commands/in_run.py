"""The document commands as a live run answers them, from its workspace."""

from collections.abc import Mapping
from typing import Any

from kbfs.commands import documents, paths
from kbfs.commands.documents import Expected
from kbfs.core.errors import Unknown
from kbfs.core.names import Ref
from kbfs.core.nodes import Node, Place
from kbfs.store import guard
from kbfs.store.search import OnDocument, Query
from kbfs.store.source import Source
from kbfs.workspace import Workspace


async def answer(workspace: Workspace, ref: Ref, request: dict[str, Any]) -> dict[str, Any]:
    """Answers ls, or says what an rm or an mv would do, or raises why it cannot be done."""
    if request["do"] == "list":
        found = await documents.documents_below(workspace, ref)
        return {"items": [_item(path, node) for path, node in found.items()]}
    if request["do"] == "rm":
        nodes = await documents.to_remove(workspace, ref, recursive=request["recursive"])
        return {"is_folder": nodes[0].is_folder, "documents": sum(not n.is_folder for n in nodes)}
    new = Ref.parse(request["to"])
    node, target = await documents.to_move(workspace, ref, new, force=request["force"])
    return _item(target.path, node)


def _item(path: str, node: Node) -> dict[str, Any]:
    return {
        "id": node.id,
        "path": path,
        "version": node.version,
        "size": node.size,
        "kind": node.kind,
    }


async def read(workspace: Workspace, ref: Ref, version: int | None) -> Source:
    """The document as the run sees it, which counts as a read, or else one of its versions."""
    if version is not None:
        return (await documents.open_document(workspace.reader.database, ref, version)).source
    workspace.saw(node := await paths.find_document(workspace, ref))
    return workspace.contents.source(node.content)


async def prepare_put(workspace: Workspace, ref: Ref, source: Source, expected: Expected) -> None:
    """Decides a put as it would be outside. If it passes, the version that it names becomes the
    basis, so that the caller's write through the folder lands on exactly that."""
    workspace.check_writable()
    await guard.check_content(workspace.rules, source)
    async with workspace.lock:
        await workspace.refresh([], [(await paths.make_room(workspace, ref))[1]])
        plan = documents.plan_put(
            workspace, workspace.contents, ref, source, expected, workspace.keep
        )
        _, stored, _ = await plan
        if stored:
            workspace.saw(stored, vouched=True)


async def search(
    workspace: Workspace, ref: Ref, query: Query, found: OnDocument, unsaved: Mapping[Place, Source]
) -> None:
    """Hands over the documents at or below `ref` that may match."""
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
