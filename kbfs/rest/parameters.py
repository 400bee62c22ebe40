"""What many routes take: the caller's store, and the parts of an address."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Request, params
from fastapi.dependencies.utils import get_flat_params
from starlette.convertors import PathConvertor, register_url_convertor

from kbfs import AsyncStore, Invalid, checks
from kbfs.api.store import store_on
from kbfs.server.callers import Caller


class _AnyPath(PathConvertor):
    regex = "(?s:.+)"  # a name may have a newline


register_url_convertor("any", _AnyPath())


_CONDITIONS = ("if-match", "if-none-match", "if-unmodified-since")


async def _pass_over_nothing(request: Request) -> None:
    """Refuses a parameter or a change's condition that the route would not heed. To pass over a
    `dry_run` or an If-Match would make the very change that it was sent to prevent."""
    taken = get_flat_params(request.scope["route"].dependant)
    known = sorted({each.alias for each in taken if isinstance(each.field_info, params.Query)})
    for name in request.query_params:
        if name not in known:
            raise Invalid(
                f"There is no parameter {name[:50]!r} here; this address takes "
                f"{', '.join(known) or 'none'}."
            )
    if request.method not in ("GET", "HEAD"):
        for name in _CONDITIONS:
            if name in request.headers and all(each.alias != name for each in taken):
                raise Invalid(f"This change cannot heed {name.title()}; send it without that.")


MOMENT = "A snapshot's name, a time in ISO 8601, a revision, or a run's id for its start."


def router(tag: str) -> APIRouter:
    """A group of routes. Each has its function's name as its id, which clients' code is given."""
    return APIRouter(
        tags=[tag],
        dependencies=[Depends(_pass_over_nothing)],
        generate_unique_id_function=lambda route: route.name,
    )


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
