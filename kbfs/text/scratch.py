"""Which paths are scratch: what tools generate, which stays on the local disk and is never stored.

The rules speak only of names that are new to a base. A caller asks first whether the base has the
name, since what is stored stays stored whatever a rule says.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

from kbfs.model.names import IGNORE_FILE, is_generated
from kbfs.model.nodes import Kind
from kbfs.text import encoding

if TYPE_CHECKING:
    from kbfs.text.gitignore import Pattern

MAX_SIZE = 32 * 1024
# Matching time grows with the length of a name to this power, and any writer may add a line.
_MOST_WILDCARDS = 4


class ScratchRules(NamedTuple):
    """The short list of names, and what a `.kbfsignore` adds to it or takes from it."""

    data: bytes = b""  # of that file
    patterns: Sequence["Pattern"] = ()
    problem: str | None = None  # what was passed over, and why

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Reads a `.kbfsignore`, of which one byte more than `MAX_SIZE` is enough."""
        if len(data) > MAX_SIZE:
            return cls(problem=f"it is over {MAX_SIZE:,} bytes, so none of it counts")
        text = encoding.decode(data, encoding.errors_for(data))
        if "\0" in text:
            return cls(problem="it is not text, so none of it counts")
        patterns, wrong = [], []
        for number, line in enumerate(re.split(r"\r\n?|\n", encoding.composed(text)), 1):
            if line.strip() and not line.startswith("#"):
                try:
                    patterns.append(_pattern(line))
                except (ValueError, re.error):
                    wrong.append(number)
        if not wrong:
            return cls(data, patterns)
        others = f", nor do {len(wrong) - 1:,} more" * (len(wrong) > 1)
        why = f"is no pattern, or has over {_MOST_WILDCARDS} wildcards"
        return cls(data, patterns, f"line {wrong[0]} {why}, so it does not count{others}")

    def is_scratch(self, path: str, kind: Kind) -> bool:
        """Whether something new at this path of a base stays local. As in git, a folder decides for
        all that is in it."""
        return self.ruled_part(path, kind) is not None

    def ruled_part(self, path: str, kind: Kind) -> str | None:
        """The end of a path, from the first name that the rules make scratch, if they do."""
        if path == IGNORE_FILE:
            return None
        names = (encoding.composed(path) if self.patterns else path).split("/")
        for depth in range(1, len(names) + 1):
            if self._names(names[:depth], kind if depth == len(names) else "folder"):
                return "/".join(names[depth - 1 :])
        return None

    def _names(self, names: list[str], kind: Kind) -> bool:
        for pattern in reversed(self.patterns):
            if pattern.matches("/".join(names), is_folder=kind == "folder"):
                return pattern.ignores
        return is_generated(names[-1]) and kind != "document"


def _pattern(line: str) -> "Pattern":
    from kbfs.text.gitignore import Pattern

    # The library makes a wildcard of each star, but for a whole name of two.
    if sum(1 if name == "**" else name.count("*") for name in line.split("/")) > _MOST_WILDCARDS:
        raise ValueError(line)
    return Pattern.parse(line)
