"""Tokens: the list of those that the caller may manage, and a new one for a base's agent."""

from starlette.responses import Response

from kbfs import Invalid
from kbfs.web.visit import Visit

_DAYS = {"1": "A day", "30": "30 days", "90": "90 days", "366": "A year", "never": "Until revoked"}


async def tokens(visit: Visit) -> Response:
    ended_too = bool(visit.text("all"))
    found = await visit.store.tokens(ended_too=ended_too)
    secret = visit.handover.secret()
    page = await visit.page("tokens", tokens=found[::-1], ended_too=ended_too, secret=secret)
    return visit.handover.spend(page)


async def revoke(visit: Visit) -> Response:
    ended = await visit.store.revoke_token(visit.text("token"))
    return visit.go("/tokens", f"Revoked token {ended.id}. Its live runs are cut off.")


async def form(visit: Visit) -> Response:
    return await visit.page("new_token", agent=await _agent(visit), times=_DAYS.items())


async def create(visit: Visit) -> Response:
    if (days := visit.text("days")) not in _DAYS:
        raise Invalid("The form does not say how long it lasts; go back, and reload the page.")
    made = await visit.store.create_token(
        agent=await _agent(visit),
        bases=[visit.base],
        read_only=bool(visit.text("read_only")),
        expires="never" if days == "never" else int(days) * 86400,
    )
    return visit.handover.send(made.token, "/tokens")


async def _agent(visit: Visit) -> str:
    agent = visit.text("agent")
    if not any(link.base == visit.base for link in await visit.store.links(agent)):
        raise Invalid("That agent is not linked to this base; link it under Settings first.")
    return agent
