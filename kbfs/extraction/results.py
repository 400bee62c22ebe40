"""What the worker is asked and answers, and its limits."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from kbfs.model.texts import Cause, Container, Part

MOST_SECONDS = 60  # of processor time, for one document
MOST_MEMORY = 2**30
MOST_TEXT = 16 * 2**20  # bytes

_LONGEST_PLACE = 80
_BREAKS = re.compile("\r\n|[\n\r\v\f\x85\u2028\u2029]")
_UNSEEN = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\xad\ud800-\udfff\ufeff\ufffe\uffff]")
_LIGATURE = re.compile("[\ufb00-\ufb06]")


class Job(NamedTuple):
    """A content to read."""

    descriptor: int | None  # of the file with its bytes; None only loads the libraries
    container: Container


class Result(NamedTuple):
    """A text in UTF-8, or the cause for which there is none."""

    data: bytes = b""
    parts: Sequence[Part] = ()
    is_markup: bool = False
    cause: Cause | None = None


class Unreadable(Exception):
    """Ends the reading of a document."""

    def __init__(self, cause: Cause) -> None:
        self.cause = cause


def cleaned(line: str) -> str:
    """A line as people would type it: no control characters, soft hyphens or ligatures."""
    line = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), line)
    return unicodedata.normalize("NFC", _UNSEEN.sub("", line).replace("\xa0", " ")).rstrip()


class Lines:
    """Gathers a text part by part, up to its limit."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._parts: list[Part] = []
        self._size = 0

    def start(self, place: str, title: str = "") -> None:
        self._parts.append(Part(len(self._lines) + 1, _one_line(place)[:_LONGEST_PLACE]))
        self._append(_one_line(title))

    def add(self, text: str) -> None:
        for line in filter(None, map(cleaned, _BREAKS.split(text))):
            self._append(line)

    def add_row(self, cells: Sequence[str]) -> None:
        """A row of a table is one line, with tabs between its cells."""
        self.add("\t".join(map(_one_line, cells)))

    def _append(self, line: str) -> None:
        self._lines.append(f"{line}\n".encode())
        self._size += len(self._lines[-1])
        if self._size > MOST_TEXT:
            raise Unreadable("too large")

    def result(self) -> Result:
        return Result(b"".join(self._lines), self._parts)


def _one_line(text: str) -> str:
    return cleaned(" ".join(text.split()))
