"""Matches paths against a pattern with `*`, `?`, `[…]`, `{a,b}` and `**`. All of it is pure."""

import re
from itertools import takewhile

from kbfs.model.errors import Invalid
from kbfs.search.globs import NamePattern, alternatives

_Part = NamePattern | None  # None stands for any number of folders


class Glob:
    """A pattern for BASE/PATH. One with no slash is for a name in any folder."""

    def __init__(self, pattern: str) -> None:
        self._patterns = [_parts(each) for each in alternatives(pattern)]
        levels = zip(*(map(_only_name, parts[:-1]) for parts in self._patterns), strict=False)
        plain = takewhile(lambda names: len({*names}) == 1 and names[0], levels)
        self.start = [names[0] for names in plain]  # the names that every match begins with
        needles = {_needle(parts[-1]) for parts in self._patterns}
        self.needle = needles.pop() if len(needles) == 1 else ""  # which every match's name has

    def matches(self, path: str) -> bool:
        return any(len(parts) in _reached(parts, path.split("/")) for parts in self._patterns)

    def may_match_in(self, folder: str) -> bool:
        """Whether something directly in this folder can match."""
        names = folder.rstrip("/").split("/")
        return any(len(parts) - 1 in _reached(parts, names) for parts in self._patterns)


def _parts(pattern: str) -> list[_Part]:
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    if not parts:
        raise Invalid("The pattern is empty; give one such as **/*.md.")
    if ".." in parts:
        raise Invalid('A pattern cannot have ".."; write it in full, as BASE/PATH.')
    if pattern.endswith("/") and parts[-1] != "**":
        raise Invalid(
            "glob finds documents, not folders; end the pattern with * or **, or use list."
        )
    parts = ["**"] * (len(parts) == 1) + parts + ["*"] * (parts[-1] == "**")
    return [None if part == "**" else NamePattern(part) for part in parts]


def _only_name(part: _Part) -> str:
    """The one name that a part matches, if there is one. Beyond ASCII, a name has two spellings."""
    return (
        part.literals[0] if part and len(part.literals) == 1 and part.literals[0].isascii() else ""
    )


def _needle(part: _Part) -> str:
    runs = re.findall("[ -~]+", "\0".join(part.literals if part else ()))
    return max(runs, key=len, default="")


def _reached(parts: list[_Part], names: list[str]) -> set[int]:
    """Each number of the pattern's parts that these names can use up."""

    def onwards(reached: set[int]) -> set[int]:
        for n, part in enumerate(parts):
            if part is None and n in reached:
                reached.add(n + 1)
        return reached

    reached = onwards({0})
    for name in names:
        waiting = ((n, parts[n]) for n in reached if n < len(parts))
        reached = onwards({n + bool(part) for n, part in waiting if not part or part.matches(name)})
    return reached
