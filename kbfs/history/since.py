"""Lists what has changed since a moment."""

from collections.abc import Iterable

from kbfs import checks
from kbfs.history.effects import Action
from kbfs.history.operations import Change
from kbfs.history.pairs import Pair
from kbfs.history.patches import pairs_since
from kbfs.model.moments import At, When
from kbfs.store.calls import Database


async def changes_since(database: Database, ref: str, at: At) -> list[Change]:
    """The documents in BASE[/PATH] that differ from those of the moment `at`, by path: all that
    `diff_since` compares, and that a restore to that moment takes back. It reads no content. Where
    another document has taken a name, the action is "write", and `old_version` is 0."""
    reader, pairs = await pairs_since(database, ref, checks.when(at), When())
    return as_changes(reader.base.name, pairs)


def as_changes(base: str, pairs: Iterable[Pair]) -> list[Change]:
    return [change for pair in pairs if (change := _change(base, pair))]


def _change(base: str, pair: Pair) -> Change | None:
    old_path, old, path, new = pair
    action: Action = "create" if new else "delete"
    if old and new:
        if (old_path, old.hash, old.mode) == (path, new.hash, new.mode):
            return None
        action = "write" if old.hash != new.hash else "move" if old_path != path else "attributes"
    node = new or old
    assert node
    where = path, old_path if old_path != path else None
    before = old and old.size, old.version if old and old.id == node.id else 0
    return Change(base, action, node.id, node.kind, *where, node.version, node.size, *before)
