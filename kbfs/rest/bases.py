"""Routes for bases and their settings."""

from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field

import kbfs
from kbfs.rest.paging import Paging
from kbfs.rest.parameters import Changing, Reading, router
from kbfs.rest.shapes import Body, page_shape, shape_of

routes = router("bases")
BaseInfo = shape_of(kbfs.BaseInfo)


class NewBase(Body):
    name: str


class Settings(Body):
    """A setting that is left out stays as it is."""

    max_size: int | None = Field(None, description="Of a document, in bytes.")
    max_delete: int | str | None = Field(None, description="A count, a share as `20%`, or `off`.")
    retention: int | Literal["forever"] | None = Field(None, description="In seconds.")
    deny: list[str] = Field(default_factory=list, description="Terms to add to the deny-list.")
    allow: list[str] = Field(default_factory=list, description="Terms to take off it.")
    block_secrets: bool | None = None
    quota: int | Literal["off"] | None = Field(None, description="In bytes, history included.")
    run_quota: int | Literal["off"] | None = Field(None, description="What one run may add.")


@routes.get("/bases", response_model=page_shape(BaseInfo))
async def list_bases(store: Reading, page: Paging) -> object:
    """The bases that the token can see, by name."""
    return page.of(await store.bases(), lambda each: each.name)


@routes.post("/bases", status_code=201, response_model=BaseInfo)
async def create_base(store: Changing, body: NewBase) -> object:
    """Makes an empty base."""
    await store.create_base(body.name)
    return await store.base(body.name)


@routes.get("/bases/{base}", response_model=BaseInfo)
async def get_base(store: Reading, base: str) -> object:
    """One base, with its size and its settings."""
    return await store.base(base)


@routes.patch("/bases/{base}", response_model=BaseInfo)
async def configure_base(store: Changing, base: str, body: Settings) -> object:
    """Changes the settings that are given."""
    return await store.configure_base(base, **body.model_dump())


@routes.delete("/bases/{base}", status_code=204)
async def delete_base(
    store: Changing, base: str, erase: Annotated[str, Query(description="The base's name again.")]
) -> None:
    """Erases a base and its history. This cannot be undone."""
    # A client may reduce a document's address to this one, as for the path "../../BASE".
    if erase != base:
        raise kbfs.Invalid("This erases the base and all its history; give its name in erase.")
    await store.delete_base(base)
