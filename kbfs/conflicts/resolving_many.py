"""One decision about several conflicts."""

from collections.abc import Iterable
from typing import get_args

from kbfs import checks
from kbfs.conflicts.resolving import Keep, Resolved, resolve
from kbfs.model.errors import KbfsError, Refused
from kbfs.model.records import Conflict
from kbfs.store import lookups
from kbfs.store.calls import Database

# The conflict whose refused bytes each document was given, and the version that has them.
_Kept = dict[tuple[str, str], tuple[Conflict, int | None]]


async def resolve_many(
    database: Database, ids: Iterable[int], keep: Keep, *, force: bool = False
) -> dict[int, Resolved | KbfsError]:
    """Resolves each conflict in a commit of its own, and gives by id its result or its error.

    Merges into one document build on each other. Of several "refused" texts for one document
    the newest is kept, and the conflicts that have another text stay open.
    """
    checks.choice(keep, "keep", get_args(Keep))
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise checks.wrong_type("ids", "an iterable of ints", ids)
    outcomes: dict[int, Resolved | KbfsError] = {}
    kept: _Kept = {}
    done_by: dict[str, Resolved] = {}
    for number in sorted({*map(checks.serial, ids)}, reverse=keep == "refused"):
        try:
            conflict = await lookups.conflict(database, number)
            if twin := done_by.get(conflict.resolved_by or ""):  # one decision closed both
                outcomes[number] = twin._replace(conflict=number)
            elif keep == "refused":
                outcomes[number] = await _keep_refused(database, conflict, kept, force)
            else:
                outcomes[number] = await resolve(database, number, keep, force=force)
        except KbfsError as error:
            outcomes[number] = error
        if isinstance(done := outcomes[number], Resolved):
            done_by[done.run] = done
    return dict(sorted(outcomes.items()))


async def _keep_refused(
    database: Database, conflict: Conflict, kept: _Kept, force: bool
) -> Resolved:
    number = conflict.id
    if not conflict.is_open or conflict.refused is None:
        return await resolve(database, number, "refused", force=force)
    document = conflict.base, conflict.node or conflict.path
    later, version = kept.get(document, (conflict, None))
    if later.refused != conflict.refused:
        raise Refused(
            f"{conflict.ref} was given the later text of conflict {later.id}, so this one stays "
            "open; resolve it as merged or stored.",
            number,
            version,
        )
    done = await resolve(database, number, "refused", expect=version, force=force)
    kept[document] = later, done.version
    return done
