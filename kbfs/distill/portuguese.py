"""Whether Portuguese words open in the past. An ending only proposes an infinitive; the lexicon
must agree."""

import functools
import itertools
import re
from collections.abc import Sequence

from kbfs.distill import lexicon
from kbfs.distill.wordlists import listed

SUBORDINATORS = listed("que quem qual quando onde enquanto porque como")
_BEFORE_THE_VERB = listed("""eu nós ele ela eles elas você vocês tu gente me se
    também já não ontem hoje depois finalmente""")
_ARTICLES = listed("o a os as um uma")
_AFTER_A_NOUN = listed("de do da dos das e")
_PREPOSITIONS = _AFTER_A_NOUN | listed("em no na nos nas")
_BEFORE_A_NOUN = listed("o um uma de do da dos das no na em")
_PASSIVES = listed("foi foram")
_PRESENTS = listed("é são está estão ser")
_FUNCTION_WORD = 1e-3  # a commoner word, such as "para", names no work
_ACTION = re.compile(r".{3,}(?:[çcs](?:[ãa]o|[õo]es)|mentos?|age(?:m|ns)|ezas?|[td]uras?)")
_FUTURE = re.compile(r"(.+r)(?:ei|á|emos|ão|ia|íamos|iam)")
_COINED = 1e-6  # a word that is rarer than this in everyday language
_LOPSIDED = 8
_ENDINGS = {
    "ar": ("ei", "ou", "amos", "ámos", "aram", "ava", "avam", "ávamos"),
    "er": ("i", "eu", "emos", "eram"),
    "ir": ("i", "í", "iu", "imos", "ímos", "iram", "íram"),
}
# The strong pasts, which their compounds share: refiz, mantive, propôs. Their stems are a closed
# set, and with the regular endings they are presents: dou, estamos, fazemos.
_STRONG = {
    "fazer": ("fiz", "fez", "fizemos", "fizeram"),
    "ter": ("tive", "teve", "tivemos", "tiveram", "tinha"),
    "estar": ("estive", "esteve", "estivemos", "estiveram", "estava"),
    "por": ("pus", "pôs", "pusemos", "puseram"),
    "dizer": ("disse", "dissemos", "disseram"),
    "trazer": ("trouxe", "trouxemos", "trouxeram"),
    "saber": ("soube", "soubemos", "souberam"),
    "caber": ("coube", "coubemos", "couberam"),
    "poder": ("pude", "pôde", "pudemos", "puderam"),
    "haver": ("houve", "houvemos", "houveram"),
    "ver": ("vi", "viu", "vimos", "viram"),
    "vir": ("vim", "veio", "viemos", "vieram"),
    "dar": ("dei", "deu", "demos", "deram"),
    "ser": ("fui", "foi", "fomos", "foram"),
}
_ALSO_NOUNS = listed("pus li")  # which is all that the lexicon has them as
_PLANS = listed("planejar planear pretender querer tencionar dever esperar cogitar prometer")
_NEEDS = listed("precisamos precisava precisávamos necessitamos faltou faltava")
_PLANS_WITH = {"ficar": "de", "pensar": "em"}
_NOT = listed("não nunca jamais nem")
_NOTHING = listed("nada nenhum nenhuma")
_NEGATIONS = _NOT | _NOTHING | {"sem"}
_PARTLY = listed("quase meio parcialmente")
_BEFORE_A_CIRCUMSTANCE = listed("com para após")
_WEEKDAYS = listed("segunda terça quarta quinta sexta sábado domingo")
_WORK = listed("""adaptad adicionad ajustad alterad aplicad atualizad concluíd configurad corrigid
    criad documentad eliminad finalizad implementad instalad integrad migrad movid refatorad
    reescrit removid renomead resolvid substituíd""")  # participles, without their endings
_CHANGES = ("passou a", "passaram a", "deixou de", "deixaram de")
_PARTICIPLE = re.compile(r"(.{3,})(?:(a)|i|í)d[oa]s?")
_STRONG_PARTICIPLE = re.compile(r"(?:re|des)?(?:feit|escrit|abert|cobert|post|vist|dit)[oa]s?")
_COINAGE = re.compile(r".{3,}(?:ei|ou|[aá]mos|aram)")
_RESPELLED = {"qu": "c", "gu": "g", "c": "ç"}  # troquei, entreguei, comecei


def is_past(words: Sequence[str]) -> bool:
    """`words` are in lower case."""
    start = 2 if list(words[:2]) == ["a", "gente"] else 0
    for at, word in enumerate(words[start : start + 4], start):
        if word in _BEFORE_THE_VERB:
            continue
        verb, following = word.partition("-")[0], "".join(words[at + 1 : at + 2])  # corrigi-o
        if _infinitive(verb):
            return not is_plan([verb, following])
        return _is_participle(verb, following)
    return False


