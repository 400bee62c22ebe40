"""Routes that read and change documents."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from types import GenericAlias
from typing import Annotated, Any, TypeVar

from fastapi import Header, Query, Request, Response
from pydantic import Field

import kbfs
from kbfs import AsyncStore, Refused, Unknown
from kbfs.documents import drafted
from kbfs.documents.operations import open_version
from kbfs.documents.turn import Turn
from kbfs.rest import etags, paging
from kbfs.rest.downloads import BYTES, Download
from kbfs.rest.etags import Tag
from kbfs.rest.paging import Paging
from kbfs.rest.parameters import Calling, Changing, Number, Reading, router
from kbfs.rest.problems import Failure
from kbfs.rest.shapes import Body, Shape, page_shape, shape_of

T = TypeVar("T")

routes = router("documents")
Entry = shape_of(kbfs.Entry)
Text = shape_of(kbfs.Text, parts=GenericAlias(list, shape_of(kbfs.Part)))
Condition = Annotated[str | None, Header()]
_DOCUMENT = "/bases/{base}/documents/{path:any}"


class Outcome(Shape):
    """An agent's change may wait for a person. The status is then 202, and one of these is set."""

    proposal: int | None = None
    hold: int | None = None


class Stored(Outcome):
    """A document or a folder, as a change has left it or would leave it."""

    id: str
    path: str
    version: int
    size: int


class Deleted(Outcome):
    deleted: int = Field(description="How many documents went to the trash.")


class Move(Body):
    path: str
    target: str = Field(description="A folder, or a path that ends in a slash, takes it in.")
    force: bool | None = Field(None, description="Replace a document at the target.")
    id: str | None = Field(None, description="Refuse if another document has the path.")


class NewFolder(Body):
    path: str


def _or_waiting(shape: type[Outcome]) -> dict[int | str, dict[str, Any]]:
    return {202: {"model": shape, "description": "The change waits for a person."}}


@routes.get("/bases/{base}/documents", response_model=page_shape(Entry))
async def list_documents(store: Reading, page: Paging, base: str, folder: str = "") -> object:
    """What is directly in a folder: its folders by name, and then its documents."""
    return paging.answer(await store.browse(f"{base}/{folder}", **page._asdict()))


@routes.get("/bases/{base}/entries/{path:any}", response_model=Entry)
async def get_entry(store: Reading, base: str, path: str) -> object:
    """A document or a folder, with who last wrote it."""
    return await store.stat(f"{base}/{path}")


@routes.get("/bases/{base}/text/{path:any}", response_model=Text)
async def read_text(store: Reading, base: str, path: str, version: Number = None) -> object:
    """A document's text: of a PDF, an Office file or HTML, the extracted one.

    It has no ETag, since it is not what a write would replace.
    """
    return await store.text(f"{base}/{path}", version=version)


@routes.head(_DOCUMENT, include_in_schema=False)
@routes.get(
    _DOCUMENT, response_class=Response, responses={200: BYTES, 304: {"description": "Unchanged."}}
)
async def read_document(
    caller: Calling,
    base: str,
    path: str,
    version: Number = None,
    id: Annotated[str | None, Query(description="This document, whatever its path.")] = None,
    if_none_match: Condition = None,
) -> Response:
    """A document's exact bytes, with its ETag. With `version` or `id`, it may be in the trash.

    Without them, an agent whose link `continues` gets the document as its draft has it.
    """
    if version is None and id is None and await _goes_on(caller, base):
        node, more = await drafted.open_document(caller.database, f"{base}/{path}")
        tag, size = Tag(node.id, node.version, drafted.digest_of(node)), node.size
    else:
        item, more = await open_version(caller.database, f"{base}/{path}", version, id)
        tag, size = Tag(item.id, item.version), item.size
    headers = {"etag": str(tag), "cache-control": "private, no-cache, no-transform"}
    if if_none_match == "*" or tag in etags.tags_in(if_none_match or ""):
        return Response(None, 304, headers)
    return Download(more, size, headers)


