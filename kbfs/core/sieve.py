"""What a document must contain to match a pattern, so that the store can pass over the rest."""

import re
from typing import NamedTuple

_MOST_NEEDLES = 32
_LONGEST = 64
# Letters beyond ASCII that are another case of an ASCII one.
_OTHER_CASES = {"i": "\u0130\u0131", "k": "\u212a", "s": "\u017f"}

_TOKEN = re.compile(
    r"""(?P<repeat> [*+?] | \{[0-9]*,?[0-9]*\} )
      | (?P<class>  \[ \^?+ \]?+ (?: \[:[a-z]+:\] | \[(?![:.=]) | [^][] )* \] | [.^$] )
      | (?P<plain>  \\[][.^$*+?{}()|\\] | [^\\[{()|] )
      | (?P<escape> \\. )
      | (?P<other>  . )""",
    re.VERBOSE | re.DOTALL,
)


class Sieve(NamedTuple):
    """A document passes if it has any of the needles. The empty one lets all pass."""

    needles: list[bytes]
    ignore_case: bool  # of ASCII letters; the needles are then in lower case


def sieve_for(pattern: str, *, fixed: bool, ignore_case: bool) -> Sieve:
    """`pattern` is as `grep -E` or `grep -F` takes it. In doubt, everything passes."""
    lines = pattern.split("\n")
    branches = [[line] for line in lines] if fixed else [b for x in lines for b in _literals(x)]
    needles = set()
    for literals in branches:
        if ignore_case:
            runs = [run.lower() for text in literals for run in re.findall("[ -~]+", text)]
        needle = max(runs if ignore_case else literals, key=len, default="")[:_LONGEST]
        needles.add(needle)
        if ignore_case:
            needles.update("".join(_OTHER_CASES.get(letter, "") for letter in needle))
    if "" in needles or len(needles) > _MOST_NEEDLES:
        return Sieve([b""], False)
    return Sieve(sorted(each.encode(errors="surrogateescape") for each in needles), ignore_case)


def _literals(pattern: str) -> list[list[str]]:
    """For each top-level alternative, texts that every match of it contains."""
    branches, depth = [[""]], 0
    for token in _TOKEN.finditer(pattern):
        kind, text, literals = token.lastgroup, token[0], branches[-1]
        depth += (text == "(") - (text == ")")
        if depth < 0 or (kind == "other" and text not in "()|"):
            return [[]]
        if depth == 0 and text == "|":
            branches.append([""])
        elif depth == 0 and kind == "plain":
            literals[-1] += text[-1]
        else:
            if kind == "repeat":
                literals[-1] = literals[-1][:-1]
            literals.append("")
    return branches
