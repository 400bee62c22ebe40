"""The list of what waits for a decision."""

from starlette.responses import Response

from kbfs.web.visit import Visit


async def decisions(visit: Visit) -> Response:
    closed_too, after = bool(visit.text("all")), visit.optional("after")
    holds = [] if after else await visit.store.holds(closed_too=closed_too)
    proposals = [] if after else await visit.store.proposals(closed_too=closed_too)
    return await visit.page(
        "decisions",
        # The open ones first, and of those the oldest, as a run's later ones build on it.
        proposals=sorted(proposals, key=lambda p: (0, p.id) if p.state == "open" else (1, -p.id))[
            :200
        ],
        closed_too=closed_too,
        holds=sorted(holds, key=lambda hold: (hold.state != "open", -hold.id))[:200],
        conflicts=await visit.store.browse_conflicts(closed_too=closed_too, after=after),
    )
