"""Routes for a base's past: versions, blame, diffs, its changes and its trash."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

import kbfs
from kbfs import checks
from kbfs.model.pages import Page, page_of
from kbfs.rest import paging
from kbfs.rest.paging import Paging
from kbfs.rest.parameters import MOMENT, Changing, Number, Reading, router
from kbfs.rest.shapes import Body, Diff, Shape, page_shape, shape_of

routes = router("history")
BlamedLine = shape_of(kbfs.BlamedLine)
Event = shape_of(kbfs.Event)
Restored = shape_of(kbfs.Restored)
Trashed = shape_of(kbfs.Trashed)
Version = shape_of(kbfs.Version)


class Patch(Shape):
    diff: Diff


class Restoring(Body):
    path: str
    version: int | None = Field(None, description="Make this version the newest.")
    expect: int | None = Field(None, description="Refuse unless it is at this version.")
    id: str | None = Field(None, description="This document of the trash; it goes to the path.")
    at: str | int | None = Field(None, description=f"Make the path as it was then. {MOMENT}")


@routes.get("/bases/{base}/versions/{path:any}", response_model=page_shape(Version))
async def list_versions(
    store: Reading, page: Paging, base: str, path: str, id: str | None = None
) -> object:
    """A document's versions, oldest first. It may be in the trash, and `id` picks it by its id."""
    found = await store.versions(f"{base}/{path}", id=id)
    return page.of(found, lambda each: f"{each.version:010}")


@routes.get("/bases/{base}/blame/{path:any}", response_model=page_shape(BlamedLine))
async def blame(
    store: Reading,
    page: Paging,
    base: str,
    path: str,
    version: Number = None,
    id: str | None = None,
) -> object:
    """Who wrote each line of a document, or of one version. What was pruned is null."""
    ref = f"{base}/{path}"
    # The cursor keeps the version, so that a write between two pages mixes no texts.
    kept, start = checks.page_key(page.after, "([0-9]{1,9}) ([0-9]{1,9})", "", "1")
    if version is None:
        version = int(kept) if kept else (await store.versions(ref, id=id))[-1].version
    lines = await store.blame(ref, version=version, id=id, start=int(start), limit=page.limit + 1)
    return paging.answer(page_of(lines, page.limit, lambda last: f"{version} {last.line + 1}"))


@routes.get("/bases/{base}/diff/{path:any}")
async def diff_versions(
    store: Reading, base: str, path: str, old: Number = None, new: Number = None
) -> Patch:
    """A unified diff of two versions: by default the newest and the one before it."""
    return Patch(diff=await store.diff(f"{base}/{path}", old, new))


@routes.get("/bases/{base}/patch")
async def diff_since(
    store: Reading,
    base: str,
    at: Annotated[str, Query(description=MOMENT)],
    to: str | None = None,
    path: str = "",
) -> Patch:
    """What has changed at and below a path, from the moment `at` until `to` or until now."""
    return Patch(diff=await store.diff_since(f"{base}/{path}", at, to))


@routes.get("/bases/{base}/log", response_model=page_shape(Event))
async def list_changes(
    store: Reading,
    page: Paging,
    base: str,
    since: Annotated[int | None, Query(ge=0, le=checks.INT8, description="A revision.")] = None,
) -> object:
    """What each revision did to each document and folder, oldest first."""
    # A cursor has the last revision that was given whole, and how many changes followed that.
    first = "" if since is None else str(since)
    whole, given = checks.page_key(page.after, "([0-9]{0,18}) ([0-9]{1,9})", first, "0")
    count, changes = 0, list[kbfs.Event]()
    async for change in await store.feed(base, since=int(whole) if whole else None):
        if len(changes) == page.limit:
            return paging.answer(Page(changes, f"{whole} {count}"))
        count += 1
        if changes or count > int(given):
            changes.append(change)
            if change.last:
                whole, count = str(change.revision), 0
    return Page(changes, None)


@routes.get("/bases/{base}/trash", response_model=page_shape(Trashed))
async def list_trash(store: Reading, page: Paging, base: str) -> object:
    """The deleted documents, the last deleted first."""
    return paging.answer(await store.browse_trash(base, **page._asdict()))


@routes.post("/bases/{base}/restore", response_model=Restored)
async def restore(store: Changing, base: str, body: Restoring) -> object:
    """Brings back a deleted document or folder, or makes an older version the newest."""
    return await store.restore(f"{base}/{body.path}", **body.model_dump(exclude={"path"}))
