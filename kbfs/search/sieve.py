"""What a document must contain to match a pattern, so that the store can pass over the rest."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from kbfs.search.patterns import Token, flags_of, syntax_of, tokens
from kbfs.search.shapes import shape_of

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
    shape: str = ""  # of a word that a document must have too; only the index looks for it
    # Having the needle is matching, and the caller asks only which documents match. So the store
    # may give the needle in place of a document that surely has it.
    decides: bool = False


def sieve_for(pattern: str, *, fixed: bool, ignore_case: bool, perl: bool = False) -> Sieve:
    """The sieve for a pattern of `grep -E`, `-F` or `-P`. In doubt, it lets everything pass."""
    syntax = syntax_of(fixed=fixed, perl=perl)
    lines = [[*tokens(line, syntax)] for line in pattern.split("\n")]
    ignore_case |= any("i" in flags_of(token) for line in lines for token in line)
    others, needles = _OTHER_CASES if ignore_case else _OTHER_FORMS, set[str]()
    branches = [branch for line in lines for branch in _branches(line)]
    shape = shape_of(branches, ignore_case=ignore_case)
    for literals in map(_literals, branches):
        runs = [run.lower() for text in literals for run in re.findall("[ -~]+", text)]
        needle = max(runs if ignore_case else literals, key=len, default="")[:_LONGEST]
        needles.update([needle], *(others.get(character, "") for character in needle))
    if "" in needles or len(needles) > _MOST_NEEDLES:
        return Sieve([b""], False, shape)
    encoded = sorted(each.encode(errors="surrogateescape") for each in needles)
    return Sieve(encoded, ignore_case, shape)


def is_its_needle(pattern: str, sieve: Sieve, *, fixed: bool, perl: bool) -> bool:
    """Whether a pattern matches exactly the lines that have its sieve's only needle."""
    parts = [*tokens(pattern, syntax_of(fixed=fixed, perl=perl))]
    text = "".join(token.character for token in parts)
    is_plain = all(token.kind == "plain" for token in parts) and re.fullmatch("[ -~]+", text)
    return bool(is_plain) and not sieve.ignore_case and sieve.needles == [text.encode()]


def _branches(line: Iterable[Token]) -> list[list[Token]]:
    """The top-level alternatives, in which only its closing token stands for a group. A pattern
    that is not understood has one empty alternative."""
    branches, depth = [list[Token]()], 0
    for token in line:
        depth += (token.kind == "open") - (token.kind == "close")
        if depth < 0 or token.kind == "other" or "x" in flags_of(token):
            return [[]]
        if depth == 0 and token.kind == "or":
            branches.append([])
        elif depth == 0:
            branches[-1].append(token)
    return branches


def _literals(branch: Iterable[Token]) -> list[str]:
    """Texts that every match of an alternative contains."""
    literals = [""]
    for token in branch:
        if token.kind == "plain":
            literals[-1] += token.character
        else:
            if token.kind == "repeat":
                literals[-1] = literals[-1][:-1]
            literals.append("")
    return literals
