"""Routes for events, and for the webhooks that get them."""

from typing import Annotated

from fastapi import Query
from pydantic import Field, create_model

import kbfs
from kbfs import Remedy, Unknown, checks
from kbfs.rest.paging import LONGEST_PAGE, Paging
from kbfs.rest.parameters import Changing, Reading, router
from kbfs.rest.problems import Failure
from kbfs.rest.shapes import Body, Shape, page_shape, shape_of

routes = router("events")
NewWebhook = shape_of(kbfs.NewWebhook)
WebhookInfo = shape_of(kbfs.WebhookInfo)
StoreEvent = shape_of(kbfs.StoreEvent)
Events = create_model(
    "Events",
    __base__=Shape,
    items=list[StoreEvent],  # type: ignore[valid-type]
    next=(str, Field(description="The cursor to go on from, also if there are no more for now.")),
)
_TYPES = "Only these types, or whole kinds such as `proposal`."


class Receiver(Body):
    url: str
    base: str | None = Field(None, description="Only this base's events.")
    types: list[str] | None = Field(None, description=_TYPES)


@routes.get("/events", response_model=Events)
async def list_events(
    store: Reading,
    after: Annotated[str | None, Query(description="A cursor, or `now`.")] = None,
    limit: Annotated[int, Query(ge=1, le=LONGEST_PAGE)] = checks.PAGE_SIZE,
    base: str | None = None,
    types: Annotated[list[str] | None, Query(description=_TYPES)] = None,
) -> object:
    """The events after a cursor, in order. The answer is 410 if some of them were pruned."""
    try:
        return await store.events(after=after, limit=limit, base=base, types=types)
    except Unknown as error:
        raise Failure.of(error, 404 if error.remedy is Remedy.LIST_BASES else 410) from None


@routes.get("/webhooks", response_model=page_shape(WebhookInfo))
async def list_webhooks(store: Reading, page: Paging) -> object:
    """The webhooks, with how their deliveries stand."""
    return page.of(await store.webhooks(), lambda each: each.id)


@routes.post("/webhooks", status_code=201, response_model=NewWebhook)
async def add_webhook(store: Changing, body: Receiver) -> object:
    """Posts each later event to a URL. Its secret is shown only this once."""
    return await store.add_webhook(**body.model_dump())


@routes.delete("/webhooks/{id}", status_code=204)
async def remove_webhook(store: Changing, id: str) -> None:
    """Ends a webhook. The events that it has yet to get are not sent."""
    await store.remove_webhook(id)
