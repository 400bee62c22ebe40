"""Tells what undos have taken back of a run so far, and what they have left."""

from datetime import datetime
from typing import Literal, NamedTuple

from kbfs import checks
from kbfs.history import rows
from kbfs.history.undo_plan import why_left
from kbfs.model.nodes import Kind
from kbfs.model.undos import attempts
from kbfs.store import lookups
from kbfs.store.calls import Database
from kbfs.store.reader import Reader


class UndoState(NamedTuple):
    """How one change of a run stands. Any that is not `undone` can still be tried."""

    base: str
    id: str
    kind: Kind
    path: str  # as the run left it
    state: Literal["undone", "left", "untried"]
    reason: str | None = None  # why it was left
    # The undo that took it back, or the last that left it:
    undo: str | None = None
    author: str | None = None
    at: datetime | None = None


async def undo_record(database: Database, run: str) -> list[UndoState]:
    """For each change of a run, whether an undo took it back, left it and why, or has not tried it.
    It is empty, and quick, if no undo was ever made of the run."""
    info = await lookups.run(database, checks.text(run, "run"))
    readers = [await Reader.open(database, name) for name in info.bases]
    undos = [await database.undos(reader.base.id, run) for reader in readers]
    states = []
    for reader, stored in zip(readers, undos, strict=True) if any(undos) else ():
        effects = {e.last.after.id: e for e in await rows.effects_of(reader, info, whole=False)}
        tried = attempts(stored, run, effects)
        for node, effect in effects.items():
            what = reader.base.name, node, effect.last.after.kind, effect.last.path
            if node not in tried:
                states.append(UndoState(*what, "untried"))
                continue
            undo, reason = tried[node]
            why, by = reason and why_left(effect, reason), (undo.run, undo.author, undo.at)
            states.append(UndoState(*what, "left" if reason else "undone", why, *by))
    return sorted(states, key=lambda each: (each.base, each.path))
