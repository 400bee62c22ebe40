"""Memory speaks in the past."""

import re

from kbfs.distill import english, portuguese
from kbfs.distill.wordlists import listed

_TOKEN = re.compile(r"[^\W_]++(?:[-'][^\W_]++)*+|[`~]|(?<=\w)[/_]|(?<!\S)[/_](?=\w)\w*|\.(?=\w)")
_OPENING = 400
_PLAN_LABELS = listed("""todo to-do tbd fixme next plan plans planned idea ideas goal goals later
    tomorrow pending backlog maybe question próximo próximos próxima plano planos ideia ideias
    pendente pendências amanhã fazer talvez dúvida""")
_FUTURE = listed("amanhã")  # after "testamos", which is a present too


def is_past(text: str) -> bool:
    if text.endswith("?") or text.startswith("[ ]"):
        return False
    words = _words(text)
    if words[:3] == ["left", "to", "do"] or not _FUTURE.isdisjoint(words[-1:]):
        return False
    if words[1:2] in (["."], ["/"], ["_"]):  # a name in code: fixed_width, cached.py
        return False
    return english.is_past(words) or portuguese.is_past(words)


def is_plan_label(text: str) -> bool:
    """Such as "TODO" or "Next steps", after which even a past form tells of nothing done."""
    return not _PLAN_LABELS.isdisjoint(_words(text)[:2])


def _words(text: str) -> list[str]:
    return _TOKEN.findall(text[:_OPENING].lower().replace("\u2019", "'"))
