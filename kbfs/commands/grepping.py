"""Matches the documents that a search hands over."""

from collections.abc import Awaitable, Callable

import trio

from kbfs.matching import Grepped, Matcher
from kbfs.store.search import OnDocument, Query
from kbfs.store.source import Source, read_all


async def grep(
    search: Callable[[Query, OnDocument], Awaitable[None]],
    matcher: Matcher,
    found: Callable[[Grepped], None],
    *,
    every_document: bool = False,
) -> None:
    """Gives `found` each document that matches, or with `every_document` the others too."""

    async def flush() -> None:
        for each in await trio.to_thread.run_sync(matcher.flush):
            if each.lines or every_document:
                found(each)

    async def add(path: str, source: Source) -> None:
        if matcher.add(path, await read_all(source)):
            await flush()

    await search(Query(matcher.sieve, every_document, matcher.options.paths), add)
    await flush()
