"""Follows lines from a text back to an older one.

A line stays the same line if only its ending, its encoding or the composition of its accents has
changed. Most versions differ in few places, so the bytes that two share at each end are passed over
without being split into lines.
"""

import itertools
from codecs import BOM_UTF8
from typing import TypeVar

from kbfs.text import encoding, sniffing
from kbfs.text.alignment import hunks
from kbfs.text.lines import Lines

T = TypeVar("T")

# For each line of a text, the numbers of the lines of a later text that have been traced to it.
Claims = list[tuple[int, ...]]


def prepared(data: bytes) -> bytes:
    """A document's bytes as `traced` takes them. A binary one has no lines."""
    if sniffing.is_binary(data):
        return b""
    data = encoding.in_utf8(data) if encoding.is_wide(data) else data.removeprefix(BOM_UTF8)
    return data if data.endswith(b"\n") or not data else data + b"\n"


def lines_of(text: bytes) -> list[str]:
    """The lines of a prepared text, or of a part of one, without their endings."""
    return text.decode(errors=encoding.WESTERN).replace("\r\n", "\n").split("\n")[:-1]


def traced(new: bytes, old: bytes, claims: Claims) -> dict[int, tuple[int, ...]]:
    """Moves the claims on the lines of `new` to those of `old`, in place. It gives the claims on
    the lines that `old` lacks, by their indexes in `new`."""
    head = new.rfind(b"\n", 0, _shared(new, old, at_end=False)) + 1
    tail = min(_shared(new, old, at_end=True), len(new) - head, len(old) - head)
    if not all(text[-tail - 1 : len(text) - tail] in (b"", b"\n") for text in (new, old)):
        tail = len(new) - 1 - new.find(b"\n", len(new) - tail) if tail else 0
    ours, theirs = (_comparable(text[head : len(text) - tail]) for text in (new, old))
    skipped, unmatched = new.count(b"\n", 0, head), dict[int, tuple[int, ...]]()
    only_ours, only_theirs = _unmatched(ours, theirs)
    between = claims[skipped : skipped + len(ours)]
    for index in only_ours:
        if between[index]:
            unmatched[skipped + index] = between[index]
    kept, moved = iter(_without(between, only_ours)), Claims()
    for index in only_theirs:
        moved += [*itertools.islice(kept, index - len(moved)), ()]
    claims[skipped : skipped + len(ours)] = [*moved, *kept]
    return unmatched


def _unmatched(one: Lines, other: Lines) -> tuple[list[int], list[int]]:
    """The indexes of the lines of each text that a shortest diff does not keep. Most edits add and
    remove only lines that the other text has nowhere, and then nothing needs aligning."""
    is_lone = {*one}.symmetric_difference(other).__contains__
    ours, theirs = ([*itertools.compress(itertools.count(), map(is_lone, x))] for x in (one, other))
    if _without(one, ours) != _without(other, theirs):
        ours, theirs = [], []
        for start, end, lines in hunks(one, other):
            at = start - len(ours) + len(theirs)
            ours += range(start, end)
            theirs += range(at, at + len(lines))
    return ours, theirs


def _without(items: list[T], indexes: list[int]) -> list[T]:
    rest: list[T] = []
    for start, end in itertools.pairwise([-1, *indexes, len(items)]):
        rest += items[start + 1 : end]
    return rest


def _comparable(part: bytes) -> Lines:
    if not part.isascii():
        part = encoding.composed(part.decode(errors=encoding.WESTERN)).encode()
    return (part.replace(b"\r\n", b"\n") if b"\r" in part else part).split(b"\n")[:-1]


def _shared(one: bytes, other: bytes, *, at_end: bool) -> int:
    """How many bytes the two start or end with alike. Halving leaves the comparing to memcmp."""
    known, most = 0, min(len(one), len(other))
    while known < most:
        middle = (known + most + 1) // 2
        if at_end:
            is_same = one.endswith(other[-middle : len(other) - known], 0, len(one) - known)
        else:
            is_same = one.startswith(other[known:middle], known)
        known, most = (middle, most) if is_same else (known, middle - 1)
    return known
