"""The page's routes."""

from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import TTLCache
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from kbfs import AsyncStore
from kbfs.web import (
    bases,
    blaming,
    browsing,
    changing,
    conflicts,
    decisions,
    editing,
    history,
    holds,
    links,
    proposals,
    redacting,
    searching,
    settings,
    settling,
    snapshots,
    tokens,
    undoing,
    uploading,
    webhooks,
)
from kbfs.web.access import Access
from kbfs.web.entrance import ADDRESS, Entrance
from kbfs.web.guard import Guard
from kbfs.web.leaving import Exit
from kbfs.web.lingering import linger
from kbfs.web.markdown.renderer import Renderer
from kbfs.web.monitoring import Monitor
from kbfs.web.moves import after_moves
from kbfs.web.repeats import Repeats
from kbfs.web.rights import Need
from kbfs.web.services import Services
from kbfs.web.templating import problem
from kbfs.web.visit import Handler, Site, endpoint


class _Page(NamedTuple):
    """What shows an address and what changes it, each with the role that it takes in the base."""

    shows: Handler | None
    to_see: Need
    changes: Handler | None = None
    to_change: Need = "token"


def _form(shows: Handler | None, changes: Handler, need: Need) -> _Page:
    return _Page(shows, need, changes, need)


# "…" is a path in the base, or none. An address that names no base lists only the caller's.
_ROUTES: dict[str, _Page] = {
    "/": _Page(bases.home, "viewer", bases.create, "token"),
    "/b/{base}": _Page(browsing.base, "viewer"),
    "/b/{base}/": _Page(browsing.base, "viewer"),
    "/b/{base}/files…": _Page(after_moves(browsing.files), "viewer"),
    "/b/{base}/raw…": _Page(after_moves(browsing.raw), "viewer"),
    "/b/{base}/search": _Page(searching.search, "viewer"),
    "/b/{base}/edit…": _form(editing.edit, editing.save, "editor"),
    "/b/{base}/new…": _form(editing.new, editing.save, "editor"),
    "/b/{base}/upload…": _form(uploading.form, uploading.upload, "editor"),
    "/b/{base}/taken…": _form(uploading.taken, uploading.choose, "editor"),
    "/b/{base}/mkdir…": _form(changing.folder_form, changing.make_folder, "editor"),
    "/b/{base}/rename…": _form(changing.rename_form, changing.rename, "editor"),
    "/b/{base}/delete…": _form(changing.delete_form, changing.delete, "editor"),
    "/b/{base}/history…": _Page(after_moves(history.versions), "viewer", history.revert, "editor"),
    "/b/{base}/blame…": _Page(after_moves(blaming.blame), "viewer"),
    "/b/{base}/trash": _Page(history.trash, "viewer"),
    "/b/{base}/restore…": _form(None, history.restore, "editor"),
    "/b/{base}/runs": _Page(history.runs, "viewer"),
    "/b/{base}/snapshots": _Page(snapshots.snapshots, "viewer", snapshots.create, "owner"),
    "/b/{base}/delete-snapshot": _form(None, snapshots.delete, "owner"),
    "/b/{base}/since": _Page(snapshots.since, "viewer"),
    "/b/{base}/rewind": _form(snapshots.preview, snapshots.rewind, "owner"),
    "/b/{base}/settings": _form(settings.settings, settings.configure, "owner"),
    "/b/{base}/link": _form(links.form, links.link, "owner"),
    "/b/{base}/unlink": _form(settings.settings, links.unlink, "owner"),
    "/b/{base}/relink": _form(settings.settings, links.relink, "owner"),
    "/b/{base}/token": _form(tokens.form, tokens.create, "owner"),
    "/b/{base}/redact": _form(redacting.form, redacting.redact, "owner"),
    "/b/{base}/empty": _form(settings.settings, settings.empty, "owner"),
    "/tokens": _Page(tokens.tokens, "viewer", tokens.revoke, "viewer"),
    "/webhooks": _form(webhooks.webhooks, webhooks.remove, "token"),
    "/new-webhook": _form(webhooks.form, webhooks.add, "token"),
    "/runs": _Page(history.runs, "viewer"),
    "/runs/{run}": _Page(history.run, "viewer", history.run, "owner"),
    "/runs/{run}/undo": _form(None, undoing.undo, "owner"),
    "/decisions": _Page(decisions.decisions, "owner"),
    "/decisions/settle": _form(settling.preview, settling.settle, "owner"),
    "/conflicts/{id:int}": _Page(conflicts.conflict, "viewer", conflicts.resolve, "editor"),
    "/conflicts/{id:int}/bytes": _Page(conflicts.lost_bytes, "viewer"),
    "/conflicts/{id:int}/edit": _Page(conflicts.by_hand, "editor"),
    "/holds/{id:int}": _Page(holds.hold, "viewer"),
    "/holds/{id:int}/confirm": _form(None, holds.confirm, "owner"),
    "/holds/{id:int}/dismiss": _form(None, holds.dismiss, "owner"),
    "/proposals/{id:int}": _Page(proposals.proposal, "viewer", proposals.proposal, "owner"),
    "/proposals/{id:int}/archive": _Page(proposals.archive, "viewer"),
    "/proposals/{id:int}/approve": _form(proposals.proposal, proposals.approve, "owner"),
    "/proposals/{id:int}/reject": _form(None, proposals.reject, "owner"),
}


def application(
    store: AsyncStore,
    access: Access,
    entrance: Entrance,
    renderer: Renderer,
    services: Services | None,
) -> ASGIApp:
    async def form_key(request: Request) -> Response:
        """The page's script asks this before it sends a form, to learn if that would arrive."""
        key = access.form_key(request.user)
        return JSONResponse({"key": key}, headers={"cache-control": "no-store"})

    repeats = Repeats[Response](lambda answer: answer.status_code in (201, 303))
    site = Site(store, access, TTLCache(1000, 600), repeats, renderer, WeakValueDictionary())
    routes: list[BaseRoute] = [Mount("/static", StaticFiles(packages=[("kbfs.web", "static")]))]
    monitor = Monitor(store, services.registry if services else None)
    routes += [Route("/healthz", monitor.health), Route("/metrics", monitor.metrics)]
    routes += [Route(ADDRESS, entrance.form), Route(ADDRESS, entrance.by_form, methods=["POST"])]
    routes += Exit(access).routes()
    routes.append(Route("/form-key", form_key))
    for pattern, page in _ROUTES.items():
        ways = ("GET", page.shows, page.to_see), ("POST", page.changes, page.to_change)
        for address in {pattern.replace("…", end) for end in ("", "/{path:names}")}:
            for method, handler, need in ways:
                if handler:
                    routes.append(Route(address, endpoint(site, handler, need), methods=[method]))
    app = Starlette(routes=routes, exception_handlers={HTTPException: _no_such_page})
    app.router.redirect_slashes = False  # behind a proxy, it would name the wrong scheme
    pages = Guard(app, access, entrance)

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        service = services.at(scope["path"]) if services and scope["type"] == "http" else None
        await linger(service or pages, scope, receive, send)

    return either


async def _no_such_page(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return problem(error.status_code, "Not found", "There is no page at this address.")
