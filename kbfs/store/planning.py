"""The I/O around the planner: surveying for a journal, and planning again after a race."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from kbfs.model.errors import Changed, KbfsError
from kbfs.model.journal import JournalEntry
from kbfs.model.nodes import Place
from kbfs.planners.plan import Survey
from kbfs.planners.safety import deletes_in_sight
from kbfs.store.reader import Also

T = TypeVar("T")

_ATTEMPTS = 100


Surveyor = Callable[[Iterable[str], Iterable[Place], Also], Awaitable[Survey]]


async def survey_for(
    survey: Surveyor,
    entries: Iterable[JournalEntry],
    nodes: Iterable[str] = (),
    places: Iterable[Place] = (),
) -> Survey:
    """Surveys all that the planner needs for these entries, and also `nodes` and `places`."""
    entries = list(entries)
    places = [*places, *(entry.target for entry in entries if entry.target)]
    folders = [entry for entry in entries if entry.kind == "folder" and entry.origin]
    also = Also()
    if deleted := [entry.node for entry in folders if entry.target is None]:
        also["folders"] = deleted
    if moved := [entry.node for entry in folders if entry.target]:
        also["moving"] = moved
    if entries:
        also["deleting"] = [entry.node for entry in entries if entry.deletes_document]
    if deletes_in_sight(entries):
        also["in_sight"] = True
    wanted = {*nodes, *(entry.node for entry in entries), *(place.parent for place in places)}
    return await survey(wanted, places, also)


async def retry_on_race(attempt: Callable[[], Awaitable[T]]) -> T:
    """No lock is held between a survey and its commit, so a paused client blocks nobody. The
    commit checks what the plan relied on, and the loser of a race plans again."""
    for _ in range(_ATTEMPTS):
        with contextlib.suppress(Changed):
            return await attempt()
    raise KbfsError("The base keeps changing in the same place; try again.")
