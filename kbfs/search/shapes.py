"""The shape of a word that a pattern needs, by which the index serves one with no literal text.

Letters and digits in a row are always within one of the index's words. So `id=[0-9a-f]{40}` can
match only a document that has a word with forty of those, and the store looks through its words.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kbfs.search.patterns import Token

_LEAST = 3  # characters; most documents have a word of any shorter shape
_LONGEST = 64
_SET = re.compile(r"\[((?:[0-9]-[0-9]|[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9a-zA-Z])+)\]")
_BOUNDS = re.compile(r"\{([0-9]{1,4})(,[0-9]*)?\}")
_OTHER_DIGITS = "\u0660-\U0010ffff"  # includes those of every other script
_NAMED = {
    r"\d": f"0-9{_OTHER_DIGITS}",
    "[[:digit:]]": "0-9",
    "[[:xdigit:]]": f"0-9a-fA-F{_OTHER_DIGITS}",
}
# The index cuts Thai and Lao into pairs, so a longer number is in no one word.
_CUT_DIGIT = "[\u0e50-\u0e59\u0ed0-\u0ed9]{1}"
_OTHER_CASES = "\u0130\u0131\u017f\u212a"  # of i, s and k


class _Piece(NamedTuple):
    """Some characters in a row, each from one set."""

    members: str
    least: int = 1
    may_be_more: bool = False


def shape_of(branches: Sequence[Sequence[Token]], *, ignore_case: bool) -> str:
    """A regular expression for Postgres, of which each match of these alternatives has a match
    within one word. It is empty if there is none, or if it would say no more than literal text."""
    runs = [max(_runs(branch), key=_length) for branch in branches]
    pieces = [piece for run in runs for piece in run]
    if min(map(_length, runs)) < _LEAST or len(pieces) > _LONGEST:
        return ""
    if all(len(piece.members) == piece.least == 1 for piece in pieces):
        return ""
    written = ["".join(_written(piece, ignore_case) for piece in run) for run in runs]
    has_other_digits = any(_OTHER_DIGITS in piece.members for piece in pieces)
    return "|".join(written + [_CUT_DIGIT] * has_other_digits)


def _runs(branch: Iterable[Token]) -> list[list[_Piece]]:
    """The stretches of a branch that match only letters and digits."""
    runs, may_repeat = [list[_Piece]()], False
    for token in branch:
        run = runs[-1]
        if members := _members(token):
            run.append(_Piece(members))
        elif token.kind == "repeat" and may_repeat and (bounds := _bounds(token.text)):
            run[-1] = _Piece(run[-1].members, *bounds)
        else:
            if token.kind == "repeat":
                del run[-1:]
            runs.append([])
        may_repeat = bool(members)
    return runs


def _members(token: Token) -> str | None:
    if token.kind == "plain":
        return token.character if token.character.isascii() and token.character.isalnum() else None
    found = _SET.fullmatch(token.text)
    is_sound = found and all(a <= b for a, b in re.findall("(.)-(.)", found[1]))
    return found[1] if found and is_sound else _NAMED.get(token.text)


def _bounds(repeat: str) -> tuple[int, bool] | None:
    if found := _BOUNDS.fullmatch(repeat):
        return min(int(found[1]), _LONGEST), bool(found[2]) or int(found[1]) > _LONGEST
    return {"*": (0, True), "?": (0, True), "+": (1, True)}.get(repeat)


def _length(run: Iterable[_Piece]) -> int:
    return sum(piece.least for piece in run)


def _written(piece: _Piece, ignore_case: bool) -> str:
    members = piece.members
    if ignore_case and (letters := "".join(re.findall("[a-zA-Z](?:-.)?", members))):
        members += letters.swapcase() + _OTHER_CASES
    return f"[{members}]{{{piece.least}{',' * piece.may_be_more}}}"