def is_plan(words: Sequence[str]) -> bool:
    """Whether they open with a past that tells of nothing done: "Fiquei de", "Precisamos"."""
    infinitive = _infinitive(words[0]) or ""
    has_its_preposition = _PLANS_WITH.get(infinitive) == "".join(words[1:2])
    return infinitive in _PLANS or has_its_preposition or words[0] in _NEEDS


def is_future(word: str) -> bool:
    """A future or a conditional, whose endings are added to the infinitive."""
    match = _FUTURE.fullmatch(word)
    return bool(match and _is_infinitive(match[1]) and not _infinitive(word))


def tells_of_work(words: Sequence[str], at: int) -> bool:
    """Whether the word at a place is the verb of "hoje cedo corrigi" or of "foi corrigido"."""
    word = words[at].partition("-")[0]
    before = words[max(at - 2, 0) : at]
    is_passive = not _PASSIVES.isdisjoint(before) and _ARTICLES.isdisjoint(before[-1:])
    if is_passive and (_STRONG_PARTICIPLE.fullmatch(word) or _is_participle(word, "o")):
        return True
    is_first_person = word.endswith(("i", "í", "mos", "fiz", "tive")) and word != "foi"
    return is_first_person and _is_finite_past(words, at)


def may_be_past(words: Sequence[str], at: int) -> bool:
    """As in "O build passou" and "Simuladores aprovados", but not "é guardado". The imperfect
    tells how things were, and not what was done."""
    word = words[at]
    if tells_of_work(words, at):
        return True
    if _is_finite_past(words, at):
        return not word.endswith(("ava", "avam", "tinha"))
    is_at_an_end = at in (0, len(words) - 1) and len(words) > 1
    return is_at_an_end and _PRESENTS.isdisjoint(words) and _is_participle(word, "x")


def denies(words: Sequence[str], at: int) -> bool:
    """Whether the word at a place is the verb of "não foi criado" or "nada foi criado"."""
    start = next((each for each in range(max(at - 2, 0), at) if words[each] in _PASSIVES), at)
    is_negated = words[0] in _NOTHING or not _NOT.isdisjoint(words[max(start - 1, 0) : start])
    return is_negated and tells_of_work(words, at)


def is_headline(words: Sequence[str], at: int) -> bool:
    """Whether the word at a place is the verb of "README atualizado com a licença"."""
    if not at or words[at].removesuffix("s")[:-1] not in _WORK:
        return False
    pairs = itertools.pairwise(words[at:])
    is_due = any(a == "até" and b.removesuffix("-feira") in _WEEKDAYS for a, b in pairs)
    # In "Lista de usuários removidos", it is not the list that was removed.
    agrees = not words[at].endswith("s") or words[0].endswith("s") or "e" in words[:at]
    return agrees and not is_due and _is_a_subject(words[:at])


def _is_a_subject(words: Sequence[str]) -> bool:
    """Whether they only name a thing. "Mantenha tudo" and "Busca ignora arquivos" have a verb
    already. A word alone, or beside a preposition, is a noun even if it is spelled as a verb."""
    others = _PRESENTS | _ARTICLES | _NEGATIONS | _PARTLY | _BEFORE_A_CIRCUMSTANCE
    if not others.isdisjoint(words):
        return False
    runs = ([*run] for _, run in itertools.groupby(words, _PREPOSITIONS.__contains__))
    return not any(len(run) > 1 and any(map(is_verb, run)) for run in runs)


def is_tenseless(words: Sequence[str]) -> bool:
    """Whether they name work in a form that need not be past: a noun made from a verb, as in
    "Correção do login", or a past without its accent, as in "Conclui a tela"."""
    word = words[0]
    if word.endswith("i") and _infinitive(f"{word[:-1]}í"):
        return True
    if len(words) < 2 or not words[1].isalpha() or not _PRESENTS.isdisjoint(words[1:4]):
        return False
    if _ACTION.fullmatch(word):
        return True
    # Ajuste and troca are their verbs' stems. With an article after them they are verbs.
    stem = word.removesuffix("s")[:-1]
    is_a_stem = word.removesuffix("s").endswith(("a", "e", "o")) and _is_infinitive(f"{stem}ar")
    has_a_complement = words[1] not in _ARTICLES and not _PREPOSITIONS.isdisjoint(words[1:3])
    return is_a_stem and has_a_complement and lexicon.frequency(word) < _FUNCTION_WORD


