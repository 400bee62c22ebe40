"""The store's webhooks. They get every base's events, so they are for its owner alone."""

from starlette.responses import Response

from kbfs import KbfsError
from kbfs.model.events import TYPES
from kbfs.web.visit import Visit, not_done, status_of


async def webhooks(visit: Visit) -> Response:
    found, secret = await visit.store.webhooks(), visit.handover.secret()
    return visit.handover.spend(await visit.page("webhooks", webhooks=found[::-1], secret=secret))


async def remove(visit: Visit) -> Response:
    await visit.store.remove_webhook(id := visit.text("id"))
    return visit.go("/webhooks", f"Removed webhook {id}. What it had yet to get is not sent.")


async def form(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    return await visit.page(
        "new_webhook",
        status,
        error=error,
        url=visit.text("url"),
        of=visit.text("of"),
        bases=[each.name for each in await visit.store.bases()],
        types=TYPES,
        ticked=visit.form.getlist("type"),
    )


async def add(visit: Visit) -> Response:
    url, types = visit.text("url").strip(), [*map(str, visit.form.getlist("type"))]
    try:
        made = await visit.store.add_webhook(url, base=visit.optional("of"), types=types or None)
    except KbfsError as error:
        return await form(visit, status_of(error), not_done(error))
    return visit.handover.send(made.secret, "/webhooks")
