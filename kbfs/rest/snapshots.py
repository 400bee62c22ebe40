"""Routes for snapshots."""

from pydantic import Field

import kbfs
from kbfs.rest.paging import Paging
from kbfs.rest.parameters import MOMENT, Changing, Reading, router
from kbfs.rest.shapes import Body, page_shape, shape_of

routes = router("snapshots")
Snapshot = shape_of(kbfs.Snapshot)


class NewSnapshot(Body):
    name: str
    at: str | int | None = Field(None, description=f"By default, now. {MOMENT}")


@routes.get("/bases/{base}/snapshots", response_model=page_shape(Snapshot))
async def list_snapshots(store: Reading, page: Paging, base: str) -> object:
    """A base's snapshots, those of the earliest revision first."""
    return page.of(await store.snapshots(base), lambda each: f"{each.revision:019} {each.name}")


@routes.post("/bases/{base}/snapshots", status_code=201, response_model=Snapshot)
async def create_snapshot(store: Changing, base: str, body: NewSnapshot) -> object:
    """Names a revision of the base. It copies nothing, and gc keeps all that it shows."""
    return await store.create_snapshot(base, body.name, at=body.at)


@routes.delete("/bases/{base}/snapshots/{name}", status_code=204)
async def delete_snapshot(store: Changing, base: str, name: str) -> None:
    """Deletes a snapshot that no link and no live run uses."""
    await store.delete_snapshot(base, name)
