"""What a document must contain to match a pattern, so that the store can pass over the rest."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from kbfs.search.patterns import Token, flags_of, syntax_of, tokens

_MOST_NEEDLES = 32
_LONGEST = 64
# What is beyond ASCII, and yet becomes an ASCII character when a text is composed.
_OTHER_FORMS = {"K": "\u212a", ";": "\u037e", "`": "\u1fef"}
# The same where case is ignored. A dot above makes İ of an I.
_OTHER_CASES = _OTHER_FORMS | {"i": "\u0130\u0131\u0307", "k": "\u212a", "s": "\u017f"}


class Sieve(NamedTuple):
    """A prefilter: a document passes if it has any of the needles. An empty one lets all pass."""

    needles: list[bytes]
    ignore_case: bool  # of ASCII letters; the needles are then in lower case


def sieve_for(pattern: str, *, fixed: bool, ignore_case: bool, perl: bool = False) -> Sieve:
    """The sieve for a pattern of `grep -E`, `-F` or `-P`. In doubt, it lets everything pass."""
    syntax = syntax_of(fixed=fixed, perl=perl)
    lines = [[*tokens(line, syntax)] for line in pattern.split("\n")]
    ignore_case |= any("i" in flags_of(token) for line in lines for token in line)
    others, needles = _OTHER_CASES if ignore_case else _OTHER_FORMS, set[str]()
    for literals in (branch for line in lines for branch in _literals(line)):
        runs = [run.lower() for text in literals for run in re.findall("[ -~]+", text)]
        needle = max(runs if ignore_case else literals, key=len, default="")[:_LONGEST]
        needles.update([needle], *(others.get(character, "") for character in needle))
    if "" in needles or len(needles) > _MOST_NEEDLES:
        return Sieve([b""], False)
    return Sieve(sorted(each.encode(errors="surrogateescape") for each in needles), ignore_case)


def _literals(line: Iterable[Token]) -> list[list[str]]:
    """For each top-level alternative, texts that every match of it contains."""
    branches, depth = [[""]], 0
    for token in line:
        kind, literals = token.kind, branches[-1]
        depth += (kind == "open") - (kind == "close")
        if depth < 0 or kind == "other" or "x" in flags_of(token):
            return [[]]
        if depth == 0 and kind == "or":
            branches.append([""])
        elif depth == 0 and kind == "plain":
            literals[-1] += token.character
        else:
            if kind == "repeat":
                literals[-1] = literals[-1][:-1]
            literals.append("")
    return branches
