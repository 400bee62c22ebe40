"""Edits of lines that have identities, so that the truth about a save or a merge is known.

kbfs sees only texts. Here each edit says which line it removed, changed or moved. This module
imports nothing of kbfs, and compares no texts by alignment.
"""

import itertools
from typing import NamedTuple


class Put(NamedTuple):
    """A line that an edit puts somewhere. `of` is the basis's line that it moves or changes."""

    text: str
    of: int | None = None


class Edit(NamedTuple):
    """`puts` has, for an index of the basis, the lines that go in front of it."""

    taken: frozenset = frozenset()
    puts: tuple = ()  # of (index, tuple of Put)

    def lines(self, basis):
        """The result, as Puts. A line that stayed has its own index."""
        puts, found = dict(self.puts), []
        for index in range(len(basis) + 1):
            found += puts.get(index, ())
            if index < len(basis) and index not in self.taken:
                found.append(Put(basis[index], index))
        return found

    def result(self, basis):
        return tuple(line.text for line in self.lines(basis))

    def fates(self):
        """For each line that it took from its place: where it went and as what, or None."""
        put = {line.of: (index, line.text) for index, lines in self.puts for line in lines}
        return {index: put.get(index) for index in self.taken}

    def __add__(self, other):
        return Edit(self.taken | other.taken, tuple(sorted(self.puts + other.puts)))

    def is_apart_from(self, other):
        return not (self.taken & other.taken or dict(self.puts).keys() & dict(other.puts).keys())


def insert(at, *texts):
    return Edit(frozenset(), ((at, tuple(map(Put, texts))),))


def delete(at, count=1):
    return Edit(frozenset(range(at, at + count)))


def change(at, text):
    return Edit(frozenset([at]), ((at, (Put(text, at),)),))


def move(basis, at, to, count=1):
    span = range(at, at + count)
    return Edit(frozenset(span), ((to, tuple(Put(basis[index], index) for index in span)),))


def all_edits(basis, texts):
    """Every edit of one line or of two in a row, in which new lines come from `texts`."""
    size = len(basis)
    for at in range(size + 1):
        yield from (insert(at, text) for text in texts)
        yield from (insert(at, texts[0], text) for text in texts[1:])
    for at, count in itertools.product(range(size), (1, 2)):
        if at + count <= size:
            yield delete(at, count)
            places = (to for to in range(size + 1) if not at <= to <= at + count)
            yield from (move(basis, at, to, count) for to in places)
    for at in range(size):
        yield from (change(at, text) for text in texts if text != basis[at])


def all_documents(size):
    """Every document of that many lines, blank and repeated ones too, but for a choice of names."""

    def grown(lines):
        if len(lines) == size:
            yield lines
            return
        used = sorted(set(lines) - {""})
        for line in ("", *used, "abcdefgh"[len(used)]):
            yield from grown((*lines, line))

    return grown(())


def merges(basis, one, other):
    """Every text that has both edits, and none if they clash. Lines that both put in one place may
    come in any order, and be there once if they are the same."""
    fates = one.fates(), other.fates()
    final = {}  # for a line that both took from its place: the side that places it, and its text
    for index in fates[0].keys() & fates[1].keys():
        if (settled := _settle(basis[index], index, fates[0][index], fates[1][index])) is None:
            return set()
        final[index] = settled
    choices, pending = [], ([], [])
    for index in range(len(basis) + 1):
        for side, edit in enumerate((one, other)):
            for line in dict(edit.puts).get(index, ()):
                placer, text = final.get(line.of, (side, line.text))
                pending[side].extend([text] * (placer == side))
        if index == len(basis) or index not in one.taken | other.taken:
            choices += [set(_joined(*map(tuple, pending))), {basis[index : index + 1]}]
            pending = ([], [])
    return {sum(parts, ()) for parts in itertools.product(*choices)}


def _settle(text, index, *fates):
    """A deletion wins over a move, and a line that one side moved may be changed by the other."""
    texts = {fate[1] for fate in fates if fate} - {text}
    places = {fate[0] for fate in fates if fate} - {index}
    if None in fates:
        return None if texts else (None, text)
    if len(texts) > 1 or len(places) > 1:
        return None
    return int(fates[0][0] not in (places or {index})), min(texts or {text})


def _joined(one, other):
    """Every way to lay two lists of lines into one place."""
    if not one or not other:
        yield one + other
        return
    yield from ((one[0], *rest) for rest in _joined(one[1:], other))
    yield from ((other[0], *rest) for rest in _joined(one, other[1:]))
    if one[0] == other[0]:
        yield from ((one[0], *rest) for rest in _joined(one[1:], other[1:]))


def is_harmless(basis, theirs, mine):
    """Whether a save of `mine`, which knew nothing of `theirs`, has all that a merge would have."""
    saved = mine.result(basis)
    return saved == theirs.result(basis) or saved in merges(basis, theirs, mine)


def as_bytes(lines):
    return "".join(f"{line}\n" for line in lines).encode()
