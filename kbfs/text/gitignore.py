"""One line in gitignore's syntax. Its library is slow to load, so import this only when needed."""

import re
from typing import NamedTuple, Self

from pathspec import GitIgnoreSpec

# The library lets a pattern for a folder decide for all below it, which git does not: `!*/` takes
# back no file. So patterns and paths both get a last name that no file can have.
_END = "/\0"
_UNESCAPED_SPACES = re.compile(r"(?<!\\) +$")


class Pattern(NamedTuple):
    """What a line matches, and whether it leaves that out or takes it back."""

    spec: GitIgnoreSpec
    only_folders: bool
    ignores: bool

    @classmethod
    def parse(cls, line: str) -> Self:
        """Raises ValueError for a comment, a blank line, or a pattern that is wrong."""
        line = _UNESCAPED_SPACES.sub("", line)
        pattern = line.removeprefix("!").removesuffix("/")
        if not pattern or line.startswith("#") or pattern.replace("\\\\", "").endswith("\\"):
            raise ValueError(line)
        pattern = f"/{pattern.removeprefix('/')}" if "/" in pattern else f"/**/{pattern}"
        pattern += "/*" * pattern.endswith("/**")  # to git, "a/**" is only what is inside a
        spec = GitIgnoreSpec.from_lines([pattern + _END])
        return cls(spec, line.endswith("/"), not line.startswith("!"))

    def matches(self, path: str, *, is_folder: bool) -> bool:
        """Whether it names this very path, whatever it says of the folders above."""
        return (is_folder or not self.only_folders) and self.spec.match_file(path + _END)
