"""Lets a form that a double click sends twice be carried out once."""

import weakref
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

import trio
from cachetools import TTLCache

T = TypeVar("T")

# Later than this, the same form is a new wish. It is then checked against its version, as any is.
_SECONDS = 5


class Repeats(Generic[T]):
    """The results of the forms that have just been carried out."""

    def __init__(self, is_done: Callable[[T], bool]) -> None:
        self._is_done = is_done
        self._results: TTLCache[Hashable, T] = TTLCache(1000, _SECONDS)
        self._locks = weakref.WeakValueDictionary[Hashable, trio.Lock]()

    async def once(self, form: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """A repeat waits for the first, and gets its result unless that did nothing."""
        async with self._locks.setdefault(form, trio.Lock()):
            if (result := self._results.get(form)) is None:
                result = await work()
                if self._is_done(result):
                    self._results[form] = result
            return result
