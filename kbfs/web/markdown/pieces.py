"""What the worker is asked, and what it answers."""

from typing import Literal, NamedTuple

SUFFIXES = (".md", ".markdown", ".mdx")
SCHEMES = ("http", "https", "mailto")  # of a link to another site
ANCHOR = "md-"  # so that no heading takes an id of the page's own

# The bounds of one page, with all that it embeds.
MOST_SOURCE = 512 * 2**10
MOST_SECONDS = 1.5  # of processor time
MOST_MEMORY = 200 * 10**6
MOST_OUTPUT = 4 * 2**20


class Job(NamedTuple):
    """A text to render."""

    source: str
    embed: int = 0  # its number among the page's embedded texts, or 0 for the page's own
    part: str = ""  # the id of the only section or block that is wanted


class Reference(NamedTuple):
    """Something in the base that a text points to."""

    # A link stands for its opening tag alone. The others stand for a whole element.
    kind: Literal["link", "image", "embed"]
    target: str  # as written; empty for the same document
    part: str  # the id of a heading or a block there
    is_wiki: bool
    label: str = ""
    width: int | None = None


class Rendered(NamedTuple):
    """HTML, and the references between its parts."""

    pieces: list[str | Reference]
    seconds: float  # that it took
    why_not: str = ""  # if it has passed a bound, and so has no pieces


class NotRendered(Exception):
    """A text has passed a bound. The message says which, to follow the word "because"."""
