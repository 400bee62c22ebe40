"""Routes that find documents by their text."""

import contextlib
from typing import Annotated

from fastapi import Query
from pydantic import Field

import kbfs
from kbfs.model.pages import Page, page_of
from kbfs.rest import paging
from kbfs.rest.paging import Paging
from kbfs.rest.parameters import Reading, router
from kbfs.rest.shapes import Shape, page_shape, shape_of

routes = router("search")
Hit = shape_of(kbfs.Hit, without=["words"])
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


class _Enough(Exception):
    pass


@routes.get("/bases/{base}/search", response_model=page_shape(Hit))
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
    hits = await store.rank(
        f"{base}/{folder}",
        query,
        limit=page.limit,
        offset=page.offset,
        include=include,
        exclude=exclude,
        where=where,
    )
    end = page.offset + page.limit
    return paging.answer(Page(hits, str(end) if len(hits) == page.limit else None))


@routes.get("/bases/{base}/grep", response_model=page_shape(Line))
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
    lines: list[Line] = []
    to_skip = page.offset

    def found(document: kbfs.Grepped) -> None:
        nonlocal to_skip
        own = [(None, None)] if document.is_binary else document.lines
        for number, data in own[to_skip:]:
            text = None if data is None else data.decode(errors="backslashreplace")
            lines.append(Line(path=document.path, line=number, text=text))
            if len(lines) > page.limit:
                raise _Enough
        to_skip = max(to_skip - len(own), 0)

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
    return paging.answer(page_of(lines, page.limit, lambda _: str(page.offset + page.limit)))
