"""A conflict: its sides, and the decision."""

import contextlib
from typing import Literal, NamedTuple, cast

import trio
from starlette.responses import Response

from kbfs import Clash, Conflict, Denied, Entry, Invalid, Refused, Unknown, Version
from kbfs.model.records import Side
from kbfs.text import codec, merge, sniffing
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
    last: Version | None = None  # the deleted document, if it was also edited since the basis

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
    last = await _last_edit(visit, found) if found.is_open and not entry else None
    if not found.is_open:
        now = await _before_closing(visit, found)
    elif last:
        now = await read_small(visit, found.node, last.version)
    else:
        now = await read_small(visit, entry.id, entry.version) if entry else b""
    sides = Sides(found, entry, side, await trio.to_thread.run_sync(compare, now, lost), last=last)
    if basis is None or now is None or lost is None:
        return sides
    if any(map(codec.why_not_editable, (now, lost))):
        return sides
    if not all(map(sniffing.is_text, (basis, now, lost))):  # the store merges no UTF-16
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
        may_resolve=await visit.rights.may_resolve(sides.conflict),
        is_taken=await _is_taken(visit, sides.conflict),
        **sides._asdict(),
    )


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
    found, entry = await _to_resolve(visit)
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
    after = "/decisions" if visit.rights.may("owner", found.base) else f"/conflicts/{found.id}"
    return visit.go(after, Said(f"Resolved the conflict in {found.ref}.", link=link))


async def by_hand(visit: Visit) -> Response:
    """The editor, with both sides merged as far as they go."""
    found, entry = await _to_resolve(visit)
    if visit.request.method == "POST" or visit.number("version") is None:
        address = f"/conflicts/{found.id}/edit"
        if not entry and (last := await editing.last_version(visit, found.node)):
            return editing.pinned(urls.with_query(address, revives=1), found.node, last.version)
        return editing.pinned(address, entry.id if entry else None, entry.version if entry else 0)
    side, id, version = _lost_side(found), visit.optional("id"), visit.version()
    lost = await _side(visit, found, side) if side else None
    if lost is None or codec.why_not_editable(lost):
        raise Invalid("This conflict has no text to edit; go back, and keep one side.")
    draft = editing.Editor(codec.as_text(lost), id or found.node, version, None, [found.id])
    draft.revives = bool(visit.text("revives"))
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
    entry = await visit.store.conflict_document(id)
    visit.base, visit.path = found.base, entry.path if entry else found.path
    return found, entry


async def _to_resolve(visit: Visit) -> tuple[Conflict, Entry | None]:
    found, entry = await _open(visit, visit.id)
    if not await visit.rights.may_resolve(found):
        raise Denied(f"That conflict is not your own, so an owner of {found.base} decides it.")
    return found, entry


def seen_of(entry: Entry | None) -> str:
    return f"{entry.id} {entry.version}" if entry else ""


def _lost_side(found: Conflict) -> Side | None:
    """Says whose text the document lacks. After a retry that overwrote, it is the winner's text
    that is missing."""
    if found.overwrote:
        return "stored" if found.stored else None
    return "refused" if found.refused else None


async def _side(visit: Visit, found: Conflict, side: Side) -> bytes | None:
    content = {"basis": found.basis, "stored": found.stored, "refused": found.refused}[side]
    if content and content.size > LARGEST_TEXT:
        return None
    return await visit.store.conflict_bytes(found.id, side) if content else b""


async def _last_edit(visit: Visit, found: Conflict) -> Version | None:
    last = await editing.last_version(visit, found.node)
    return last if last and last.version > (found.basis_version or 0) else None


async def _before_closing(visit: Visit, found: Conflict) -> bytes | None:
    """The text that stood in the document, against the one that it lacked."""
    if not found.overwrote:
        return await _side(visit, found, "stored")
    if found.kept_version:
        with contextlib.suppress(Unknown):  # it may have been pruned
            version = found.kept_version - (found.kept != "stored")
            return await read_small(visit, found.kept_id, version)
    return await _side(visit, found, "refused")
