"""Finds the version that has a text which a harness says the model was shown."""

from kbfs.model.nodes import Node
from kbfs.run.state import State
from kbfs.store.contents import has_bytes
from kbfs.store.source import InMemory
from kbfs.text import encoding, merge

_LOOKED_AT = 64  # versions


async def version_with(state: State, node: Node, shown: bytes | str) -> Node | None:
    """The newest version of a document that has the `shown` content. Bytes must match exactly. A
    `str` is a tool's decoding, so its encoding and line endings may differ."""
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
