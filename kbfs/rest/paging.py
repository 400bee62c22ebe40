"""Lists, a page at a time. A cursor is an operation's own key, in a form that fits any URL."""

import base64
import hashlib
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from fastapi import Depends, Query

from kbfs import checks
from kbfs.model.errors import Invalid
from kbfs.model.pages import Page, page_of
from kbfs.rest.problems import Failure

T = TypeVar("T")

LONGEST_PAGE = 1000


class Asked(NamedTuple):
    """Which page a request asks for."""

    after: str | None
    limit: int

    @property
    def offset(self) -> int:
        """The key, where that is how many items came before."""
        return int(checks.page_key(self.after, "([0-9]{1,9})", "0")[0])

    def of(self, everything: Iterable[T], key: Callable[[T], str]) -> Page[T]:
        """The page of a list that the store gives whole, in the order of `key`."""
        rest = [each for each in everything if self.after is None or key(each) > self.after]
        return answer(page_of(sorted(rest, key=key), self.limit, key))


class Recount(Generic[T]):
    """Gathers a page of hits that are found anew for each page, from the first.

    The cursor has a hash of those that were given. If the hits now start otherwise, going on by
    their count would miss or repeat some, so the request fails.
    """

    def __init__(self, asked: Asked) -> None:
        self._hash = hashlib.blake2b(digest_size=8)
        count, self._given = checks.page_key(
            asked.after, "([0-9]{1,9}) ([0-9a-f]{16})", "0", self._hash.hexdigest()
        )
        self._start, self.end = int(count), int(count) + asked.limit
        self._count, self._before = 0, self._hash.hexdigest()
        self._items: list[T] = []

    def add(self, item: T, key: object) -> bool:
        """Takes the next hit, and says whether more are wanted."""
        self._count += 1
        if self._count > self.end:
            return False
        self._hash.update(ascii(key).encode())
        if self._count > self._start:
            self._items.append(item)
        else:
            self._before = self._hash.hexdigest()
        return True

    def page(self) -> Page[T]:
        if self._before != self._given:
            raise Failure(409, "The earlier pages' hits have changed; start again from the first.")
        has_more = self._count > self.end
        return Page(self._items, f"{self.end} {self._hash.hexdigest()}" if has_more else None)


async def _asked(
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=LONGEST_PAGE)] = checks.PAGE_SIZE,
) -> Asked:
    try:
        key = after and base64.b64decode(after + "=" * (-len(after) % 4), "-_", True).decode()
    except ValueError:
        raise Invalid("That is no page of this listing; start again from the first.") from None
    return Asked(key or None, limit)


Paging = Annotated[Asked, Depends(_asked)]


def answer(page: Page[Any]) -> Page[Any]:
    """A page, with its key as a cursor."""
    cursor = page.next and base64.urlsafe_b64encode(page.next.encode()).decode().rstrip("=")
    return Page(page.items, cursor)
