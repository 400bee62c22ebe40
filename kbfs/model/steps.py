"""What one commit does to one node. There is a type for each kind of step.

`version`, `was`, `origin` and `own` say what the store must have, or else the whole commit fails.
`was` is the content's hash, since a failover that loses commits uses their version numbers again.
The other fields say what it has afterwards. A field left at None is neither checked nor changed.
"""

from typing import NamedTuple

from kbfs.model.nodes import Kind, Node, Place


class Create(NamedTuple):
    """Makes a new folder or document."""

    node: str
    target: Place
    kind: Kind
    mode: int
    mtime: int
    content: str | None = None
    handle: int | None = None  # the versions that one open file makes share this


class Update(NamedTuple):
    """Writes a node, moves it or sets its attributes."""

    node: str
    version: int | None = None
    origin: Place | None = None
    own: bool | None = None
    target: Place | None = None
    kind: Kind | None = None
    content: str | None = None
    append: bool | None = None
    mode: int | None = None
    mtime: int | None = None
    handle: int | None = None
    was: str | None = None

    @classmethod
    def of(cls, node: Node) -> "Update":
        """A step that expects a node just as it is, and so far changes nothing."""
        return cls(node.id, node.version, node.place if node.parent else None, was=node.hash)


class Restore(NamedTuple):
    """Takes a node out of the trash, and then updates it."""

    update: Update

    @property
    def node(self) -> str:
        return self.update.node


class Delete(NamedTuple):
    """Sends a node to the trash."""

    node: str
    version: int | None = None
    origin: Place | None = None
    own: bool | None = None
    was: str | None = None

    @classmethod
    def of(cls, node: Node) -> "Delete":
        """A step that expects a node just as it is."""
        return cls(node.id, node.version, node.place, was=node.hash)


class Erase(NamedTuple):
    """Removes one of the run's own documents without a trace."""

    node: str
    version: int | None = None
    kept_in: str | None = None  # the document whose history has the same bytes


Step = Create | Update | Restore | Delete | Erase


def restoring(trashed: Node, new: Create, *, own: bool | None = None) -> Restore:
    """The step by which a node of the trash takes the place of a new one, and keeps its history."""
    update = Update(**new._asdict())
    return Restore(
        update._replace(node=trashed.id, version=trashed.version, was=trashed.hash, own=own)
    )
