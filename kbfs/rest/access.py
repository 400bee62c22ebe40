"""Routes for who may use a base: links, members and tokens."""

from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field

import kbfs
from kbfs.model.access import Role
from kbfs.rest.paging import Paging
from kbfs.rest.parameters import MOMENT, Changing, Reading, router
from kbfs.rest.shapes import Body, Shape, page_shape, shape_of

routes = router("access")
LinkInfo = shape_of(kbfs.LinkInfo, unpinned=shape_of(kbfs.Unpinned) | None)
Member = shape_of(kbfs.Member)
NewToken = shape_of(kbfs.NewToken)
TokenInfo = shape_of(kbfs.TokenInfo)


class Terms(Body):
    """A new link is read-write, and may empty its base. One that exists keeps each term that is
    left out."""

    read_only: bool | None = None
    may_empty: bool | None = None
    review: bool | None = Field(None, description="Its changes wait as proposals.")
    continues: bool | None = Field(None, description="Each run goes on from what waits.")
    write: list[str] | Literal["all"] | None = Field(None, description="The folders to write in.")
    folder: str | None = Field(None, description="The base's name in the agent's runs.")
    at: str | int | None = Field(None, description=f"Pins it, which makes it read-only. {MOMENT}")
    unpin: bool | None = Field(None, description="It sees the present again.")
    as_before: bool | None = Field(None, description="Takes an unlink back, with the link's terms.")


class Membership(Body):
    role: Role


class Grant(Body):
    """Give one of `agent`, `user` and `owner`. `bases` and `read_only` narrow the token."""

    agent: str | None = None
    user: str | None = None
    owner: bool | None = None
    bases: list[str] | None = None
    read_only: bool | None = None
    expires: int | Literal["never"] | None = Field(None, description="In seconds; a day if none.")


class Prompt(Shape):
    agent: str
    prompt: str


@routes.get("/links", response_model=page_shape(LinkInfo))
async def list_links(store: Reading, page: Paging, agent: str | None = None) -> object:
    """Every link, or one agent's."""
    return page.of(await store.links(agent), lambda each: f"{each.agent}/{each.base}")


@routes.put("/bases/{base}/links/{agent:any}", response_model=LinkInfo)
async def link(store: Changing, base: str, agent: str, body: Terms) -> object:
    """Gives an agent a base, from its next run on. The first link creates the agent."""
    return await store.link(agent, base, **body.model_dump())


@routes.delete("/bases/{base}/links/{agent:any}", status_code=204)
async def unlink(store: Changing, base: str, agent: str) -> None:
    """Takes a base from an agent, in its live runs too."""
    await store.unlink(agent, base)


@routes.get("/agents/{agent:any}/prompt")
async def get_prompt(
    store: Reading, agent: str, at: str | None = None, copy: bool = False, live: bool = False
) -> Prompt:
    """A paragraph for the system prompt of an agent that will find its bases in the folder `at`."""
    return Prompt(agent=agent, prompt=await store.prompt(agent, at, copy=copy, live=live))


@routes.get("/members", response_model=page_shape(Member))
async def list_members(
    store: Reading, page: Paging, base: str | None = None, user: str | None = None
) -> object:
    """The people who have roles."""
    found = await store.members(base=base, user=user)
    return page.of(found, lambda each: f"{each.base}/{each.user}")


@routes.put("/bases/{base}/members/{user:any}", response_model=Member)
async def add_member(store: Changing, base: str, user: str, body: Membership) -> object:
    """Gives a person a role in a base, in place of any that they had."""
    return await store.add_member(user, base, body.role)


@routes.delete("/bases/{base}/members/{user:any}", status_code=204)
async def remove_member(store: Changing, base: str, user: str) -> None:
    """Takes a base from a person, from their next request on."""
    await store.remove_member(user, base)


@routes.get("/tokens", response_model=page_shape(TokenInfo))
async def list_tokens(
    store: Reading,
    page: Paging,
    ended_too: Annotated[bool, Query(alias="all", description="Also the ended ones.")] = False,
) -> object:
    """The valid tokens, oldest first, without their secrets."""
    found = await store.tokens(ended_too=ended_too)
    return page.of(found, lambda each: f"{each.created.timestamp():.6f} {each.id}")


@routes.post("/tokens", status_code=201, response_model=NewToken)
async def create_token(store: Changing, body: Grant) -> object:
    """Makes a token. It is shown only this once."""
    return await store.create_token(**body.model_dump(exclude_none=True))


@routes.delete("/tokens/{id}", response_model=TokenInfo)
async def revoke_token(store: Changing, id: str) -> object:
    """Ends a token. Its runs are cut off, and their journals held."""
    return await store.revoke_token(id)
