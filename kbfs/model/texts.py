"""The text that is extracted from a PDF, an Office file or HTML, and why some have none."""

import bisect
from collections.abc import Sequence
from typing import Literal, NamedTuple

from kbfs.model.phrases import count, printable

Container = Literal["pdf", "zip", "ole", "html"]  # what a content's first bytes say that it is
Cause = Literal[
    "encrypted",
    "scanned",
    "broken",
    "unsupported",
    "too large",
    "too slow",
    "denied",
    "redacted",
    "other",
]

CAUSES: dict[Cause | None, str] = {
    None: "it has not been read yet",
    "encrypted": "it is encrypted",
    "scanned": "its pages have no text, as when they are scanned",
    "broken": "it is broken",
    "unsupported": "kbfs does not read its format",
    "too large": "it is too large to read",
    "too slow": "reading it takes too long",
    "denied": "the base's rules refuse its text",
    "redacted": "its text has a term that was redacted",
    "other": "it is binary",
}
# In HTML's text, which keeps the lines of its source, this ends a block within a line.
BLOCK_END = "\v"
SECTION = "section "
_NAMED = 5


class Part(NamedTuple):
    """A page, a sheet, a slide, or a Word file's section. Its first line is its title, if any."""

    line: int
    place: str  # such as "page 3"


class Text(NamedTuple):
    """A document as text."""

    text: str
    parts: Sequence[Part] = ()
    is_extracted: bool = False  # if so, it is not what is stored, and must not be written back


class UnreadDocument(NamedTuple):
    """A document whose text a search does not see."""

    path: str
    cause: Cause | None  # None if it has not been read yet


def place_of(parts: Sequence[Part], line: int) -> str | None:
    index = bisect.bisect_right(parts, line, key=lambda part: part.line)
    return parts[index - 1].place if index else None


def placed(place: str | None, text: str | None) -> str:
    """A line or a passage, as a search prints it."""
    return f"[{place}] {text}" if place else text or ""


def for_reading(stored: str, parts: Sequence[Part], *, is_markup: bool) -> Text:
    """An extracted text with each part's place on its first line. The lines keep their numbers,
    except for HTML, where a hit's number is that of the source."""
    if is_markup:
        lines = [line for line in stored.replace(BLOCK_END, "\n").split("\n") if line.strip()]
        return Text("".join(f"{line}\n" for line in lines), (), True)
    lines = stored.split("\n")
    for line, place in parts:
        if not place.startswith(SECTION):  # which has its heading there
            lines[line - 1] = f"[{place}]"
    return Text("\n".join(lines), parts, True)


def unread_notice(unread: Sequence[UnreadDocument]) -> str:
    """What a search says of the documents whose text it did not see, if there are any."""
    failed = [f"{printable(path)} ({cause})" for path, cause in unread if cause]
    waiting, sentences = len(unread) - len(failed), []
    if failed:
        rest = f" and {len(failed) - _NAMED:,} more" * (len(failed) > _NAMED)
        named = ", ".join(failed[:_NAMED]) + rest
        sentences.append(f"{count(len(failed), 'document')} could not be read: {named}.")
    if waiting:
        verb = "has" if waiting == 1 else "have"
        sentences.append(f"{count(waiting, 'document')} {verb} not been read yet.")
    return " ".join(sentences)
