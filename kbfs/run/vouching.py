"""Moves a basis on a harness's word that the model was shown a text."""

from kbfs.model.nodes import Node
from kbfs.run.state import State
from kbfs.store.contents import has_bytes
from kbfs.store.source import InMemory
from kbfs.text import encoding, merge

_LOOKED_AT = 64  # versions


def vouch(state: State, node: Node) -> None:
    """The model knows this version, so overruling it is deliberate, and no conflict."""
    state.trails.opened(node)
    stored = state.tree_cache.node(node.id)
    if stored and stored.version > node.version:
        # The document may have come to its path after later versions, which nobody vouches for.
        state.basis.moved(node.id, node.written)
    else:
        state.basis.shown(node, vouched=True)
    state.trails.vouched(node.id)


async def version_with(state: State, node: Node, shown: bytes | str) -> Node | None:
    """The newest version of a document that has these bytes. A `str` is what a tool made of them,
    which may have lost their encoding and line endings."""
    source = InMemory(shown.encode(errors="replace") if isinstance(shown, str) else shown)
    if await has_bytes(state.contents, node, source):
        return node
    versions = await state.writer.recent_versions(node, _LOOKED_AT)
    for each in versions:
        if await has_bytes(state.contents, each, source):
            return each
    if isinstance(shown, str):
        wanted = encoding.plain(shown)
        for each in versions:
            if len(wanted) <= each.size <= min(8 * len(wanted) + 4, merge.MAX_SIZE):
                data = await state.contents.whole(each.content)
                if encoding.plain(encoding.decode(data)) == wanted:
                    return each
    return None
