"""A conflict: its sides, and the decision."""

import contextlib
from typing import Literal, NamedTuple, cast

import trio
from starlette.responses import Response

from kbfs import Clash, Conflict, Entry, Invalid, Refused, Unknown
from kbfs.model.records import Side
from kbfs.text import codec, merge
from kbfs.web import editing, urls
from kbfs.web.browsing import LARGEST_TEXT, read_small
from kbfs.web.compare import Comparison, compare
from kbfs.web.downloads import download
from kbfs.web.visit import Said, Visit


class Sides(NamedTuple):
    """A conflict, with what each way of deciding it would change."""

    conflict: Conflict
    entry: Entry | None  # its document, as that is now
    side: Side | None  # whose text the document lacks
    comparison: Comparison | None = None  # of the document with that text
    is_text: bool = False
    merges: bool | None = None  # None if that cannot be tried
    preview: Comparison | None = None  # of the document with the merge

    @property
    def is_cut(self) -> bool:
        return self.conflict.partial and self.side == "refused"

    @property
    def may_merge(self) -> bool:
        return bool(self.merges and self.entry and not self.is_cut)


async def sides_of(visit: Visit, id: int) -> Sides:
    found, entry = await _open(visit, id)
    if not (side := _lost_side(found)):
        return Sides(found, entry, None)
    lost, basis = await _side(visit, found, side), await _side(visit, found, "basis")
    now = await (_now(visit, entry) if found.is_open else _side(visit, found, "stored"))
    sides = Sides(found, entry, side, await trio.to_thread.run_sync(compare, now, lost))
    if basis is None or now is None or lost is None:
        return sides
    if any(map(codec.why_not_editable, (now, lost))):
        return sides
    if not all(map(merge.is_text, (basis, now, lost))):  # the store merges no UTF-16
        return sides._replace(is_text=True)
    merged = await trio.to_thread.run_sync(merge.merge, basis, now, lost)
    preview = None if merged is None else await trio.to_thread.run_sync(compare, now, merged)
    return sides._replace(is_text=True, merges=merged is not None, preview=preview)


async def conflict(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    sides = await sides_of(visit, visit.id)
    return await visit.page(
        "conflict",
        status,
        error=error,
        is_cut=sides.is_cut,
        may_merge=sides.may_merge,
        kept=await kept(visit, sides.conflict),
        is_taken=await _is_taken(visit, sides.conflict),
        **sides._asdict(),
    )


async def kept(visit: Visit, found: Conflict) -> str | None:
    """How a conflict was resolved, told from what the deciding run did. None if that is unknown."""
    with contextlib.suppress(Unknown):
        run = await visit.store.run_info(found.resolved_by) if found.resolved_by else None
        if run is None or not (run.label or "").startswith("conflicts resolve"):
            return None
        changes = (await visit.store.browse_changes(run.id)).items
        if not changes:
            return "stored"
        if found.refused is None:
            return "done"
        for change in changes:
            if change.kind != "folder" and change.version:
                kept = await read_small(visit, change.id, change.version, found.ref)
                if kept is not None:
                    return "refused" if kept == await _side(visit, found, "refused") else "merged"
    return None


async def _is_taken(visit: Visit, found: Conflict) -> bool:
    there = await visit.find(f"{found.base}/{found.target}") if found.target else None
    return there is not None and there.id != found.node


async def lost_bytes(visit: Visit) -> Response:
    found = await visit.store.conflict(visit.id)
    blocks = await visit.store.conflict_stream(found.id, _lost_side(found) or "refused")
    return download(blocks, found.path)


async def resolve(visit: Visit) -> Response:
    keep = cast(Literal["stored", "refused", "merged"], visit.text("keep"))
    if keep not in ("stored", "refused", "merged"):
        raise Invalid("The form does not say what to keep; go back, and reload the page.")
    found, entry = await _open(visit, visit.id)
    changed = "Nothing was changed, because the document has changed since. Look at it again."
    now = (entry.id, entry.version) if entry else ("", 0)
    if found.is_open and now != (visit.text("id"), visit.version()):
        return await conflict(visit, 409, changed)
    try:
        force = keep == "refused" and bool(visit.text("whole"))
        if found.partial and keep == "refused" and not force:
            raise Refused("The refused text may be cut short. To keep it, tick the box first.")
        await visit.store.resolve(found.id, keep, expect=visit.version(), force=force)
    except Clash:
        return await by_hand(visit)
    except Refused as error:
        return await conflict(visit, 409, error.cause if error.version is None else changed)
    link = ("Open it", urls.at(found.base, "history", found.path, id=found.node)) if entry else None
    return visit.go("/decisions", Said(f"Resolved the conflict in {found.ref}.", link=link))


async def by_hand(visit: Visit) -> Response:
    """The editor, with both sides merged as far as they go."""
    found, entry = await _open(visit, visit.id)
    if visit.request.method == "POST" or visit.number("version") is None:
        return editing.pinned(f"/conflicts/{found.id}/edit", entry)
    side, id, version = _lost_side(found), visit.optional("id"), visit.version()
    lost = await _side(visit, found, side) if side else None
    if lost is None or codec.why_not_editable(lost):
        raise Invalid("This conflict has no text to edit; go back, and keep one side.")
    draft = editing.Editor(codec.as_text(lost), id or found.node, version, None, [found.id])
    is_cut = found.partial and side == "refused"
    if id:
        # Against its basis, an end that was cut off would count as deleted.
        basis = None if is_cut else await _side(visit, found, "basis")
        sides = editing.sides_to_merge(basis, await editing.editable(visit, id, version), lost)
        name = "overwritten" if side == "stored" else "refused"
        marked = await trio.to_thread.run_sync(merge.marked, *sides, "stored", name)
        draft.text = codec.as_text(marked)
    caution = "The refused text may be cut short; check its end." if is_cut else None
    return await editing.show(visit, draft, caution=caution, clashes="<<<<<<< " in draft.text)


async def _open(visit: Visit, id: int) -> tuple[Conflict, Entry | None]:
    found = await visit.store.conflict(id)
    entry = await document_of(visit, found)
    visit.base, visit.path = found.base, entry.path if entry else found.path
    return found, entry


async def document_of(visit: Visit, found: Conflict) -> Entry | None:
    """The conflict's document wherever that is now, or else its namesake."""
    entry = await visit.store.locate(found.base, found.node) if found.node else None
    if found.refused and (entry is None or entry.kind == "folder"):
        return await visit.find(found.ref) or entry
    return entry


def seen_of(entry: Entry | None) -> str:
    return f"{entry.id} {entry.version}" if entry else ""


def _lost_side(found: Conflict) -> Side | None:
    """Says whose text the document lacks. After a retry that overwrote, it is the winner's text
    that is missing."""
    if found.state == "overwrote":
        return "stored" if found.stored else None
    return "refused" if found.refused else None


async def _side(visit: Visit, found: Conflict, side: Side) -> bytes | None:
    content = {"basis": found.basis, "stored": found.stored, "refused": found.refused}[side]
    if content and content.size > LARGEST_TEXT:
        return None
    return await visit.store.conflict_bytes(found.id, side) if content else b""


async def _now(visit: Visit, entry: Entry | None) -> bytes | None:
    return await read_small(visit, entry.id, entry.version) if entry else b""