@routes.put(
    _DOCUMENT,
    openapi_extra={"requestBody": BYTES},
    responses={201: {"model": Stored, "description": "It is new."}, **_or_waiting(Stored)},
)
async def write_document(
    request: Request,
    response: Response,
    caller: Calling,
    store: Changing,
    base: str,
    path: str,
    if_match: Condition = None,
    if_none_match: Condition = None,
) -> Stored:
    """Stores the body as a document, and makes its folders.

    Replacing one takes the ETag of the version that was edited, in If-Match. If another is stored,
    the answer is 412, and the bytes are kept as a conflict. `If-Match: *` replaces any version.
    """
    ref, expected = f"{base}/{path}", dict[str, Any]()
    if if_none_match is not None and (if_none_match != "*" or if_match is not None):
        raise Failure(400, "If-None-Match takes only * here, and then no If-Match.")
    goes_on, digest = await _goes_on(caller, base), None
    if if_match == "*":
        try:
            if goes_on:
                id = (await drafted.open_document(caller.database, ref))[0].id
            else:
                id = (await store.stat(ref)).id
            expected = {"id": id, "force": True}
        except Unknown as error:
            raise Failure.of(error, 412) from None
    elif if_match is not None:
        expected, digest = await _expecting(caller, base, if_match)
    elif if_none_match is not None:
        expected = {"expect": 0}
    with _refused_as(412 if expected else 428):
        item, waits = await _change(
            caller,
            store,
            response,
            lambda: store.write(ref, request.scope["body"], **expected),
            digest,
        )
    if not waits:
        if not goes_on:
            response.headers["etag"] = str(Tag(item.id, item.version))
        response.status_code = 201 if if_match is None and item.version == 1 else 200
    return Stored(**item._asdict(), **waits)


@routes.delete(_DOCUMENT, responses=_or_waiting(Deleted))
async def delete_document(
    response: Response,
    caller: Calling,
    store: Changing,
    base: str,
    path: str,
    recursive: bool = False,
    if_match: Condition = None,
) -> Deleted:
    """Sends a document or a folder to the trash. With If-Match, only that version."""
    expected, digest = dict[str, Any](), None
    if if_match is not None and if_match != "*":
        expected, digest = await _expecting(caller, base, if_match)
    with _refused_as(412 if expected else 409):
        deleted, waits = await _change(
            caller,
            store,
            response,
            lambda: store.remove(f"{base}/{path}", recursive=recursive, **expected),
            digest,
        )
    return Deleted(deleted=0 if waits else deleted, **waits)


@routes.post("/bases/{base}/move", responses=_or_waiting(Stored))
async def move_document(
    response: Response, caller: Calling, store: Changing, base: str, body: Move
) -> Stored:
    """Moves a document or a folder within its base."""
    old, new = f"{base}/{body.path}", f"{base}/{body.target}"
    item, waits = await _change(
        caller, store, response, lambda: store.move(old, new, force=bool(body.force), id=body.id)
    )
    return Stored(**item._asdict(), **waits)


@routes.post("/bases/{base}/folders", status_code=201, responses=_or_waiting(Stored))
async def make_folder(
    response: Response, caller: Calling, store: Changing, base: str, body: NewFolder
) -> Stored:
    """Makes an empty folder, and those above it."""
    ref = f"{base}/{body.path}"
    item, waits = await _change(caller, store, response, lambda: store.make_folder(ref))
    return Stored(**item._asdict(), **waits)


async def _goes_on(caller: Calling, base: str) -> bool:
    return await drafted.goes_on(caller.database, caller.token.agent, base)


async def _expecting(
    caller: Calling, base: str, if_match: str
) -> tuple[dict[str, Any], str | None]:
    """What a change was made from: as arguments, and as the digest for an agent's turn."""
    id, version, digest = etags.required_by(if_match)
    if digest and caller.token.agent is None:
        raise Failure(412, "That ETag is of an agent's draft; read the document with this token.")
    if digest is None and await _goes_on(caller, base):
        digest = await drafted.stored_digest(caller.database, base, id, version)
    return {"id": id, "expect": version}, digest


@contextlib.contextmanager
def _refused_as(status: int) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise Failure.of(error, status) from None


async def _change(
    caller: Calling,
    store: AsyncStore,
    response: Response,
    work: Callable[[], Awaitable[T]],
    digest: str | None = None,
) -> tuple[T, dict[str, Any]]:
    """Makes a change, and gives the proposal or the hold in which it waits, if any."""
    if caller.token.agent is None:
        return await work(), {}
    with (turn := Turn(caller.token.agent, digest)).taking():
        result = await work()
    report = turn.report
    assert report
    if report.conflicts:  # others changed it between the turn's change and its end
        conflict, *_ = await store.conflicts(run=report.run, closed_too=True)
        raise Refused(" ".join(report.notices), conflict.id)
    waits = {"proposal": report.proposals[0]} if report.proposals else {}
    if report.holds:
        waits["hold"] = (await store.holds(run=report.run, closed_too=True))[0].id
    if report.failed and not waits:
        raise kbfs.KbfsError(" ".join(report.notices))
    if waits:
        response.status_code = 202
    return result, waits
