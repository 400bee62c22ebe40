"""What a listing holds. It is not in `records`, which `ls` and `cat` in a run do without."""

from typing import NamedTuple

from kbfs.model.nodes import Kind, Node


class Item(NamedTuple):
    """A document or folder. As in every record, the path is within its base."""

    id: str
    path: str
    version: int
    size: int
    kind: Kind

    @classmethod
    def of(cls, path: str, node: Node) -> "Item":
        return cls(node.id, path, node.version, node.size, node.kind)
