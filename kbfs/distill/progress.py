"""Whether a line that does not open in the past tells of finished work in other words.

The line's own words come first. Where they have no tense, as in "Set up the cache", it is the list
that the line stands in that says whether it is a record or a to-do.
"""

import re
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Literal

from kbfs.distill import english, grammar, inline, portuguese
from kbfs.distill.notes import NoteLine
from kbfs.distill.wordlists import listed

# What a heading, a label or a tick says of a line. "Changes" only suggests a record, since a
# proposal has such a list too. What is "open" may be worded as done, as an acceptance criterion is.
Frame = Literal["done", "record", "open", "plan", ""]
# "Add a flag" under "Done" is done, but only that mark says so.
Progress = Literal["done", "marked", "perhaps", "no"]
# A line says that work was done, hints at it, plainly tells of nothing done, or gives no sign.
_Sign = Literal["done", "hint", "nothing", ""]

_DONE, _FEITO = "Done: ", "Feito: "
_LONGEST_READ = 1000  # characters of a line
_LONGEST_LABEL = 5  # words
_CODE = re.compile(r"`[^`]*`|(?<![\w/.-])[\w-]++(?:[./][\w-]++)++|(?<!\w)[^\W_]*+_\w*")
_SENTENCE_END = re.compile(r"(?<=[.!?;]) ")
_ALL_BOLD = re.compile(r"\*\*[^*]{1,80}\*\*")
_TICK = re.compile(r"\[[xX]\] |[✅✔✓☑]")
# An empty box, a cross, or a remark such as "(postponed)".
_OPEN_MARK = re.compile(
    r"\[[ ~-]?\](?= )(?<!\S\[\])|[☐⬜❌✗✘🚧⏳]|^~~|^[^.!?]*+\? |^(?:do not|don't) "
    r"|(?:^|[(\[]|[,:;\u2013\u2014-] )(?:not (?:yet|done|needed)|to-?do|wip|pending|postponed"
    r"|deferred|skipped|cancell?ed|won'?t ?(?:do|fix)|ainda não|não feit[oa]|falta|pendente"
    r"|adiad[oa]|cancelad[oa])(?:[)\],:;.]|$)",
    re.IGNORECASE,
)
_OPEN_LABELS = listed("""criteria acceptance checklist requirements prerequisites deliverables
    expected target wishlist remaining follow-up follow-ups before being didn't isn't wasn't never
    nothing critérios aceite requisitos pré-requisitos entregáveis esperado esperados meta ideal
    restante restantes antes sendo nada""")
# A verb says so at a label's end, as in "What I did". A noun must stand alone: not "Progress bar".
_DONE_VERBS = listed("""done did completed finished added changed fixed implemented built
    accomplished feito feitos feitas fiz fizemos realizado realizados realizadas concluído
    concluídos concluídas implementado implementados implementadas construído""")
_DONE_ADJECTIVES = listed("completed finished implemented")  # as in "Completed features"
_RECORDS = listed("""progress changes changelog updates progresso mudanças alterações
    atualizações implementações""")
# All that a label may have besides, if it is to say that its orders were carried out.
_PLAIN = listed("""what i we i've we've was were have has been got work things tasks items features
    bugs fixes changes made so far already this week session o que eu foi foram já trabalho tarefas
    atividades funcionalidades itens nesta semana sessão""")
_DAYS = listed("today yesterday hoje ontem")
_NOT_YET = listed("""not to be almost nearly half partly partially definition when não ser serem
    quase parcialmente definição""")
_TURNS = listed("if unless until once next caso próximo próxima")  # to what has not happened
_NOW = listed("now agora")
_NO_CHANGE = listed("for right by até por")  # before "now"
_WRITERS = listed("i i'm we we're eu nós estou estamos")


def progress(text: str, frame: Frame) -> Progress:
    sign = _sign(text)
    if sign == "nothing":
        return "no"
    if frame == "plan":
        return "perhaps" if sign == "done" else "no"
    if frame == "open":
        return "perhaps" if sign else "no"
    if not frame:
        return "done" if sign == "done" else "perhaps" if sign else "no"
    if sign or not _may_be_order(_sentences(text)[0]):
        return "done"
    return "marked" if frame == "done" else "perhaps"


def mark_for(text: str) -> str:
    """What goes before "Add a flag". Away from its list, an agent would take that for an order."""
    if _TICK.match(text):
        return ""
    return _DONE if _language(_sentences(text)[0]) is english else _FEITO


def with_any_mark(line: str) -> list[str]:
    """The ways in which one line of the notes may have been written."""
    bare = line.removeprefix(_DONE).removeprefix(_FEITO)
    return [line, bare, _DONE + bare, _FEITO + bare]


def says_done(label: str) -> bool:
    return _frame(label) == "done"


