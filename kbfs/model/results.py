"""What a caller is given of documents and of a live run."""

from typing import Literal, NamedTuple

from kbfs.model.nodes import Kind, Node
from kbfs.model.records import Conflict, Hold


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


class Document(NamedTuple):
    """Bytes, with the version to pass as `expect` when writing an edit of them."""

    id: str
    path: str
    version: int
    data: bytes

    @property
    def text(self) -> str:
        """The bytes as UTF-8, with their line endings and any BOM as they are."""
        return self.data.decode()


class Pending(NamedTuple):
    """An entry of a journal, which waits for its run's end or in a hold."""

    base: str
    action: Literal["create", "delete", "rename"]
    kind: Kind
    path: str
    target: str | None = None


class Status(NamedTuple):
    """How a live run stands."""

    conflicts: list[Conflict]
    holds: list[Hold]
    journal: list[Pending]
    text: str  # all of it, in words for the agent
