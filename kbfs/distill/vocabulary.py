"""What a repository calls its things, and whether a line touches that."""

import re
from collections.abc import Iterable

from kbfs.core.terms import Terms, squashed, words
from kbfs.distill import lexicon
from kbfs.distill.wordlists import CHORES, ELSEWHERE, ELSEWHERE_PHRASES, GENERIC, PRIVATE, SOFTWARE

_FILE_NAME = re.compile(r"(?<![\w.-])[\w-]++(?:\.\w++)++")
_LONGEST_NAME = 6  # words


def _singular(word: str) -> str:
    """Not always a word, but the same for both numbers: cache and caches give `cach`."""
    if len(word) > 4 and word.endswith(("ies", "oes")):
        return word[:-3] + ("y" if word.endswith("ies") else "ao")
    if len(word) > 3 and not word.endswith(("ss", "us")):
        word = word.removesuffix("s")
    return word.removesuffix("e") if len(word) > 4 else word


_GENERIC = frozenset(map(_singular, GENERIC))
_CHORES = frozenset(map(_singular, CHORES))
_SOFTWARE = frozenset(map(_singular, SOFTWARE))
_ELSEWHERE = frozenset(map(_singular, ELSEWHERE))
_MINE = {"my", "meu", "minha"}  # "Fixed my typo in the parser" is work
_ELSEWHERE_PHRASES = Terms(ELSEWHERE_PHRASES)


class Vocabulary:
    """An everyday word may be a file's name and still be about something else: an invoice, a
    driver. So the less a name is the repository's own, the more the rest of the line must show."""

    def __init__(
        self, names: Iterable[str], paths: Iterable[str] = (), packages: Iterable[str] = ()
    ) -> None:
        """`names` are the project's and its aliases; `packages` are what its manifests name."""
        self.names = [name for name in dict.fromkeys(names) if squashed(name)]
        self._project = Terms(self.names)
        self._files: set[str] = set()
        self._own: set[str] = set()  # names of several words
        self._whole: set[str] = set()
        self._parts: set[str] = set()
        for name in {name for path in paths for name in path.split("/")}:
            if self._add(name.lstrip(".").partition(".")[0], self._own) and "." in name:
                self._files.add(name.casefold())
        of_files = self._whole | self._parts
        for package in packages:
            self._add(package, self._whole)
        self._shared = (self._whole | self._parts) - of_files | _CHORES  # with other projects
        own = self._whole | self._parts | {_singular(w) for name in self.names for w in words(name)}
        self._private, self._elsewhere = (
            Terms(sign for sign in signs if _singular(squashed(sign)) not in own)
            for signs in (PRIVATE, (*ELSEWHERE, *ELSEWHERE_PHRASES))
        )
        self._starts = {
            name[:end] for name in self._own | self._whole for end in range(1, len(name) + 1)
        }

    def _add(self, name: str, if_compound: set[str]) -> bool:
        parts = [word for word in words(name) if not word.isdigit()]
        stems = set(map(_singular, parts))
        self._parts |= stems & _CHORES
        telling = {stem for stem in stems - _GENERIC - _CHORES if len(stem) > 2}
        if not telling:
            return bool(stems & _CHORES)
        if len(parts) > 1:
            if_compound.add("".join(map(_singular, parts[:_LONGEST_NAME])))
        whole = "".join(parts)
        self._whole.add(_singular(whole))  # for a name that a line writes as one word
        (self._whole if len(telling) == 1 else self._parts).update(telling)
        return True

    def objection(self, text: str, *, is_heading: bool = False) -> str | None:
        """Why the line is not about this repository; None if it is. A heading costs nothing to
        replace, so no name outweighs a word there that points elsewhere."""
        if sign := self._private.first(text) or (is_heading and self._elsewhere.first(text)):
            return f'"{sign}" points elsewhere'
        if self._project.first(text):
            return None
        if "." in text and not self._files.isdisjoint(_FILE_NAME.findall(text.casefold())):
            return None
        spelled = words(text)
        stems = list(map(_singular, spelled))
        phrases = self._phrases(stems)
        if phrases & self._own:
            return None
        whole, parts = phrases & self._whole, self._parts.intersection(stems)
        if not whole and not parts:
            return "it names nothing in the repository"
        by_stem = dict(zip(stems, spelled, strict=True))
        hits = {stem: by_stem.get(stem, stem) for stem in sorted(whole or parts)}
        is_software = not _SOFTWARE.isdisjoint(stems)
        signs = _ELSEWHERE.intersection(stems) - whole - parts - (_MINE if is_software else set())
        sign = min(map(by_stem.__getitem__, signs), default=_ELSEWHERE_PHRASES.first(text))
        if not sign and (whole or len(parts) > 1 or is_software):
            return None
        if any(stem not in self._shared and not lexicon.is_known(hits[stem]) for stem in hits):
            return None  # a coined name, such as geocoder
        hit = next(iter(hits.values()))
        if sign:
            return f'it has "{hit}", but "{sign}" points elsewhere'
        return None if not lexicon.is_known(hit) else f'"{hit}" is only a part of a longer name'

    def _phrases(self, stems: list[str]) -> set[str]:
        """The runs of words that begin a name."""
        found: set[str] = set()
        begun: list[str] = []
        for stem in stems:
            begun = [start for old in (*begun, "") if (start := old + stem) in self._starts]
            found.update(begun)
        return found


def is_generic(name: str) -> bool:
    return all(_singular(word) in _GENERIC or word.isdigit() for word in words(name))
