"""Matches paths against a pattern with `*`, `?`, `[…]`, `{a,b}` and `**`. All of it is pure."""

import re
from fnmatch import fnmatchcase
from itertools import takewhile

import bracex

from kbfs.core.errors import Invalid

_LONGEST = 1000
_MOST_ALTERNATIVES = 64
_WILD = re.compile(r"[*?]|\[!?\]?[^]]*\]")


class Glob:
    """A pattern for BASE/PATH. One with no slash is for a name in any folder."""

    def __init__(self, pattern: str) -> None:
        if len(pattern) > _LONGEST:
            raise Invalid(f"A pattern has at most {_LONGEST:,} characters; shorten it.")
        try:
            patterns = bracex.expand(pattern, limit=_MOST_ALTERNATIVES)
        except bracex.ExpansionLimitException:
            raise Invalid(
                f"Braces give at most {_MOST_ALTERNATIVES} patterns; use fewer."
            ) from None
        self._patterns = [_parts(each) for each in patterns or [""]]
        levels = zip(*(parts[:-1] for parts in self._patterns), strict=False)
        plain = takewhile(lambda names: len({*names}) == 1 and not _WILD.search(names[0]), levels)
        self.start = [names[0] for names in plain]  # the names that every match begins with
        needles = {max(_WILD.split(parts[-1]), key=len) for parts in self._patterns}
        self.needle = needles.pop() if len(needles) == 1 else ""  # which every match's name has

    def matches(self, path: str) -> bool:
        return any(len(parts) in _reached(parts, path.split("/")) for parts in self._patterns)

    def may_match_in(self, folder: str) -> bool:
        """Whether something directly in this folder can match."""
        names = folder.rstrip("/").split("/")
        return any(len(parts) - 1 in _reached(parts, names) for parts in self._patterns)


def _parts(pattern: str) -> list[str]:
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    if not parts:
        raise Invalid("The pattern is empty; give one such as **/*.md.")
    return ["**"] * (len(parts) == 1) + parts + ["*"] * (parts[-1] == "**")


def _reached(parts: list[str], names: list[str]) -> set[int]:
    """Each number of the pattern's parts that these names can use up."""

    def onwards(reached: set[int]) -> set[int]:
        for n, part in enumerate(parts):
            if part == "**" and n in reached:
                reached.add(n + 1)
        return reached

    reached = onwards({0})
    for name in names:
        fitting = (n for n in reached if n < len(parts) and fnmatchcase(name, parts[n]))
        reached = onwards({n + (parts[n] != "**") for n in fitting})
    return reached
