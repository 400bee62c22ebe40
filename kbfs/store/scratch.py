"""Reads a base's rules for scratch."""

from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.text.scratch import MAX_SIZE, ScratchRules


async def stored_rules(reader: Reader) -> ScratchRules:
    """The rules of the `.kbfsignore` that was stored when the run or the command began."""
    if (node := reader.base.ignore_file) is None:
        return ScratchRules()
    if node.kind != "document":
        return ScratchRules(problem=f"it is a {node.kind}, so it does not count")
    return ScratchRules.parse(await Contents(reader).source(node.content).read(0, MAX_SIZE + 1))
