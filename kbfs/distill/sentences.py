"""The sentences of a line, as the grammar reads them."""

import re

from kbfs.distill import english, grammar, portuguese
from kbfs.distill.wordlists import listed

LONGEST_READ = 1000  # characters of a line
_CODE = re.compile(r"`[^`]*`|(?<![\w/.-])[\w-]++(?:[./][\w-]++)++|(?<!\w)[^\W_]*+_\w*")
_SENTENCE_END = re.compile(r"(?<=[.!?;]) ")
_TURNS = listed("if unless until once next caso próximo próxima")  # to what has not happened


def words_of(text: str) -> list[list[str]]:
    """The words of each sentence."""
    return [grammar.words_of(each) for each in texts_of(text)]


def texts_of(text: str) -> list[str]:
    """A name in code is no verb, and stands as "0"."""
    return _SENTENCE_END.split(_CODE.sub("0", grammar.without_tags(text[:LONGEST_READ])))


def unplanned(words: list[str]) -> list[str]:
    """The words of a sentence before it turns to what is yet to happen."""
    if words[:1] == ["se"]:  # "if", which anywhere else is more often a pronoun
        return []
    for at, word in enumerate(words):
        if grammar.is_intent(word) or word in _TURNS or portuguese.is_future(word):
            return words[:at]
        if english.is_plan(word, words[at + 1 :]) or portuguese.is_plan(words[at : at + 2]):
            return words[:at]
    return words
