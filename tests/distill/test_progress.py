"""Work that is told in other words than an opening past."""

import pytest

from kbfs.distill import block, notes
from kbfs.distill.funnel import Funnel, Section
from kbfs.distill.progress import progress, without_main_verb
from kbfs.distill.relevance import Relevance
from kbfs.distill.vocabulary import Vocabulary

LINES = {
    "done": """
Nesta reunião fizemos a divisão das telas; Além disso, adicionei a rota; Por fim, refiz o deploy
A tela de login foi refeita; Os testes foram todos corrigidos; Conclui a tela e revisei os testes
During the session I rewrote the lexer; After lunch, we finally fixed it; The lexer was rewritten
The `old_api` routes have been removed; So far I've written two tests
The parser now takes tabs; A busca agora aceita acentos; A busca passou a aceitar acentos
The lexer is slow. I cached its table; A fila travava. Corrigi o laço; A fila deixou de travar
Because the lexer was slow, I cached its table; Como a fila travava, decidi trocar o laço
Layout completed; README updated for the release; Simuladores implementados
Arquivo LICENSE criado na raiz; Fila migrada para o Redis
""",
    "perhaps": """
Set up the cache; Split the parser; Migration of the parser; Layout approved; The build broke
Conclui a tela; Construi o parser; Correção do login; Correcao do login; Ajustes na tabela
Tratamento de erros; Simuladores aprovados; O build passou; Migration of the parser: done
Fix lexer crash. Tried a cache; Corrigir a fila. Tentei ontem; The lexer must go. I tried a cache
Check parser now takes tabs; I am now on the lexer; Now the parser; Agora é testar a fila
Login not implemented; No tests added; Login não implementado; Nenhum teste criado
""",
    "no": """
Add a cache; Fix the bug that I introduced; Remove the files we added; Handle nested lists
The parser is slow; The table is cached; The bug that I found is still there; Set up the cache?
On Monday I will fix what I broke; The parser, written in C, must go; If we fixed it, ship it
On Monday we planned to fix it; The parser should have been fixed; Set up the cache tomorrow
Corrigir o bug que criei; Ajuste o parser; Na próxima semana implementamos a fila; Versão 2
Se der tempo, adicionamos a fila; Na reunião fiquei de corrigir a fila; A senha é guardada
Correção do login será na sexta; Na sprint vamos refazer a tela; Depois disso criarei a fila
Only admins may log in for now; The parser should now take tabs; A fila vai agora para o fim
Irei ler a fila; Iremos ler a fila; If it breaks, we tried; Fix the lexer, I broke it
A fila precisa de testes; Refatoração do parser:; [ ] Correção do login
Login to be implemented; Login a ser implementado; Cache is updated on each write
Apagar arquivos criados ontem; Remove files created by tests; Docs must get updated
""",
}


@pytest.mark.parametrize("expected", LINES)
def test_a_line_is_judged_by_its_own_words(expected):
    lines = LINES[expected].strip().replace("\n", "; ").split("; ")
    assert {line: found for line in lines if (found := progress(line, "")) != expected} == {}


@pytest.mark.parametrize(
    "line",
    """Keep docs updated; Make sure README stays updated; List users created in March
Waiting for PR merged; I'd like lexer refactored; Export ignores files added to the queue
Export crashes after config updated; Bug with addresses created by import; Queue migrated by Friday
Login hasn't migrated to Redis; Neither lexer nor parser migrated; Login almost finished
Login partially implemented; Mantenha README atualizado; Aguardando README atualizado
Login quase concluído; Login jamais migrado; Login sendo migrado para o Redis
Login migrado até sexta-feira; Login falha com endereços criados pelo import
Login requer Redis instalado; Login fica atualizado a cada hora; Lista de usuários removidos no app
""".strip()
    .replace("\n", "; ")
    .split("; "),
)
def test_a_participle_is_no_record_in_an_order_a_description_or_a_denial(line):
    assert progress(line, "") != "done"


def test_the_main_verb_is_no_evidence_but_what_comes_before_it_is():
    assert without_main_verb("At the dentist I fixed it") == "At the dentist I , it"


def outcome(text):
    """Of the last line."""
    sessions = notes.read(text, "notes")
    relevance = Relevance(Vocabulary(["tidewater"], ["src/geocoder.py"]))
    result = Funnel(sessions, relevance, ["Acme"]).run()
    place = sessions[-1].lines[-1].place
    found = {x.place: "asked" if x.is_doubtful else "written" for x in result.passed}
    return (found | {x.place: x.reason for x in result.dropped})[place]


