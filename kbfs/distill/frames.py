"""What the list that a line stands in says of it: that it is a record, or a to-do."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from kbfs.distill import grammar, inline, sentences
from kbfs.distill.notes import NoteLine
from kbfs.distill.wordlists import listed

# What a heading, a label or a tick says of a line. "Changes" only suggests a record, since a
# proposal has such a list too. What is "open" may be worded as done, as an acceptance criterion is.
Frame = Literal["done", "record", "open", "plan", ""]

_LONGEST_LABEL = 5  # words
_ALL_BOLD = re.compile(r"\*\*[^*]{1,80}\*\*")
TICK = re.compile(r"\[[xX]\] |[✅✔✓☑]")
_PUT_OFF = (
    r"not (?:yet|done|needed)|postponed|deferred|skipped|cancell?ed|won'?t ?(?:do|fix)|ainda não"
)
# An empty box, a cross, or a remark such as "(postponed)".
_OPEN_MARK = re.compile(
    r"\[[ ~-]?\](?= )(?<!\S\[\])|[☐⬜❌✗✘🚧⏳]|^~~|^[^.!?]*+\? |^(?:do not|don't) "
    rf"|(?:^|[(\[]|[,:;\u2013\u2014-] )(?:{_PUT_OFF}|to-?do|wip|pending|não feit[oa]|falta|pendente"
    r"|adiad[oa]|cancelad[oa])(?:[)\],:;.]|$)",
    re.IGNORECASE,
)
_SET_ASIDE = re.compile(
    rf"(?:{_PUT_OFF}|rejected|reverted|abandoned"
    r"|(?:não feit|pulad|adiad|cancelad|rejeitad|revertid)[oa]s?)"
    r"(?: for now| por enquanto| \([^)]{0,60}\))?(?::| [\u2013\u2014-]) ",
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


def frames_of(title: str, lines: Sequence[NoteLine]) -> Iterator[Frame]:
    """For each line of a session, what its tick, the label above it or the heading says of it."""
    labels = [(0, _frame(title))]  # each holds for the lines that are at least so deep
    for at, (text, _, depth, _, is_before_a_rule) in enumerate(lines):
        plain = inline.plain(inline.visible(text[: sentences.LONGEST_READ]))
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
        yield "done" if TICK.match(plain) and not is_open else inherited
        if not frame and labels[-1][1] == "done":
            # What is nested under a line of the list, or follows a remark, may be a follow-up.
            labels.append((depth + 1 if depth else 0, "record"))
        elif frame:
            has_its_own = any(each.depth > depth for each in lines[at + 1 : at + 2])
            labels.append((depth if is_alone and not has_its_own else depth + 1, frame))
        if is_before_a_rule:  # which may end the list, or only part it
            labels = [(deep, "record" if each == "done" else each) for deep, each in labels]


def says_done(label: str) -> bool:
    return _frame(label) == "done"


def is_set_aside(text: str) -> bool:
    """Whether a line opens with a label that takes back what follows, as "Skipped:" does."""
    return bool(_SET_ASIDE.match(text))


def _frame(label: str) -> Frame:
    words = [word for word in sentences.words_of(label)[0] if word not in _DAYS]
    if grammar.is_plan_label(" ".join(words)) or sentences.unplanned(words) != words:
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
