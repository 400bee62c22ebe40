"""The dictionaries: LemmInflect's English tenses, simplemma's lemmas and wordfreq's frequencies.
Each loads when first asked, as that takes up to a second."""

import functools
from collections.abc import Mapping

_CACHED = 2**16


@functools.cache
def lemmas(language: str) -> Mapping[str, str]:
    """Each form of a word, to its lemma."""
    from simplemma.strategies import DefaultDictionaryFactory

    return DefaultDictionaryFactory().get_dictionary(language)


@functools.lru_cache(_CACHED)
def _english_lemmas(word: str) -> dict[str, tuple[str, ...]]:
    import lemminflect

    return dict(lemminflect.getAllLemmas(word))


def is_english(word: str) -> bool:
    """Whether it is an everyday noun, verb, adjective or adverb."""
    return bool(_english_lemmas(word))


def english_classes(word: str) -> set[str]:
    """Such as NOUN and VERB."""
    return set(_english_lemmas(word))


@functools.cache
def frequencies(language: str) -> Mapping[str, float]:
    """The share of each word in everyday language."""
    import wordfreq

    return wordfreq.get_frequency_dict(language)


def frequency(word: str) -> float:
    """In whichever of the two languages uses it more."""
    return max(frequencies("en").get(word, 0), frequencies("pt").get(word, 0))


@functools.lru_cache(_CACHED)
def english_forms(verb: str) -> dict[str, tuple[str, ...]]:
    """By Penn tag: VB is the base form, VBD the past, and VBN the participle where that differs."""
    import lemminflect

    return dict(lemminflect.getAllInflections(verb, "VERB"))


def english_tenses(word: str) -> set[str]:
    """The tags that it has as a form of any verb."""
    verbs = _english_lemmas(word).get("VERB", ())
    return {tag for verb in verbs for tag, forms in english_forms(verb).items() if word in forms}
