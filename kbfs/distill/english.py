"""Whether English words open in the past."""

import itertools
import re
from collections.abc import Sequence

from kbfs.distill import lexicon
from kbfs.distill.wordlists import listed

SUBORDINATORS = listed("that which who what when where while because since how whether")
_SUBJECTS = listed("i we you he she it they")
_ADVERBS = listed("also just then finally already later first yesterday today")
_HAVE = listed("have has i've we've you've they've")
_DETERMINERS = listed("""the a an all our my its it their them this that these those every each some
    both one two three""")
_WRITERS = listed("i we i've we've")
_BE = listed("was were been")
_PRESENT = listed("is are be being get gets")
_ACTIONS = ("tion", "sion", "ment", "al", "up")  # the endings of nouns that are made from verbs
_FUNCTION_WORD = 1e-3  # a commoner word is no noun that a participle could describe
_MODALS = listed("could would should might must ought")
_PLANS = listed("planned intended hoped wanted wished meant aimed proposed promised considered")
_PLANS_WITH_TO = listed("needed expected going about supposed planning hoping scheduled")
# These open a verbless phrase more often than a sentence: "Detailed notes on the parser".
_ADJECTIVES = listed("""advanced blocked detailed expected failed interested limited needed nested
    related required stuck suggested supposed tired worried""")
_NEGATIONS = listed("no not never nothing none neither nor zero without")
_NO_SUBJECT = re.compile(r"no (?!longer )|nothing |none of |neither ")
_DENIED = re.compile(
    r" (?:has|have|had|was|were)(?:n't|(?: still)? not| never)(?: (?:yet|been|\w+ly))*$"
)
_PARTLY = listed("almost nearly half partly partially mostly")
_BEFORE_A_CIRCUMSTANCE = listed("with after before")
_WEEKDAYS = listed("monday tuesday wednesday thursday friday saturday sunday")
_WORK = listed("""added adjusted applied completed configured corrected created deleted
    deployed documented finished fixed implemented improved installed integrated merged migrated
    moved refactored released removed renamed replaced resolved rewritten updated upgraded""")
# The base form of one verb, and a rare past of another.
_MOSTLY_BASE = listed("feed lay ground bore")


def is_past(words: Sequence[str]) -> bool:
    """`words` are in lower case."""
    has_subject = is_perfect = False
    for at, word in enumerate(words[:5]):
        if word in _HAVE:
            is_perfect = True
        elif word in _SUBJECTS and not is_perfect:
            has_subject = True
        elif word not in _ADVERBS and not (word.endswith("ly") and _is_adverb(word)):
            rest = words[at + 1 :]
            if is_perfect and "VBN" in lexicon.english_tenses(word):
                return not is_plan(word, rest) and word != "got"
            return not is_plan(word, rest) and _is_past_verb(word, rest, has_subject)
    return False


def tells_of_work(words: Sequence[str], at: int) -> bool:
    """Whether the word at a place is the verb of "we also fixed" or of "was added"."""
    word, start = words[at], at - 1
    while start > 0 and at - start < 3 and _is_filler(words[start]):
        start -= 1
    if start < 0 or _is_filler(word) or word in _BE:
        return False
    if words[start] in _WRITERS:
        return is_past(words[start:])
    return words[start] in _BE and word not in _ADJECTIVES and _is_participle(word)


def may_be_past(words: Sequence[str], at: int) -> bool:
    """As in "The build broke" and "Layout approved", but not "is cached" or "a cached file"."""
    word, before = words[at], "".join(words[at - 1 : at])
    if tells_of_work(words, at):
        return True
    if word in _BE or before in _PRESENT or before in _DETERMINERS or _is_own_past(word):
        return False
    is_last = at == len(words) - 1
    ends_a_phrase = is_last or lexicon.frequency(words[at + 1]) > _FUNCTION_WORD
    return ends_a_phrase and (_is_past_verb(word, (), False) or _is_participle(word))


def denies(words: Sequence[str], at: int) -> bool:
    """Whether the word at a place is the verb of "has not been added" or "nothing was added"."""
    before = " ".join(words[:at])
    if _NO_SUBJECT.match(before):
        return tells_of_work(words, at)
    return bool(_DENIED.search(before)) and _is_participle(words[at])


