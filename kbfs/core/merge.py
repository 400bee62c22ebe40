"""The three-way merge of lines. Bytes go through unchanged, line endings included."""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

MAX_SIZE = 8 * 1024 * 1024

# difflib is quadratic or worse on repetitive text. Counting its steps bounds the time (about a
# second) and, unlike a clock, gives the same answer on every machine.
_MAX_WORK = 5_000_000


class _TooHard(Exception):
    pass


class Hunk(NamedTuple):
    """Lines `start` to `end` of the basis were replaced by `lines`."""

    start: int
    end: int
    lines: list[bytes]


class _BoundedMatcher(SequenceMatcher[bytes]):
    def __init__(self, a: Sequence[bytes], b: Sequence[bytes]) -> None:
        super().__init__(None, a, b, autojunk=False)
        counts = Counter(b)
        self._costs = [1 + counts[line] for line in a]
        self._work = 0

    def find_longest_match(  # type: ignore[no-untyped-def]
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ):
        self._work += sum(self._costs[alo:ahi])
        if self._work > _MAX_WORK:
            raise _TooHard
        return super().find_longest_match(alo, ahi, blo, bhi)


def split_lines(text: bytes) -> list[bytes]:
    """Only a line feed ends a line, as in git."""
    *whole, last = text.split(b"\n")
    return [line + b"\n" for line in whole] + ([last] if last else [])


def is_too_large(*sizes: int) -> bool:
    return max(sizes) > MAX_SIZE


def is_text(data: bytes) -> bool:
    return b"\0" not in data


def hunks(basis: list[bytes], side: list[bytes]) -> list[Hunk]:
    shortest = min(len(basis), len(side))
    head = next((i for i in range(shortest) if basis[i] != side[i]), shortest)
    tail = next((i for i in range(shortest - head) if basis[~i] != side[~i]), shortest - head)
    old, new = basis[head : len(basis) - tail], side[head : len(side) - tail]
    try:
        opcodes = _BoundedMatcher(old, new).get_opcodes()
    except _TooHard:
        # One coarse hunk is still true; it can only turn a clean merge into a conflict.
        return [Hunk(head, head + len(old), new)]
    return [
        Hunk(head + i1, head + i2, new[j1:j2]) for tag, i1, i2, j1, j2 in opcodes if tag != "equal"
    ]


def _patched(basis: list[bytes], start: int, end: int, changes: list[Hunk]) -> list[bytes]:
    lines = []
    for hunk in changes:
        lines += basis[start : hunk.start] + hunk.lines
        start = hunk.end
    return lines + basis[start:end]


def _regions(basis: bytes, stored: bytes, new: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The merged text in pieces, each as the two sides would have it. They differ in a clash."""
    lines = split_lines(basis)
    pending = sorted(
        (hunk.start, hunk.end, side, hunk)
        for side, text in enumerate((stored, new))
        for hunk in hunks(lines, split_lines(text))
    )
    done = index = 0
    while index < len(pending):
        start = end = pending[index][0]
        sides: tuple[list[Hunk], list[Hunk]] = ([], [])
        while index < len(pending) and pending[index][0] <= end:
            _, hunk_end, side, hunk = pending[index]
            sides[side].append(hunk)
            end = max(end, hunk_end)
            index += 1
        results = [b"".join(_patched(lines, start, end, each)) for each in sides if each]
        untouched = b"".join(lines[done:start])
        yield from ((untouched, untouched), (results[0], results[-1]))
        done = end
    rest = b"".join(lines[done:])
    yield rest, rest


def merge(basis: bytes, stored: bytes, new: bytes) -> bytes | None:
    """Both sides' changes, or None if any differ where they overlap or touch."""
    if stored in (basis, new):
        return new
    if new == basis:
        return stored
    if not all(is_text(text) and len(text) <= MAX_SIZE for text in (basis, stored, new)):
        return None
    regions = list(_regions(basis, stored, new))
    return b"".join(one for one, _ in regions) if all(a == b for a, b in regions) else None


def marked(basis: bytes, stored: bytes, new: bytes, stored_name: str, new_name: str) -> bytes:
    """The merge with git's markers around each clash, in the stored text's line ending. A byte
    order mark stays in front of them."""
    ending = b"\r\n" if stored.partition(b"\n")[0].endswith(b"\r") else b"\n"
    parts = [BOM_UTF8] if stored.startswith(BOM_UTF8) else []
    for one, other in _regions(*(text.removeprefix(BOM_UTF8) for text in (basis, stored, new))):
        if one == other:
            parts.append(one)
            continue
        first, last = f"<<<<<<< {stored_name}".encode(), f">>>>>>> {new_name}".encode()
        for text in filter(None, (first, one, b"=======", other, last)):
            parts.append(text if text.endswith(b"\n") else text + ending)
    return b"".join(parts)


def resembles(old: bytes, new: bytes) -> bool:
    """Whether `new` is likely an edit of `old`: it continues it, or has most of its lines."""
    before, after = Counter(old.split(b"\n")), Counter(new.split(b"\n"))
    shared = sum(len(line) * times for line, times in (before & after).items())
    return bool(old) and (new.startswith(old) or 2 * shared > len(old))
