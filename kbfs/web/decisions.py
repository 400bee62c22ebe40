"""The list of what waits for a decision."""

from typing import NamedTuple

from starlette.responses import Response

from kbfs import Conflict, Hold, Page, Proposal
from kbfs.web.visit import Visit

_FILTERS = ("base", "kind", "agent", "run", "path")
_MOST_LISTED = 200  # holds, and proposals


class Waiting(NamedTuple):
    """What matches the filters of a request."""

    proposals: list[Proposal]
    holds: list[Hold]
    conflicts: Page[Conflict]


def filters(visit: Visit) -> dict[str, str | None]:
    return {name: visit.text(name).strip() or None for name in _FILTERS}


def kind_of(about: Conflict | Hold | Proposal) -> str:
    return type(about).__name__.lower()


async def matching(visit: Visit, *, closed_too: bool = False, limit: int = 50) -> Waiting:
    """Only a conflict has a path. Later pages have only conflicts."""
    store, after = visit.decidable, visit.optional("after")
    base, kind, agent, run, path = filters(visit).values()
    kinds = {kind} if kind else {"proposal", "hold", "conflict"}
    kinds &= {"conflict"} if path or after else kinds
    found = Waiting([], [], Page([], None))
    if "proposal" in kinds:
        proposals = await store.proposals(base=base, run=run, closed_too=closed_too)
        # The open ones first, and of those the oldest, as a run's later ones build on it.
        proposals.sort(key=lambda p: (0, p.id) if p.state == "open" else (1, -p.id))
        found.proposals.extend(each for each in proposals if agent in (None, each.agent))
    if "hold" in kinds:
        holds = await store.holds(base=base, run=run, closed_too=closed_too)
        holds.sort(key=lambda hold: (hold.state != "open", -hold.id))
        found.holds.extend(each for each in holds if agent in (None, each.agent))
    if "conflict" not in kinds:
        return found
    return found._replace(
        conflicts=await store.browse_conflicts(
            base=base,
            run=run,
            agent=agent,
            in_path=path,
            closed_too=closed_too,
            after=after,
            limit=limit,
        )
    )


async def decisions(visit: Visit) -> Response:
    closed_too, chosen = bool(visit.text("all")), filters(visit)
    proposals, holds, conflicts = await matching(visit, closed_too=closed_too)
    listed: list[Conflict | Hold | Proposal]
    listed = [*proposals[:_MOST_LISTED], *holds[:_MOST_LISTED], *conflicts.items]
    ticked = {*visit.request.query_params.getlist("item")}
    return await visit.page(
        "decisions",
        proposals=proposals[:_MOST_LISTED],
        holds=holds[:_MOST_LISTED],
        ticked=ticked,
        elsewhere=sorted(ticked - {f"{kind_of(each)}:{each.id}" for each in listed}),
        unlisted=len(proposals[_MOST_LISTED:]) + len(holds[_MOST_LISTED:]),
        conflicts=conflicts,
        closed_too=closed_too,
        filters=chosen,
        bases=[each.name for each in await visit.decidable.bases()],
    )
