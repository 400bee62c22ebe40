"""Lists, a page at a time. A cursor is an operation's own key, in a form that fits any URL."""

import base64
from collections.abc import Callable, Iterable
from typing import Annotated, Any, NamedTuple, TypeVar

from fastapi import Depends, Query

from kbfs import checks
from kbfs.model.errors import Invalid
from kbfs.model.pages import Page, page_of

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
