"""A base's snapshots: what has changed since one, and going back to it."""

import hashlib
import json
from collections import Counter

from starlette.responses import Response

from kbfs import Change, KbfsError, Refused, Snapshot, Unknown
from kbfs.model.phrases import count
from kbfs.web import urls
from kbfs.web.visit import Said, Visit, not_done, status_of

_ON_A_PAGE = 100
_OUT_OF_DATE = (
    "Nothing was changed. Documents have changed since you looked. This is what it would do now."
)


async def snapshots(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    found, start = (await visit.store.snapshots(visit.base))[::-1], visit.number("after") or 0
    return await visit.page(
        "snapshots",
        status,
        error=error,
        snapshots=found[start:][:_ON_A_PAGE],
        next=_next(start, len(found)),
        name=visit.text("name"),
        moment=visit.text("at"),
    )


def _next(start: int, total: int) -> int | None:
    return start + _ON_A_PAGE if start + _ON_A_PAGE < total else None


async def create(visit: Visit) -> Response:
    name, at = visit.text("name").strip(), visit.text("at").strip() or None
    try:
        made = await visit.store.create_snapshot(visit.base, name, at=at)
    except KbfsError as error:
        return await snapshots(visit, status_of(error), not_done(error))
    words = f"Made the snapshot {made.name}, of revision {made.revision}."
    return visit.go(urls.at(visit.base, "snapshots"), words)


async def delete(visit: Visit) -> Response:
    found = await _named(visit)
    await visit.store.delete_snapshot(visit.base, found.name)
    words = (
        f"Deleted the snapshot {found.name}. Until that history is pruned, you can make it again "
        f"from revision {found.revision}."
    )
    return visit.go(urls.at(visit.base, "snapshots"), words)


async def _named(visit: Visit) -> Snapshot:
    for each in await visit.store.snapshots(visit.base):
        if each.name == visit.text("name"):
            return each
    raise Unknown(f"{visit.base} has no snapshot of that name.")


def _part(visit: Visit) -> str:
    return visit.text("in").strip().strip("/")


async def _changes(visit: Visit, snapshot: Snapshot) -> list[Change]:
    return await visit.store.changes_since(f"{visit.base}/{_part(visit)}", snapshot.name)


def _fingerprint(snapshot: Snapshot, changes: list[Change]) -> str:
    return hashlib.sha256(json.dumps([snapshot.revision, changes]).encode()).hexdigest()


async def _compared(visit: Visit, template: str, status: int, error: str | None) -> Response:
    snapshot, start = await _named(visit), visit.number("after") or 0
    changes = await _changes(visit, snapshot)
    return await visit.page(
        template,
        status,
        error=error,
        snapshot=snapshot,
        part=_part(visit),
        changes=changes[start:][:_ON_A_PAGE],
        counts=Counter(each.action for each in changes),
        next=_next(start, len(changes)),
        fingerprint=_fingerprint(snapshot, changes),
    )


async def since(visit: Visit) -> Response:
    return await _compared(visit, "since", 200, None)


async def preview(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    return await _compared(visit, "rewind", status, error)


async def rewind(visit: Visit) -> Response:
    snapshot, ref = await _named(visit), f"{visit.base}/{_part(visit)}"
    changes = await _changes(visit, snapshot)
    if visit.text("expect") != _fingerprint(snapshot, changes):
        return await preview(visit, 409, _OUT_OF_DATE)
    try:
        done = await visit.store.restore(ref, at=snapshot.name, changes=changes)
    except Refused:
        return await preview(visit, 409, _OUT_OF_DATE)
    except KbfsError as error:
        return await preview(visit, status_of(error), not_done(error))
    # `done.restored` lacks the documents that only came back with their folder.
    restored = sum(each.action != "create" for each in changes)
    words = f"Restored {count(restored, 'document')} from {snapshot.name}."
    if later := len(changes) - restored:
        words += f" {count(later, 'later document')} went to the trash."
    said = Said(words, link=("See it, or undo it", f"/runs/{done.run}"))
    return visit.go(
        urls.at(visit.base, "files", _part(visit) if await visit.find(ref) else ""), said
    )
