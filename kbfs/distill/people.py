"""The people whom the notes identify, and the lines that name them."""

import re
from collections.abc import Iterable

from kbfs.distill import inline, lexicon
from kbfs.distill.wordlists import listed
from kbfs.text.terms import Terms, squashed, words

_TAG = re.compile(r"pieces://persons?/", re.IGNORECASE)
_BEFORE = 200
_LINKED = re.compile(r"\[([^\[\]]+)\] ?(?:\( ?<?|: ?<?)$")
_DEFINED = re.compile(rf"\[([^\[\]]++)\]: ?<?{_TAG.pattern}", re.IGNORECASE)
_REFERENCE = re.compile(r"\[([^\[\]]++)\]\[([^\[\]]++)\]")
_ASIDE = re.compile(r"\([^()]*\)|<[^<>]*>")
_ANCHORED = re.compile(r"""[^\s<>"']*["'][^<>]*>([^<>]+)</a>""")
_PARTICLES = listed("da de do das dos e van von der den del di la le bin al the of and")
_TITLES = listed("dr dra mr mrs ms sr sra prof jr")
_WORD = re.compile(r"@?[^\W\d_]+")


def is_tagged(text: str) -> bool:
    return bool(_TAG.search(text))


class People:
    def __init__(self, texts: Iterable[str]) -> None:
        texts = [*texts]
        tagged = [inline.decoded(inline.visible(x)) for x in texts if "person" in x.lower()]
        names = {name for text in tagged for name in _tagged_names(text)}
        if labels := {label.lower() for text in tagged for label in _DEFINED.findall(text)}:
            links = (link for text in texts for link in _REFERENCE.findall(inline.visible(text)))
            names |= {_name_in(text) for text, label in links if label.lower() in labels}
        parts = {name: [part for part in words(name) if part.isalpha()] for name in sorted(names)}
        self._full = Terms(name for name, each in parts.items() if len(each) > 1)
        self._parts = {
            part: name
            for name, each in parts.items()
            for part in each
            if len(part) > 1 and (len(each) == 1 or part not in _PARTICLES | _TITLES)
        }

    def named_in(self, text: str) -> str | None:
        """A first or last name alone counts, unless it is an everyday word in lower case."""
        if not self._parts:
            return None
        if name := self._full.first(text):
            return name
        for part in sorted(self._parts.keys() & words(text)):
            spellings = {word for word in _WORD.findall(text) if squashed(word) == part}
            if spellings != {part} or not _is_everyday(part):
                return self._parts[part]
        return None


def _is_everyday(word: str) -> bool:
    """Mark, will, campos, dias. The Portuguese lexicon has first names too, but not as plurals."""
    return lexicon.is_english(word) or lexicon.lemmas("pt").get(word, word) == word[:-1]


def _name_in(link: str) -> str:
    """A link's text without "(Acme)" or ", CTO". But "Quintela, Ana" is all a name."""
    name, *rest = (part.split() for part in re.split("[(<,]", _ASIDE.sub(" ", inline.plain(link))))
    is_inverted = rest and len(name) == len(rest[0]) == 1 and rest[0][0].istitle()
    return " ".join(rest[0] + name if is_inverted else name)


def _tagged_names(text: str) -> Iterable[str]:
    for tag in _TAG.finditer(text):
        before = text[max(tag.start() - _BEFORE, 0) : tag.start()]
        if link := _LINKED.search(before) or _ANCHORED.match(text, tag.end(), tag.end() + _BEFORE):
            yield _name_in(link[1])
            continue
        # A bare tag follows its name: the capitalised words, but not the one that opens the line.
        name: list[str] = []
        leading = before.rstrip(" (<[:*-").split()
        for word in reversed(leading[-5:]):
            word = word.strip("*@")  # noqa: PLW2901
            if not word[:1].isupper() and not (name and word in _PARTICLES):
                break
            name.insert(0, word)
        if len(name) == len(leading) > 1 and "VBD" in lexicon.english_tenses(name[0].lower()):
            del name[0]
        while name and name[0] in _PARTICLES:
            del name[0]
        yield " ".join(name)
