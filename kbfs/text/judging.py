"""Applies the save rule to a save, against all the outside changes of its document.

`save_rule.judge` compares a save with one change. What follows depends on what the writer knows:

- A change after the basis is guarded: the writer must have opened it, and the save must keep it.
- A change that the writer has read after a refusal may be overruled, which leaves a conflict. If it
  is unclear whether the save keeps it, the save is refused once, and its retry lands.
- A change that a harness has vouched for is not judged.
"""

import functools
from typing import NamedTuple

from kbfs.text.fragments import Reach, reach_of
from kbfs.text.lines import Text
from kbfs.text.outside import OutsideChange, OutsideChanges
from kbfs.text.save_rule import Finding


class Knowledge(NamedTuple):
    """What a writer knows of one document. Each number is a revision."""

    basis: int  # it must keep the changes after this
    opened: int = 0  # it has not opened those after this, so it cannot have kept them
    warned_at: int = 0  # up to here, it has read them after a refusal
    vouched_at: int = 0  # up to here, its model is known to have been shown them
    is_retry: bool = False  # a refusal is still open, and it has read the document since
    answered: frozenset[int] = frozenset()  # the changes whose doubt an earlier retry has cleared


class Judgement(NamedTuple):
    """How a text stands to the outside changes of one document."""

    refused: tuple[OutsideChange, ...] = ()  # the changes that it fails to keep, and must
    overruled: tuple[OutsideChange, ...] = ()  # those that it takes back, after a warning
    doubted: tuple[OutsideChange, ...] = ()  # those that it may take back, as a retry
    reach: Reach = Reach.UNKNOWN
    is_undecided: bool = False  # it stops short, and more text might bring back a removed line
    outside: OutsideChanges | None = None  # up to the stored version
    text: Text | None = None  # the text itself, if it is one
    compared: int = 0  # how many bytes were compared


# A mount asks about one save up to three times: ahead of its lock, at the write, and at the close.
@functools.lru_cache(maxsize=2)
def judge_text(outside: OutsideChanges, data: bytes | None, known: Knowledge) -> Judgement:
    """Judges the save `data`, which is None if it is binary or too large to compare."""
    new = None if data is None else Text.of(data)
    if data is not None and data == outside.text:
        return Judgement(reach=Reach.THE_END, outside=outside, text=new)
    guarded = [each for each in outside.changes if each.revision > known.basis]
    last_warned = min(known.warned_at, known.basis)
    warned = [each for each in outside.changes if known.vouched_at < each.revision <= last_warned]
    judged = warned + [each for each in guarded if each.revision <= known.opened]
    findings = outside.findings(new, judged)
    refused = tuple(each for each in guarded if findings.get(each.revision) is not Finding.KEEPS)
    overruled = tuple(each for each in warned if findings[each.revision] is Finding.TAKES_BACK)
    doubted = tuple(
        each
        for each in warned
        if findings[each.revision] is Finding.MAY_TAKE_BACK and each.revision not in known.answered
    )
    if not known.is_retry:  # a doubt is refused once, even if the warning was for another reason
        refused, doubted = doubted + refused, ()
    reach, is_undecided = reach_of(new, outside, guarded or refused)
    compared = len(data or b"") * (1 + len(judged)) + sum(each.size for each in guarded + warned)
    return Judgement(refused, overruled, doubted, reach, is_undecided, outside, new, compared)