@pytest.mark.parametrize("line", ["Set up the geocoder", "Correção do geocoder"])
@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("- ", "asked"),
        ("- [x] ", "written"),
        ("- [ ] ", "grammar"),
        ("- TODO: ", "grammar"),
        ("# What I did today\n- ", "written"),
        ("# 📝 O que foi feito\n- ", "written"),
        ("# Updates\n- ", "written"),
        ("# Completed features\n- ", "written"),
        ("# Changes made\n- ", "written"),
        ("# What was built\n- ", "written"),
        ("**Done**\n\n- ", "written"),
        ("- Progresso:\n  - Backend:\n    - ", "written"),
        ("# Next steps\n- ", "grammar"),
        ("# To do\n- ", "grammar"),
        ("# To be done\n- ", "grammar"),
        ("# O que será feito\n- ", "grammar"),
        ("# Done\nTODO:\n- ", "grammar"),
        ("# Progress bar\n- ", "asked"),
        ("# Next.js\n- ", "asked"),
        ("- Done:\n  - Fixed it\n- Ideas:\n  - ", "grammar"),
        ("- Done:\n  - Fixed it\n- ", "asked"),
        ("Done:\n- Fixed it\n\nOpen:\n- ", "asked"),
    ],
)
def test_a_line_with_no_tense_takes_that_of_its_list(before, expected, line):
    assert outcome(before + line) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Changes\n- Add a geocoder", "asked"),
        ("# Definition of done\n- Add a geocoder", "grammar"),
        ("# Almost done\n- Add a geocoder", "grammar"),
        ("# Done\n- [ ] Add a geocoder", "grammar"),
        ("- Nesta reunião fizemos o geocoder", "written"),
        ("# Next steps\n- On Monday we tried the geocoder", "asked"),
        ("# Done\n- The geocoder broke", "written"),
        ("# Goals\n- The geocoder now retries", "asked"),
        ("# Done\n- The geocoder retries", "written"),
        ("# Done\n- Geocoder with retries", "written"),
        ("# Done\n- **Geocoder**", "grammar"),
        ("# Done\n- `geocoder`;", "grammar"),
        ("- Irei testar o geocoder", "grammar"),
        ("- Nesta reunião fizemos o geocoder da Acme", "deny-list"),
        ("- No sábado fomos ao dentista", "relevance"),
        ("# Done\n- Renewal of my passport", "relevance"),
    ],
)
def test_the_other_steps_still_apply(text, expected):
    assert outcome(text) == expected


@pytest.mark.parametrize(
    "stamp",
    [
        "2026-03-01 \u2014 ",
        "2026-03-01 01:10 - ",
        "2026-03-01T01:10:00Z ",
        "01/03/26 - ",
        "16/02 | 31/03 - ",
        "3/1 9:30 pm: ",
        "16/02 14h30 ",
        "2025-10-15 14:33 BRT \u2014 ",
        "2/26 (8:30am) -- ",
        "6 - ",
    ],
)
def test_a_date_or_a_number_before_the_verb_changes_nothing(stamp):
    lines = (
        "Wrote geocoder.py",
        "criei geocoder.py",
        "Correção do geocoder",
        "Rewrite geocoder.py",
    )
    outcomes = [outcome(f"- {stamp}{line}") for line in lines]
    assert outcomes == ["written", "written", "asked", "grammar"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- [x] Add a geocoder", "Done: Add a geocoder"),
        ("# To do\n- [x] Move the geocoder to /home/ana/x", "Done: Move the geocoder to [path]"),
        ("# Done\n- **Geocoder:** add retries", "Done: Geocoder: add retries"),
        ("# Feito\n- Adiciona o geocoder", "Feito: Adiciona o geocoder"),
        ("- [x] Corrigir o geocoder", "Feito: Corrigir o geocoder"),
        ("# What I did\n- Fix it\n  - With care\n- Add a geocoder", "Done: Add a geocoder"),
        ("# Done\n- Done: Add a geocoder", "Done: Add a geocoder"),
        ("- ✅ Add a geocoder", "✅ Add a geocoder"),
        ("- [x] Added a geocoder", "Added a geocoder"),
    ],
)
def test_an_order_that_is_marked_as_done_is_written_with_a_mark(text, expected):
    relevance = Relevance(Vocabulary(["tidewater"], ["src/geocoder.py"]))
    assert Funnel(notes.read(text, "notes"), relevance, []).run().kept == [expected]


@pytest.mark.parametrize("amount", ["30-40", "3/4", "1.5", "12"])
def test_an_amount_is_no_date(amount):
    assert outcome(f"- {amount} cached geocoder entries leak") == "grammar"


def test_a_line_that_is_asked_about_is_redacted():
    sessions = notes.read("- Rotation of geocoder password: hunter2abc9 in /home/ana/x", "notes")
    relevance = Relevance(Vocabulary(["tidewater"], ["src/geocoder.py"]))
    [asked] = Funnel(sessions, relevance, []).run().doubtful
    assert asked.line == "Rotation of geocoder password: [secret] in [path]"
    assert "hunter" not in asked.why


