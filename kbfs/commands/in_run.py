"""The document commands as a live run answers them, from its workspace."""

from collections.abc import Mapping, Sequence
from typing import Any

from kbfs.commands import documents, paths
from kbfs.commands.documents import Expected
from kbfs.core.errors import Invalid, Refused, Unknown
from kbfs.core.names import Ref, is_scratch
from kbfs.core.nodes import Node, Place
from kbfs.core.passages import Hit
from kbfs.core.tallies import Tally
from kbfs.store import guard, ranking
from kbfs.store import search as finder
from kbfs.store.search import OnDocument, Query
from kbfs.store.source import Source
from kbfs.workspace import Frontend, Workspace


async def answer(frontend: Frontend, ref: Ref, request: dict[str, Any]) -> dict[str, Any]:
    """Answers ls, or says what an rm or an mv would do, or raises why it cannot be done."""
    workspace = frontend.run.bases[ref.base]
    if request["do"] == "list":
        found = await documents.documents_below(workspace, ref)
        return {"items": [_item(path, node) for path, node in found.items()]}
    workspace.check_writable()
    if request["do"] == "rm":
        nodes = await documents.to_remove(workspace, ref, recursive=request["recursive"])
        await _show(frontend, ref, *nodes)
        return {"is_folder": nodes[0].is_folder, "documents": sum(not n.is_folder for n in nodes)}
    new = Ref.parse(request["to"])
    node, target = await documents.to_move(workspace, ref, new, force=request["force"])
    below = (await workspace.tree(node.id)).values() if node.is_folder else ()
    await _show(frontend, ref, node, *below)
    await _show(frontend, target, *await paths.walk(workspace, target))
    return _item(target.path, node)


async def _show(frontend: Frontend, ref: Ref, *nodes: Node) -> None:
    """A command acts through the folder, so a copy must first have what the command has seen."""
    if not await frontend.show(ref, [node.id for node in nodes]):
        raise Refused(f"{ref} has changes in this copy that are not stored; see the run's status.")


def _item(path: str, node: Node) -> dict[str, Any]:
    return {
        "id": node.id,
        "path": path,
        "version": node.version,
        "size": node.size,
        "kind": node.kind,
    }


async def read(frontend: Frontend, ref: Ref, version: int | None) -> Source:
    """The document as the run sees it, which counts as a read, or else one of its versions."""
    workspace = frontend.run.bases[ref.base]
    if version is not None:
        stored = Ref(workspace.base.name, ref.names)
        return (await documents.open_document(workspace.reader.database, stored, version)).source
    node = await paths.find_document(workspace, ref)
    workspace.showed(node)
    if workspace.awaits_read(node.id) and await frontend.show(ref, [node.id]):
        workspace.saw(node)
    return workspace.contents.source(node.content)


async def saw(workspace: Workspace, ref: Ref, shown: bytes | str) -> Node | None:
    """Vouches for a text that the model was shown. It gives the version that has it, if any."""
    nodes = await paths.walk(workspace, ref)
    if len(nodes) <= len(ref.names) or nodes[-1].kind != "document":
        return None
    async with workspace.lock:
        node = workspace.node(nodes[-1].id)
        return node and await workspace.vouch_for(node, shown)


async def prepare_put(frontend: Frontend, ref: Ref, source: Source, expected: Expected) -> bool:
    """Decides a put as it would be outside, and says whether it replaces a document. The version
    that it names becomes the basis, so the caller's write through the folder lands on just that."""
    workspace = frontend.run.bases[ref.base]
    workspace.check_writable()
    await guard.check_content(workspace.rules, source)
    if ref.names and is_scratch(ref.names[-1]):
        raise Invalid(f"{ref} is named as an editor's swap file, which a run does not store.")
    async with workspace.lock:
        folders, place, _ = await paths.make_room(workspace, ref)
        await workspace.refresh([], [place] if ref.names and not folders else [])
        contents, keep = workspace.contents, workspace.keep
        _, stored, _ = await documents.plan_put(workspace, contents, ref, source, expected, keep)
    await _show(frontend, ref, *await paths.walk(workspace, ref))
    if stored:
        workspace.vouch(stored)
    return stored is not None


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
        await finder.search(await workspace.area(nodes[-1], ref.path, unsaved), query, found)
    elif nodes[-1].kind == "document":
        await found(ref.path, workspace.contents.source(nodes[-1].content))
    else:
        raise documents.no_place_to_search(ref)
    return None


async def rank(
    workspace: Workspace,
    ref: Ref,
    query: str,
    limit: int,
    unsaved: Mapping[Place, Source],
    among: Sequence[Tally],
) -> list[Hit]:
    top = await paths.find_folder(workspace, ref)
    area = await workspace.area(top, ref.path, unsaved)
    return await ranking.rank(area, query, limit, among=among)


async def tally(
    workspace: Workspace, ref: Ref, query: str, unsaved: Mapping[Place, Source]
) -> Tally:
    top = await paths.find_folder(workspace, ref)
    return await ranking.tally(await workspace.area(top, ref.path, unsaved), query)
