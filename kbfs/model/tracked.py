"""What the store remembers for a sync."""

from typing import NamedTuple

from kbfs.model.nodes import Kind, Node


class Tracked(NamedTuple):
    """A path as the last sync found it."""

    path: str
    node: str
    kind: Kind
    version: int  # the last version that the synced folder is known to have had
    content: str | None
    mode: int
    is_gone: bool = False  # it has left the folder, but its deletion was held
    is_redacted: bool = False  # the folder had a term there, which `path` and `content` now lack


class Trashed(NamedTuple):
    """A node in the trash, which a file that returns to the synced folder may restore."""

    path: str
    is_synced: bool  # an import or a sync has made, changed or deleted it
    node: Node
