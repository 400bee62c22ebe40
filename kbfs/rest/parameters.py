"""What many routes take: the caller's store, and the parts of an address."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Request
from starlette.convertors import PathConvertor, register_url_convertor

from kbfs import AsyncStore, checks
from kbfs.api.store import store_on
from kbfs.server.callers import Caller


class _AnyPath(PathConvertor):
    regex = "(?s:.+)"  # a name may have a newline


register_url_convertor("any", _AnyPath())


def router(tag: str) -> APIRouter:
    """A group of routes. Each has its function's name as its id, which clients' code is given."""
    return APIRouter(tags=[tag], generate_unique_id_function=lambda route: route.name)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["user"]  # from the gate
    return caller


Calling = Annotated[Caller, Depends(_caller)]


async def _reading(caller: Calling) -> AsyncStore:
    return store_on(caller.database, None)


async def _changing(
    caller: Calling,
    author: Annotated[
        str | None, Query(min_length=1, description="With an owner's token: whose change it is.")
    ] = None,
    idempotency_key: Annotated[  # the gate acts on it
        str | None,
        Header(min_length=1, description="A repeat of it gets the first answer."),
    ] = None,
) -> AsyncStore:
    token = caller.token
    store = store_on(caller.database, token.agent or token.user or f"token {token.id}")
    return store if author is None or token.agent or token.user else store.acting_as(author)


Reading = Annotated[AsyncStore, Depends(_reading)]
Changing = Annotated[AsyncStore, Depends(_changing)]
Serial = Annotated[int, Path(ge=0, le=checks.INT8)]
Number = Annotated[int | None, Query(ge=0, le=checks.INT4)]
ClosedToo = Annotated[bool, Query(alias="all", description="Also those that are closed.")]
