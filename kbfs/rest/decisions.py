"""Routes for what waits for a person: conflicts, holds and proposals."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Depends, Response
from pydantic import Field, create_model

import kbfs
from kbfs import Unknown, checks
from kbfs.conflicts.operations import open_side
from kbfs.conflicts.resolving import Keep
from kbfs.model.pages import Page
from kbfs.model.records import Side
from kbfs.rest import paging
from kbfs.rest.downloads import BYTES, Download
from kbfs.rest.paging import Paging
from kbfs.rest.parameters import Calling, Changing, ClosedToo, Reading, Serial, router
from kbfs.rest.problems import Failure
from kbfs.rest.shapes import Body, Diff, page_shape, shape_of
from kbfs.sync.trying import open_archive

routes = router("decisions")
Approved = shape_of(kbfs.Approved)
Confirmed = shape_of(kbfs.Confirmed, conflicts=int)
Conflict = shape_of(kbfs.Conflict, without=["node", "refused", "stored", "basis"])
Hold = shape_of(kbfs.Hold)
Pending = shape_of(kbfs.Pending)
Proposal = shape_of(kbfs.Proposal)
ProposedChange = shape_of(kbfs.ProposedChange, diff=Diff)
Resolved = shape_of(kbfs.Resolved)
ConflictDetails = create_model(
    "ConflictDetails", __base__=Conflict, diff=Diff, stored_diff=Diff, refused_diff=Diff
)
ProposalDetails = create_model(
    "ProposalDetails",
    __base__=Proposal,
    would_empty=bool,
    fingerprint=str,
    documents=list[ProposedChange],  # type: ignore[valid-type]
    next=str | None,
)


class Resolution(Body):
    keep: Keep
    expect: int | None = Field(None, description="The version, if it has changed since.")
    force: bool | None = Field(None, description="Use refused bytes that may be cut short.")


class Rejection(Body):
    reason: str | None = Field(None, description="The agent's later runs are told this.")


class Approval(Rejection):
    only: list[str] | None = Field(None, description="Only at these paths; the rest is dropped.")
    expect: str | None = Field(None, description="Refuse unless it lands as this fingerprint says.")
    force: bool | None = Field(None, description="Even if it leaves the base empty.")


async def _filters(
    caller: Calling,
    store: Reading,
    base: str | None = None,
    run: str | None = None,
    closed_too: ClosedToo = False,
) -> dict[str, Any]:
    """A misspelt name must not look as if nothing waited."""
    if base is not None:
        await caller.database.base(checks.text(base, "base"))
    if run is not None:
        await store.run_info(run)
    return {"base": base, "run": run, "closed_too": closed_too}


Filters = Annotated[dict[str, Any], Depends(_filters)]


@routes.get("/conflicts", response_model=page_shape(Conflict))
async def list_conflicts(store: Reading, page: Paging, filters: Filters) -> object:
    """The refused changes that are still open, the newest first."""
    return paging.answer(await store.browse_conflicts(**filters, **page._asdict()))


@routes.get("/conflicts/{id}", response_model=ConflictDetails)
async def get_conflict(store: Reading, id: Serial) -> object:
    """A conflict, with what each side changed and how they differ."""
    return (await store.conflict(id)).as_json() | (await store.conflict_diffs(id))._asdict()


@routes.get("/conflicts/{id}/bytes", response_class=Response, responses={200: BYTES})
async def read_conflict(caller: Calling, id: Serial, side: Side = "refused") -> Response:
    """The bytes that were refused, those stored instead, or the basis of both."""
    return Download(*await open_side(caller.database, id, side))


@routes.post("/conflicts/{id}/resolve", response_model=Resolved)
async def resolve(store: Changing, id: Serial, body: Resolution) -> object:
    """Closes a conflict with the stored text, the refused change, or their merge."""
    await store.conflict(id)
    with _deciding():
        return await store.resolve(id, **body.model_dump(exclude_none=True))


@routes.get("/holds", response_model=page_shape(Hold))
async def list_holds(store: Reading, page: Paging, filters: Filters) -> object:
    """The deletions that wait for a decision, the newest first."""
    return paging.answer(await store.browse_holds(**filters, **page._asdict()))


@routes.get("/holds/{id}", response_model=Hold)
async def get_hold(store: Reading, id: Serial) -> object:
    """One hold, open or closed."""
    return await store.hold(id)


@routes.get("/holds/{id}/journal", response_model=page_shape(Pending))
async def list_held(store: Reading, page: Paging, id: Serial) -> object:
    """What confirming a hold would do."""
    return paging.answer(await store.browse_hold(id, **page._asdict()))


@routes.post("/holds/{id}/confirm", response_model=Confirmed)
async def confirm_hold(store: Changing, id: Serial) -> object:
    """Applies a hold. A document that was changed since stays, as a conflict."""
    await store.hold(id)
    with _deciding():
        done = await store.confirm_hold(id)
    return done._asdict() | {"conflicts": len(done.conflicts)}


@routes.post("/holds/{id}/dismiss", response_model=Hold)
async def dismiss_hold(store: Changing, id: Serial) -> object:
    """Drops a hold, and keeps the documents as they are."""
    await store.hold(id)
    with _deciding():
        return await store.dismiss_hold(id)


@routes.get("/proposals", response_model=page_shape(Proposal))
async def list_proposals(store: Reading, page: Paging, filters: Filters) -> object:
    """The proposals that wait for a decision, the newest first."""
    return paging.answer(await store.browse_proposals(**filters, **page._asdict()))


@routes.get("/proposals/{id}", response_model=ProposalDetails)
async def get_proposal(store: Reading, page: Paging, id: Serial) -> object:
    """What approving a proposal would do now. Its `documents` come a page at a time."""
    part = slice(page.offset, page.offset + page.limit)
    details = await store.proposal_details(id, diffs=part)
    has_more = len(details.changes) > part.stop
    shown = paging.answer(Page(details.changes[part], str(part.stop) if has_more else None))
    facts = {"would_empty": details.would_empty, "fingerprint": details.fingerprint}
    return details.proposal.as_json() | facts | {"documents": shown.items, "next": shown.next}


@routes.get("/proposals/{id}/archive", response_class=Response, responses={200: BYTES})
async def export_proposal(caller: Calling, id: Serial) -> Response:
    """A tar archive of the base, as approving an open proposal would leave it now."""
    return Download(*await open_archive(caller.database, id))


@routes.post("/proposals/{id}/approve", response_model=Approved)
async def approve(store: Changing, id: Serial, body: Approval | None = None) -> object:
    """Lands a proposal in one transaction. A document that clashes becomes a conflict."""
    await store.proposal(id)
    with _deciding():
        return await store.approve(id, **body.model_dump(exclude_none=True) if body else {})


@routes.post("/proposals/{id}/reject", response_model=Proposal)
async def reject(store: Changing, id: Serial, body: Rejection | None = None) -> object:
    """Closes a proposal, and changes nothing."""
    await store.proposal(id)
    with _deciding():
        return await store.reject(id, body.reason if body else None)


@contextlib.contextmanager
def _deciding() -> Iterator[None]:
    """The caller has found what is to be decided. So if there is no open one, it is closed."""
    try:
        yield
    except Unknown as error:
        raise Failure.of(error, 409) from None
