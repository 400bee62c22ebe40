"""Connects the documents that `sifting` finds to a `Matcher`, and passes on the matches."""

import contextlib
from collections.abc import Awaitable, Callable

import trio

from kbfs.search import texts
from kbfs.search.matching import Grepped, Matcher
from kbfs.search.sifting import OnDocument, Query
from kbfs.store.source import BATCH_SIZE, Source, text_blocks
from kbfs.text import sniffing

Search = Callable[[Query, OnDocument], Awaitable[None]]


async def grep(
    search: Search,
    matcher: Matcher,
    found: Callable[[Grepped], None],
    *,
    every_document: bool = False,
) -> None:
    """Gives `found` each document that matches, or with `every_document` the others too."""

    async def flush() -> None:
        try:
            batch = await trio.to_thread.run_sync(
                matcher.flush, every_document, abandon_on_cancel=True
            )
        except BaseException:
            matcher.stop()
            raise
        for each in batch:
            found(each)

    async def add(path: str, source: Source) -> None:
        if matcher.add(path, *await texts.for_grep(source)):
            await flush()

    await search(Query(matcher.sieve, every_document, matcher.options.paths), add)
    await flush()


async def grep_by_line(search: Search, matcher: Matcher, found: Callable[[Grepped], None]) -> None:
    """Gives `found` one line at a time, on another thread, until it raises. Neither the number of
    matches nor the size of a text adds to the memory that this takes."""

    def flush() -> None:
        for each in matcher.flush_by_line():
            found(each)

    async def add(path: str, source: Source) -> None:
        is_bounded = source.size <= BATCH_SIZE or isinstance(source, texts.Extracted)
        if is_bounded or await _is_binary(source):
            if matcher.add(path, *await texts.for_grep(source)):
                await trio.to_thread.run_sync(flush)
            return
        skipped = 0
        async with contextlib.aclosing(text_blocks(source, "\n")) as parts:
            async for text in parts:
                if matcher.add_lines(path, text.encode(), skipped):
                    await trio.to_thread.run_sync(flush)
                skipped += text.count("\n")

    await search(Query(matcher.sieve, False, matcher.options.paths), add)
    await trio.to_thread.run_sync(flush)


async def _is_binary(source: Source) -> bool:
    head = await source.read(0, 16)
    for offset in range(0, source.size, BATCH_SIZE):
        if sniffing.is_binary(head + await source.read(offset, BATCH_SIZE)):
            return True
    return False
