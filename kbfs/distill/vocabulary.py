"""Whether a line is about a repository.

A word speaks for the line as far as the repository uses it more than everyday language does, and
against it as far as the repository uses it less. Two words in a row speak for it if the repository
has them in a row too, which is what best tells one software project from another.
"""

import itertools
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from kbfs.distill import lexicon
from kbfs.distill.usage import Usage, spellings, stem
from kbfs.distill.wordlists import PRIVATE
from kbfs.text.terms import Terms, squashed

# These were fitted to the tuning part of `make memory`.
_ENOUGH, _ENOUGH_IF_STRICT = 1.5, 6.0
_STRONGEST = 5.0  # of one word
_PAIR, _NO_PAIR = 3.0, -1.5
_AGAINST = 0.7  # what a word against is worth, beside one in favour
_UNSEEN = 0.03  # how likely a word is that a large repository lacks, beside everyday language
_SMALL = 20_000  # words; in a repository of that size, it means little that a word is missing
_NAME = 3e-4  # the least share that a word of a file's name is taken to have
_RAREST, _COMMONEST = 1e-6, 1e-3  # in everyday language; commoner words tell nothing
_NO_NAME = 3e-5  # a folder or a package that is called "app" or "work" names nothing
_IN_A_HEADING = 1e-4  # a heading may have no rarer word that the repository lacks

_SENTENCES = 0.5  # the share of a repository's Portuguese that is in sentences, and not in labels
_ONLY_PORTUGUESE = ("de", "que", "para", "uma", "em", "da", "por")
# Addresses, mentions, hashes, and what redaction leaves.
_NO_TOPIC = re.compile(
    r"\b(?:https?://|www\.)\S+|(?<!\w)@[\w-]+|\b(?=[a-f]*\d)[0-9a-f]{7,}\b"
    r"|\[(?:phone|email|path|secret)\]"
)
_LONGEST_READ = 2000  # characters of a line
_MOST_NAMED = 4


class Verdict(NamedTuple):
    """Whether a line is relevant, and the words of it that decided."""

    is_relevant: bool
    why: str


class Vocabulary:
    """What a repository calls its things."""

    def __init__(
        self,
        names: Iterable[str],
        paths: Iterable[str] = (),
        usage: Usage | None = None,
        *,
        aliases: Iterable[str] = (),
        strict: bool = False,
    ) -> None:
        """`names` are the project's, and `usage` is of the text in its files."""
        names, aliases = [n for n in names if lexicon.frequency(squashed(n)) < _NO_NAME], [*aliases]
        self.names = [name for name in dict.fromkeys(names + aliases) if squashed(name)]
        # A project called "rich" is not meant by every line with that word.
        coined = [name for name in names if lexicon.frequency(squashed(name)) < _RAREST]
        self._project = Terms(coined + aliases)
        self._text, self._named = usage or Usage(), Usage()
        self._named.add("\n".join({*self.names, *(n for path in paths for n in path.split("/"))}))
        total = self._text.words.total()
        # Code has few Portuguese words, so those are set against the Portuguese text alone. Its
        # size is told from that of its commonest words.
        found = sum(self._text.words[word] for word in _ONLY_PORTUGUESE)
        usual = sum(lexicon.frequencies("pt")[word] for word in _ONLY_PORTUGUESE)
        self._sizes = {False: total + _SMALL, True: min(found / usual / _SENTENCES, total) + _SMALL}
        self._enough = _ENOUGH_IF_STRICT if strict else _ENOUGH
        own = {*self._named.words, *map(squashed, aliases)}
        self._private = Terms(sign for sign in PRIVATE if stem(squashed(sign)) not in own)

    def objection(self, text: str, *, is_heading: bool = False) -> str | None:
        """Why the line is not about this repository; None if it is."""
        is_relevant, why = self.judge(text, is_heading=is_heading)
        return None if is_relevant else why

    def judge(self, text: str, *, is_heading: bool = False) -> Verdict:
        if sign := self._private.first(text):
            return Verdict(False, f'"{sign}" is private')
        words = _words(_NO_TOPIC.sub(" ", text[:_LONGEST_READ]))
        if is_heading:  # which costs nothing to replace
            for word in words:
                if word.frequency < _IN_A_HEADING and not self._share(word):
                    return Verdict(False, f'the repository has no "{word.spelling}"')
        if name := self._project.first(text):
            return Verdict(True, f'it names the project, as "{name}"')
        weights = self._weights(words)
        telling = len({word.stem for word in words[1:] if word.tells})
        score = sum(weights.values()) / math.sqrt(max(telling, 1))
        enough = _ENOUGH if is_heading else self._enough
        return Verdict(score >= enough, _explained(score, enough, weights))

    def _share(self, word: "_Word") -> float:
        share = self._text.words[word.stem] / self._sizes[word.is_portuguese]
        return max(share, _NAME * (word.stem in self._named.words))

    def _doubt(self, word: "_Word") -> float:
        """From 0 to 1: how little text there is in which the word could have been."""
        return _SMALL / self._sizes[word.is_portuguese]

    def _weights(self, words: list["_Word"]) -> dict[str, float]:
        """The opening word is mostly a verb such as "fixed", which never counts against."""
        weights = {}
        for word in {word.stem: word for word in words if word.tells}.values():
            ratio = _UNSEEN + self._doubt(word) / 2
            ratio += self._share(word) / max(word.frequency, _RAREST)
            weight = min(math.log(ratio), _STRONGEST)
            if weight > 0 or word != words[0]:
                weights[word.spelling] = weight * (_AGAINST if weight < 0 else 1)
        for one, other in itertools.pairwise(words[1:]):
            if one.tells and other.tells:
                pair = one.stem, other.stem
                is_known = pair in self._text.pairs or pair in self._named.pairs
                weight = _PAIR if is_known else _NO_PAIR * (1 - max(map(self._doubt, (one, other))))
                weights[f"{one.spelling} {other.spelling}"] = weight
        return weights


class _Word(NamedTuple):
    spelling: str
    stem: str
    frequency: float  # in everyday language
    is_portuguese: bool

    @property
    def tells(self) -> bool:
        return len(self.stem) > 1 and self.frequency < _COMMONEST


def _words(text: str) -> list[_Word]:
    found = []
    for run in re.findall(r"[^\W\d_]+", text):
        parts = spellings(run)
        for part in parts:
            # The frequencies are of words with their accents.
            spelling = (run if len(parts) == 1 else part).lower()
            frequency = max(lexicon.frequency(spelling), lexicon.frequency(spelling.rstrip("s")))
            english, portuguese = (lexicon.frequencies(x).get(spelling, 0) for x in ("en", "pt"))
            found.append(_Word(spelling, stem(part), frequency, portuguese > 10 * english))
    return found


def _explained(score: float, enough: float, weights: dict[str, float]) -> str:
    """It quotes only the line, and so no text of the repository."""
    ranked = sorted(weights, key=lambda words: -abs(weights[words]))
    sides = {
        "for": [f'"{each}"' for each in ranked if weights[each] > 0],
        "against": [f'"{each}"' for each in ranked if weights[each] < 0],
    }
    said = [f"{side} it: {', '.join(them[:_MOST_NAMED])}" for side, them in sides.items() if them]
    return "; ".join([f"it scores {score:.1f}, and needs {enough}", *said])