@pytest.mark.parametrize(
    "form",
    [
        "# Acceptance criteria\n- {}",
        "# Done when\n- {}",
        "# Critérios de aceite\n- {}",
        "# What I didn't get done\n- {}",
        "# Done\n- Remaining:\n  - {}",
        "# Done\n- [ ] Cache\n  - {}",
        "# Done\n- Not done: {}",
        "- Expected: {}",
        "# Done\n- ❌ {}",
        "# Done\n- [-] {}",
        "# Done\n- [WIP] {}",
        "# Done\n- 2026-03-01 [ ] {}",
        "# Done\n- ~~{}~~",
        "# Done\n- {}? Not sure.",
        "- [x] {} (cancelled)",
        "- [x] {} - adiado",
    ],
)
@pytest.mark.parametrize("line", ["Add a geocoder", "Geocoder docs updated", "Geocoder migrado"])
def test_what_its_notes_mark_as_open_is_not_written_unasked(form, line):
    assert outcome(form.format(line)) in ("asked", "grammar")


@pytest.mark.parametrize(
    "before",
    [
        "# Get it done\n- ",
        "# After the migration is done\n- ",
        "# How it's built\n- ",
        "# In progress / Done\n- ",
        "# Done?\n- ",
        "# Como é feito\n- ",
        "- Crash fixed\n  - ",
        "# Done\n- Fixed the cache\n  - ",
        "# Done\n- Fixed it\n- Still open:\n  - ",
        "# Done\n- Fixed it\n\nStill open\n\n- ",
        "# Done\n- Fixed it\n\nThings that I still have on my plate:\n- ",
        "# Done\n- Reminder: ",
    ],
)
def test_an_order_that_only_stands_near_a_mark_is_asked_about(before):
    assert outcome(before + "Add a geocoder") == "asked"


@pytest.mark.parametrize("mark", ["Done: ", "Feito: "])
@pytest.mark.parametrize("order", [1, -1])
def test_a_line_is_the_same_with_and_without_its_mark(mark, order):
    def update(data, line):
        return block.update(data, "AGENTS.md", [Section("Work", [line])], lambda text: None)

    first, second = ["Add a flag", f"{mark}Add a flag"][::order]
    data = update(b"", first).data
    assert update(data, second).added == []
    again = update(data.replace(f"- {first}\n".encode(), b""), second)
    assert (again.added, again.withheld) == ([], [second])


@pytest.mark.parametrize("before", ["- ", "# Done\n- "])
@pytest.mark.parametrize(
    "line",
    """The geocoder still hasn't been updated; The geocoder has not been migrated
The geocoder has never been tested; The geocoder wasn't updated; No geocoder tests were added
O geocoder nem foi migrado; O geocoder não foi migrado; O geocoder ainda não foi testado
Nenhum teste do geocoder foi criado; The geocoder has not yet been fully updated
O geocoder ainda não foi totalmente atualizado""".replace("\n", "; ").split("; "),
)
def test_what_is_said_not_to_be_done_is_not_written_unasked(before, line):
    assert outcome(before + line) in ("asked", "grammar")


@pytest.mark.parametrize(
    "line",
    [
        "The geocoder was fixed, and is not slow",
        "The geocoder now keeps rows that have not been saved",
        "Geocoder calls without a key were removed",
        "Nesta reunião corrigimos o geocoder que não foi migrado",
        "Fixed: the geocoder wasn't updated",
        "[x] Fix geocoder file not found error",
        "[x] Fix geocoder not being called",
        "[x] Correção do geocoder não encontrado",
        "None values in the geocoder were replaced",
        "No longer used geocoder rules were removed",
        "The geocoder NOT operator was added",
        "O geocoder não encontrado foi corrigido",
        "Rejected empty geocoder rows: they broke it",
    ],
)
def test_a_denial_outside_the_main_verb_changes_nothing(line):
    assert outcome(f"- {line}") == "written"


@pytest.mark.parametrize(
    "label",
    ["Not done:", "Skipped for now -", "Postponed (too risky):", "Reverted:", "Não feito:"],
)
@pytest.mark.parametrize("rest", ["add a geocoder", "updated the geocoder", "corrigido o geocoder"])
def test_a_label_that_takes_the_work_back_stays_and_is_asked_about(label, rest):
    relevance = Relevance(Vocabulary(["tidewater"], ["src/geocoder.py"]))
    result = Funnel(notes.read(f"# Done\n- {label} {rest}", "notes"), relevance, []).run()
    assert [each.line for each in result.doubtful] == [f"{label} {rest}"]


def test_a_rule_across_the_page_ends_a_list_of_what_was_done():
    assert outcome("# Done\n- Fixed it\n\n---\n\n- Add a geocoder") == "asked"
    assert outcome("# Done\n\n---\n\n- Add a geocoder") == "written"
    assert outcome("# Done\n- Fixed it\n\n---\n\nDone:\n- Add a geocoder") == "written"
