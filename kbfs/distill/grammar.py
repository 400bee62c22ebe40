"""Memory speaks in the past."""

import math
import re

from kbfs.distill import english, inline, lexicon, portuguese
from kbfs.distill.wordlists import listed

_TOKEN = re.compile(
    r"[^\W_]++(?:[-'][^\W_]++)*+|[`~]|(?<=\w)(?:[/_]|\.(?=\w))|(?<!\S)[/_.](?=\w)\w*"
)
# A date or a time in digits, with any time zone. A day without its year could be an amount, as in
# "30-40 cached rows", so it must be set apart from the words.
_MOMENT = (
    r"(?:\d{1,4}[-/.]\d\d?[-/.]\d[\d.:TZ+-]{0,24}|\d\d?[-/.]\d\d?(?=[:)]| [\d(|\u2013\u2014-])"
    r"|\d\d?[:h]\d\d(?::\d\d)?)(?: ?[aApP][mM])?(?: [A-Z]{2,3}T\b| UTC\b)?"
)
# What a line may have before its verb: [#12], (ui), ABC-12, :bug:, a moment, its number in a list,
# or a tight fix:
_TAGS = re.compile(
    rf"^(?:(?:\[[^] ][^]]{{0,40}}\]|\((?:[\w#-]{{1,20}}|{_MOMENT})\)|#\d+|[A-Z]{{2,10}}-\d+|:\w+:"
    rf"|{_MOMENT}(?=[ :])|[1-9]\d?(?= [\u2013\u2014-] ))[ :|\u2013\u2014-]*)+"
    r"|^(?:feat|fix|add|chore|docs|refactor)(?:\([^)]*\))?:(?=\w)"
)
# A word that stands alone, after what may come before a verb.
_VERB = re.compile(
    r"\W{0,8}(?:(?:i|we|i've|we've|have|also|just|then|today|yesterday|\w{3,20}ly"
    r"|eu|nós|a gente|também|já|não|hoje|ontem|depois) ){0,3}"
    r"([^\W\d_]{2,30}(?:-\w{1,30})?)(:?)(?=[ ,]|$)",
    re.IGNORECASE,
)
_SECOND_VERB = re.compile(r" (?:and(?= \w{2,30}ed )|e) ([^\W\d_]{3,30}) ")
_RARE = 1e-7  # in everyday language
_SUBJECTS = listed("i we eu nós a gente ainda still")
_INTENTS = listed("""will i'll we'll want need should must going todo fixme tbd maybe haven't
    vou vamos irei iremos quero queremos preciso precisamos devo devemos falta talvez""")
_OTHERS_INTENTS = listed("""needs wants shall would might won't tomorrow vai vão precisa precisam
    deve devem faltam""")
_OPENING = 400
_PLAN_LABELS = listed("""todo to-do tbd fixme next plan plans planned idea ideas goal goals later
    tomorrow pending backlog maybe question próximo próximos próxima plano planos ideia ideias
    objective objectives roadmap pendente pendentes pendências amanhã fazer talvez dúvida próximas
    objetivo objetivos metas""")
_FUTURE = listed("amanhã")  # after "testamos", which is a present too


def is_past(text: str) -> bool:
    words = words_of(text)
    if _is_unfinished(text, words):
        return False
    # A name in code is no verb: fixed_width, cached.py, .selected
    if words[1:2] in (["."], ["/"], ["_"]) or "".join(words[:1]).startswith((".", "/", "_")):
        return False
    return english.is_past(words) or (portuguese.is_past(words) and not _is_english(words))


def is_record(text: str) -> bool:
    """For a source that tells only what was done, in any tense: whatever is not plainly a plan."""
    words = words_of(text)
    opening = next((word for word in words if word not in _SUBJECTS), "")
    return bool(words) and not _is_unfinished(text, words) and opening not in _INTENTS


def without_opening_verbs(text: str) -> str:
    """The notes of every project open with "Fixed" or "Add", so that verb says nothing of a line's
    topic. A verb in the past is also taken from after a lead-in, as in "Parser: fixed it",
    and from the start of a second clause, as in "and fixed it"."""
    text = _SECOND_VERB.sub(lambda found: ", " if is_past(found[1]) else found[0], text)
    lead_in, rest = inline.split_lead_in(text)
    if rest and is_past(rest) and not is_past(text):
        return f"{lead_in}: {_without_verb(rest)}"
    return _without_verb(text)


def _without_verb(text: str) -> str:
    tags = match[0] if (match := _TAGS.match(text)) else ""
    if opening := _VERB.match(text, len(tags)):
        word = opening[1].lower()
        # Before a colon it is a lead-in, such as "Cache:", unless it is in the past.
        if is_past(word) if opening[2] else _is_verb(word):
            return f"{tags} {text[opening.end() :]}"
    return text


def _is_verb(word: str) -> bool:
    is_english = bool(lexicon.english_tenses(word)) or english.is_past(["i", word])
    return is_english or portuguese.is_verb(word)


def _is_unfinished(text: str, words: list[str]) -> bool:
    if text.endswith("?") or text.startswith("[ ]"):
        return True
    return words[:3] == ["left", "to", "do"] or not _FUTURE.isdisjoint(words[-1:])


def _is_english(words: list[str]) -> bool:
    """Whether a line that opens as a Portuguese past does is in English: "I will", "Vim is slow".
    A Portuguese verb before a row of English terms is no such case."""
    opens_in_english = lexicon.frequencies("en").get(words[0], 0) > _RARE
    return english_odds(words) > 1 and len(words) > 1 and opens_in_english


def english_odds(words: list[str]) -> float:
    """Above 0 if the words are likelier in English than in Portuguese."""
    in_english, in_portuguese = lexicon.frequencies("en"), lexicon.frequencies("pt")
    return sum(
        math.log(in_english.get(word, _RARE) / in_portuguese.get(word, _RARE)) for word in words
    )


def is_intent(word: str) -> bool:
    """Whether a word, wherever it stands, speaks of what is yet to happen."""
    return word in _INTENTS or word in _FUTURE or word in _OTHERS_INTENTS


def is_plan_label(text: str) -> bool:
    """Such as "TODO" or "Next steps", after which even a past form tells of nothing done."""
    words = words_of(text)[:2]
    return words == ["to", "do"] or not _PLAN_LABELS.isdisjoint(words)


def words_of(text: str) -> list[str]:
    return _TOKEN.findall(without_tags(text[:_OPENING]).lower().replace("\u2019", "'"))


def without_tags(text: str) -> str:
    return _TAGS.sub("", text)
