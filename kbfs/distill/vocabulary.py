"""How well one line fits one repository.

A word speaks for the line as far as the repository uses it more than everyday language does, and
against it as far as the repository uses it less. The words of all software count for little. What
best tells one project from another is a file's name, an identifier, and two words in a row.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kbfs.distill import lexicon
from kbfs.distill.topic import Topic, Word, topic_of
from kbfs.distill.usage import Usage, stem, usage_of
from kbfs.distill.wordlists import EXTENSIONS, PRIVATE
from kbfs.text.terms import Terms, squashed


class _Worth(NamedTuple):
    own: float  # if the repository has it
    generic: float  # if it has it, as any project might
    lacking: float

    def of(self, *, is_known: bool, is_generic: bool, doubt: float = 0) -> float:
        if is_known:
            return self.generic if is_generic else self.own
        return self.lacking * (1 - doubt)


# These were fitted by logistic regression to the tuning part of `make memory`, and rounded.
_PAIR, _IDENTIFIER, _FILE = _Worth(2.7, 1.5, -2.2), _Worth(3, 1.7, -2.3), _Worth(3, 0.5, -3)
_STRONGEST = 5.0  # of one word, before the factors below
_GENERIC, _IN_A_NAME = 0.35, 1.9
_SOFTWARE, _LIFE = 0.3, -4.5  # a word of all software, and one of the rest of life
_MISSING, _UNKNOWN = -1.0, -0.4  # a word that is not in the text; more if it is not of software
_OWN_SENSE = 3  # a repository that uses a word of life this many times as often has a use for it
_SMALL = 20_000  # words; in a repository of that size, it means little that a word is missing
_SPARSE = 1_500  # words; a repository with fewer is known by little more than its file names
_NAME = 3e-4  # the least share that a word of a file's name is taken to have
_RAREST = 1e-6  # in everyday language
_EVERYDAY = 1e-5  # a commoner word need not mean the file that has it for a name
_NO_NAME = 3e-5  # a folder or a package that is called "app" or "work" names nothing
_IN_A_HEADING = 1e-4  # a heading may have no rarer word that the repository lacks
_ENOUGH_FOR_A_HEADING = 1.5
_PROJECT, _PRIVATE = 10.0, -100.0  # for the project's name, and for a plainly private word

_SENTENCES = 0.5  # the share of a repository's Portuguese that is in sentences, and not in labels
_ONLY_IN_PROSE = 1e-4  # few repositories have enough Portuguese prose to miss a commoner word
_ONLY_PORTUGUESE = ("de", "que", "para", "uma", "em", "da", "por")
_POSSESSIVES = ("my", "meu", "minha")
_MOST_QUOTED = 4


class Fit(NamedTuple):
    """What a line's own words say. `why` quotes only the line, and no text of the repository."""

    score: float
    why: str
    # It names the project; or a file, a folder or an identifier of it, and nothing from elsewhere.
    names_a_part: bool = False
    is_unrelated: bool = False  # some words speak against it, and none is even of software
    is_generic: bool = False  # any project could have each of its words


