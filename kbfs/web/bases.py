"""The home page, and a base's agents and emptying."""

from starlette.responses import Response

from kbfs import KbfsError
from kbfs.core.wording import count
from kbfs.web import urls
from kbfs.web.visit import Said, Visit, status_of

_ON_HOME = 5
_LIVE_RUNS = 200


async def home(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    store = visit.store
    live = await store.browse_runs(live=True, limit=_LIVE_RUNS)
    return await visit.page(
        "home",
        status,
        error=error,
        bases=await store.bases(),
        links=await store.links(),
        live=[each.run for each in live.items if each.run.mode != "command"],
        proposals=(await store.proposals())[:_ON_HOME],
        holds=(await store.holds())[-_ON_HOME:],
        conflicts=(await store.browse_conflicts(limit=_ON_HOME)).items,
    )


async def create(visit: Visit) -> Response:
    name = visit.text("name").strip()
    try:
        await visit.store.create_base(name)
    except KbfsError as error:
        return await home(visit, status_of(error), error.cause)
    return visit.go(urls.at(name), f"Created {name}.")


async def settings(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    info, links = await visit.store.base(visit.base), await visit.store.links()
    here = [link for link in links if link.base == visit.base]
    others = sorted({link.agent for link in links} - {link.agent for link in here})
    return await visit.page("settings", status, error=error, info=info, links=here, others=others)


async def link(visit: Visit) -> Response:
    agent, access = visit.text("agent").strip(), visit.text("access")
    try:
        await visit.store.link(
            agent, visit.base, read_only=access == "read", may_empty=access == "all"
        )
    except KbfsError as error:
        return await settings(visit, status_of(error), error.cause)
    return visit.go(urls.at(visit.base, "settings"), f"{agent} has this base from its next run on.")


async def unlink(visit: Visit) -> Response:
    await visit.store.unlink(visit.text("agent"), visit.base)
    return visit.go(urls.at(visit.base, "settings"), f"Unlinked {visit.text('agent')}.")


async def empty(visit: Visit) -> Response:
    if visit.text("name").strip() != visit.base.strip():
        return await settings(visit, 400, f"Nothing was deleted. To empty it, type {visit.base}.")
    deleted = await visit.store.empty(visit.base)
    trash = "Open the trash", urls.at(visit.base, "trash")
    return visit.go(urls.at(visit.base), Said(f"Deleted {count(deleted, 'document')}.", link=trash))
