"""Reads outside a run by an agent whose changes go on from its draft.

Such a change is checked against the draft, so the text that it is made from must come from there.
"""

from kbfs import checks
from kbfs.model.nodes import Node
from kbfs.model.pages import More
from kbfs.run import DraftReader, paths
from kbfs.store.calls import Database
from kbfs.store.reader import Reader
from kbfs.store.source import in_blocks

_DIGEST = 32  # hexadecimal digits


async def goes_on(database: Database, agent: str | None, base: str) -> bool:
    """Whether the caller is an agent whose runs in this base start from its draft."""
    links = await database.links(agent) if agent else ()
    return any(each.base == base and each.continues and not each.pinned_at for each in links)


async def open_document(database: Database, ref: str) -> tuple[Node, More[bytes]]:
    """A document as the draft has it, with its bytes."""
    where = checks.ref(ref)
    reader = await DraftReader.open(database, where.base)
    node = await paths.find_document(reader, where)
    return node, in_blocks(reader.contents.source(node.content))


def digest_of(node: Node) -> str:
    return node.content.hash[-_DIGEST:]


async def stored_digest(database: Database, base: str, id: str, version: int) -> str:
    """The digest that a bare version stands for. That is the stored text's, if it has that version.
    For any other, it is one that no text has."""
    node = (await (await Reader.open(database, base)).survey([id])).nodes.get(id)
    return digest_of(node) if node and node.hash and node.version == version else "none"