def is_change(words: Sequence[str]) -> bool:
    """Whether they open as "passou a aceitar" and "deixou de falhar" do."""
    return " ".join(words[:2]) in _CHANGES and _is_infinitive("".join(words[2:3]))


def is_order(words: Sequence[str]) -> bool:
    """A to-do opens with an infinitive."""
    return bool(words) and _is_infinitive(words[0])


def _is_infinitive(word: str) -> bool:
    return word.endswith(("ar", "er", "ir")) and lexicon.lemmas("pt").get(f"{word[:-1]}ndo") == word


def _is_finite_past(words: Sequence[str], at: int) -> bool:
    """In the middle of a line, a word after an article is a noun, and one that English uses more
    is a term."""
    word = words[at].partition("-")[0]
    in_english, in_portuguese = (lexicon.frequencies(x).get(word, 0) for x in ("en", "pt"))
    is_a_noun = "".join(words[at - 1 : at]) in _BEFORE_A_NOUN or in_english > in_portuguese
    return not is_a_noun and bool(_infinitive(word))


def is_verb(word: str) -> bool:
    """Whether a word, in lower case, is a verb in any tense."""
    return is_past([word, "o"]) or lexicon.lemmas("pt").get(word, "").endswith(("ar", "er", "ir"))


@functools.lru_cache(2**16)
def _infinitive(word: str) -> str | None:
    """Gives the infinitive of a form in the past."""
    if word in _ALSO_NOUNS:
        return word
    if word in ("farei", "irei"):  # futures, which the lexicon has under verbs in -ar
        return None
    for verb, forms in _STRONG.items():
        for form in forms:
            if word.endswith(form) and _is_strong(prefix := word.removesuffix(form), verb):
                return prefix + verb
    for kind, endings in _ENDINGS.items():
        for ending in endings:
            if word.endswith(ending) and (found := _regular(word, ending, kind)):
                return found
    if _COINAGE.fullmatch(word) and word not in lexicon.lemmas("pt"):
        is_other_tense = word.endswith(("arei", "erei", "irei", "íamos"))
        return None if is_other_tense or word in lexicon.lemmas("en") else word
    return None


def _is_strong(prefix: str, verb: str) -> bool:
    """Manter is, as there is mantivemos, and bater is not."""
    if not prefix or verb == "dar":  # mudemos is no past of mudar
        return not prefix
    return lexicon.lemmas("pt").get(prefix + _STRONG[verb][2]) == prefix + verb


def _regular(word: str, ending: str, kind: str) -> str | None:
    if not (stem := word.removesuffix(ending)):
        return None
    if ending == "i" and re.search("[aeo]$|(?<![gq])u$", stem):
        return None  # sai and inclui are presents; their pasts have an accent
    stems = [stem] + [stem[: -len(a)] + b for a, b in _RESPELLED.items() if stem.endswith(a)]
    # The lexicon gives a form one lemma, and for validamos that may be another word's.
    # A short form has no such benefit of the doubt: seu is not of ser, nor sei of a verb in -ar.
    lemmas = lexicon.lemmas("pt")
    verbs = [each + kind for each in stems]
    if (verb := lemmas.get(word)) not in verbs and len(ending) > 3:
        verb = next((each for each in verbs if lemmas.get(f"{each[:-1]}ndo") == each), None)
    if verb is None or verb not in verbs:
        return None
    if any(verb.endswith(each) and _is_strong(verb.removesuffix(each), each) for each in _STRONG):
        return None
    return verb


def _is_participle(word: str, following: str) -> bool:
    """As in a change log: "Corrigido o parser", but not "Pedido de reembolso"."""
    match = _PARTICIPLE.fullmatch(word)
    if not match or not following or following in _AFTER_A_NOUN:
        return False
    gerunds = ("ando",) if match[2] else ("endo", "indo")
    verbs = {lexicon.lemmas("pt").get(match[1] + gerund) for gerund in gerunds} - {None}
    lemma = lexicon.lemmas("pt").get(word, "")
    if not verbs:
        return not lemma and lexicon.frequency(word) < _COINED  # refatorado
    if verbs & _PLANS or (lemma.endswith("r") and lemma not in verbs):  # valida
        return False
    # A noun, such as entrada or resultado, is far commoner than its form in the other gender.
    stem, frequencies = word.rstrip("s")[:-1], lexicon.frequencies("pt")
    more, less = sorted((frequencies.get(stem + end, _COINED) for end in "oa"), reverse=True)
    return following in _ARTICLES or more < _LOPSIDED * less
