"""An old address of the page leads to the document or folder that had it."""

from starlette.responses import RedirectResponse, Response

from kbfs import Unknown
from kbfs.web import urls
from kbfs.web.visit import Handler, Visit


def after_moves(handler: Handler) -> Handler:
    """For a handler that only shows. A change must never reach another path than it names."""

    async def answer(visit: Visit) -> Response:
        try:
            shown = await handler(visit)
        except Unknown:
            if onward := await _onward(visit):
                return onward
            raise
        return (shown.status_code == 404 and await _onward(visit)) or shown

    return answer


async def _onward(visit: Visit) -> Response | None:
    """The redirect is never permanent, as a new document may take the name."""
    entry = await visit.store.trace(visit.ref)
    if entry is None or entry.path == visit.path:
        return None
    page = visit.request.scope["path"].split("/")[3]
    address = urls.with_query(urls.at(visit.base, page, entry.path), **visit.request.query_params)
    if page == "raw":
        return RedirectResponse(address, 303)
    return visit.go(address, f"This was at {visit.path}, and has been moved or renamed.")