def frames(title: str, lines: Sequence[NoteLine]) -> Iterator[Frame]:
    """For each line of a session, what its tick, the label above it or the heading says of it."""
    labels = [(0, _frame(title))]  # each holds for the lines that are at least so deep
    for at, (text, _, depth, _) in enumerate(lines):
        plain = inline.plain(inline.visible(text[:_LONGEST_READ]))
        label, colon, rest = plain.partition(":")
        is_alone = not rest and bool(colon or _ALL_BOLD.fullmatch(text))
        while len(labels) > 1 and labels[-1][0] > depth - is_alone:
            labels.pop()
        # A label under "Done" only names a part of that list.
        inherited = "" if is_alone and labels[-1][1] != "plan" else labels[-1][1]
        frame = _frame(label) if label.count(" ") < _LONGEST_LABEL else ""
        is_open = bool(_OPEN_MARK.search(plain))
        if inherited != "plan" and (is_open or (rest and frame == "open")):
            inherited, frame = "open", "plan" if frame == "plan" else "open"
        yield "done" if _TICK.match(plain) and not is_open else inherited
        if not frame and labels[-1][1] == "done":
            # What is nested under a line of the list, or follows a remark, may be a follow-up.
            labels.append((depth + 1 if depth else 0, "record"))
        elif frame:
            has_its_own = any(each.depth > depth for each in lines[at + 1 : at + 2])
            labels.append((depth if is_alone and not has_its_own else depth + 1, frame))


def without_main_verb(text: str) -> str:
    """The verb of "At the meeting we fixed it" says as little of its topic as an opening one."""
    if not grammar.is_past(text):
        words = _sentences(text)[0]
        if (at := _main_verb(words)) is not None:
            return re.sub(rf"\b{re.escape(words[at])}\b", ",", text, count=1, flags=re.IGNORECASE)
    return text


def _frame(label: str) -> Frame:
    words = [word for word in _sentences(label)[0] if word not in _DAYS]
    if grammar.is_plan_label(" ".join(words)) or _unplanned(words) != words:
        return "plan"
    if not _OPEN_LABELS.isdisjoint(words) or words == ["done", "when"]:
        return "open"
    has_a_verb = not _DONE_VERBS.isdisjoint(words[-1:]) or words[-2:] == ["changes", "made"]
    if has_a_verb or not _DONE_ADJECTIVES.isdisjoint(words[-2:-1]):
        if not _NOT_YET.isdisjoint(words):
            return "plan"
        # "Once the login is done" and "Crash fixed" may well have to-dos under them.
        is_plain = all(word in _PLAIN or word in _DONE_VERBS or word.isdigit() for word in words)
        return "done" if is_plain and "?" not in label else "record"
    return "record" if " ".join(words) in _RECORDS else ""


def _sentences(text: str) -> list[list[str]]:
    """The words of each sentence."""
    return [grammar.words_of(each) for each in _prose(text)]


def _prose(text: str) -> list[str]:
    """Its sentences. A name in code is no verb, and stands as "0"."""
    return _SENTENCE_END.split(_CODE.sub("0", grammar.without_tags(text[:_LONGEST_READ])))


def _sign(text: str) -> _Sign:
    if not grammar.is_record(text):
        return "nothing"
    first, *others = _sentences(text)
    if _main_verb(first) is not None or _has_a_later_main_verb(text):
        return "done"
    is_a_plan = _unplanned(first) != first
    if text.endswith(":") or not any(map(str.isalpha, first)):
        return "nothing"  # it only introduces the lines below, or is a bare name
    # "The lexer was slow. I cached its table" is a record. "Fix lexer. I tried once" is not.
    if not is_a_plan and _is_headline(first):
        return "done"
    is_told = _tells_of_a_change(first) or any(grammar.is_past(" ".join(x)) for x in others)
    if is_told and _statement(first) == first and not english.may_be_order(first):
        return "done"
    if not is_a_plan and (english.is_tenseless(first) or portuguese.is_tenseless(first)):
        return "hint"
    if _has_a_past(first) or any(map(_is_of_work, others)):
        return "hint"
    return "nothing" if is_a_plan else ""


def _has_a_later_main_verb(text: str) -> bool:
    """After a clause that comes first, as in "Since it was slow, I cached it"."""
    for clause in map(grammar.words_of, _prose(text)[0].split(", ")):
        if _main_verb(clause) is not None:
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


def _unplanned(words: list[str]) -> list[str]:
    """The words of a sentence before it turns to what is yet to happen."""
    if words[:1] == ["se"]:  # "if", which anywhere else is more often a pronoun
        return []
    for at, word in enumerate(words):
        if grammar.is_intent(word) or word in _TURNS or portuguese.is_future(word):
            return words[:at]
        if english.is_plan(word, words[at + 1 :]) or portuguese.is_plan(words[at : at + 2]):
            return words[:at]
    return words


def _statement(words: list[str]) -> list[str]:
    """The part of a sentence that could tell of something done. An order has none."""
    is_an_order = english.is_order(words) or portuguese.is_order(words)
    return [] if is_an_order else _unplanned(words)


def _main_clause(words: list[str]) -> range:
    """The places at which the main verb may be: not in "the bug that I found"."""
    ends = _language(words).SUBORDINATORS
    statement = _statement(words)
    return range(next((at for at, word in enumerate(statement) if word in ends), len(statement)))


def _main_verb(words: list[str]) -> int | None:
    """Where the main clause says what its writer did, or what was done."""
    tells_of_work = _language(words).tells_of_work
    return next((at for at in _main_clause(words) if tells_of_work(words, at)), None)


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
