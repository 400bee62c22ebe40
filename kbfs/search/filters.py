"""Which documents a ranked search may give: by their paths, and by their front matter."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from kbfs.search.conditions import Condition
from kbfs.search.globs import alternatives
from kbfs.search.path_globs import Glob
from kbfs.search.patterns import BadPattern
from kbfs.text import front_matter

_MOST = 32  # of each kind
_ROOT = "root"  # in the place of the base's name, which a `Glob` expects


class Filter(NamedTuple):
    """A document passes if it matches a glob of `include` (or there is none), matches none of
    `exclude`, and meets every condition of `where`."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    where: Sequence[str] = ()

    def check(self) -> None:
        if any(len(each) > _MOST for each in self):
            raise BadPattern(f"A search takes at most {_MOST} filters of each kind; use fewer.")
        for pattern in (*self.include, *self.exclude):
            _globs(pattern, False)
        for text in self.where:
            _condition(text)

    def within(self, base: str) -> "Filter":
        """The same filter for one base, if its globs may have been written as BASE/PATH."""

        def cut(patterns: Sequence[str]) -> list[str]:
            return [each[len(base) :] if each.startswith(f"{base}/") else each for each in patterns]

        return Filter(cut(self.include), cut(self.exclude), self.where)

    def admits_path(self, path: str) -> bool:
        is_included = not self.include or _matches(path, self.include, False)
        return is_included and not _matches(path, self.exclude, True)

    def admits_head(self, head: bytes) -> bool:
        """Judges a document by its first `front_matter.LONGEST` bytes."""
        fields = front_matter.fields_of(head)
        return all(_condition(text).holds(fields) for text in self.where)


EVERY_DOCUMENT = Filter()

_condition = functools.lru_cache(maxsize=256)(Condition.parse)


def _matches(path: str, patterns: Sequence[str], folders_too: bool) -> bool:
    globs = (glob for pattern in patterns for glob in _globs(pattern, folders_too))
    return any(glob.matches(f"{_ROOT}/{path}") for glob in globs)


@functools.lru_cache(maxsize=256)
def _globs(pattern: str, folders_too: bool) -> list[Glob]:
    """As in gitignore, a slash before its end ties a glob to the base's root, and one at its end
    asks for a folder. A glob with no slash is for a folder's name only if `folders_too`."""
    globs = []
    for each in alternatives(pattern):
        if not each or ".." in each.split("/"):
            raise BadPattern('A glob cannot be empty or have ".."; give one such as *.md.')
        is_tied = each.startswith("/") or "/" in each.rstrip("/")
        whole = f"{_ROOT}/{'' if is_tied else '**/'}{each.rstrip('/')}"
        if not each.endswith("/"):
            globs.append(Glob(whole))
        # `guides/*` stands for what is directly in that folder, unless it is left out.
        if folders_too or each.endswith("/") or (is_tied and not each.endswith("*")):
            globs.append(Glob(f"{whole}/**"))
    return globs
