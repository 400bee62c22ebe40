"""The page's routes."""

from cachetools import TTLCache
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from kbfs import AsyncStore
from kbfs.web import (
    bases,
    browsing,
    changing,
    conflicts,
    decisions,
    editing,
    history,
    holds,
    proposals,
    searching,
    settings,
)
from kbfs.web.guard import Access, Guard
from kbfs.web.markdown.renderer import Renderer
from kbfs.web.monitoring import Monitor
from kbfs.web.repeats import Repeats
from kbfs.web.templating import problem
from kbfs.web.visit import Handler, Site, endpoint

# Each address with what shows it, and what changes it. "…" is a path in the base, or none.
_ROUTES: dict[str, tuple[Handler | None, Handler | None]] = {
    "/": (bases.home, bases.create),
    "/b/{base}": (browsing.base, None),
    "/b/{base}/": (browsing.base, None),
    "/b/{base}/files…": (browsing.files, None),
    "/b/{base}/raw…": (browsing.raw, None),
    "/b/{base}/search": (searching.search, None),
    "/b/{base}/edit…": (editing.edit, editing.save),
    "/b/{base}/new…": (editing.new, editing.save),
    "/b/{base}/upload…": (changing.upload_form, changing.upload),
    "/b/{base}/mkdir…": (changing.folder_form, changing.make_folder),
    "/b/{base}/rename…": (changing.rename_form, changing.rename),
    "/b/{base}/delete…": (changing.delete_form, changing.delete),
    "/b/{base}/history…": (history.versions, history.revert),
    "/b/{base}/trash": (history.trash, None),
    "/b/{base}/restore…": (None, history.restore),
    "/b/{base}/runs": (history.runs, None),
    "/b/{base}/settings": (settings.settings, settings.configure),
    "/b/{base}/link": (settings.link_form, settings.link),
    "/b/{base}/unlink": (settings.settings, settings.unlink),
    "/b/{base}/empty": (settings.settings, settings.empty),
    "/runs": (history.runs, None),
    "/runs/{run}": (history.run, None),
    "/runs/{run}/undo": (None, history.undo),
    "/decisions": (decisions.decisions, None),
    "/conflicts/{id:int}": (conflicts.conflict, conflicts.resolve),
    "/conflicts/{id:int}/bytes": (conflicts.lost_bytes, None),
    "/conflicts/{id:int}/edit": (conflicts.by_hand, None),
    "/holds/{id:int}": (holds.hold, None),
    "/holds/{id:int}/confirm": (None, holds.confirm),
    "/holds/{id:int}/dismiss": (None, holds.dismiss),
    "/proposals/{id:int}": (proposals.proposal, None),
    "/proposals/{id:int}/approve": (proposals.proposal, proposals.approve),
    "/proposals/{id:int}/reject": (None, proposals.reject),
}


def application(store: AsyncStore, access: Access, renderer: Renderer) -> ASGIApp:
    repeats = Repeats[Response](lambda answer: answer.status_code == 303)
    site = Site(store, access, TTLCache(1000, 600), repeats, renderer)
    routes: list[BaseRoute] = [Mount("/static", StaticFiles(packages=[("kbfs.web", "static")]))]
    monitor = Monitor(store)
    routes += [Route("/healthz", monitor.health), Route("/metrics", monitor.metrics)]
    for pattern, handlers in _ROUTES.items():
        for address in {pattern.replace("…", end) for end in ("", "/{path:names}")}:
            for method, handler in zip(("GET", "POST"), handlers, strict=True):
                if handler:
                    routes.append(Route(address, endpoint(site, handler), methods=[method]))
    app = Starlette(routes=routes, exception_handlers={HTTPException: _no_such_page})
    app.router.redirect_slashes = False  # behind a proxy, it would name the wrong scheme
    return Guard(app, access)


async def _no_such_page(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return problem(error.status_code, "Not found", "There is no page at this address.")
