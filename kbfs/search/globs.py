"""A shell's patterns for names, and grep's --include, --exclude and --exclude-dir."""

import functools
import re
import string
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import bracex

from kbfs.search.patterns import BadPattern

_LONGEST = 1000
_MOST_ALTERNATIVES = 64
_PIECE = re.compile(
    r"""\[ (?P<negated>[!^]?+) (?P<members> \]?+ (?: \[:\w+:\] | \\. | [^]] )*+ ) \]
      | (?P<extended> [!@+*?] \( [^)]* \| [^)]* \) | [!@] \( .* \) )
      | \\ (?P<escaped> . ) | .""",
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {
    "alnum": str.isalnum,
    "alpha": str.isalpha,
    "blank": " \t".__contains__,
    "digit": string.digits.__contains__,
    "lower": str.islower,
    "punct": string.punctuation.__contains__,
    "space": str.isspace,
    "upper": str.isupper,
    "xdigit": string.hexdigits.__contains__,
}


class NamePattern:
    """A pattern for one name, with `*`, `?`, `[…]` and backslashes. It does not matter whether an
    accent is apart from its letter."""

    def __init__(self, pattern: str) -> None:
        self._pieces = [*_PIECE.finditer(unicodedata.normalize("NFC", pattern))]
        # The texts between its wildcards.
        self.literals = [""]
        for piece in self._pieces:
            if piece["extended"]:
                raise BadPattern(f"A glob has no {piece[0]}; write {{a,b}} for either of two.")
            for kind, _, _ in _MEMBER.findall(piece["members"] or ""):
                if kind and kind not in _CLASSES:
                    raise BadPattern(f"A glob has no [:{kind}:]; use one of {', '.join(_CLASSES)}.")
            if piece["members"] or piece[0] in ("*", "?"):
                self.literals.append("")
            else:
                self.literals[-1] += piece["escaped"] or piece[0]
        has_sets = any(piece["members"] for piece in self._pieces)
        self._for_any_name = None if has_sets else self._for_fnmatch("")

    def matches(self, name: str) -> bool:
        name = unicodedata.normalize("NFC", name)
        return fnmatchcase(name, self._for_any_name or self._for_fnmatch(name))

    def _for_fnmatch(self, name: str) -> str:
        """Rewrites it for fnmatch, which never backtracks far, but knows no `[^…]`, class or
        backslash. So each set is written out, as those characters of `name` that are in it."""
        written = []
        for piece in self._pieces:
            if piece["members"]:
                inside = {c for c in name if _is_in(c, piece["members"]) != bool(piece["negated"])}
                # No name has a slash. It keeps the set from being empty, or starting with "!".
                others = "".join(sorted(inside - {"]", "-"}))
                written.append(f"[{']' * (']' in inside)}/{others}{'-' * ('-' in inside)}]")
            elif piece[0] in ("*", "?"):
                written.append(piece[0])
            else:
                written.append(re.sub(r"[*?[]", r"[\g<0>]", piece["escaped"] or piece[0]))
        return "".join(written)


@functools.lru_cache(maxsize=4096)
def _is_in(character: str, members: str) -> bool:
    return any(
        _CLASSES[kind](character) if kind else first <= character <= (last or first)
        for kind, first, last in _MEMBER.findall(members)
    )


def alternatives(pattern: str) -> list[str]:
    """The patterns that one with `{a,b}` stands for."""
    if len(pattern) > _LONGEST:
        raise BadPattern(f"A pattern has at most {_LONGEST:,} characters; shorten it.")
    if pattern.startswith("!"):
        raise BadPattern("A glob cannot be negated by !; write \\! for a name that starts so.")
    try:
        return bracex.expand(pattern, keep_escapes=True, limit=_MOST_ALTERNATIVES) or [""]
    except bracex.ExpansionLimitException:
        raise BadPattern(f"Braces give at most {_MOST_ALTERNATIVES} patterns; use fewer.") from None


class PathFilter(NamedTuple):
    """Patterns for names, as a shell has them."""

    include: Sequence[str] = ()  # if there are any, a document's name must match one
    exclude: Sequence[str] = ()
    exclude_folders: Sequence[str] = ()

    def check(self) -> None:
        for patterns in self:
            for pattern in patterns:
                _compiled(pattern)

    def admits(self, path: str) -> bool:
        if not any(self):
            return True
        *folders, name = path.split("/")
        if any(_matches(folder, self.exclude_folders) for folder in folders):
            return False
        return _matches(name, self.include or ["*"]) and not _matches(name, self.exclude)


EVERY_PATH = PathFilter()


def admits_in_order(rules: Sequence[tuple[bool, str]], path: str) -> bool:
    """Whether a name passes --include and --exclude rules, each given as (includes, pattern). As in
    grep, the last that matches decides. With none, the name fails if the first rule includes."""
    name = path.rpartition("/")[2]
    deciding = (includes for includes, pattern in reversed(rules) if _matches(name, [pattern]))
    return next(deciding, not (rules and rules[0][0]))


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(each.matches(name) for pattern in patterns for each in _compiled(pattern))


@functools.lru_cache(maxsize=256)
def _compiled(pattern: str) -> list[NamePattern]:
    name = pattern.rstrip("/").removeprefix("**/")
    if "/" in name:
        raise BadPattern(f'"{pattern}" has a slash, and so matches no name; give a name alone.')
    return [NamePattern(each) for each in {*alternatives(name), name}]
