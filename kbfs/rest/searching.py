"""Routes that find documents by their text."""

import contextlib
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field, create_model

import kbfs
from kbfs.model.pages import Page, page_of
from kbfs.rest import paging
from kbfs.rest.paging import Paging, Recount
from kbfs.rest.parameters import Reading, router
from kbfs.rest.shapes import Shape, page_shape, shape_of
from kbfs.search.filters import Filter
from kbfs.search.globs import PathFilter
from kbfs.search.passages import MOST_HITS

routes = router("search")
_PLACE: Any = Field(
    None, description="Its page, sheet, slide or section.", exclude_if=lambda place: place is None
)
Hit = shape_of(kbfs.Hit, without=["words"], place=(str | None, _PLACE))
Globs = Annotated[list[str], Query(default_factory=list)]
Conditions = Annotated[
    list[str],
    Query(default_factory=list, description="On front matter, such as `status=draft`."),
]


class Line(Shape):
    """A line that matches. A binary document has one, with neither a number nor a text."""

    path: str
    line: int | None = Field(description="Its number, from 1.")
    text: str | None
    place: str | None = _PLACE


class Unread(Shape):
    """The documents of the folder whose text the search has not seen. `/unread` names them."""

    failed: int = Field(description="Those that could not be read.")
    waiting: int = Field(description="Those that have not been read yet.")


def _found_shape(item: Any) -> Any:
    page = page_shape(item)
    return create_model(page.__name__, __base__=page, __doc__=page.__doc__, unread=Unread)


async def _with_unread(
    page: Page[Any], store: kbfs.AsyncStore, ref: str, admits: Callable[[str], bool]
) -> object:
    unread = [each for each in await store.unread(ref) if admits(each.path)]
    waiting = sum(each.cause is None for each in unread)
    counts = Unread(failed=len(unread) - waiting, waiting=waiting)
    return paging.answer(page)._asdict() | {"unread": counts}


class _Enough(Exception):
    pass


@routes.get("/bases/{base}/search", response_model=_found_shape(Hit))
async def search(
    store: Reading,
    page: Paging,
    base: str,
    query: str,
    include: Globs,
    exclude: Globs,
    where: Conditions,
    folder: str = "",
) -> object:
    """The documents that best match some words and "quoted phrases", the best first. The globs are
    for names, or for paths in the base."""
    ref, found = f"{base}/{folder}", Recount[kbfs.Hit](page)
    for offset in range(0, found.end + 1, MOST_HITS):
        limit = min(MOST_HITS, found.end + 1 - offset)
        hits = await store.rank(
            ref, query, limit=limit, offset=offset, include=include, exclude=exclude, where=where
        )
        for hit in hits:
            found.add(hit, hit.path)
        if len(hits) < limit:
            break
    return await _with_unread(found.page(), store, ref, Filter(include, exclude).admits_path)


@routes.get("/bases/{base}/unread", response_model=page_shape(shape_of(kbfs.UnreadDocument)))
async def list_unread(store: Reading, page: Paging, base: str, folder: str = "") -> object:
    """The documents whose text a search does not see. One that is waiting has no cause."""
    found = (await store.unread(f"{base}/{folder}"))[page.offset :]
    return paging.answer(page_of(found, page.limit, lambda _: str(page.offset + page.limit)))


@routes.get("/bases/{base}/grep", response_model=_found_shape(Line))
async def grep(
    store: Reading,
    page: Paging,
    base: str,
    pattern: str,
    include: Globs,
    exclude: Globs,
    folder: str = "",
    fixed: bool = False,
    perl: bool = False,
    ignore_case: bool = False,
    words: bool = False,
) -> object:
    """The lines that match a pattern, as `grep -rnE` finds them."""
    lines = Recount[Line](page)

    def found(document: kbfs.Grepped) -> None:
        for number, data in [(None, None)] if document.is_binary else document.lines:
            text = None if data is None else data.decode(errors="backslashreplace")
            place = document.place(number or 0)
            line = Line(path=document.path, line=number, text=text, place=place)
            if not lines.add(line, (document.path, number, data)):
                raise _Enough

    with contextlib.suppress(_Enough):
        await store.grep(
            f"{base}/{folder}",
            pattern,
            fixed=fixed,
            perl=perl,
            ignore_case=ignore_case,
            words=words,
            include=include,
            exclude=exclude,
            found=found,
        )
    shown = lines.page()
    return await _with_unread(shown, store, f"{base}/{folder}", PathFilter(include, exclude).admits)
