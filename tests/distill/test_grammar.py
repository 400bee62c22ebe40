"""Which openings are in the past."""

from kbfs.distill.grammar import is_past, is_record, without_opening_verbs

PAST = """
Documented /dev/fuse; Fixed .transform(); Added .env support; Added *.log; Criei .gitignore
Fixed ./run.sh; Removed __init__.py
Fixed the parser; Wrote tests; Rebuilt it; Reran it; Undid it; Found a bug; Left it; Saw it
Fed the parser; Sped up the parser; Embedded it; Needed three tries; Led it; Had to revert; Won it
Refactored it; Dockerized it; Rebased it; Cherry-picked it; Re-enabled it; Unpinned the lexer
We fixed it; I've written it; I\u2019ve fixed it; I also added it; Successfully migrated it
I set the limit; We split it; Split the parser and moved the lexer; Decided to use it; Fixed: it
Deduped rows; Upgraded it; Cached it; Limited the retries; Was able to fix it; Did it
Failed to fix it; Applied it; Corrigi o parser; Corrigiu; Corrigimos; Corrigiram; Eu fiz
Nós fizemos; Refez; Pus; Pôs; Propôs; Mantive; Obteve; Trouxe; Vi; Revi; Li; Dei; Fui; Foi
Tivemos de voltar; Escrevi; Removeu; Bati; Converti; Revertemos; Resolvemos; Movi; Comecei
Troquei; Entreguei; Segui; Construí; Incluí; Saí; Refatorou; Commitei; Deployamos; Mergeei; Mapeei
Validamos; Registámos; A gente decidiu; Criei; Corrigi-o; Não consegui; Corrigido o parser
Implementada a fila; Adicionado suporte; Mudei; Rodou; Mudamos; Mandei; Parei; Gerei; Alterei
Separei; Tirei; Configurei; Validei; Extraí; Escrevemos; Subi; Medi; Abri; Previ; Reduzi
Atualizou; Ajudamos; Gravei; Testei; Usei; Integrei; Comparei; Preparei; Rodei
[#57] added a flag; ABC-12: Fixed it; (ui) fixed it; :bug: Fixed it; feat:Incluido campo
Adicionada integração; Adicionados métodos; Adicionado ao processo um passo
Corrigi RouteCache.evict() on empty trip; Vi o erro; Demos um nome; Refatorado nome do método
"""
NOT_PAST = """
.selected is a class; _cached holds it; Left to do: the docs; Testamos o parser amanhã
Feed the parser; Need a parser; Embed it; Speed it up; Seed it; Proceed; Exceed; Shred it; Fix it
Fixes it; Fixing it; Will fix it; Should fix it; Could fix it; We need it; We will fix it
Set the limit; Put it back; Read the docs; Cut it; Split and test it; Reset it; Run it; Lay it out
Planned to fix it; We wanted to fix it; Was going to fix it; Needed to fix it; Thought about it
Red build; Hundred rows; Unused imports; Detailed notes; Related: parser; Parser, lexer; Apply it
fixed_width columns; cached.py is slow; `fixed` is a flag; Fixed it?; [ ] Fixed; I'd fix it
Broken CI; Have it fixed; Written notes; Nested loops in the parser; Failed tests: a, b
Daqui em diante; Aqui falta; Museu; Sou; Vou corrigir; Estou; Dou; Seu parser; Meu; Eu vou; Ou não
Europeu; Pneu; Lei; Sei; Rei; Sai; Inclui; Vai; Ali; API nova; Corrigir; Corrija; Rode; Valida
Corrige; Adicione; Vamos; Temos; Fazemos; Estamos; Podemos; Devemos; Queremos; Precisamos; Sabemos
Somos; Mantemos; Corrigirei; Faremos; Iremos; Farei; Adicionaremos; Deveríamos; Refatorarei
Planejei corrigir; Fiquei de corrigir; Pensei em corrigir; Pedido de reembolso; Estado do parser
Resultado: ok; Últimos ajustes; Próximos passos; Mínimos; Ramos; Termos de uso; Extremos; Trava
Multi tenant; Wiki; Mini parser; You; Bayou; Cuidado com isso; Entrada inválida
Pretendemos corrigir; Adicionarei
I will rewrite the geocoder; I want to fix it; I haven't fixed it; I need a parser
I think it is slow; Tornado support for the parser
Vim is slow here; Demos of the parser are due; Li will fix the parser
"""


def examples(text):
    return text.strip().replace("\n", "; ").split("; ")


def test_the_past_is_kept():
    assert [text for text in examples(PAST) if not is_past(text)] == []


def test_orders_plans_and_lookalikes_are_not():
    assert [text for text in examples(NOT_PAST) if is_past(text)] == []


def test_only_a_verb_is_taken_from_the_opening():
    lines = "Add a flag; Corrige a fila; [#1] We also fixed it; Cache: fixed it; Parser is slow"
    left = [" ".join(without_opening_verbs(text).split()) for text in examples(lines)]
    assert left == ["a flag", "a fila", "[#1] it", "Cache: it", "Parser is slow"]


def test_a_record_may_have_any_tense_but_is_no_plan():
    records = "Add a flag; Fixes the parser; New parser; Corrige o parser; Next page is now cached"
    plans = "TODO: add it; I will add it; We need a parser; [ ] Add it; Add it?; Vou corrigir"
    assert [text for text in examples(f"{records}; {plans}") if is_record(text)] == examples(
        records
    )
