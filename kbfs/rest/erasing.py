"""Routes that find what a base must not have, and take it out for good."""

from pydantic import Field

import kbfs
from kbfs.rest.parameters import Changing, Reading, router
from kbfs.rest.shapes import Body, Shape, shape_of

routes = router("erasing")
Finding = shape_of(kbfs.Finding)
_FOUND = list[Finding]  # type: ignore[valid-type]
Redacted = shape_of(kbfs.Redacted, found=_FOUND, left=_FOUND)


class Sought(Body):
    """With neither, the base's own rules count."""

    deny: list[str] = Field(default_factory=list, description="Terms to look for.")
    block_secrets: bool = False


class Findings(Shape):
    items: _FOUND


class Redaction(Body):
    terms: list[str]
    dry_run: bool = Field(description="Say where they are, and change nothing.")


class Folder(Body):
    path: str = Field(description="Of the folder, within the base.")
    name: str = Field(description="Of the new base.")


class Doomed(Body):
    path: str = Field(description="Of a document or a folder, within the base.")


@routes.post("/bases/{base}/scan", response_model=Findings)
async def scan(store: Reading, base: str, body: Sought) -> object:
    """What a base has stored that some rules would refuse. It changes nothing, and is a POST so
    that no log of addresses gets the terms."""
    return {"items": await store.scan(base, **body.model_dump())}


@routes.post("/bases/{base}/redact", response_model=Redacted)
async def redact(store: Changing, base: str, body: Redaction) -> object:
    """Takes terms out of a base and its history. This cannot be undone. `left` has what still has
    one."""
    return await store.redact(base, body.terms, dry_run=body.dry_run)


@routes.post("/bases/{base}/split", status_code=201, response_model=shape_of(kbfs.Split))
async def split_base(store: Changing, base: str, body: Folder) -> object:
    """Moves a folder to a new base with its history, and leaves nothing of it in this one."""
    return await store.split_base(f"{base}/{body.path}", body.name)


@routes.post("/bases/{base}/purge", response_model=shape_of(kbfs.Purged))
async def purge(store: Changing, base: str, body: Doomed) -> object:
    """Erases a document or a folder, with its history and conflicts. This cannot be undone."""
    return await store.purge(f"{base}/{body.path}")