class Vocabulary:
    """What a repository calls its things."""

    def __init__(
        self,
        names: Iterable[str],
        paths: Iterable[str] = (),
        usage: Usage | None = None,
        *,
        aliases: Iterable[str] = (),
    ) -> None:
        """`names` are the project's, and `usage` is of the text in its files."""
        names, aliases = [n for n in names if lexicon.frequency(squashed(n)) < _NO_NAME], [*aliases]
        self.names = [name for name in dict.fromkeys(names + aliases) if squashed(name)]
        # A project called "rich" is not meant by every line with that word.
        coined = [name for name in names if lexicon.frequency(squashed(name)) < _RAREST]
        self._project = Terms(coined + aliases)
        parts = {name for path in paths for name in path.split("/")}
        self._files = {name.lower() for name in parts}
        self._stems = {stem(squashed(name.partition(".")[0])) for name in parts}
        self._text = usage or Usage()
        self._named = usage_of(["\n".join({*self.names, *parts}).encode(errors="replace")])
        total = self._text.words.total()
        # Code has few Portuguese words, so those are set against the Portuguese text alone. Its
        # size is told from that of its commonest words.
        found = sum(self._text.words[word] for word in _ONLY_PORTUGUESE)
        usual = sum(lexicon.frequencies("pt")[word] for word in _ONLY_PORTUGUESE)
        self._sizes = {False: total + _SMALL, True: min(found / usual / _SENTENCES, total) + _SMALL}
        self.is_sparse = total < _SPARSE
        own = {*self._named.words, *map(squashed, aliases)}
        self._private = Terms(sign for sign in PRIVATE if stem(squashed(sign)) not in own)

    def fit(self, topic: Topic) -> Fit:
        if sign := self._private.first(topic.text):
            return Fit(_PRIVATE, f'"{sign}" is private')
        words = [*{word.stem: word for word in topic.words if word.tells}.values()]
        names = dict(self._weighed_names(topic))
        weights = {word.spelling: self._weight(word) for word in words}
        life = dict.fromkeys(self._of_life(topic.words), _LIFE)
        weights |= life | dict(self._weighed_pairs(topic.words))
        score = (sum(weights.values()) + sum(names.values())) / math.sqrt(max(len(words), 1))
        if name := self._project.first(topic.text):
            why = f'it names the project, as "{name}"'
            return Fit(max(score, 0) + _PROJECT, why, names_a_part=True)
        is_named = any(map(self._is_a_name, words)) or _IDENTIFIER.own in names.values()
        is_foreign = bool(life) or min(names.values(), default=0) < 0
        has_a_tie = any(word.is_generic or weights[word.spelling] > 0 for word in words)
        return Fit(
            score,
            _explained(weights | names),
            names_a_part=is_named and not is_foreign,
            is_unrelated=score < 0 and not has_a_tie,
            is_generic=all(word.is_generic for word in words) and not any(names.values()),
        )

    def objection_to_heading(self, text: str) -> str | None:
        """Why a heading is not about this repository, if so. It costs nothing to replace one, so
        it may have no uncommon word that the repository lacks."""
        topic = topic_of(text)
        for word in topic.words:
            if word.frequency < _IN_A_HEADING and not self._share(word):
                return f'the repository has no "{word.spelling}"'
        fit = self.fit(topic)
        return None if fit.score >= _ENOUGH_FOR_A_HEADING else fit.why

    def _is_a_name(self, word: Word) -> bool:
        return word.stem in self._stems and word.frequency < _EVERYDAY and not word.is_generic

    def _share(self, word: Word) -> float:
        share = self._text.words[word.stem] / self._sizes[word.is_portuguese]
        return max(share, _NAME * (word.stem in self._named.words))

    def _doubt(self, *words: Word) -> float:
        """From 0 to 1: how little text there is in which the words could have been."""
        return _SMALL / self._sizes[any(word.is_portuguese for word in words)]

    def _of_life(self, words: list[Word]) -> Iterator[str]:
        """The "my" of "my code" is no such word, in a line that has a word of the repository's own.
        Without one, "my license" and "my class" may well be private."""
        is_at_work = any(self._is_its_own(word) and not word.is_generic for word in words)
        for at, word in enumerate(words):
            owned = words[at + 1 : at + 2] if is_at_work and word.spelling in _POSSESSIVES else []
            if self._is_of_life(word) and not any(each.is_generic for each in owned):
                yield word.spelling

    def _is_its_own(self, word: Word) -> bool:
        return word.stem in self._stems or self._share(word) > _OWN_SENSE * word.frequency

    def _is_of_life(self, word: Word) -> bool:
        return word.is_of_life and not self._is_its_own(word)

    def _weight(self, word: Word) -> float:
        if not (share := self._share(word)):
            if word.is_portuguese and word.frequency > _ONLY_IN_PROSE and not word.is_generic:
                return 0
            return _MISSING * (1 - self._doubt(word)) + (_SOFTWARE if word.is_generic else _UNKNOWN)
        weight = max(0, min(math.log(share / max(word.frequency, _RAREST)), _STRONGEST))
        if word.is_generic:
            return _SOFTWARE + weight * _GENERIC
        return weight * (_IN_A_NAME if word.stem in self._named.words else 1)

    def _weighed_pairs(self, words: list[Word]) -> Iterator[tuple[str, float]]:
        for one, other in itertools.pairwise(words):
            if one.tells and other.tells:
                pair = one.stem, other.stem
                weight = _PAIR.of(
                    is_known=pair in self._text.pairs or pair in self._named.pairs,
                    is_generic=one.is_generic and other.is_generic,
                    doubt=self._doubt(one, other),
                )
                yield f"{one.spelling} {other.spelling}", weight

    def _weighed_names(self, topic: Topic) -> Iterator[tuple[str, float]]:
        for name, is_generic in topic.identifiers:
            is_known = self._text.has(name) or self._named.has(name)
            yield (
                name,
                _IDENTIFIER.of(is_known=is_known, is_generic=is_generic, doubt=self._doubt()),
            )
        for name, is_generic in topic.dotted:
            is_known = name.lower() in self._files
            if is_known or name.rpartition(".")[2] in EXTENSIONS:
                yield name, _FILE.of(is_known=is_known, is_generic=is_generic)


def _explained(weights: dict[str, float]) -> str:
    ranked = sorted(weights, key=lambda words: -abs(weights[words]))
    sides = {
        "for": [f'"{each}"' for each in ranked if weights[each] > 0],
        "against": [f'"{each}"' for each in ranked if weights[each] < 0],
    }
    said = [f"{side} it: {', '.join(them[:_MOST_QUOTED])}" for side, them in sides.items() if them]
    return "; ".join(said) or "it has no telling word"
