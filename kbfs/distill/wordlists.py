"""Words that tell what a line is about. They are in lower case, without accents."""


def listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Names that any repository might have, and the small words inside longer names.
GENERIC = listed("""
    src source lib libs pkg package app application bin cmd dist build out output target vendor test
    testing spec fixture mock conftest e2e unit integration example sample demo tmp temp index main
    init core base common shared util utility helper misc internal public private static asset image
    img style component page view model type hook script tool config configuration setup env doc
    documentation readme license licence changelog contributing note todo agent claude data file
    folder module project pyproject requirement lock github gitlab workflow api web client server
    service backend frontend version initial new old default dev prod start run install lint format
    check clean watch preview serve log error list item user home work code get set use make update
    create add delete edit js ts py python node typescript javascript json yaml toml html css md git
    gitignore sdk cli ui db plugin
    a an the of to in on at by for from with and or not is it my our all how what about
    o os as um uma de do da dos das em no na para por com que teste nota arquivo projeto
""")

# Names that many repositories have, but for a job of their own. They count as parts of names do.
CHORES = listed("""
    backup ci compose deploy docker dockerfile export import makefile release search setting
""")

# Signs of work on software. With one, a part of a longer name is enough.
SOFTWARE = listed("""
    bug bugfix hotfix crash regression refactor refactored fix fixed implemented rewrote debugged
    patched merged reverted renamed migrated deprecated optimized optimised cached caching test
    commit branch endpoint api query schema migration function class module method parser handler
    timeout retry exception validation flag config null race deadlock leak latency logic column
    corrigi corrigiu corrigimos refatorei refatorou refatoramos implementei implementou
    implementamos reescrevi depurei reverti renomeei migrei otimizei teste funcao modulo classe
    validacao regressao excecao logica coluna
""")

# Signs of the rest of a life: oneself, family, health, home, money, travel, a job search, and
# other people's businesses. With one, only a name that is the repository's alone is enough.
ELSEWHERE = listed("""
    my mine personal family mother mom mum father dad sister brother wife husband daughter son kid
    grandma grandmother cousin uncle aunt friend neighbour neighbor birthday wedding dog cat vet
    doctor dentist dental clinic hospital therapy therapist pharmacy prescription gym yoga
    apartment landlord rent mortgage garage garden kitchen fridge house plumber electricity car
    bike grocery supermarket dinner lunch breakfast leftover bought paid booked cooked studied
    insurance pension salary flight hotel airline airport passport visa vacation trip concert
    interview recruiter cv linkedin hiring employer freelance course tutorial school university
    hobby blog podcast netflix spotify restaurant bakery church club agency
    meu minha pessoal familia mae pai irma irmao esposa marido filha filho avo primo prima tio tia
    sogra amigo amiga vizinho vizinha aniversario casamento cachorro gato veterinario medico medica
    dentista clinica consultorio terapia farmacia academia ginasio apartamento aluguel condominio
    senhorio casa garagem cozinha geladeira carro bicicleta supermercado jantar almoco comprei
    paguei estudei cozinhei salario voo passagem aeroporto passaporte ferias viagem entrevista
    recrutador recrutadora curriculo vaga emprego freela curso escola faculdade restaurante
    padaria igreja clube agencia escritorio
""")
# Even the project's own name does not make a line with one of these safe to keep.
PRIVATE = (
    *listed("""therapist therapy divorce layoff layoffs recruiter salary resignation mortgage
    terapeuta terapia divorcio demissao recrutador recrutadora salario curriculo"""),
    *("job interview", "job search", "job offer", "job application", "cover letter", "my resume"),
    *("my cv", "my doctor", "my client", "sick leave", "entrevista de emprego", "meu cliente"),
)
ELSEWHERE_PHRASES = (
    *("take home", "side project"),
    *("a client", "another client", "another company", "another project", "other project"),
    *("um cliente", "uma cliente", "outro cliente", "outra empresa", "outro projeto"),
)
