"""A hold: its entries, and the decision."""

from starlette.responses import Response

from kbfs.model.phrases import count
from kbfs.web.visit import Said, Visit


async def hold(visit: Visit) -> Response:
    found = await visit.store.hold(visit.id)
    entries = await visit.store.browse_hold(found.id, after=visit.optional("after"))
    return await visit.page("hold", hold=found, entries=entries, base=found.base)


async def confirm(visit: Visit) -> Response:
    done = await visit.store.confirm_hold(visit.id)
    words = f"Deleted {count(done.deleted, 'document')}"
    words += f" and renamed {done.renamed:,}." if done.renamed else "."
    left = f"{count(len(done.conflicts), 'document')} stayed, having changed since."
    said = Said(words, (left,) * bool(done.conflicts), ("See it, or undo it", f"/runs/{done.run}"))
    return visit.go("/decisions", said)


async def dismiss(visit: Visit) -> Response:
    found = await visit.store.dismiss_hold(visit.id)
    return visit.go("/decisions", f"Kept the documents of {found.base} as they are.")
