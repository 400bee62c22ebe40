"""Whether a line that does not open in the past tells of finished work in other words.

The line's own words come first. Where they have no tense, as in "Set up the cache", it is the list
that the line stands in that says whether it is a record or a to-do.
"""

import re
from types import ModuleType
from typing import Literal

from kbfs.distill import english, grammar, portuguese, sentences
from kbfs.distill.frames import TICK, Frame
from kbfs.distill.wordlists import listed

# "Add a flag" under "Done" is done, but only that mark says so.
Progress = Literal["done", "marked", "perhaps", "no"]
# A line says that work was done, hints at it, plainly tells of nothing done, or gives no sign.
# A denial, such as "The cache was not cleared", may name work that is left or a fault that is gone.
_Sign = Literal["done", "hint", "denial", "nothing", ""]

_DONE, _FEITO = "Done: ", "Feito: "
_NOW = listed("now agora")
_NO_CHANGE = listed("for right by até por")  # before "now"
_WRITERS = listed("i i'm we we're eu nós estou estamos")


def progress(text: str, frame: Frame) -> Progress:
    sign = _sign(text)
    if sign == "nothing":
        return "no"
    if frame == "plan":
        return "perhaps" if sign == "done" else "no"
    if frame == "open" or sign == "denial":
        return "perhaps" if sign else "no"
    if not frame:
        return "done" if sign == "done" else "perhaps" if sign else "no"
    if sign or not _may_be_order(sentences.words_of(text)[0]):
        return "done"
    return "marked" if frame == "done" else "perhaps"


def mark_for(text: str) -> str:
    """What goes before "Add a flag". Away from its list, an agent would take that for an order."""
    if TICK.match(text):
        return ""
    return _DONE if _language(sentences.words_of(text)[0]) is english else _FEITO


def with_any_mark(line: str) -> list[str]:
    """The ways in which one line of the notes may have been written."""
    bare = line.removeprefix(_DONE).removeprefix(_FEITO)
    return [line, bare, _DONE + bare, _FEITO + bare]


def without_main_verb(text: str) -> str:
    """The verb of "At the meeting we fixed it" says as little of its topic as an opening one."""
    if not grammar.is_past(text):
        words = sentences.words_of(text)[0]
        if (at := _main_verb(words)) is not None:
            return re.sub(rf"\b{re.escape(words[at])}\b", ",", text, count=1, flags=re.IGNORECASE)
    return text


def _sign(text: str) -> _Sign:
    if not grammar.is_record(text):
        return "nothing"
    first, *others = sentences.words_of(text)
    if _tells_of_work(first) or _has_a_later_main_verb(text):
        return "done"
    is_a_plan = sentences.unplanned(first) != first
    if text.endswith(":") or not any(map(str.isalpha, first)):
        return "nothing"  # it only introduces the lines below, or is a bare name
    if not is_a_plan and _is_headline(first):
        return "done"
    # "The lexer was slow. I cached its table" is a record. "Fix lexer. I tried once" is not.
    is_told = _tells_of_a_change(first) or any(grammar.is_past(" ".join(x)) for x in others)
    if is_told and _statement(first) == first and not english.may_be_order(first):
        return "done"
    if _is_denial(first):
        return "denial"
    if not is_a_plan and (english.is_tenseless(first) or portuguese.is_tenseless(first)):
        return "hint"
    if _has_a_past(first) or any(map(_is_of_work, others)):
        return "hint"
    return "nothing" if is_a_plan else ""


def _has_a_later_main_verb(text: str) -> bool:
    """After a clause that comes first, as in "Since it was slow, I cached it"."""
    for clause in map(grammar.words_of, sentences.texts_of(text)[0].split(", ")):
        if _tells_of_work(clause):
            return True
        if _statement(clause) != clause:
            break
    return False


def _may_be_order(words: list[str]) -> bool:
    return english.may_be_order(words) or any(map(portuguese.is_verb, words[:1]))


def _is_headline(words: list[str]) -> bool:
    """Whether it is a passive without its "was": "Layout completed", "Fila migrada ontem"."""
    is_headline = _language(words).is_headline
    return any(is_headline(words, at) for at in _main_clause(words))


def _is_of_work(words: list[str]) -> bool:
    return grammar.is_past(" ".join(words)) or _main_verb(words) is not None


def _statement(words: list[str]) -> list[str]:
    """The part of a sentence that could tell of something done. An order has none."""
    is_an_order = english.is_order(words) or portuguese.is_order(words)
    return [] if is_an_order else sentences.unplanned(words)


def _main_clause(words: list[str]) -> range:
    """The places at which the main verb may be: not in "the bug that I found"."""
    ends = _language(words).SUBORDINATORS
    statement = _statement(words)
    return range(next((at for at, word in enumerate(statement) if word in ends), len(statement)))


def _main_verb(words: list[str]) -> int | None:
    """Where the main clause says what its writer did, or what was done."""
    tells_of_work = _language(words).tells_of_work
    return next((at for at in _main_clause(words) if tells_of_work(words, at)), None)


def _tells_of_work(words: list[str]) -> bool:
    at = _main_verb(words)
    return at is not None and not _language(words).denies(words, at)


def _is_denial(words: list[str]) -> bool:
    denies = _language(words).denies
    return any(denies(words, at) for at in _main_clause(words))


def _has_a_past(words: list[str]) -> bool:
    """Or tells how things are now, which implies a change."""
    if _statement(words) != words:  # "The parser, written in C, must go"
        return False
    may_be_past = _language(words).may_be_past
    return any(_is_now(words, at) or may_be_past(words, at) for at in _main_clause(words))


def _tells_of_a_change(words: list[str]) -> bool:
    """As a change log does: "The parser now takes tabs", "A busca passou a aceitar acentos". What
    the writer is doing now is no such thing."""
    return _WRITERS.isdisjoint(words) and any(
        _is_now(words, at) or portuguese.is_change(words[at : at + 3])
        for at in _main_clause(words)[1:-1]
    )


def _is_now(words: list[str], at: int) -> bool:
    return words[at] in _NOW and _NO_CHANGE.isdisjoint(words[at - 1 : at])


def _language(words: list[str]) -> ModuleType:
    return english if grammar.english_odds(words) > 0 else portuguese
