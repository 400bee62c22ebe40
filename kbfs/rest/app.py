"""The API's routes as one FastAPI application, and its OpenAPI description."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Match

from kbfs.model.errors import KbfsError
from kbfs.model.schema import RELEASE
from kbfs.rest import (
    PREFIX,
    access,
    bases,
    conversations,
    decisions,
    documents,
    erasing,
    events,
    history,
    runs,
    searching,
    snapshots,
)
from kbfs.rest.gate import failure_for
from kbfs.rest.problems import MEDIA_TYPE, Failure, Problem

_ROUTERS = [
    each.routes
    for each in (
        bases,
        access,
        documents,
        searching,
        history,
        snapshots,
        runs,
        conversations,
        decisions,
        events,
        erasing,
    )
]
_PROBLEM = {
    "description": "A failure.",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}
_METHODS = ("DELETE", "GET", "HEAD", "PATCH", "POST", "PUT")


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what the gate does, which no route's types tell of."""
        description = super().openapi()
        description["security"] = [{"token": []}]
        components = description["components"]
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        components["schemas"]["Problem"] = Problem.model_json_schema()
        return description


async def _on_error(request: Request, error: KbfsError) -> Response:
    return (await failure_for(request, error)).response()


async def _on_failure(_: Request, failure: Failure) -> Response:
    return failure.response()


async def _on_surprise(_: Request, error: Exception) -> Response:
    raise error  # to the gate, before FastAPI answers it with plain text


async def _on_bad_request(_: Request, error: RequestValidationError) -> Response:
    faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
    advice = ""
    if isinstance(error.body, bytes):
        advice = " Send JSON, with Content-Type: application/json."
    return Failure(400, f"{'; '.join(faults)}.{advice}", code="Invalid").response()


async def _on_no_route(request: Request, error: HTTPException) -> Response:
    advice = f"{PREFIX}/openapi.json describes what there is."
    response = Failure(error.status_code, f"{error.detail}; {advice}").response()
    if error.status_code == 405:
        # The router names only the methods of the first route that has this address.
        response.headers["allow"] = ", ".join(each for each in _METHODS if _has(request, each))
    return response


def _has(request: Request, method: str) -> bool:
    scope = {**request.scope, "method": method}
    return any(route.matches(scope)[0] is Match.FULL for route in api.routes)


api = _Api(
    title="kbfs",
    version=RELEASE,
    summary="Knowledge bases for agents, with a version check, review and undo behind each change.",
    openapi_url=f"{PREFIX}/openapi.json",
    docs_url=None,  # those pages load their scripts from other hosts
    redoc_url=None,
    redirect_slashes=False,  # behind a proxy, it would name the wrong scheme
    responses={"4XX": _PROBLEM, "5XX": _PROBLEM},
    exception_handlers={
        Exception: _on_surprise,
        KbfsError: _on_error,
        Failure: _on_failure,
        RequestValidationError: _on_bad_request,
        HTTPException: _on_no_route,
    },
)
for _router in _ROUTERS:
    api.include_router(_router, prefix=PREFIX)
