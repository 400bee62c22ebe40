"""Lists of words. They are in lower case, without accents."""


def listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


# No score and no project's name makes a line with one of these safe to keep.
PRIVATE = (
    *listed("""therapist therapy divorce layoff layoffs recruiter salary resignation mortgage
    terapeuta terapia divorcio demissao recrutador recrutadora salario curriculo"""),
    *("job interview", "job search", "job offer", "job application", "cover letter", "my resume"),
    *("my cv", "my doctor", "my client", "sick leave", "entrevista de emprego", "meu cliente"),
)

# What people say of any software project. These words show that a line is about software, and say
# little about which project. Their plurals count too.
SOFTWARE = listed("""
    abstraction access action adapter admin alert algorithm alias analysis api app application
    architecture arg argument array assertion asset async attribute auth authentication
    authorization automatic automatically automation aws backend background backup base basic
    behavior behaviour benchmark beta binary block body bool boolean bootstrap branch browser buffer
    bug bugfix build builder bump bundle button byte cache caching call callback card case changelog
    character check checkbox chore ci class clean cleanup clear cli click client close code codebase
    color column command comment commit common compatibility compatible compile compiler complete
    component concurrency condition conf config configuration conflict connection console constant
    constraint constructor container content context contributing contributor control controller
    conversion copy core correct correctly count coverage cpu crash create creation cron crud css
    csv current custom dashboard data database date datetime db debug debugging decorator default
    definition delete demo dep dependency deploy deployment deprecated deprecation description
    design detail detection dev development dialog dict dir directory disable disabled display dist
    dns doc docker dockerfile docstring document documentation download dropdown dump duplicate
    dynamic edge edit element email empty enable enabled encoding endpoint entry enum env
    environment error eslint event example exception execution existing export expression extension
    external factory failure fallback false feat feature fetch field file filename filter fix
    fixture flag flaky flow folder font footer form format formatting framework frontend func
    function functionality gemfile generation generic git github gitignore global guide handle
    handler handling hash header helper history hook html http https icon id image implementation
    import improvement incorrect index info init initial initialization input install installation
    instance instruction int integer integration interface internal invalid issue item java
    javascript js json jsx jwt key kubernetes label latency layer layout leak legacy length level
    lib library licence license limit line link lint linter linting linux list listener load loading
    local lock log logger logging logic login loop macos main makefile manager manual map mapping
    markdown master max md memory menu merge message metadata method middleware migration min minor
    missing mobile mock modal mode model module multiple mypy mysql name namespace navigation nested
    network nginx node none note notification npm null number oauth object operation optimization
    option optional orm output override package packaging page pagination panel param parameter
    parse password patch path pattern payload performance permission php pip pipeline platform
    plugin pool postgres pr process production project prop proper properly property public pull
    push py pyproject pytest python query queue race rb react readme record redirect redis refactor
    refactoring reference regex regression release render rendering repo repository request required
    requirement reset resource response restore result retry return review rewrite rollback route
    routing row ruby rule run runtime sample save schema scope screen script sdk search section
    security select selection server service session setting setup shared size skip sort source spec
    sql sqlite src stack staging start state statement static status step storage store string
    struct structure style styling suite support sync syntax system tab table tag target task
    template test testing text theme thread timeout timestamp title tls todo toggle token toml tool
    travis true ts tsx txt type typescript typing typo ui unit unused update upgrade upload url
    usage user util utility ux validation validator value variable version view warning web widget
    window worker workflow wrapper xml yaml yml

    ajuste alerta aplicacao aplicativo arquitetura arquivo atributo atualizacao autenticacao aviso
    banco biblioteca bloco botao busca cadastro campo carregamento chamada chave classe codigo
    coluna comando comentario componente conexao configuracao consulta correcao criacao dado
    dependencia desenvolvimento diretorio documentacao entidade enumeracao erro estilo estrutura
    excecao execucao exemplo falha ficheiro fila filtro fluxo formulario funcao funcionalidade icone
    imagem imagens implementacao indice inicial integracao laco leitura linha lista listagem logica
    melhoria mensagem mensagens metodo modelo modulo mudanca navegacao objeto pacote pagina painel
    parametro pasta permissao problema projeto refatoracao registro regra relatorio repositorio
    requisicao requisito retorno rota senha servico servidor sessao sistema suporte tabela tarefa
    tela teste texto tipo usuario utilizador validacao valor variaveis variavel versao
""")

# What people say of the rest of their lives. Such a word speaks against a line, unless the
# repository uses it too.
LIFE = listed("""
    airport apartment aunt baby bank bathroom beach bedroom beer bike birthday boss bought boyfriend
    bread breakfast brother cafe cake car career cat christmas church clinic clothes coffee concert
    cousin dad daughter debt dentist dinner doctor dog episode evening family father film flight flu
    freelance fridge friend funeral furniture garage garden girlfriend grandfather grandma
    grandmother groceries gym haircut headache hike holiday hospital hotel husband insurance
    interview kid kitchen landlord laundry loan lunch me meal medicine mom mother movie mum museum
    my myself nap neighbor neighbour nephew niece novel parents partner party passport pharmacy
    pizza podcast recipe rent restaurant savings school sick sister slept snack son supermarket
    supper surgery swim tax tea tonight trip tv uncle vacation vaccine vet wedding weekend wife wine
    workout yoga

    academia aeroporto almoco aluguel amiga amigo aniversario apartamento avo banheiro bicicleta
    bolo cabelo cachorro carreira carro casa casamento cerveja chefe cinema cirurgia clinica comida
    condominio consultorio corrida cozinha dentista divida doente emprego empresa emprestimo
    entrevista episodio escola esposa familia farmacia feriado ferias festa filha filme freela gato
    geladeira ginasio gripe igreja imposto irma irmao jantar lanche livro mae marido medica medico
    mercado meu mim minha museu namorada namorado natal noite pai pao passaporte praia prima primo
    quarto remedio restaurante roupa sobrinha sobrinho sono supermercado tia tio treino vacina
    veterinario viagem viagens vida vinho vizinho voo
""")

# A dotted name with one of these endings is a file's, and not an attribute or a site. "js" is left
# out for Node.js and its like.
EXTENSIONS = listed("""cjs cpp cs css dart ex hpp html ipynb java jsx kt lua md mjs php py rb rs
    scss sh sql svelte swift toml ts tsx vue yaml yml""")
