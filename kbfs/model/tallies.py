"""The numbers that BM25 takes from a base. Summed, they put several bases on one scale."""

from collections.abc import Sequence
from typing import NamedTuple

from kbfs.model.errors import Invalid


class Tally(NamedTuple):
    """One base's counts for one query."""

    documents: int
    length: int  # of all its texts, in bytes
    having: Sequence[int]  # for each part of the query, how many documents have it


def summed(tallies: Sequence[Tally]) -> Tally:
    documents, lengths, having = zip(*tallies, strict=True)
    if len({*map(len, having)}) > 1:
        raise Invalid("These tallies are of different queries; make each with the same one.")
    return Tally(sum(documents), sum(lengths), [sum(each) for each in zip(*having, strict=True)])