def is_headline(words: Sequence[str], at: int) -> bool:
    """Whether the word at a place is the verb of "README updated for the release"."""
    if not at or words[at] not in _WORK or not may_be_past(words, at):
        return False
    is_due = any(a == "by" and b in _WEEKDAYS for a, b in itertools.pairwise(words[at:]))
    return not is_due and _is_a_subject(words[:at])


def _is_a_subject(words: Sequence[str]) -> bool:
    """Whether they only name a thing. "Keep docs" and "Export skips files" have a verb already, so
    a participle after them describes their last word."""
    others = _PRESENT | _BE | _DETERMINERS | _NEGATIONS | _PARTLY | _BEFORE_A_CIRCUMSTANCE
    if any(word in others or word.endswith(("n't", "'d")) for word in words):
        return False
    if len(words) > 1 and not lexicon.english_tenses(words[0]).isdisjoint({"VB", "VBG"}):
        return False
    has_a_present = any("VBZ" in lexicon.english_tenses(word) for word in words[1:-1])
    return not has_a_present and lexicon.english_classes(words[-1]) != {"VERB"}


def is_tenseless(words: Sequence[str]) -> bool:
    """Whether they name work in a form that a record and a to-do share: "Set up the cache",
    "Migration of the parser"."""
    if list(words[1:2]) == ["of"]:
        return words[0].endswith(_ACTIONS) or bool(lexicon.english_tenses(words[0]))
    return len(words) > 1 and words[1] != "and" and _is_own_past(words[0])


def is_order(words: Sequence[str]) -> bool:
    """Most verbs are nouns too, so "Fix the parser" is one and "Fix released" is not."""
    if not may_be_order(words) or _is_own_past(words[0]):
        return False
    return lexicon.english_classes(words[0]) == {"VERB"} or "".join(words[1:2]) in _DETERMINERS


def may_be_order(words: Sequence[str]) -> bool:
    return bool(words) and "VB" in lexicon.english_tenses(words[0])


def _is_filler(word: str) -> bool:
    is_an_adverb = word in _ADVERBS or (word.endswith("ly") and _is_adverb(word))
    return is_an_adverb or word in _HAVE - _WRITERS


def _is_participle(word: str) -> bool:
    tenses = lexicon.english_tenses(word)
    return "VBN" in tenses or "VBD" in tenses or (not tenses and _is_coinage(word))


def _is_adverb(word: str) -> bool:
    return not lexicon.english_tenses(word)  # not "apply" or "reply"


def is_plan(verb: str, rest: Sequence[str]) -> bool:
    if verb in ("was", "were", "had", "been") and rest:
        verb, rest = rest[0], rest[1:]
    if verb == "thought":
        return bool(rest) and rest[0] in ("about", "of")
    return verb in _PLANS or (verb in _PLANS_WITH_TO and list(rest[:1]) == ["to"])


def _is_past_verb(word: str, rest: Sequence[str], has_subject: bool) -> bool:
    word = "did" if word == "didn't" else word.rpartition("-")[2]
    if word in _MODALS or word in _MOSTLY_BASE:
        return False
    if word == "rode" and not has_subject:  # far more often the Portuguese for "run it"
        return False
    takes_object = has_subject or (bool(rest) and rest[0] in _DETERMINERS)
    tenses = lexicon.english_tenses(word)
    if not tenses:
        return _is_coinage(word) and (takes_object or not word.startswith("un"))
    if "VBD" not in tenses:
        return False
    if _is_own_past(word):
        # "Split the parser" is an order, unless a subject or a second verb says otherwise.
        joined = (rest[at + 1] for at, each in enumerate(rest[:-1]) if each == "and")
        return has_subject or any(
            not _is_own_past(verb) and _is_past_verb(verb, (), False) for verb in joined
        )
    if word == "failed" and list(rest[:1]) == ["to"]:
        return True
    return takes_object or word not in _ADJECTIVES


def _is_own_past(word: str) -> bool:
    """Set, put and read. "Found" is a base form too, but its own past is "founded"."""
    return word in lexicon.english_forms(word).get("VBD", ())


def _is_coinage(word: str) -> bool:
    """Dockerized and rebased, but not hundred, naked or overspeed."""
    if word.endswith("'d"):
        return word[:-2] not in _SUBJECTS
    if len(word) < 5 or not word.endswith("ed") or word.endswith("eed"):
        return False
    return lexicon.lemmas("en").get(word) != word
