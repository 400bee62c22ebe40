"""Runs several calls to the store concurrently."""

from collections.abc import Awaitable
from typing import TypeVar

import trio

T = TypeVar("T")


async def each(*works: Awaitable[T]) -> list[T]:
    """Awaits all of `works` concurrently. A failure cancels none of the others, since a cancelled
    commit has no known outcome. The first failure in the list is raised, not an exception group."""
    results: dict[int, T] = {}
    errors: dict[int, Exception] = {}

    async def one(index: int, work: Awaitable[T]) -> None:
        try:
            results[index] = await work
        except Exception as error:
            errors[index] = error

    try:
        async with trio.open_nursery() as nursery:
            for index, work in enumerate(works):
                nursery.start_soon(one, index, work)
    except BaseExceptionGroup as interrupted:
        raise interrupted.exceptions[0] from None
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(works))]
