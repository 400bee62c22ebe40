"""The home page."""

from starlette.responses import Response

from kbfs import KbfsError
from kbfs.web import urls
from kbfs.web.visit import Visit, not_done, status_of

_ON_HOME = 5
_LIVE_RUNS = 200


async def home(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    store = visit.store
    live = await store.browse_runs(live=True, limit=_LIVE_RUNS)
    return await visit.page(
        "home",
        status,
        error=error,
        name=visit.text("name"),
        bases=await store.bases(),
        links=await store.links(),
        live=[each.run for each in live.items if each.run.mode != "command"],
        proposals=(await visit.decidable.proposals())[:_ON_HOME],
        holds=(await visit.decidable.holds())[-_ON_HOME:],
        conflicts=(await visit.decidable.browse_conflicts(limit=_ON_HOME)).items,
    )


async def create(visit: Visit) -> Response:
    name = visit.text("name").strip()
    try:
        await visit.store.create_base(name)
    except KbfsError as error:
        return await home(visit, status_of(error), not_done(error))
    return visit.go(urls.at(name), f"Created {name}.")
